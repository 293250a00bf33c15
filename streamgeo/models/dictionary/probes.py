"""What a dictionary trains on: shapes, each with functions that bear no relation to another's."""

from collections.abc import Iterable, Sized
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Shape
from streamgeo.core.progress import shown
from streamgeo.core.tensors import as_coordinates, as_tensor
from streamgeo.models.dictionary.network import MIN_POINTS, POINTS, Sample, sampled, sites_of

MAX_FUNCTIONS = 256
# The deviation of the bump about a keypoint, in units of the shape's size.
_BUMP = 0.11


class Probes(NamedTuple):
    """(B, 2 POINTS, 3) clouds, and (B, 2 POINTS, M) functions on them, filled up with zeros."""

    clouds: Tensor
    functions: Tensor


def gather(shapes: Iterable[Shape], functions: Iterable[Any], mode: str) -> Probes:
    """Sample twice the points that the network sees, so that each step can resample them."""
    for name, values in (("shapes", shapes), ("functions", functions)):
        if not isinstance(values, Iterable) or isinstance(values, str):
            raise InputError(f"{name} must be a list or an iterator, not {values!r}.")
    clouds, found = [], []
    total = len(functions) if isinstance(functions, Sized) else None
    for number, (shape, given) in enumerate(
        shown(zip_longest(shapes, functions), "Sampling", total)
    ):
        if shape is None or given is None:
            raise InputError("shapes and functions differ in length. Give one of each a shape.")
        frame, name = sites_of(shape).to("cpu"), f"functions[{number}]"
        sample = sampled(frame, 2 * POINTS)
        if sample is None:
            raise InputError(
                f"shapes[{number}] has under {MIN_POINTS} distinct points. Leave it out."
            )
        values = (_parts if mode == "parts" else _bumps)(name, given, frame, sample)
        if values.shape[1] > MAX_FUNCTIONS:
            raise InputError(
                f"{name} has {values.shape[1]} {mode}, past the limit of {MAX_FUNCTIONS}."
            )
        clouds.append(sample.cloud)
        found.append(values)
    if len(clouds) < 2 or not any(values.any() for values in found):
        raise InputError(f"Training needs two shapes or more, with some {mode} marked on them.")
    most = max(values.shape[1] for values in found)
    return Probes(torch.stack(clouds), torch.stack([pad(f, (0, most - f.shape[1])) for f in found]))


def _parts(name: str, given: Any, frame: Frame, sample: Sample) -> Tensor:
    values = as_tensor(name, given).cpu()
    if values.ndim not in (1, 2) or len(values) != len(frame):
        raise InputError(
            f"{name} has shape {tuple(values.shape)}, but needs a row for each of the shape's "
            f"{len(frame)} points, or faces if it is a mesh."
        )
    if values.ndim == 1 and values.dtype != torch.bool and not values.is_floating_point():
        present, numbers = values.long()[sample.indices].unique(return_inverse=True)
        return one_hot(numbers)[:, present >= 0].float()
    values = values.float().reshape(len(frame), -1)
    if not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"{name} must lie from 0 to 1. Give part numbers as integers.")
    return values[sample.indices]


def _bumps(name: str, given: Any, frame: Frame, sample: Sample) -> Tensor:
    places = as_coordinates(name, given).cpu()
    places = places[places.isfinite().all(dim=1)]
    gaps = (frame.points[sample.indices, None] - places).norm(dim=2).float() / sample.size
    if (gaps.amin(dim=0) > 1).any():
        raise InputError(f"{name} has a keypoint far from its shape. Use the same coordinates.")
    return (-((gaps / _BUMP) ** 2) / 2).softmax(dim=0)
