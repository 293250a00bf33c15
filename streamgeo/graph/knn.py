"""The k-nearest-neighbour graph, built once and shared."""

from typing import Any

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.results import Depends, Result
from streamgeo.core.tensors import as_points
from streamgeo.core.threads import serial_torch
from streamgeo.graph.features import Features, MetricGraph

DEFAULT_K = 16
MAX_K = 128

# Kept for the wider searches that some points need later.
SEARCH_TREE: Result[Any] = Result(
    "search_tree", tuple, Depends.POINTS | Depends.COORDINATES, saved=False, on_device=False
)


def check_k(k: int, *, least: int = 1) -> int:
    """Check a number of neighbours, and return it."""
    return options.integer("k", k, least=least, most=MAX_K)


@serial_torch
def knn_graph(points: Any, k: int = DEFAULT_K) -> Graph:
    """Link each of (N, 3) `points`, or a frame's, to exactly its `k` nearest others."""
    if isinstance(points, Frame):
        return _search(points, check_k(k))[1]
    return Graph(*kernels.nearest_neighbors(as_points("points", points), check_k(k)))


@serial_torch
def with_graph(frame: Cloud, k: int = DEFAULT_K) -> Frame:
    """Give the frame a graph of exactly `k` neighbours, weighted by its metric if it has one."""
    frame, graph = graph_of(as_frame(frame), k)
    return frame.replace(graph=graph)


def own_graph(frame: Frame) -> tuple[Frame, Graph]:
    """Get the frame and its graph, however wide. A frame that has none is given the usual one."""
    return graph_of(frame) if frame.graph is None else (frame, frame.graph)


def graph_of(frame: Frame, k: int = DEFAULT_K) -> tuple[Frame, Graph]:
    """Get the frame, given a graph if it had none, and its graph of exactly `k` neighbours.

    The search runs only if the frame's own graph is too narrow.
    """
    k = min(check_k(k), max(len(frame) - 1, 0))
    own = frame.graph
    if own is not None and own.k == k:
        return frame, own
    if own is not None and own.k > k:
        graph = Graph(own.indices[:, :k].contiguous(), own.distances[:, :k].contiguous())
    else:
        frame, graph = _search(frame, k)
    # A metric cannot weigh a frame that has lost one of its attributes.
    if frame.metric is not None and frame.attrs.keys() >= set(frame.metric_attrs):
        features = Features.of(frame, graph, frame.metric_attrs)
        if features.count == len(frame.metric):
            graph = MetricGraph(graph.indices, graph.distances, features, frame.metric)
    return frame.replace(graph=graph) if own is None else frame, graph


def _search(frame: Frame, k: int) -> tuple[Frame, Graph]:
    """Search in pixel order if the frame allows it, or else in a tree, which the frame keeps."""
    points, camera = frame.points, frame.sensor.intrinsics
    if camera is not None and len(frame) > k > 0:
        found = kernels.search_image(points, k, frame.index, camera, frame.sensor.pose)
        if found is not None:
            return frame, Graph(*found)
    tree = frame.result(SEARCH_TREE) or kernels.search_tree(points)
    graph = Graph(*kernels.nearest_neighbors(points, k, tree=tree))
    return frame.with_result(SEARCH_TREE, tree), graph
