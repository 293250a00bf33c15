"""The k-nearest-neighbour graph, built once and shared."""

from typing import Any

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import as_points

DEFAULT_K = 16
MAX_K = 128


def check_k(k: int, *, least: int = 1) -> int:
    return options.integer("k", k, least=least, most=MAX_K)


def knn_graph(points: Any, k: int = DEFAULT_K) -> Graph:
    """The exact graph from each of (N, 3) `points`, or a frame's, to its `k` nearest others."""
    points = points.points if isinstance(points, Frame) else as_points("points", points)
    return Graph(*kernels.nearest_neighbors(points, check_k(k)))


def with_graph(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """The frame with a graph of exactly `k` neighbours."""
    frame = as_frame(frame)
    return frame.replace(graph=graph_of(frame, k)[1])


def own_graph(frame: Frame) -> tuple[Frame, Graph]:
    """The frame and its graph, however wide. A frame that has none is given the usual one."""
    return graph_of(frame) if frame.graph is None else (frame, frame.graph)


def graph_of(frame: Frame, k: int = DEFAULT_K) -> tuple[Frame, Graph]:
    """The frame, given a graph if it had none, and its graph of exactly `k` neighbours.

    The search runs only if the frame's own graph is too narrow.
    """
    k = min(check_k(k), max(len(frame) - 1, 0))
    graph = frame.graph
    if graph is None or graph.k < k:
        graph = Graph(*kernels.nearest_neighbors(frame.points, k))
    elif graph.k > k:
        graph = Graph(graph.indices[:, :k].contiguous(), graph.distances[:, :k].contiguous())
    return frame if frame.graph is not None else frame.replace(graph=graph), graph
