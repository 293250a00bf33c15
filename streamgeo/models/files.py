"""What a classifier's file holds."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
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


def load(path: str | PathLike[str]) -> Classifier:
    """The model in a file that `save` wrote, or the shipped one named "scenes" or "objects"."""
    return read_model(
        SHIPPED.get(path, path) if isinstance(path, str) else path,
        {"classifier": _rebuilt},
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
