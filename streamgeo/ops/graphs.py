"""Operators that build graphs and filter on them. `streamgeo.graph` has their methods."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from streamgeo import graph
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.graph.depth_grid import check_spectrum
from streamgeo.graph.filters import check_filter
from streamgeo.graph.knn import DEFAULT_K, check_k
from streamgeo.graph.learner import HISTORY, MetricLearner
from streamgeo.graph.metric import SOLVERS, check_metric
from streamgeo.graph.responses import Response
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift, lift_stateful


@factory
def knn_graph(k: int = DEFAULT_K) -> Operator:
    """Set `frame.graph` to each point's exact `k` nearest others, up to 128."""
    return lift("knn_graph", partial(graph.with_graph, k=check_k(k)))


@factory
def learn_metric(
    *,
    attrs: Sequence[str] = (),
    signal: str | None = None,
    solver: str = "multiplicative",
    freeze_after: int | None = None,
    frozen: Any = None,
    noise_spectrum: Any = None,
) -> Operator:
    """Set `frame.metric` and the graph's weights, starting from the previous frame's metric.

    Depth frames also get `info["noise_spectrum"]`, the median of their camera's latest frames.

    Args:
        attrs: Attributes to compare besides position and normal, such as "intensity".
        signal: The attribute to make smooth, NaN where unobserved; by default the points.
        solver: "multiplicative", or "gershgorin" for a balanced signed metric.
        freeze_after: Learn from this many frames, then keep the metric.
        frozen: Learn nothing, and use this (F, F) metric, such as a saved `frame.metric`.
        noise_spectrum: Use this saved `info["noise_spectrum"]`, and do not learn it.
    """
    attrs = options.names(attrs)
    options.choice("solver", solver, SOLVERS)
    if not isinstance(signal, str | None):
        raise InputError(f"signal must be the name of an attribute, not {signal!r}.")
    if freeze_after is not None and frozen is not None:
        raise InputError("Give freeze_after or frozen, not both.")
    learning_frames = (
        float("inf") if freeze_after is None else options.integer("freeze_after", freeze_after)
    )
    given = None if frozen is None else check_metric(frozen, "frozen")

    spectrum = None if noise_spectrum is None else check_spectrum(noise_spectrum)

    def start() -> Method:
        return MetricLearner(
            partial(graph.learn_metric, signal=signal, solver=solver),
            attrs=attrs,
            frames=learning_frames if given is None else 0,
            metric=given,
            spectrum=spectrum,
        )

    # Each frame starts from the metric of the last, whose own start hardly shows a few frames on.
    memory = 0 if frozen is not None else HISTORY if freeze_after is None else None
    return lift_stateful("learn_metric", start, memory=memory)


@factory
def graph_filter(
    response: Response,
    *,
    attr: str | None = None,
    into: str | None = None,
    kind: str = "random_walk",
    order: int | None = None,
) -> Operator:
    """Scale each graph frequency of the points, or of the attribute `attr`, by `response`.

    Args:
        response: From a tensor of frequencies to their gains, such as `graph.low_pass(0.2)`.
        into: The attribute to put the result in, rather than where the signal came from.
        kind: Which Laplacian. The default one has frequencies from 0 to 2.
        order: Of the Chebyshev polynomial; by default as high as the response needs.
    """
    check_filter(response, attr, into, kind, order)
    method = partial(
        graph.graph_filter, response=response, attr=attr, into=into, kind=kind, order=order
    )
    return lift("graph_filter", method)
