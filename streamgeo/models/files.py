"""Opening a saved model of any kind, or a shipped classifier."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from streamgeo.core import disk
from streamgeo.core.errors import InputError
from streamgeo.models.storage import Description, Weights, read_model

SHIPPED = {
    name: Path(__file__).with_name("weights") / f"{name}.safetensors"
    for name in ("scenes", "objects")
}

# The class of each kind of file, which is imported when such a file is opened.
KINDS = {
    "autoencoder": "streamgeo.models.autoencoder.model:Autoencoder",
    "classifier": "streamgeo.models.classifier.model:Classifier",
    "embedding": "streamgeo.models.embedding.model:Embedding",
    "dictionary": "streamgeo.models.dictionary.model:Dictionary",
    "field": "streamgeo.denoise.field.network:Field",
    "matcher": "streamgeo.shapes.matching:Matcher",
    "segmenter": "streamgeo.shapes.segmentation:Segmenter",
}


def load(path: disk.PathLike, *, kinds: Iterable[str] = KINDS) -> Any:
    """The model that was saved at `path`, or the shipped "scenes" or "objects".

    Args:
        kinds: Those that will do; by default any.
    """

    def build(description: Description, weights: Weights) -> Any:
        return resolve_name(KINDS[description["kind"]]).rebuilt(description, weights)

    return read_model(
        SHIPPED.get(path, path) if isinstance(path, str) else path,
        dict.fromkeys(kinds, build),
        otherwise=f", or the name of a shipped one: {' or '.join(map(repr, SHIPPED))}",
    )


def model_with(method: str, model: Any) -> Any:
    """`model`, or the one saved at that path, which has to have `method`."""
    found = load(model) if isinstance(model, str | PathLike) else model
    if not callable(getattr(found, method, None)):
        raise InputError(
            f"model must have the method {method}(frame), which a {type(found).__name__} lacks. "
            "Give a model that was trained for this operator, or its path."
        )
    return found
