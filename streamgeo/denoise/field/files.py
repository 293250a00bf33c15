"""Opening a field's file."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.denoise.field.network import Field
from streamgeo.kernels.devices import Replicas
from streamgeo.models.storage import read_model

SHIPPED = Path(__file__).with_name("field.safetensors")

FieldLike = Field | str | PathLike[str] | None


def load_field(path: FieldLike = None) -> Field:
    """The field saved at `path`, or the shipped one. A `Field` is returned as it is."""
    if isinstance(path, Field):
        return path
    if not isinstance(path, str | PathLike | None):
        raise InputError(f"model must be a field or the path of a saved one, not {path!r}.")
    return read_model(
        SHIPPED if path is None else path,
        {"field": _rebuilt},
        otherwise=", or none for the shipped field",
    )


def field_on(device: torch.device, model: FieldLike) -> Field:
    """The field to run on `device`. The caller's own stays where it is."""
    return (_shipped() if model is None else Replicas(load_field(model))).on(device)


@cache
def _shipped() -> Replicas:
    return Replicas(load_field())


def _rebuilt(model: dict[str, Any], weights: dict[str, Tensor]) -> Field:
    with torch.device("meta"):
        field = Field(**model["settings"])
    field.load_state_dict({name: value.float() for name, value in weights.items()}, assign=True)
    if not all(value.isfinite().all() for value in weights.values()):
        raise ValueError("its weights are not finite")
    field.report = model["report"]
    return field
