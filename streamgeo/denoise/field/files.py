"""Opening a field's file."""

from functools import cache
from pathlib import Path

import torch

from streamgeo.core import disk
from streamgeo.denoise.field.network import Field

SHIPPED = Path(__file__).with_name("field.safetensors")

FieldLike = Field | disk.PathLike | None


def load_field(path: FieldLike = None) -> Field:
    """Load the field saved at `path`, or the shipped one. A `Field` is returned as it is."""
    return Field.opened(
        SHIPPED if path is None else path, otherwise=", or none for the shipped field"
    )


def field_on(device: torch.device, model: FieldLike) -> Field:
    """Return the field to run on `device`. The caller's own stays where it is."""
    field = _shipped() if model is None else load_field(model)
    return field if next(field.parameters()).device == device else field.replicas.on(device)


_shipped = cache(load_field)
