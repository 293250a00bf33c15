"""Keeping the k nearest candidates of 16 queries at a time.

A candidate is a 64-bit key: the bits of its float32 squared distance, and below them its row.
Keys are in order when read as float64, so keeping the k best is nothing but minima and maxima.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import (
    INT32,
    LANES,
    Lanes,
    call,
    emits,
    shuffle,
    splat,
    sqrt,
    targets_avx512,
)
from streamgeo.kernels.cpu.memory import aligned_rows, load, store, store_from, transpose, vector_at
from streamgeo.kernels.jit import inline, intrinsic

FAR = 2.0**127
BATCH = 8
# Added to a distance's bits. It keeps a duplicate's key out of the subnormals, which may be
# flushed to zero.
_LIFT = ir.VectorType(INT32, LANES)([1 << 20] * LANES)
# The lane whose key is at each place: the order that processors interleave in one instruction.
_KEY_LANES = sorted(range(LANES), key=lambda lane: lane & 2)


def _merging_network(first: int, last: int, step: int = 1) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge of the two sorted halves of first..last."""
    if 2 * step < last - first:
        yield from _merging_network(first, last, 2 * step)
        yield from _merging_network(first + step, last, 2 * step)
        yield from ((i, i + step) for i in range(first + step, last - step, 2 * step))
    else:
        yield first, first + step


_SORT = [
    comparison
    for size in (2, 4, 8)
    for at in range(0, BATCH, size)
    for comparison in _merging_network(at, at + size - 1)
]
_MERGE = list(_merging_network(0, 2 * BATCH - 1))


def _reordered(builder: Any, wires: list[Any], comparisons: list[tuple[int, int]]) -> list[Any]:
    for i, j in comparisons:
        pair = wires[i], wires[j]
        wires[i], wires[j] = (
            call(builder, name, *pair, nan=False) for name in ("minnum", "maxnum")
        )
    return wires


@intrinsic
def admit(_: Any, best: Any, pending: Any) -> Any:
    """Merge eight rows of candidates into each lane's sorted `best`."""

    @emits(types.none, best, pending)
    def emit(context: Any, b: Any, kept: Any, given: Any) -> Any:
        # As many lanes at a time as let a merge's 16 rows stay in the registers.
        width = LANES if targets_avx512(context) else 4
        number, block = context.get_value_type(types.intp), BATCH * LANES

        def rows(array: Any, first: Any) -> list[Any]:
            offsets = (b.add(first, number(row * LANES)) for row in range(BATCH))
            return [vector_at(context, b, best, array, offset, width) for offset in offsets]

        def merge(first: Any) -> None:
            """Keep the lower half of the batch and a block of `best`, and carry on the higher."""
            places = rows(kept, first) + batch
            wires = _reordered(b, [b.load(place, align=1) for place in places], _MERGE)
            for place, wire in zip(places, wires, strict=True):
                b.store(wire, place, align=1)

        batch = [
            cgutils.alloca_once(b, ir.VectorType(ir.DoubleType(), width)) for _ in range(BATCH)
        ]
        last = b.sub(context.make_array(best)(context, b, kept).nitems, number(block))
        with cgutils.for_range_slice(b, number(0), number(LANES), number(width)) as (lane, _):
            wires = _reordered(b, [b.load(row, align=1) for row in rows(given, lane)], _SORT)
            for place, wire in zip(batch, wires, strict=True):
                b.store(wire, place)
            with cgutils.for_range_slice(b, lane, last, number(block)) as (first, _):
                merge(first)
            # Apart from the loop, so that the compiler drops the half that falls off the end.
            merge(b.add(last, lane))

    return emit


@intrinsic
def make_key(_: Any, squared: Any, rows: Any) -> Any:
    """Pack lanes of float32 squared distances with lanes of int32 rows."""

    @emits(Lanes(types.float64), Lanes(types.float32), Lanes(types.int32))
    def emit(context: Any, b: Any, distances: Any, low: Any) -> Any:
        high = b.add(b.bitcast(distances, low.type), _LIFT)
        halves = shuffle(b, low, high, (lane + half for lane in _KEY_LANES for half in (0, LANES)))
        return b.bitcast(halves, ir.VectorType(ir.DoubleType(), LANES))

    return emit


def _half(builder: Any, keys: Any, half: int) -> Any:
    halves = builder.bitcast(keys, ir.VectorType(INT32, 2 * LANES))
    return shuffle(builder, halves, halves, (2 * _KEY_LANES.index(i) + half for i in range(LANES)))


@intrinsic
def squared_distance(_: Any, keys: Any) -> Any:
    """Read the float32 squared distances of keys."""
    floats = ir.VectorType(ir.FloatType(), LANES)
    return emits(Lanes(types.float32), keys)(
        lambda c, b, value: b.bitcast(b.sub(_half(b, value, 1), _LIFT), floats)
    )


@intrinsic
def _row(_: Any, keys: Any) -> Any:
    return emits(Lanes(types.int32), keys)(lambda c, b, value: _half(b, value, 0))


@inline
def workspace(k: int) -> tuple[Array, Array, tuple[Array, Array]]:
    """Allocate the best keys, the pending keys, and the scratch space of `write_neighbors`."""
    best, padded = aligned_rows(-(-k // BATCH) * BATCH, np.float64), -(-k // LANES) * LANES
    scratch = aligned_rows(padded, np.int32), aligned_rows(padded, np.float32)
    return best, aligned_rows(BATCH, np.float64), scratch


@inline
def clear(keys: Array, start: int, stop: int) -> None:
    """Fill rows of keys with a candidate that loses to all others."""
    for rank in range(start, stop):
        store(keys, rank, make_key(splat(np.float32(FAR)), splat(np.int32(0))))


@inline
def write_neighbors(
    best: Array, scratch: Any, rows: Array, first: int, indices: Array, distances: Array
) -> None:
    """Unpack `best` into 16 rows of the (M, k) results: `rows[first:]`, but for any negative."""
    k, (found_rows, found_distances) = indices.shape[1], scratch
    for rank in range(k):
        key = load(best, rank)
        store(found_rows, rank, _row(key))
        store(found_distances, rank, sqrt(squared_distance(key)))
    whole = k // LANES * LANES
    for block in range(0, whole, LANES):
        transpose(found_rows, block)
        transpose(found_distances, block)
        for lane in range(LANES):
            row = rows[np.uint64(first + lane)]
            if row >= 0:
                store_from(indices, row * k + block, load(found_rows, block + lane))
                store_from(distances, row * k + block, load(found_distances, block + lane))
    for lane in range(LANES if whole < k else 0):
        row = rows[first + lane]
        for rank in range(whole, k if row >= 0 else 0):
            indices[np.uint32(row), rank] = found_rows[rank, lane]
            distances[np.uint32(row), rank] = found_distances[rank, lane]
