"""The lowest eigenpairs of a shape's Laplacian."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Shape, as_shape, points_of
from streamgeo.graph.solvers import lowest_eigenpairs
from streamgeo.shapes.laplacian import laplacian_of

MAX_EIGENPAIRS = 1024


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The k lowest solutions of K v = value M v, in float64.

    Attributes:
        values: (k,) ascending from 0, per square metre. Each connected piece has one zero.
        vectors: (N, k), orthonormal under `masses`.
        masses: (N,) area that each point stands for, in square metres.
    """

    values: Tensor
    vectors: Tensor
    masses: Tensor


def spectrum(shape: Shape, k: int = 30) -> Spectrum:
    """The `k` lowest eigenpairs of a mesh or a cloud. An open boundary is left free (Neumann).

    A point with no area, such as a vertex of no face, takes the vectors of the nearest with some.
    """
    shape, k = as_shape(shape), options.integer("k", k, most=MAX_EIGENPAIRS)
    stiffness, masses = laplacian_of(shape)
    points, live = points_of(shape), np.flatnonzero(masses > 0)
    if len(live) < k:
        raise InputError(
            f"k={k} eigenpairs need as many points on a surface, and this shape has {len(live)}: "
            "repeated points and vertices of no face do not count. Lower k, or give a finer shape."
        )
    values, vectors = lowest_eigenpairs(stiffness[live][:, live], k, masses[live])
    if len(live) < len(points):
        nearest = kernels.nearest_neighbors(points[live], 1, points)[0][:, 0].cpu().numpy()
        nearest[live] = np.arange(len(live))
        vectors = vectors[nearest]
    return Spectrum(*(torch.from_numpy(x).to(points.device) for x in (values, vectors, masses)))
