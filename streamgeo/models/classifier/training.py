"""Training a classifier."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import check_seed, seeded, torch_generator
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.learning.checkpoints import Checkpoint
from streamgeo.learning.fitting import check_limits, fit
from streamgeo.learning.muon import optimizers_for
from streamgeo.models.classifier.augmentation import Augmentation, resampled
from streamgeo.models.classifier.calibration import calibrate
from streamgeo.models.classifier.examples import Examples, gather, held_out
from streamgeo.models.classifier.inputs import Batch, Preprocessing
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.classifier.network import Network

_RATE = 5e-3
_DROPOUT = 0.3
# A class with four times the frames is drawn twice as often.
_BALANCE = 0.5


def train_classifier(
    frames: Iterable[Frame],
    labels: Iterable[Any],
    groups: Iterable[Hashable] | None = None,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    batch: int = 32,
    validation: float = 0.15,
    keep: float = 0.99,
    strict: bool = True,
    preprocessing: Preprocessing | None = None,
    augmentation: Augmentation | None = None,
    architecture: str = "compact",
    settings: Mapping[str, Any] | None = None,
    checkpoint: disk.PathLike | None = None,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Classifier:
    """Train a model for `ops.classify`. Its `report` has the results on the validation split.

    Args:
        frames: Read once, and only a small sample of each is kept, so a generator will do. Those
            too small to classify are skipped.
        labels: A class name for each frame, or None for an example of what should be unknown.
        groups: For each frame, the recording or the like that it came from. A group stays on
            one side of the validation split.
        steps: Batches to train on. By default 150 a class, or fewer for few frames.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
        batch: Examples in a step.
        validation: Fraction held out, to calibrate the probabilities and to measure accuracy.
        keep: Fraction of familiar frames that the novelty check is to accept.
        strict: Judge that by surface and proportions too. False forgives a change of sensor.
        architecture: "compact", "pointnet", "pointnet++" or "dgcnn".
        settings: The architecture's options, such as `width`.
        checkpoint: A file for the run's state. The same call resumes from it.
    """
    steps, limit = check_limits(steps, seconds)
    batch = options.integer("batch", batch, least=2, most=4096)
    validation = options.number("validation", validation, least=0, most=0.5)
    keep = options.number("keep", keep, least=0.5, most=1)
    seed, device = check_seed(seed), resolve_device(device)
    preprocessing = _given("preprocessing", preprocessing, Preprocessing)
    augmentation = _given("augmentation", augmentation, Augmentation)

    def build(classes: int) -> Network:
        with seeded(seed):
            return Network(classes, preprocessing, architecture, settings or {}, strict)

    build(2)  # so that a bad setting is refused before the frames are read

    examples, sources, classes, skipped = gather(frames, labels, groups, preprocessing)
    held = held_out(examples.targets.tolist(), sources, validation, torch_generator(seed))
    training, checking = examples.take(~held), examples.take(held)
    network = build(len(classes)).to(device)
    steps = steps or min(150 * len(classes), 300 + len(training.targets))
    turn = 3 if not preprocessing.up else 2 if network.encoder.sees_heading else 0
    # With its surroundings, a cloud is already turned to face its sensor.
    around = preprocessing.surroundings
    vary = partial(augmentation.varied, turn=0 if around else turn, surroundings=around)

    draw = training.sampler(_BALANCE)

    def loss(step: int) -> Tensor:
        generator = torch_generator(seed, step)
        clouds, signatures, targets = vary(training.take(draw(batch, generator)), generator)
        clouds, fractions = augmentation.mixed(clouds, generator)
        wanted = one_hot(targets, len(classes) + 1).float()
        wanted = wanted.lerp(wanted.roll(1, 0), fractions).to(device)
        clouds = resampled(clouds.to(device), preprocessing.points)
        embeddings = network.embed(clouds, signatures.to(device)).embeddings
        kept = torch.rand(embeddings.shape, generator=generator).to(device) > _DROPOUT
        logits = network.head(embeddings * kept / (1 - _DROPOUT))
        return cross_entropy(logits, wanted, label_smoothing=0.1)

    run = (*training, steps, limit, batch, seed, strict, architecture, network.encoder.settings)
    saved = checkpoint and Checkpoint(checkpoint, network, *run, preprocessing, augmentation)
    taken = fit(
        optimizers_for(network, _RATE), loss, steps, seconds=limit, checkpoint=saved or None
    )
    independent = len(set(compress(sources, held)))
    calibrate(network.eval(), training, checking, independent, keep, vary)
    model = Classifier(network, classes, preprocessing=preprocessing)
    report = {
        "steps": taken,
        "trained_on": len(training.targets),
        "skipped": skipped,
        **_measured(model, checking, device),
    }
    return Classifier(network.cpu(), classes, preprocessing=preprocessing, report=report)


def _given(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind | None):
        raise InputError(f"{name} must be a models.{kind.__name__}, not {value!r}.")
    return value or kind()


def _measured(model: Classifier, examples: Examples, device: torch.device) -> dict[str, Any]:
    """Accuracy, with unknown as wrong, and counts by true class and answer, with unknown last."""
    count, points = len(examples.targets), model.preprocessing.points
    if count == 0:
        return {"validated_on": 0, "accuracy": None, "confusion": None}
    clouds, signatures = examples.clouds[:, :points].to(device), examples.signatures.to(device)
    clouds = clouds - clouds.mean(dim=1, keepdim=True)
    answers = model.predict_batch(Batch(clouds, signatures, torch.full((count,), points)))
    names = [*model.classes, None]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (examples.targets.tolist(), [names.index(a.label) for a in answers]), 1)
    accuracy = float(confusion.trace() / count)
    return {"validated_on": count, "accuracy": accuracy, "confusion": confusion.tolist()}
