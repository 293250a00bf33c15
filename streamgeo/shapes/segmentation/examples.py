"""Training examples for a segmenter: labelled shapes, and deformed and scanned copies of them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from scipy.special import expit
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.core.progress import shown
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array, as_tensor
from streamgeo.shapes.surfaces.cleaning import NoSurfaceError
from streamgeo.shapes.surfaces.descriptors import describe
from streamgeo.shapes.surfaces.laplacian import face_cotangents
from streamgeo.shapes.surfaces.surface import Surface

MAX_CLASSES = 256
_DRAWN = 1300
# Describing takes most of the time, so the examples are coarser than a shape that is labelled.
_POINTS, _LANDMARKS = 3000, 384
_SCAN_POINTS, _SCAN_LANDMARKS = 1500, 128
# A long list of shapes gets only the first few of these, about `_ENOUGH` in all.
_COPIES = ("whole", "side", "points", "whole", "whole")
_ENOUGH = 60


class Example(NamedTuple):
    """(M,) point `indices` on a surface, with their (M,) `labels`."""

    surface: Surface
    indices: Tensor
    labels: Tensor


def examples_of(
    shapes: Iterable[Shape], labels: Iterable[Any], samples: int, seed: int
) -> Iterator[Example]:
    """Yield examples from each shape in turn, oversampling small parts."""
    if not isinstance(shapes, Iterable) or not isinstance(labels, Iterable):
        raise InputError("Give a list of shapes and a list of their labels, even for one.")
    checked = [as_shape(shape, f"shapes[{at}]") for at, shape in enumerate(shapes)]
    labels = list(labels)
    if not checked or len(checked) != len(labels):
        raise InputError(
            f"There are {len(checked)} shapes and {len(labels)} arrays of labels. Give one array "
            "for each shape, and at least one shape."
        )
    labels = [_point_labels(shape, labels[at], at) for at, shape in enumerate(checked)]
    count = int((torch.cat(labels).unique() >= 0).sum())
    if not 0 < count <= MAX_CLASSES:
        raise InputError(f"labels names {count:,} parts. Give from 1 to {MAX_CLASSES}.")

    rng, kinds = numpy_generator(seed), _COPIES[: 2 + _ENOUGH // len(checked)]
    for at in shown(range(len(checked)), "Describing"):
        original = Surface(checked[at], min(samples, _POINTS), f"shapes[{at}]", _LANDMARKS)
        for surface in _with_copies(original, kinds, min(samples, _SCAN_POINTS), rng):
            known, masses = labels[at][surface.indices], surface.masses.double()
            parts = known.unique(return_inverse=True)[1]
            chances = (masses / torch.bincount(parts, masses)[parts].sqrt() * (known >= 0)).numpy()
            if chances.any():
                indices = torch.from_numpy(
                    rng.choice(len(known), _DRAWN, p=chances / chances.sum())
                )
                yield Example(surface, indices, known[indices])


def bent(points: Array, rng: Generator, times: int) -> Array:
    """Bend (N, 3) `points`, within about 1 of the origin, a little at each of `times` pivots."""
    for _ in range(times):
        (across, axis, _), pivot = Rotation.random(None, rng).as_matrix(), rng.choice(points)
        angles = 0.3 * expit((points - pivot) @ across / 0.2)
        points = pivot + Rotation.from_rotvec(angles[:, None] * axis).apply(points - pivot)
    return points


def _with_copies(
    surface: Surface, kinds: Iterable[str], samples: int, rng: Generator
) -> Iterator[Surface]:
    """The surface, then stretched and bent copies: whole, as bare points, or seen from one side.

    The last two have at most `samples` points.
    """
    yield surface
    points = (surface.points / surface.points.abs().max()).double().numpy()
    for kind in kinds:
        moved = bent(Rotation.random(None, rng).apply(points) * rng.lognormal(0, 0.2, 3), rng, 2)
        indices, faces = np.arange(len(points)), surface.faces
        if kind != "whole" and len(faces):
            # A scan does not follow the vertices, which may be few.
            areas = face_cotangents(torch.from_numpy(moved[faces]))[1].numpy()
            corners = rng.choice(faces, 3 * samples, p=areas / areas.sum())
            fractions = rng.dirichlet((1, 1, 1), len(corners))
            moved = np.einsum("nc,nci->ni", fractions, moved[corners])
            indices = corners[np.arange(len(corners)), fractions.argmax(axis=1)]
        if kind == "side":
            seen = surface.normals.numpy()[indices] @ rng.normal(size=3) > 0
            moved, indices = moved[seen], indices[seen]
        # One side of a flat shape may be nothing at all.
        with suppress(NoSurfaceError):
            shape = Mesh(moved, faces) if kind == "whole" and len(faces) else moved
            most, landmarks = (
                (len(moved), _LANDMARKS) if kind == "whole" else (samples, _SCAN_LANDMARKS)
            )
            copy = Surface(shape, most, landmarks=landmarks)
            if kind == "whole" and len(copy) == len(surface):
                # Both need sparse solves, and a mild stretch changes them little.
                copy.estimate_eigenpairs(surface.eigenpairs[1][copy.indices])
                copy.described["curvature"] = describe(surface, ["curvature"])[copy.indices]
            copy.indices = surface.indices[indices][copy.indices]
            yield copy


def _point_labels(shape: Mesh | Frame, labels: Any, at: int) -> Tensor:
    """(N,) labels of the points. A vertex has that of one of its faces, or -1 if it has none."""
    labels = as_tensor(f"labels[{at}]", labels).cpu()
    count, what = (len(shape.faces), "faces") if isinstance(shape, Mesh) else (len(shape), "points")
    if labels.shape != (count,) or labels.is_floating_point() or labels.is_complex():
        raise InputError(
            f"labels[{at}] must be a whole number for each of its shape's {count:,} {what}, not "
            f"{labels.dtype} of shape {tuple(labels.shape)}."
        )
    if not isinstance(shape, Mesh):
        return labels.long()
    found = np.full(len(shape.vertices), -1)
    found[shape.faces.cpu().numpy()] = labels.long().numpy()[:, None]
    return torch.from_numpy(found)
