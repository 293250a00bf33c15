"""Surface normals."""

from streamgeo import kernels
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.graph.knn import DEFAULT_K, check_k, graph_of


def with_normals(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """The frame with (N, 3) float32 unit `normals` that face the sensor.

    Each is that of the best plane through the point and its `k` nearest others.
    """
    frame = as_frame(frame)
    frame, graph = graph_of(frame, check_k(k, least=2))
    normals = kernels.fit_planes(frame.points, graph.indices, tuple(frame.sensor.viewpoint)).normals
    return frame.replace(attrs={**frame.attrs, "normals": normals})
