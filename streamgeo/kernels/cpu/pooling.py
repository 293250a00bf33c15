"""Pooling over neighbours, with 16 channels to a vector."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat, where
from streamgeo.kernels.cpu.memory import load, store
from streamgeo.kernels.jit import inline, parallel, serial
from streamgeo.kernels.pooling import FADE, LONGEST, MEAN_SCALE, TINY, Edges


def pooled(values: Tensor, slopes: Tensor, graph: Edges, mean: bool) -> Tensor:
    result = empty(tuple(values.shape))
    _pool(len(values), 512, values.float(), slopes, *graph, mean, result)
    return result.to(values.dtype)


def pooled_gradients(
    gradient: Tensor, values: Tensor, slopes: Tensor, graph: Edges, mean: bool
) -> Any:
    given = gradient.float(), values.float(), slopes
    of_values, of_slopes = map(torch.zeros_like, given[1:])
    _spread(*(part.numpy() for part in (of_values, of_slopes, *given, *graph)), mean)
    return of_values.to(values.dtype), of_slopes


@inline
def _find_edges(
    edges: Array, row: int, points: Array, indices: Array, distances: Array, unit: float
) -> None:
    """Fill (k, 5) `edges` with the offset, length and weight of each of `row`'s."""
    inverse = np.float32(1) / (distances[row, -1] + np.float32(TINY))
    for rank in range(len(edges)):
        other, length = np.uint32(indices[row, rank]), distances[row, rank]
        scale = np.float32(1) / max(unit, length / np.float32(LONGEST))
        for axis in range(3):
            edges[rank, axis] = (points[other, axis] - points[row, axis]) * scale
        edges[rank, 3] = length * scale
        edges[rank, 4] = min(max(FADE - FADE * (length * inverse) ** 2, 0), 1)


@inline
def _term(values: Array, slopes: Array, edges: Array, rank: int, other: int, group: int) -> Any:
    groups = values.shape[1] // LANES
    term = load(values, other * groups + group)
    for part in range(4):
        term += load(slopes, part * groups + group) * edges[rank, part]
    return max(term * edges[rank, 4], 0)


@parallel
def _pool(
    start: int,
    stop: int,
    values: Array,
    slopes: Array,
    points: Array,
    indices: Array,
    distances: Array,
    units: Array,
    mean: bool,
    result: Array,
) -> None:
    groups, edges = values.shape[1] // LANES, np.empty((indices.shape[1], 5), np.float32)
    for row in range(start, stop):
        _find_edges(edges, row, points, indices, distances, units[row])
        for group in range(groups):
            best = splat(np.float32(0))
            for rank in range(len(edges)):
                term = _term(values, slopes, edges, rank, indices[row, rank], group)
                best = best + term * MEAN_SCALE if mean else max(best, term)
            store(result, row * groups + group, best)


@serial
def _spread(
    of_values: Array,
    of_slopes: Array,
    gradient: Array,
    values: Array,
    slopes: Array,
    points: Array,
    indices: Array,
    distances: Array,
    units: Array,
    mean: bool,
) -> None:
    # Serial, since many rows add to one neighbour.
    groups, edges = values.shape[1] // LANES, np.empty((indices.shape[1], 5), np.float32)
    zero = splat(np.float32(0))
    for row in range(len(values)):
        _find_edges(edges, row, points, indices, distances, units[row])
        for group in range(groups):
            best, winner = zero, zero - 1
            if not mean:
                for rank in range(len(edges)):
                    term = _term(values, slopes, edges, rank, indices[row, rank], group)
                    best, winner = max(best, term), where(term > best, rank, winner)
            given, x, y, z, length = load(gradient, row * groups + group), zero, zero, zero, zero
            for rank in range(len(edges)):
                edge, other = edges[rank], indices[row, rank]
                if mean:
                    flow = where(
                        _term(values, slopes, edges, rank, other, group) > 0,
                        given * edge[4] * MEAN_SCALE,
                        0,
                    )
                else:
                    flow = where(winner == rank, given * edge[4], 0)
                _add(of_values, other * groups + group, flow)
                x, y, z, length = (
                    x + flow * edge[0],
                    y + flow * edge[1],
                    z + flow * edge[2],
                    length + flow * edge[3],
                )
            for part, total in enumerate((x, y, z, length)):
                _add(of_slopes, part * groups + group, total)


@inline
def _add(array: Array, row: int, lanes: Any) -> None:
    store(array, row, load(array, row) + lanes)
