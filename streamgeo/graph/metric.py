"""Feature graph learning (Hu, Gao, Cheung and Guo): a Mahalanobis metric from a single frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import as_tensor
from streamgeo.geometry.normals import with_normals
from streamgeo.geometry.sampling import scattered_rows
from streamgeo.graph.features import ATTRIBUTES, NORMAL, POSITION, Features
from streamgeo.graph.knn import graph_of
from streamgeo.kernels.capture import Captured

# No eigenvalue falls below this, out of a mean of 1: the regulariser alone would gladly ignore a
# feature, such as the normal, that matters only on the few edges that cross a crease.
FLOOR = 0.25

_SAMPLED_POINTS = 256
_COLD_STEPS, _WARM_STEPS = 12, 3


def learn_metric(frame: Frame, *, attrs: Sequence[str] = (), start: Tensor | None = None) -> Frame:
    """The frame with the metric that makes its points smoothest on their graph, and its weights.

    The features are position, normal and `attrs`, in that order. The metric has trace F, their
    number, and never gives a higher `regularizer` on the sampled edges than the identity does.

    Args:
        start: (F, F) metric of a similar frame, from which a few steps are enough.
    """
    frame, graph, features = _prepared(frame, attrs)
    rows = scattered_rows(len(frame), _SAMPLED_POINTS, frame.device)
    differences = features.differences(graph, rows).flatten(0, 1)
    if start is not None and start.shape != (features.count, features.count):
        start = None
    metric = _fit_captured(differences, differences[:, POSITION].square().sum(dim=1), start)
    return _weighted(frame, features, metric, attrs)


def with_metric(frame: Frame, metric: Any, *, attrs: Sequence[str] = ()) -> Frame:
    """The frame weighted by an (F, F) `metric` that was learned before, with the same `attrs`."""
    metric = check_metric(metric).to(frame.device)
    frame, _, features = _prepared(frame, attrs)
    if len(metric) != features.count:
        raise InputError(
            f"The metric is for {len(metric)} features, but position, normal and attrs="
            f"{tuple(attrs)} make {features.count}. Give the attrs that it was learned with."
        )
    return _weighted(frame, features, metric, attrs)


def regularizer(frame: Frame, metric: Any = None) -> float:
    """The graph Laplacian regulariser of the points: the mean over edges of weight x length^2.

    The weights come from `metric`, by default the frame's own. Lengths are in units of each
    point's distance to its last neighbour.
    """
    if metric is None:
        metric = (frame if frame.metric is not None else learn_metric(frame)).metric
    graph = with_metric(frame, metric, attrs=frame.metric_attrs).graph
    assert graph is not None
    lengths = (graph.distances / graph.distances[:, -1:]).nan_to_num(0.0)
    return float((graph.weights * lengths.square()).mean().nan_to_num(0.0))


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
    # A normal's sign is arbitrary, so it cannot be coupled to anything else.
    blocks = torch.zeros_like(identity)
    for block in (POSITION, NORMAL, ATTRIBUTES):
        blocks[block, block].fill_(1)
    across = differences.T.contiguous()

    def terms(metric: Tensor) -> Tensor:
        return variation * torch.exp(-(metric @ across * across).sum(dim=0))

    # A pinch of the identity lets a direction that the last frame gave up grow back.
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


_fit_captured = Captured(fit_metric)


def check_attrs(attrs: Sequence[str]) -> tuple[str, ...]:
    if isinstance(attrs, str):
        return (attrs,)
    if not isinstance(attrs, Sequence) or not all(isinstance(name, str) for name in attrs):
        raise InputError(f'attrs must be a list of names, such as ["intensity"], not {attrs!r}.')
    return tuple(attrs)


def check_metric(metric: Any) -> Tensor:
    metric = as_tensor("metric", metric, copy=True).float()
    if metric.ndim != 2 or not ATTRIBUTES.start <= len(metric) == metric.shape[1]:
        raise InputError(f"metric must be (F, F) with F >= 6, not {tuple(metric.shape)}.")
    if not torch.allclose(metric, metric.T, atol=1e-6) or torch.linalg.cholesky_ex(metric).info:
        raise InputError("metric must be symmetric and positive definite, as frame.metric is.")
    return metric


def _prepared(frame: Frame, attrs: Sequence[str]) -> tuple[Frame, Graph, Features]:
    if "normals" not in frame.attrs:
        frame = with_normals(frame)
    frame = frame if frame.graph is not None else graph_of(frame)[0]
    assert frame.graph is not None
    return frame, frame.graph, Features.of(frame, frame.graph, check_attrs(attrs))


def _weighted(frame: Frame, features: Features, metric: Tensor, attrs: Sequence[str]) -> Frame:
    assert frame.graph is not None
    graph = replace(frame.graph, weigh=partial(features.weights, metric))
    return frame.replace(graph=graph, metric=metric, metric_attrs=check_attrs(attrs))
