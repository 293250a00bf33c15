"""Surface normals."""

from typing import NamedTuple

from streamgeo import kernels
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.results import Depends, Result
from streamgeo.graph.knn import DEFAULT_K, check_k, graph_of
from streamgeo.kernels.planes import Planes


class _Fit(NamedTuple):
    k: int
    viewpoint: tuple[float, ...]
    planes: Planes


# The normals and the denoiser need the same planes, so they are fitted once.
_LOCAL_PLANES = Result("local_planes", _Fit, Depends.POINTS | Depends.COORDINATES, saved=False)


def with_normals(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """The frame with (N, 3) float32 unit `normals` that face the sensor.

    Each is that of the best plane through the point and its `k` nearest others.
    """
    frame = as_frame(frame)
    frame, graph = graph_of(frame, check_k(k, least=2))
    fit = _fit(frame, graph)
    frame = frame.replace(attrs={**frame.attrs, "normals": fit.planes.normals})
    return frame.with_result(_LOCAL_PLANES, fit)


def planes_of(frame: Frame, graph: Graph) -> Planes:
    """Fit the plane through each point and its neighbours in the frame's k-NN `graph`."""
    return _fit(frame, graph).planes


def _fit(frame: Frame, graph: Graph) -> _Fit:
    viewpoint, known = tuple(frame.sensor.viewpoint), frame.result(_LOCAL_PLANES)
    if known is not None and (known.k, known.viewpoint) == (graph.k, viewpoint):
        return known
    return _Fit(graph.k, viewpoint, kernels.fit_planes(frame.points, graph.indices, viewpoint))
