"""Surface normals."""

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from streamgeo import kernels
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.graph.knn import DEFAULT_K, check_k, graph_of
from streamgeo.kernels.planes import Planes

# By a graph's indices, for as long as they live: the points and viewpoint, and their planes.
_fitted = WeakIdKeyDictionary()


def with_normals(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """The frame with (N, 3) float32 unit `normals` that face the sensor.

    Each is that of the best plane through the point and its `k` nearest others.
    """
    frame = as_frame(frame)
    frame, graph = graph_of(frame, check_k(k, least=2))
    normals = planes_of(frame, graph.indices).normals
    return frame.replace(attrs={**frame.attrs, "normals": normals})


def planes_of(frame: Frame, indices: Tensor) -> Planes:
    """The plane through each point and its (N, k) neighbours. Never write into the result.

    Normals and the denoiser both need those of the frame's graph, so they are fitted once.
    """
    viewpoint = tuple(frame.sensor.viewpoint)
    known = _fitted.get(indices)
    if known is None or known[0] is not frame.points or known[1] != viewpoint:
        planes = kernels.fit_planes(frame.points, indices, viewpoint)
        known = _fitted[indices] = frame.points, viewpoint, planes
    return known[2]
