"""Opening a saved model of any kind, and what a classifier's file holds."""

from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.models.classifier import Classifier
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.network import Network
from streamgeo.models.storage import read_model, write_model

SHIPPED = {
    name: Path(__file__).with_name("weights") / f"{name}.safetensors"
    for name in ("scenes", "objects")
}

# For each kind of file, the function that makes a model of its description and weights. It is
# imported when such a file is opened.
_BUILDERS = {
    "autoencoder": "streamgeo.models.autoencoder.model:_rebuilt",
    "classifier": "streamgeo.models.files:_rebuilt",
    "embedding": "streamgeo.models.embedding:_rebuilt",
    "dictionary": "streamgeo.models.dictionary.model:rebuilt",
    "field": "streamgeo.denoise.field.files:_rebuilt",
    "matcher": "streamgeo.shapes.matching:rebuilt",
    "segmenter": "streamgeo.shapes.segmentation:rebuilt",
}


def save(model: Classifier, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write `model` to `path`, whole or not at all."""
    network = model.module
    if not isinstance(network, Network):
        raise InputError(
            f"A model file cannot hold the code of {type(network).__name__}. Save its state_dict "
            "with safetensors, and wrap it in models.Classifier again after loading it."
        )
    description = {
        "kind": "classifier",
        "classes": model.classes,
        "preprocessing": asdict(model.preprocessing),
        "architecture": network.architecture,
        "settings": network.encoder.settings,
        "strict": network.strict,
        "min_confidence": model.min_confidence,
        "report": model.report,
    }
    write_model(path, description, network.state_dict(), overwrite=overwrite)


def load(path: str | PathLike[str]) -> Any:
    """The model of any kind that was saved at `path`, or the shipped "scenes" or "objects"."""
    return _load(path, _BUILDERS)


def load_classifier(path: str | PathLike[str]) -> Classifier:
    """`load`, where no other kind of model will do."""
    return _load(path, ["classifier"])


def model_with(method: str, model: Any) -> Any:
    """`model`, or the one saved at that path, which has to have `method`."""
    found = load(model) if isinstance(model, str | PathLike) else model
    if not callable(getattr(found, method, None)):
        raise InputError(
            f"model must have the method {method}(frame), which a {type(found).__name__} lacks. "
            "Give a model that was trained for this operator, or its path."
        )
    return found


def _load(path: str | PathLike[str], kinds: Iterable[str]) -> Any:
    def build(model: dict[str, Any], weights: dict[str, Tensor]) -> Any:
        return resolve_name(_BUILDERS[model["kind"]])(model, weights)

    return read_model(
        SHIPPED.get(path, path) if isinstance(path, str) else path,
        dict.fromkeys(kinds, build),
        otherwise=f", or the name of a shipped one: {' or '.join(map(repr, SHIPPED))}",
    )


def _rebuilt(model: dict[str, Any], weights: dict[str, Tensor]) -> Classifier:
    preprocessing = Preprocessing(**model["preprocessing"])
    # On the meta device nothing is allocated, and the caller's random numbers are left alone.
    with torch.device("meta"):
        network = Network(
            len(model["classes"]),
            preprocessing,
            model["architecture"],
            model["settings"],
            model["strict"],
        )
    network.load_state_dict(weights, assign=True)
    return Classifier(
        network,
        model["classes"],
        preprocessing=preprocessing,
        min_confidence=model["min_confidence"],
        report=model["report"],
    )
