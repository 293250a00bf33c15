"""A network with its classes and preprocessing, applied to frames."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import asdict
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.prediction import Prediction
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.splitting.api import object_count
from streamgeo.kernels.devices import Replicas, by_device
from streamgeo.learning.preparation import (
    Prepared,
    Steps,
    checked_chain,
)
from streamgeo.learning.storage import Description, Saved, Weights, assembled
from streamgeo.models.classifier.inputs import Batch, Preprocessing, prepare
from streamgeo.models.classifier.network import Network
from streamgeo.models.classifier.summary import summary
from streamgeo.objects.completion import with_labels

# What the files that do not state these were made with.
_FIRST_DESIGN = {"unknowns": 1, "anchors": 64, "neighbors": 1}


class Classifier(Saved, Prepared):
    """Labels frames or their objects. `train_classifier` and `load` make one, or wrap your own.

    Args:
        module: Takes (B, P, 3) float32 clouds, centred, in metres, with z up; and (B, S)
            signatures too if `preprocessing` asks for them. Gives (B, C) logits. It is put in
            eval mode, and copied to any other device that frames arrive on.
        classes: The C names. By default the module's own `classes`, or else "0", "1" and so on.
        preprocessing: By default 1,024 points and no signature.
        min_confidence: If the likeliest class is no likelier than this, the answer is unknown.
        report: What training measured on its validation split.
        chain: The operators that prepared its examples, as steps for `sg.Chain`. A frame that
            others prepared gets a warning.
    """

    kind = "classifier"

    def __init__(
        self,
        module: nn.Module,
        classes: Sequence[str] | None = None,
        *,
        preprocessing: Preprocessing | None = None,
        min_confidence: float = 0.5,
        report: Mapping[str, Any] | None = None,
        chain: Steps | None = None,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise InputError(f"module must be a torch.nn.Module, not {module!r}.")
        self.module = module.eval()
        self.classes = _checked_names(
            getattr(module, "classes", ()) if classes is None else classes
        )
        self.preprocessing = preprocessing or Preprocessing(points=1024, signature=False)
        self.min_confidence = options.number("min_confidence", min_confidence, least=0, most=1)
        self.report = dict(report or {})
        self.chain = checked_chain(chain)
        self.max_novelty = 1.0
        self._replicas = Replicas(self.module)
        self._chosen: list[int] | None = None

    def limited_to(self, classes: Sequence[str]) -> "Classifier":
        """Make a copy that answers with these of its classes alone. The others become unknown."""
        names = [
            options.choice("Each of classes", n, self.classes) for n in _checked_names(classes)
        ]
        if not names:
            raise InputError(f"classes is empty. Name some of {', '.join(self.classes)}.")
        limited = copy(self)
        limited._chosen = [self.classes.index(name) for name in names]
        return limited

    def with_max_novelty(self, limit: float) -> "Classifier":
        """Make a copy that answers unknown where `prediction.novelty` is over `limit`, not 1."""
        if not isinstance(self.module, Network):
            raise InputError("A torch module of your own has no novelty. Leave max_novelty out.")
        limited = copy(self)
        limited.max_novelty = limit if limit == math.inf else options.positive("max_novelty", limit)
        return limited

    def __call__(self, frame: Frame) -> Frame:
        """Add `object_predictions` to the frame if it has been split, or else a `prediction`."""
        return self.label([frame])[0]

    def label(self, frames: Sequence[Frame], *, whole: bool = False) -> list[Frame]:
        """Label several frames as one batch. With `whole`, their objects are ignored."""
        # A heavier network is worth torch's threads.
        label = serial_torch(self._label) if _is_compact(self.module) else self._label
        return label(frames, whole)

    def _label(self, frames: Sequence[Frame], whole: bool) -> list[Frame]:
        split = [not whole and "object" in _checked(frame).attrs for frame in frames]
        counts = [object_count(f) if by else None for f, by in zip(frames, split, strict=True)]
        jobs = zip(frames, counts, strict=True)
        parts = [self._prepared(f, n) for f, n in jobs if n != 0]
        answers = iter(self.predict_batch(Batch.joined(parts)) if parts else ())
        return [
            frame.replace(prediction=next(answers))
            if count is None
            else with_labels(frame, list(islice(answers, count)))
            for frame, count in zip(frames, counts, strict=True)
        ]

    def predict(self, frame: Frame) -> Prediction:
        """Classify the frame as a whole."""
        return self.predict_batch(self._prepared(frame))[0]

    def predict_objects(self, frame: Frame) -> tuple[Prediction, ...]:
        """Classify each object in `attrs["object"]`, from 0 to the highest."""
        count = object_count(_checked(frame))
        return self.predict_batch(self._prepared(frame, count)) if count else ()

    def _prepared(self, frame: Frame, objects: int | None = None) -> Batch:
        batch = prepare(_checked(frame), self.preprocessing, objects)
        self.check_preparation(frame)
        return batch

    def predict_batch(self, batch: Batch) -> tuple[Prediction, ...]:
        """Classify each cloud of a batch, which may come from several frames."""
        with torch.no_grad():
            logits, novelties = self._judged(batch.clouds, batch.signatures)
        logits = logits.cpu()
        scores = [None] * len(logits) if novelties is None else novelties.nan_to_num(1e6).tolist()
        usable = batch.usable(self.preprocessing.min_points) & logits.amax(dim=1).isfinite()
        count = logits.shape[1] - isinstance(self.module, Network)
        classes = self.classes or tuple(map(str, range(count)))
        if count != len(classes):
            raise InputError(
                f"The module gives {count} logits a cloud, but there are {len(classes)} classes. "
                "Give one name for each logit."
            )
        logits = logits.where(usable[:, None], 0)
        chosen = self._chosen or list(range(count))
        classes = tuple(classes[number] for number in chosen)
        # With the classes outermost, which is several times as fast for so few.
        confidences, best = logits.T.contiguous().softmax(dim=0)[chosen].max(dim=0)
        best = best.where(usable & (confidences > self.min_confidence), -1)
        rows = zip(
            best.tolist(), logits.T[chosen].softmax(dim=0).T.contiguous(), scores, strict=True
        )
        return tuple(
            Prediction(classes[number] if number >= 0 else None, row, classes, score)
            for number, row, score in rows
        )

    def summary(self) -> str:
        """Format `report` as text, with its confusion matrix."""
        return summary(self.classes, self.report)

    def contents(self) -> tuple[Description, Weights]:
        network = self.module
        if not isinstance(network, Network):
            raise InputError(
                f"A model file cannot hold the code of {type(network).__name__}. Save its "
                "state_dict with safetensors, and wrap it in models.Classifier after loading it."
            )
        description = {
            "classes": self.classes,
            "preprocessing": asdict(self.preprocessing),
            "architecture": network.architecture,
            "settings": network.encoder.settings,
            "strict": network.strict,
            **{name: getattr(network, name) for name in _FIRST_DESIGN},
            "min_confidence": self.min_confidence,
            "report": self.report,
        }
        return description, network.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        classes = description["classes"]
        preprocessing = Preprocessing(**{"signature_version": 1, **description["preprocessing"]})
        design = [description[name] for name in ("architecture", "settings", "strict")]
        design += [description.get(name, first) for name, first in _FIRST_DESIGN.items()]
        return cls(
            assembled(lambda: Network(len(classes), preprocessing, *design), weights),
            classes,
            preprocessing=preprocessing,
            min_confidence=description["min_confidence"],
            report=description["report"],
        )

    def logits(self, clouds: Tensor, signatures: Tensor) -> Tensor:
        """Compute (B, C) logits for a batch; a trained model adds a last column, for unknown."""
        return self._judged(clouds, signatures)[0]

    def _judged(self, clouds: Tensor, signatures: Tensor) -> tuple[Tensor, Tensor | None]:
        """Compute the logits, and the (B,) novelties if the model is a trained one."""
        # Enough clouds at a time to fill a GPU, or few enough to stay in a CPU's cache.
        step = by_device(clouds.device, cpu=256 if clouds.shape[1] <= 128 else 32, cuda=256)
        module = self._replicas.on(clouds.device)
        chunks = zip(clouds.split(step), signatures.split(step), strict=True)
        if not isinstance(module, Network):
            return torch.cat([self._checked_logits(module, *one) for one in chunks]).float(), None
        logits, scores = zip(*(module.judge(*one, self.max_novelty) for one in chunks), strict=True)
        return torch.cat(logits).float(), torch.cat(scores)

    def _checked_logits(self, module: nn.Module, clouds: Tensor, signatures: Tensor) -> Tensor:
        logits = module(clouds, signatures) if self.preprocessing.side_length else module(clouds)
        shape = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        if not isinstance(shape, tuple) or shape[:-1] != (len(clouds),) or shape[1] < 2:
            raise InputError(
                f"The module must turn clouds of shape {tuple(clouds.shape)} into logits of "
                f"shape ({len(clouds)}, classes), for two classes or more, but gave {shape}."
            )
        return logits

    def __repr__(self) -> str:
        return f"Classifier({type(self.module).__name__}, classes={self.classes})"


def _is_compact(module: nn.Module) -> bool:
    return isinstance(module, Network) and module.architecture == "compact"


def _checked(frame: Frame) -> Frame:
    if not isinstance(frame, Frame):
        raise InputError(f"frame must be an sg.Frame(points), not {type(frame).__name__}.")
    return frame


def _checked_names(classes: Any) -> tuple[str, ...]:
    names = tuple(classes) if hasattr(classes, "__iter__") else (None,)
    texts = all(isinstance(name, str) for name in names) and not isinstance(classes, str)
    if not texts or len(set(names)) < len(names):
        raise InputError(f"classes must be a list of different names, not {classes!r}.")
    return tuple(map(str, names))
