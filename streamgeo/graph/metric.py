"""Feature graph learning (Hu, Gao, Cheung and Guo): a Mahalanobis metric from a single frame."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import as_tensor
from streamgeo.core.threads import serial_torch
from streamgeo.graph.depth_grid import DEPTH_GRID, depth_grid, measure_spectrum
from streamgeo.graph.features import ATTRIBUTES, NORMAL, POSITION, Features, MetricGraph
from streamgeo.graph.gershgorin import fit_signed_metric
from streamgeo.graph.knn import own_graph
from streamgeo.graph.normals import with_normals
from streamgeo.graph.signals import signal_of
from streamgeo.graph.whole import METRIC_SAMPLE, whole_sample
from streamgeo.kernels.sampling import stratified_indices

# No eigenvalue falls below this, out of a mean of 1: the regulariser alone would ignore a
# feature, such as the normal, that matters only on the few edges that cross a crease.
FLOOR = 0.25

SOLVERS = ("multiplicative", "gershgorin")

# A normal's sign is arbitrary, so it cannot be coupled to anything else.
_BLOCKS = POSITION, NORMAL, ATTRIBUTES
# A signal may be observed on few edges, and change on fewer.
_SAMPLED_OBSERVATIONS = 2048
_COLD_STEPS, _WARM_STEPS = 12, 3


@serial_torch
def learn_metric(
    frame: Cloud,
    *,
    attrs: Sequence[str] = (),
    signal: Any = None,
    solver: str = "multiplicative",
    start: Tensor | None = None,
) -> Frame:
    """Learn the metric that makes a signal smoothest on the frame's graph, and weight the graph.

    The features are position, normal and `attrs`, in that order. The metric has trace F, their
    number, and never gives a higher `regularizer` on the sampled edges than the identity does.
    A depth frame also gets its `noise_spectrum`, the metric over scales that its denoiser uses.

    Args:
        signal: (N, ...) values or an attribute's name, NaN where unobserved; by default the points.
        solver: "multiplicative", or "gershgorin" for a balanced signed metric.
        start: (F, F) metric of a similar frame, from which a few steps are enough.
    """
    frame = as_frame(frame)
    options.choice("solver", solver, SOLVERS)
    frame, graph, features = _with_features(frame, attrs)
    if signal is None:
        indices = whole_sample(frame, METRIC_SAMPLE)
        differences = features.differences(graph, indices).flatten(0, 1)
        variation = differences[:, POSITION].square().sum(dim=1)
    else:
        differences, variation = _observed_edges(graph, features, signal_of(frame, signal))
    if start is not None and start.shape != (features.count, features.count):
        start = None
    if solver == "gershgorin":
        metric = fit_signed_metric(differences, variation, start, _BLOCKS, FLOOR)
    else:
        metric = fit_metric(differences, variation, start)
    if (grid := frame.result(DEPTH_GRID)) is not None:
        frame = frame.replace(noise_spectrum=measure_spectrum(grid.windows))
    return _weighted(frame, features, metric, attrs)


@serial_torch
def with_metric(frame: Cloud, metric: Any, *, attrs: Sequence[str] = ()) -> Frame:
    """Weight the frame's graph by an (F, F) `metric` learned before, with the same `attrs`."""
    frame = as_frame(frame)
    metric = check_metric(metric).to(frame.device)
    frame, _, features = _with_features(frame, attrs)
    if len(metric) != features.count:
        raise InputError(
            f"The metric is for {len(metric)} features, but position, normal and attrs="
            f"{tuple(attrs)} make {features.count}. Give the attrs that it was learned with."
        )
    return _weighted(frame, features, metric, attrs)


def regularizer(frame: Cloud, metric: Any = None, *, signal: Any = None) -> float:
    """Compute x' L x for the combinatorial Laplacian: half the sum of weight x difference^2.

    Args:
        metric: Gives the weights. By default they are the frame's own.
        signal: As for `learn_metric`; an edge with an unobserved end counts for nothing. The
            default is the points, in units of each one's distance to its last neighbour.
    """
    frame = as_frame(frame)
    if metric is not None:
        frame = with_metric(frame, metric, attrs=frame.metric_attrs)
    graph = own_graph(frame)[1]
    if signal is None:
        variation = (graph.distances / graph.distances[:, -1:]).square()
    else:
        values = signal_of(frame, signal)
        variation = _variation(values, values, graph.indices)
    return float((graph.weights * variation).nansum(dtype=torch.float64)) / 2


def fit_metric(differences: Tensor, variation: Tensor, start: Tensor | None = None) -> Tensor:
    """Minimise sum(variation * exp(-g' M g)) over M >= FLOOR * I with trace F.

    The problem is convex. With M = FLOOR * I + P and G the negative gradient, each step is
    P <- A P A for A = 2 I + G / mean(G), rescaled to the trace. That stays positive definite
    with no projection, so no eigendecomposition, and stops only where G P = c P, the optimum.

    Args:
        differences: (E, F) feature differences g along the edges.
        variation: (E,) squared differences of the signal along them.
    """
    size = differences.shape[1]
    identity = torch.eye(size, device=differences.device)
    blocks = torch.zeros_like(identity)
    for block in _BLOCKS:
        blocks[block, block].fill_(1)
    across = differences.T.contiguous()

    def terms(metric: Tensor) -> Tensor:
        return variation * torch.exp(-(metric @ across * across).sum(dim=0))

    # A little of the identity lets a direction that the last frame gave up grow back.
    free = identity if start is None else start.to(identity) * blocks - 0.98 * FLOOR * identity
    metrics, costs = [identity], [terms(identity).sum()]
    for _ in range(1 + (_COLD_STEPS if start is None else _WARM_STEPS)):
        free = free * ((1 - FLOOR) * size / free.diagonal().sum())
        metrics.append(free.add(identity, alpha=FLOOR))
        weighted = terms(metrics[-1])
        costs.append(weighted.sum())
        descent = (across * weighted) @ differences * blocks
        mean = (descent * free).sum().clamp(min=1e-30) / ((1 - FLOOR) * size)
        step = (descent / mean).add(identity, alpha=2)
        free = step @ free @ step
    lowest = torch.stack(costs).nan_to_num(torch.inf).argmin(dim=0, keepdim=True)
    best = torch.stack(metrics).index_select(0, lowest)[0]
    return (best + best.T) / 2


def check_metric(metric: Any, name: str = "metric") -> Tensor:
    """Check that `metric` is (F, F), symmetric and positive definite; return a float32 copy."""
    metric = as_tensor(name, metric, copy=True).float()
    if metric.ndim != 2 or not ATTRIBUTES.start <= len(metric) == metric.shape[1]:
        raise InputError(
            f"{name} must be (F, F) with F >= 6, as frame.metric is, not {tuple(metric.shape)}."
        )
    if not torch.allclose(metric, metric.T, atol=1e-6) or torch.linalg.cholesky_ex(metric).info:
        raise InputError(f"{name} must be symmetric and positive definite, as frame.metric is.")
    return metric


def _with_features(frame: Frame, attrs: Sequence[str]) -> tuple[Frame, Graph, Features]:
    frame = frame.with_result(DEPTH_GRID, grid := depth_grid(frame))
    # The prior on neighbours will need every point's plane, and the depth prior none.
    if grid is None and "normals" not in frame.attrs:
        frame = with_normals(frame)
    frame, graph = own_graph(frame)
    return frame, graph, Features.of(frame, graph, options.names(attrs))


def _observed_edges(graph: Graph, features: Features, values: Tensor) -> tuple[Tensor, Tensor]:
    """(E, F) differences and (E,) variation of a sample of the edges with both ends observed."""
    observed = values.isfinite().all(dim=1).nonzero()[:, 0]
    indices = observed[stratified_indices(len(observed), _SAMPLED_OBSERVATIONS, values.device)]
    variation = _variation(values[indices], values, graph.indices[indices])
    counts = variation > 0
    variation = variation[counts]
    return features.differences(graph, indices)[counts], (variation / variation.mean()).float()


def _variation(mine: Tensor, values: Tensor, near: Tensor) -> Tensor:
    """(M, k) squared distances from (M, C) `mine` to the (N, C) `values` at `near`, or NaN."""
    return (values[near] - mine[:, None]).square_().sum(dim=2).nan_to_num_(torch.nan, torch.nan)


def _weighted(frame: Frame, features: Features, metric: Tensor, attrs: Sequence[str]) -> Frame:
    assert frame.graph is not None
    graph = MetricGraph(frame.graph.indices, frame.graph.distances, features, metric)
    return frame.replace(graph=graph, metric=metric, metric_attrs=options.names(attrs))
