"""Facets of 16 blocks of a row at a time."""

from typing import Any

import numpy as np
from torch import Tensor

from streamgeo.kernels import facets as shared
from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import LANES, splat, where
from streamgeo.kernels.cpu.memory import load_from, store_from
from streamgeo.kernels.cpu.rows import MARGIN, empty_band, fill_band
from streamgeo.kernels.cpu.vectors import allow_in_kernels, zero
from streamgeo.kernels.facets import BLOCK
from streamgeo.kernels.jit import inline, parallel

pixel_moments = allow_in_kernels(shared.pixel_moments)
facet_edge = allow_in_kernels(shared.facet_edge)
edge_weight = allow_in_kernels(shared.edge_weight)
edge_moments = allow_in_kernels(shared.edge_moments)
solve_facet = allow_in_kernels(shared.solve_facet)
plane_gap = allow_in_kernels(shared.plane_gap)

_FACET = len(shared.Facets._fields)
_ROWS = 6
_PIXELS = BLOCK * BLOCK


def fit_facets(blocks: Tensor) -> Tensor:
    facets = empty((_FACET, *blocks.shape[1:]))
    _fit(blocks.shape[1], _ROWS, blocks.contiguous(), facets)
    return facets


def widen_facets(facets: Tensor, step: int) -> Tensor:
    nothing = facets[:0]
    return diffuse_facets(facets, step, nothing, nothing, nothing)[0]


def diffuse_facets(
    facets: Tensor, step: int, metric: Tensor, features: Tensor, signals: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    results = empty(facets.shape), empty(facets.shape[1:]), empty(signals.shape)
    grids = (grid.contiguous() for grid in (facets, metric, features, signals))
    _diffuse(facets.shape[1], _ROWS, step, *grids, *results)
    return results


def blend_facets(blocks: Tensor, planes: Tensor, rules: Tensor) -> Tensor:
    blended = empty(blocks.shape)
    grids = (grid.contiguous() for grid in (blocks, planes, rules))
    _blend(blocks.shape[1], _ROWS, *grids, _NEARNESS, blended)
    return blended


def _nearness() -> Array:
    """Tabulate the weight of each of 9 blocks for each of the middle one's 16 pixels."""
    like = empty((1, 1))
    pixels, blocks = shared.pixel_offsets(like), shared.block_offsets(like, 1)
    return shared.nearness(
        *(mine - theirs.T for mine, theirs in zip(pixels, blocks, strict=True))
    ).numpy()


_NEARNESS = _nearness()


@inline
def _load5(grid: Array, at: int, stride: int) -> Any:
    first = load_from(grid, at), load_from(grid, at + stride), load_from(grid, at + 2 * stride)
    return (*first, load_from(grid, at + 3 * stride), load_from(grid, at + 4 * stride))


@inline
def _load_facet(grid: Array, at: int, stride: int) -> Any:
    return _load5(grid, at, stride) + _load5(grid, at + 5 * stride, stride)


@inline
def _store5(grid: Array, at: int, stride: int, values: Any) -> None:
    store_from(grid, at, values[0])
    store_from(grid, at + stride, values[1])
    store_from(grid, at + 2 * stride, values[2])
    store_from(grid, at + 3 * stride, values[3])
    store_from(grid, at + 4 * stride, values[4])


@inline
def _store_facet(grid: Array, at: int, stride: int, facet: Any) -> None:
    _store5(grid, at, stride, facet[:5])
    _store5(grid, at + 5 * stride, stride, facet[5:])


@inline
def _no_moments() -> Any:
    z = zero()
    return z, z, z, z, z, z, z, z, z, z


@inline
def _added(a: Any, b: Any) -> Any:
    low = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]
    return (*low, a[5] + b[5], a[6] + b[6], a[7] + b[7], a[8] + b[8], a[9] + b[9])


@inline
def _pixel_offset(pixel: int) -> Any:
    middle = (BLOCK - 1) / 2
    return np.float32(pixel % BLOCK - middle), np.float32(pixel // BLOCK - middle)


@parallel
def _fit(start: int, stop: int, blocks: Array, facets: Array) -> None:
    width, plane = blocks.shape[2], blocks[0].size
    for at in range(start * width, stop * width, LANES):
        count, total = zero(), zero()
        for pixel in range(_PIXELS):
            value = load_from(blocks, pixel * plane + at)
            count, total = count + where(value > 0, 1.0, 0.0), total + value
        mean, sums = total / max(count, 1), _no_moments()
        for pixel in range(_PIXELS):
            value, (x, y) = load_from(blocks, pixel * plane + at), _pixel_offset(pixel)
            weight = where(value > 0, 1.0, 0.0)
            sums = _added(sums, pixel_moments(weight, splat(x), splat(y), value - mean))
        base = count * (1 / _PIXELS), zero(), zero(), mean, zero(), zero()
        _store_facet(facets, at, plane, solve_facet(base, sums))


@parallel
def _diffuse(
    start: int,
    stop: int,
    step: int,
    facets: Array,
    metric: Array,
    features: Array,
    signals: Array,
    merged: Array,
    totals: Array,
    means: Array,
) -> None:
    """With no `metric`, every edge weighs 1."""
    width, plane = facets.shape[2], facets[0].size
    first_feature = _FACET + 1
    first_signal = first_feature + len(features)
    band = empty_band(first_signal + len(signals), width)
    stride, line = band.shape[2], band[0].size
    weights, places = np.empty(9 * LANES, np.float32), np.empty(9, np.int64)
    for other in range(9):
        places[other] = other // 3 * line + MARGIN + (other % 3 - 1) * step
    for row in range(start, stop):
        fill_band(band, 0, facets, row, step)
        fill_band(band, _FACET, metric[3:4], row, step)
        fill_band(band, first_feature, features, row, step)
        fill_band(band, first_signal, signals, row, step)
        for column in range(0, width, LANES):
            at, own = row * width + column, places[4] + column
            mine, sums = _load_facet(band, own, stride), _no_moments()
            costs = _load5(metric, at, plane) if len(metric) else sums[:5]
            for other in range(9):
                there = places[other] + column
                theirs = _load_facet(band, there, stride)
                x, y = (other % 3 - 1) * BLOCK * step, (other // 3 - 1) * BLOCK * step
                edge, weight = facet_edge(mine, theirs, x, y), theirs[0]
                if len(metric):
                    unlike = zero()
                    for shift in range(first_feature * stride, first_signal * stride, stride):
                        gap = load_from(band, there + shift) - load_from(band, own + shift)
                        unlike += gap * gap
                    trust = load_from(band, there + _FACET * stride)
                    extra = costs[4] if other == 4 else zero()
                    weight *= edge_weight(edge, costs, unlike) * trust + extra
                store_from(weights, other * LANES, weight)
                sums = _added(sums, edge_moments(weight, theirs, edge))
            _store_facet(merged, at, plane, solve_facet(mine, sums))
            store_from(totals, at, sums[0])
            scale = 1 / (sums[0] + 1e-12)
            for signal in range(len(signals)):
                total, shift = zero(), column + (first_signal + signal) * stride
                for other in range(9):
                    weight = load_from(weights, other * LANES)
                    total += weight * load_from(band, places[other] + shift)
                store_from(means, signal * plane + at, total * scale)


@parallel
def _blend(
    start: int, stop: int, blocks: Array, planes: Array, rules: Array, nearness: Array, out: Array
) -> None:
    width, plane = blocks.shape[2], blocks[0].size
    band = empty_band(5, width)
    stride, line = band.shape[2], band[0].size
    for row in range(start, stop):
        fill_band(band, 0, planes, row, 1)
        fill_band(band, 3, rules[:1], row, 1)
        for column in range(0, width, LANES):
            at = row * width + column
            cost, keep = load_from(rules, plane + at), load_from(rules, 2 * plane + at)
            for pixel in range(_PIXELS):
                value, (x, y) = load_from(blocks, pixel * plane + at), _pixel_offset(pixel)
                total, moves = keep, zero()
                for down in range(3):
                    for right in range(3):
                        theirs = _load5(band, down * line + MARGIN + column + right - 1, stride)
                        dx, dy = np.float32((1 - right) * BLOCK), np.float32((1 - down) * BLOCK)
                        gap, trust = plane_gap(theirs, x + dx, y + dy, value, cost)
                        weight = theirs[3] * trust * nearness[pixel, 3 * down + right]
                        total, moves = total + weight, moves + weight * gap
                store_from(out, pixel * plane + at, where(value > 0, value + moves / total, 0.0))
