"""Opening a saved model of any kind, or a shipped classifier."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

from streamgeo import models, shapes
from streamgeo.core import disk
from streamgeo.core.errors import InputError
from streamgeo.denoise import field
from streamgeo.learning.storage import Description, Saved, Weights, read_model

SHIPPED = {
    name: Path(__file__).with_name("weights") / f"{name}.safetensors"
    for name in ("scenes", "objects")
}

# The class of each kind of file. Its module loads only when such a file is opened.
KINDS: dict[str, Callable[[], type[Saved]]] = {
    "autoencoder": lambda: models.Autoencoder,
    "classifier": lambda: models.Classifier,
    "embedding": lambda: models.Embedding,
    "dictionary": lambda: models.Dictionary,
    "field": lambda: field.Field,
    "matcher": lambda: shapes.Matcher,
    "segmenter": lambda: shapes.Segmenter,
}


@overload
def load(path: Literal["scenes", "objects"]) -> "models.Classifier": ...
@overload
def load(path: disk.PathLike, *, kinds: Iterable[str] = ...) -> "models.Classifier | Any": ...
def load(path: disk.PathLike, *, kinds: Iterable[str] = KINDS) -> "models.Classifier | Any":
    """Load the model that was saved at `path`, or the shipped "scenes" or "objects".

    The model is of the class that saved it: most often a `Classifier`.

    Args:
        kinds: Those that will do; by default any.
    """

    def build(description: Description, weights: Weights) -> Any:
        return KINDS[description["kind"]]().rebuilt(description, weights)

    return read_model(
        SHIPPED.get(path, path) if isinstance(path, str) else path,
        dict.fromkeys(kinds, build),
        otherwise=f", or the name of a shipped one: {' or '.join(map(repr, SHIPPED))}",
    )


def model_with(method: str, model: Any) -> Any:
    """Return `model`, loaded if it is a path, or raise unless it has `method`."""
    found = load(model) if isinstance(model, str | PathLike) else model
    if not callable(getattr(found, method, None)):
        raise InputError(
            f"model must have the method {method}(frame), which a {type(found).__name__} lacks. "
            "Give a model that was trained for this operator, or its path."
        )
    return found
