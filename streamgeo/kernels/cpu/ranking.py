"""Keeping the k nearest candidates of 16 queries at a time.

A candidate is a float64 key: its squared distance, which as a float32 leaves the low 29 bits free,
with its row in those bits. Keeping the k best is then nothing but minima and maxima.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, convert, emits, reinterpret, splat, sqrt
from streamgeo.kernels.cpu.memory import aligned_rows, load, store, store_from, transpose
from streamgeo.kernels.jit import inline, intrinsic

ROW_MASK = (1 << 29) - 1
FAR = 2.0**127
BATCH = 8


def _merging_network(first: int, last: int, step: int = 1) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge of the two sorted halves of first..last."""
    if 2 * step < last - first:
        yield from _merging_network(first, last, 2 * step)
        yield from _merging_network(first + step, last, 2 * step)
        yield from ((i, i + step) for i in range(first + step, last - step, 2 * step))
    else:
        yield first, first + step


def _network(comparisons: list[tuple[int, int]]) -> Any:
    """Compiles comparisons into a function from a tuple of lanes to the reordered tuple."""

    @intrinsic
    def reorder(_: Any, keys: Any) -> Any:
        @emits(keys, keys)
        def emit(context: Any, builder: Any, values: Any) -> Any:
            wires = [builder.extract_value(values, wire) for wire in range(len(keys))]
            for i, j in comparisons:
                a, b = wires[i], wires[j]
                wires[i] = builder.select(builder.fcmp_ordered("<", a, b), a, b)
                wires[j] = builder.select(builder.fcmp_ordered(">", a, b), a, b)
            return context.make_tuple(builder, keys, wires)

        return emit

    return reorder


_sort8 = _network(
    [
        c
        for size in (2, 4, 8)
        for at in range(0, 8, size)
        for c in _merging_network(at, at + size - 1)
    ]
)
_merge16 = _network(list(_merging_network(0, 15)))


@inline
def _load8(keys: Array, at: int) -> Any:
    first = load(keys, at), load(keys, at + 1), load(keys, at + 2), load(keys, at + 3)
    return (*first, load(keys, at + 4), load(keys, at + 5), load(keys, at + 6), load(keys, at + 7))


@inline
def _merge_into(best: Array, at: int, batch: Any) -> Any:
    """Keep the lower half of `batch` and eight rows of `best`, and return the higher half."""
    merged = _merge16(_load8(best, at) + batch)
    store(best, at, merged[0])
    store(best, at + 1, merged[1])
    store(best, at + 2, merged[2])
    store(best, at + 3, merged[3])
    store(best, at + 4, merged[4])
    store(best, at + 5, merged[5])
    store(best, at + 6, merged[6])
    store(best, at + 7, merged[7])
    return merged[8:]


@inline
def admit(best: Array, pending: Array) -> None:
    """Merge eight rows of candidates into each lane's sorted `best`."""
    batch = _sort8(_load8(pending, 0))
    for block in range(0, len(best) - BATCH, BATCH):
        batch = _merge_into(best, block, batch)
    # Apart from the loop, so that the compiler drops the work on the half that falls off the end.
    _merge_into(best, len(best) - BATCH, batch)


@inline
def squared_distance(key: Any) -> Any:
    """Read the float32 squared distances of keys."""
    return convert(reinterpret(reinterpret(key, np.int64) & ~ROW_MASK, np.float64), np.float32)


@inline
def make_key(squared: Any, row: Any) -> Any:
    """Pack float32 squared distances with an int64 row, or lanes of them."""
    # The offset keeps a duplicate's key out of the subnormals, which may be flushed to zero.
    bits = reinterpret(convert(squared, np.float64) + 2.0**-1000, np.int64)
    return reinterpret(bits | row, np.float64)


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
        store(keys, rank, splat(np.float64(FAR)))


@inline
def write_neighbors(
    best: Array, scratch: Any, rows: Array, first: int, indices: Array, distances: Array
) -> None:
    """Unpack `best` into 16 rows of the (M, k) results: `rows[first:]`, but for any negative."""
    k, (found_rows, found_distances) = indices.shape[1], scratch
    for rank in range(k):
        key = load(best, rank)
        store(found_rows, rank, convert(reinterpret(key, np.int64) & ROW_MASK, np.int32))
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
