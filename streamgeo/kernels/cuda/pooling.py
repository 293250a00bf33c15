"""Pooling over neighbours, without ever storing a value for each edge and channel."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from streamgeo.kernels import pooling
from streamgeo.kernels.cuda.language import Block, blocks, difference, jit, load3, scaled

_FADE, _LONGEST = tl.constexpr(pooling.FADE), tl.constexpr(pooling.LONGEST)
_MEAN_SCALE, _TINY = tl.constexpr(pooling.MEAN_SCALE), tl.constexpr(pooling.TINY)
_ROWS = 16


def pooled(values: Tensor, slopes: Tensor, graph: pooling.Edges, mean: bool) -> Tensor:
    result, (count, width), k = torch.empty_like(values), values.shape, graph.indices.shape[1]
    _forward[blocks(count, _ROWS)](result, values, slopes, *graph, count, k, width, _ROWS, mean)
    return result


def pooled_gradients(
    gradient: Tensor, values: Tensor, slopes: Tensor, graph: pooling.Edges, mean: bool
) -> Any:
    (count, width), k = values.shape, graph.indices.shape[1]
    of_values, grid = torch.zeros_like(values, dtype=torch.float32), blocks(count, _ROWS)
    of_slopes = slopes.new_empty(*grid, *slopes.shape)
    given = of_values, of_slopes, gradient, values, slopes
    _backward[grid](*given, *graph, count, k, width, _ROWS, mean)
    return of_values.to(values.dtype), of_slopes.sum(dim=0)


@jit
def _edge(graph: Block, rows: Block, rank: Block, k: Block) -> Block:
    """Each row's neighbour of that `rank`, its weight, and the four numbers of its edge."""
    points, indices, distances, units = graph
    other, length = tl.load(indices + rows * k + rank), tl.load(distances + rows * k + rank)
    fraction = length / (tl.load(distances + rows * k + k - 1) + _TINY)
    weight = tl.minimum(tl.maximum(_FADE - _FADE * fraction * fraction, 0.0), 1.0)
    scale = 1 / tl.maximum(tl.load(units + rows), length / _LONGEST)
    x, y, z = scaled(difference(load3(points, other), load3(points, rows)), scale)
    return other, weight, (x, y, z, length * scale)


@jit
def _term(values: Block, slopes: Block, edge: Block, width: tl.constexpr) -> Block:
    term = tl.load(values).to(tl.float32)
    for part in tl.static_range(4):
        term += edge[part] * tl.load(slopes + part * width)
    return tl.maximum(term, 0.0)


@jit(do_not_specialize=["count", "k"])
def _forward(
    result: Block,
    values: Block,
    slopes: Block,
    points: Block,
    indices: Block,
    distances: Block,
    units: Block,
    count: Block,
    k: Block,
    width: tl.constexpr,
    size: tl.constexpr,
    mean: tl.constexpr,
) -> None:
    rows = tl.minimum(tl.program_id(0) * size + tl.arange(0, size)[:, None], count - 1)
    columns, best = tl.arange(0, width)[None, :], tl.zeros((size, width), tl.float32)
    for rank in range(k):
        other, weight, edge = _edge((points, indices, distances, units), rows, rank, k)
        term = weight * _term(values + other * width + columns, slopes + columns, edge, width)
        best = best + term * _MEAN_SCALE if mean else tl.maximum(best, term)
    tl.store(result + rows * width + columns, best)


@jit(do_not_specialize=["count", "k"])
def _backward(
    of_values: Block,
    of_slopes: Block,
    gradient: Block,
    values: Block,
    slopes: Block,
    points: Block,
    indices: Block,
    distances: Block,
    units: Block,
    count: Block,
    k: Block,
    width: tl.constexpr,
    size: tl.constexpr,
    mean: tl.constexpr,
) -> None:
    places = tl.program_id(0) * size + tl.arange(0, size)[:, None]
    rows, columns = tl.minimum(places, count - 1), tl.arange(0, width)[None, :]
    given = tl.load(gradient + places * width + columns, places < count, 0.0).to(tl.float32)
    best, winner = tl.zeros((size, width), tl.float32), tl.zeros((size, width), tl.int32)
    flow, x, y, z, length = best, best, best, best, best
    for rank in range(k):
        other, weight, edge = _edge((points, indices, distances, units), rows, rank, k)
        term = weight * _term(values + other * width + columns, slopes + columns, edge, width)
        if mean:
            flow = tl.where(term > 0, given * weight * _MEAN_SCALE, 0.0)
            tl.atomic_add(of_values + other * width + columns, flow, weight > 0, sem="relaxed")
            x, y = x + flow * edge[0], y + flow * edge[1]
            z, length = z + flow * edge[2], length + flow * edge[3]
        else:
            wins = term > best
            best, winner = tl.maximum(best, term), tl.where(wins, other, winner)
            flow = tl.where(wins, given * weight, flow)
            x, y = tl.where(wins, flow * edge[0], x), tl.where(wins, flow * edge[1], y)
            z, length = tl.where(wins, flow * edge[2], z), tl.where(wins, flow * edge[3], length)
    if not mean:
        tl.atomic_add(of_values + winner * width + columns, flow, best > 0, sem="relaxed")
    totals, place = (x, y, z, length), of_slopes + tl.program_id(0) * 4 * width + columns
    for part in tl.static_range(4):
        tl.store(place + part * width, tl.sum(totals[part], 0, keep_dims=True))
