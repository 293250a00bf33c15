"""Dijkstra's search, then union-find over its order reversed, so that nothing is sorted."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.groups import find_root
from streamgeo.kernels.jit import inline, parallel, serial

# A birth at 0 has no logarithm, so values count as at least this fraction of the largest.
LOG_FLOOR = 1e-3


def undirected(tails: Array, heads: Array, lengths: Array, radii: Array) -> tuple[Array, ...]:
    """List every edge both ways, as CSR: (N + 1,) starts, then (E,) ends and lengths."""
    starts = _count_edges(tails, heads, lengths, radii)
    ends, spans = np.empty(starts[-1], np.uint32), np.empty(starts[-1], lengths.dtype)
    _list_edges(tails, heads, lengths, radii, starts[:-1].copy(), ends, spans)
    return starts, ends, spans


@serial
def _count_edges(tails: Array, heads: Array, lengths: Array, radii: Array) -> Array:
    starts = np.zeros(len(radii) + 1, np.uint64)
    for row in range(len(tails)):
        starts[tails[row] + 1] += np.uint64(heads.shape[1])
        for rank in range(heads.shape[1]):
            head = np.uint32(heads[row, rank])
            starts[head + np.uint32(1)] += np.uint64(lengths[row, rank] >= radii[head])
    for node in range(len(radii)):
        starts[node + 1] += starts[node]
    return starts


@serial
def _list_edges(
    tails: Array, heads: Array, lengths: Array, radii: Array, free: Array, ends: Array, spans: Array
) -> None:
    one_way = np.empty(heads.shape[1] + 1, np.uint32)
    for row in range(len(tails)):
        tail, found = np.uint32(tails[row]), np.uint32(0)
        for rank in range(heads.shape[1]):
            head, at = np.uint32(heads[row, rank]), free[tail] + np.uint64(rank)
            ends[at], spans[at], one_way[found] = head, lengths[row, rank], rank
            found += np.uint32(lengths[row, rank] >= radii[head])
        free[tail] += np.uint64(heads.shape[1])
        for rank in one_way[:found]:
            head = np.uint32(heads[row, rank])
            ends[free[head]], spans[free[head]] = tail, lengths[row, rank]
            free[head] += np.uint64(1)


@inline
def settle(
    starts: Array, ends: Array, spans: Array, source: int, distances: Array, order: Array
) -> int:
    """Fill `distances`, and `order` with the nodes reached, nearest first; returns their number."""
    # A binary heap from slot 1, and where each node is in it.
    keys, nodes = np.empty(len(order) + 2), np.empty(len(order) + 2, np.uint32)
    slots, better = np.zeros(len(order), np.uint32), np.empty(2 * len(order), np.uint64)
    for node in range(len(order)):
        distances[node] = np.inf
    keys[0] = -np.inf
    distances[source], keys[1], nodes[1], size, reached = 0.0, 0.0, source, 1, 0
    while size:
        near, distance = nodes[1], keys[1]
        order[reached] = near
        reached += 1
        key, last, keys[size] = keys[size], nodes[size], np.inf
        size -= 1
        slot = 1
        while 2 * slot <= size:
            child = 2 * slot + (keys[2 * slot + 1] < keys[2 * slot])
            if keys[child] >= key:
                break
            keys[slot], nodes[slot], slots[nodes[child]] = keys[child], nodes[child], slot
            slot = child
        if size:
            keys[slot], nodes[slot], slots[last] = key, last, slot
        # Few edges improve anything, and which ones is unpredictable: list them without a branch.
        found = 0
        for edge in range(starts[near], starts[near + 1]):
            better[np.uint32(found)] = edge
            found += distance + spans[edge] < distances[ends[edge]]
        for at in range(found):
            far = ends[better[at]]
            distances[far] = key = min(distance + spans[better[at]], distances[far])
            size += slots[far] == 0
            slot = int(slots[far]) if slots[far] else size
            while keys[slot >> 1] > key:
                keys[slot], nodes[slot] = keys[slot >> 1], nodes[slot >> 1]
                slots[nodes[slot]] = slot
                slot >>= 1
            keys[slot], nodes[slot], slots[far] = key, far, slot
    return reached


@inline
def pair_up(starts: Array, ends: Array, distances: Array, order: Array, pairs: Array) -> int:
    """Sweep `order` from the far end, and fill `pairs`; returns their number."""
    # Nodes are numbered by their turn in the sweep, so a component's lowest number is its peak.
    last = len(order) - 1
    parents = np.empty(len(order), np.int64)
    peaks = np.full(len(distances), -1, np.int32)
    pairs[0, 0], pairs[0, 1], size = 0.0, distances[order[last]], 1
    for turn in range(len(order)):
        node = order[last - turn]
        parents[turn] = turn
        lowest, highest = np.uint32(turn), np.int32(-1)
        for edge in range(starts[node], starts[node + 1]):
            peak = peaks[ends[edge]]
            lowest, highest = min(lowest, np.uint32(peak)), max(highest, peak)
        mine = find_root(parents, np.int64(lowest))
        # Mostly all the swept neighbours hang from one peak, and there is nothing to merge.
        if highest > lowest:
            for edge in range(starts[node], starts[node + 1]):
                if peaks[ends[edge]] < 0:
                    continue
                peaks[ends[edge]] = other = find_root(parents, np.int64(peaks[ends[edge]]))
                if other != mine:
                    mine, other = min(mine, other), max(mine, other)
                    parents[other] = mine
                    pairs[size, 0], pairs[size, 1] = distances[node], distances[order[last - other]]
                    size += pairs[size, 1] > pairs[size, 0]
        peaks[node] = mine
    return size


@inline
def sort_by_persistence(pairs: Array, size: int) -> None:
    """Shell-sort the first `size` pairs, longest first; numba's argsort is slow to compile."""
    gap = size
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for at in range(gap, size):
            birth, death = pairs[at, 0], pairs[at, 1]
            while at >= gap and pairs[at - gap, 1] - pairs[at - gap, 0] < death - birth:
                pairs[at, 0], pairs[at, 1] = pairs[at - gap, 0], pairs[at - gap, 1]
                at -= gap
            pairs[at, 0], pairs[at, 1] = birth, death


@inline
def vectorise(pairs: Array, size: int, vector: Array) -> None:
    """Fill a zeroed `vector` with the signature of the first `size` sorted `pairs`."""
    for later in range(1, size if len(vector) else 0):
        to_diagonal = (pairs[later, 1] - pairs[later, 0]) / 2
        if to_diagonal <= vector[-1]:
            return
        for other in range(later):
            apart = max(
                abs(pairs[other, 0] - pairs[later, 0]), abs(pairs[other, 1] - pairs[later, 1])
            )
            value, at = min(apart, to_diagonal), len(vector) - 1
            if value > vector[at]:
                while at > 0 and vector[at - 1] < value:
                    vector[at] = vector[at - 1]
                    at -= 1
                vector[at] = value


@parallel
def sweep_sources(
    start: int,
    stop: int,
    starts: Array,
    ends: Array,
    spans: Array,
    sources: Array,
    known: Array,
    orders: Array,
    kept: Array,
    sizes: Array,
    kept_distances: Array,
    vectors: Array,
) -> None:
    """Sweep from each source, into zeroed (S, 1, length) `vectors`.

    With (S, 2, length), the second is of the diagram's logarithm, which overwrites the diagram.
    `known` distances with their `orders`, `kept` diagrams and `kept_distances` may be empty.
    """
    count = len(starts) - 1
    distances, order = np.empty(count), np.empty(count, np.uint32)
    for at in range(start, stop):
        pairs = kept[at] if len(kept) else np.empty((count, 2))
        if len(known):
            distances, order, reached = known[at], orders[at], count
            while distances[order[reached - 1]] == np.inf:
                reached -= 1
        else:
            reached = settle(starts, ends, spans, sources[at], distances, order)
        sizes[at] = pair_up(starts, ends, distances, order[:reached], pairs)
        for node in range(count if len(kept_distances) else 0):
            kept_distances[at, node] = distances[node]
        floor = LOG_FLOOR * pairs[0, 1]
        for form in range(vectors.shape[1]):
            for row in range(sizes[at] if form else 0):
                for end in range(2):
                    pairs[row, end] = np.log(max(pairs[row, end], floor))
            sort_by_persistence(pairs, sizes[at])
            vectorise(pairs, sizes[at], vectors[at, form])
