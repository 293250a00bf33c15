"""The lowest eigenpairs of a shape's Laplacian."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape, points_of
from streamgeo.core.results import SPECTRUM
from streamgeo.geometry.sampling import sample
from streamgeo.graph.eigenpairs import lowest_eigenpairs
from streamgeo.shapes.surfaces.laplacian import laplacian_of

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
    """Compute the `k` lowest eigenpairs of a mesh or a cloud, with free (Neumann) boundaries.

    A point with no area, such as a vertex of no face, takes the vectors of the nearest with some.
    """
    shape, k = as_shape(shape), options.integer("k", k, most=MAX_EIGENPAIRS)
    found = _up_to(k, shape)
    if len(found.values) < k:
        raise InputError(
            f"k={k} eigenpairs need as many points on a surface, and this shape has "
            f"{len(found.values)}: repeated points, vertices of no face and zero-area faces do not "
            "count. Lower k, or give a finer shape."
        )
    return found


@usual_defaults
def with_spectrum(frame: Frame, *, k: int, samples: int) -> Frame:
    """Add up to `k` eigenvalues and (N, k) eigenvectors to the frame, from `samples` points."""
    thinned = sample(frame, samples)
    found = _up_to(k, thinned)
    vectors = torch.nn.functional.pad(found.vectors.float(), (0, k - len(found.values)))
    if len(thinned) < len(frame):
        vectors = vectors[kernels.nearest_neighbors(thinned.points, 1, frame.points)[0][:, 0]]
    attrs = {**frame.attrs, "eigenvectors": vectors}
    return frame.replace(attrs=attrs).with_result(SPECTRUM, found.values.tolist())


def _up_to(k: int, shape: Mesh | Frame) -> Spectrum:
    stiffness, masses = laplacian_of(shape)
    points, live = points_of(shape), np.flatnonzero(masses > 0)
    values, vectors = np.zeros(0), np.zeros((len(points), 0))
    if len(live):
        values, vectors = lowest_eigenpairs(
            stiffness[live][:, live], min(k, len(live)), masses[live]
        )
    if 0 < len(live) < len(points):
        nearest = kernels.nearest_neighbors(points[live], 1, points)[0][:, 0].cpu().numpy()
        nearest[live] = np.arange(len(live))
        vectors = vectors[nearest]
    return Spectrum(*(torch.from_numpy(x).to(points.device) for x in (values, vectors, masses)))
