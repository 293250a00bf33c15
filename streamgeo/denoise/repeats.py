"""Counting a repeated point once.

Dual returns and merged surveys repeat points. A copy agrees with its point perfectly, so the
surface would seem to have no noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo.core import results
from streamgeo.core.frame import Frame
from streamgeo.core.tensors import true_indices
from streamgeo.graph.knn import graph_of
from streamgeo.graph.whole import PART, own_rows

# Fewer repeats than this fraction sway no estimate, and are not worth a second search.
_NEGLIGIBLE, _SAMPLE = 0.002, 8192


class Distinct(NamedTuple):
    """The (M,) rising `rows` of each point's first copy, and the (N,) `places` among those."""

    rows: Tensor
    places: Tensor


def distinct_points(points: Tensor, gaps: Tensor) -> Distinct | None:
    """Find the distinct ones of (N, 3) points, given (N,) `gaps` to their nearest others.

    It is None if they are all but a negligible few.
    """
    sample = gaps[:: 1 + len(gaps) // _SAMPLE]
    if len(sample) - int(sample.count_nonzero()) <= _NEGLIGIBLE * len(sample):
        return None
    repeated = true_indices(gaps == 0)
    # Sorted along a slanted line, copies are side by side, and the first is ahead.
    x, y, z = points[repeated].double().T
    repeated = repeated[(x + y * 2**0.5 + z * 3**0.5).argsort(stable=True)]
    begins = torch.ones_like(repeated, dtype=torch.bool)
    begins[1:] = points[repeated].diff(dim=0).any(dim=1)
    numbers = torch.arange(len(points), device=points.device)
    firsts = numbers.index_copy(0, repeated, repeated[begins][begins.cumsum(0) - 1])
    is_first = firsts == numbers
    rows = true_indices(is_first)
    return None if len(rows) == len(points) else Distinct(rows, is_first.cumsum(0)[firsts] - 1)


def each_point_once(method: Callable[[Frame], Frame], frame: Frame) -> Frame:
    """Apply a `method` that moves points to the distinct ones, and move their copies along."""
    frame, graph = graph_of(frame)
    if graph.k == 0 or (found := distinct_points(frame.points, graph.distances[:, 0])) is None:
        return method(frame)
    rows, places = found
    fewer = frame.select(rows)
    if (part := frame.result(PART)) is not None:
        part = part._replace(indices=part.indices[rows], own=part.own[rows])
        fewer = fewer.with_result(PART, part)
    done = method(fewer)
    moves, normals = (done.points - fewer.points)[places], done.attrs.get("normals")
    frame = frame.moved(frame.points + moves, normals=None if normals is None else normals[places])
    return frame.replace(
        metric=done.metric,
        metric_attrs=done.result(results.METRIC_ATTRS),
        noise=done.result(results.NOISE),
        moved=float(moves[own_rows(frame)].norm(dim=1).mean()),
    )
