"""Farthest-point sampling. Each pick waits for the last, so one program makes all of a cloud's."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from streamgeo.kernels import sampling
from streamgeo.kernels.cuda.language import Block, difference, dot, jit, load3
from streamgeo.kernels.cuda.tree import build_tree, gap_between
from streamgeo.kernels.dispatch import torch_form

# The most points that one program keeps in its registers.
_RESIDENT = 8192
_LEAF = 1024
_SCATTER = tl.constexpr(sampling.SCATTER)


def pick_farthest(points: Tensor, n: int) -> Tensor:
    count, picks = points.shape[0], points.new_zeros(n, dtype=torch.int64)
    if count <= _RESIDENT:
        _pick[(1,)](
            points, picks, count, n, _block_size(count), num_warps=_block_size(count) // 512
        )
        return picks
    tree = build_tree(points)
    nodes = tree.boxes[1]
    nearest = torch.full((count,), torch.inf, device=points.device)
    # For each node, its farthest point as a key; to begin with, infinitely far.
    farthest = torch.full((len(nodes),), 0x7F800000 << 32, device=points.device)
    given = points, tree.points, tree.order, nodes, nearest, farthest
    _pick_pruned[(1,)](*given, picks, count, n, _LEAF, num_warps=8)
    return picks


def _block_size(count: int) -> int:
    return max(1024, triton.next_power_of_2(count))


@jit
def _farthest_key(squared: Block, rows: Block) -> Block:
    """The largest distance, and among equals the lowest index, as one number."""
    bits = squared.to(tl.int32, bitcast=True).to(tl.int64)
    return tl.max(bits << 32 | (0x7FFFFFFF - rows).to(tl.int64))


@jit
def _index_of(key: Block) -> Block:
    return 0x7FFFFFFF - key.to(tl.int32)


@jit
def _squared_of(key: Block) -> Block:
    return (key >> 32).to(tl.int32).to(tl.float32, bitcast=True)


@jit
def _pick_among(points: Block, rows: Block, picks: Block, n: Block) -> Block:
    """Store `n` picks out of a block of `rows`; returns how many were apart from earlier ones."""
    cloud, apart = load3(points, rows), tl.zeros((), tl.int32)
    nearest = tl.full(rows.shape, float("inf"), tl.float32)
    for step in range(n):
        # Two reductions of 32 bits, which a warp does in one instruction each, beat one of 64.
        bits = nearest.to(tl.int32, bitcast=True)
        farthest = tl.max(bits)
        pick = tl.min(tl.where(bits == farthest, rows, 0x7FFFFFFF))
        tl.store(picks + step, pick)
        apart += (farthest > 0).to(tl.int32)
        offset = difference(cloud, load3(points, pick))
        nearest = tl.where(rows == pick, -1.0, tl.minimum(nearest, dot(offset, offset)))
    return apart


@jit(do_not_specialize=["count", "n"])
def _pick(points: Block, picks: Block, count: Block, n: Block, size: tl.constexpr) -> None:
    _pick_among(points, tl.minimum(tl.arange(0, size), count - 1), picks, n)


@jit(do_not_specialize=["count", "n"])
def _pick_pruned(
    points: Block,
    ordered: Block,
    order: Block,
    nodes: Block,
    nearest: Block,
    farthest: Block,
    picks: Block,
    count: Block,
    n: Block,
    size: tl.constexpr,
) -> None:
    """Visit only the nodes that a new pick can bring closer."""
    slots, node_count = tl.arange(0, size), tl.cdiv(count, size)
    pick = tl.zeros((), tl.int32)
    for step in range(1, n):
        point, best = load3(points, pick), tl.full((), -(1 << 62), tl.int64)
        for first in range(0, node_count, size):
            these = tl.minimum(first + slots, node_count - 1)
            keys = tl.load(farthest + these)
            touched = gap_between(nodes, these, point, point) <= _squared_of(keys)
            waiting = tl.where(touched, these, node_count)
            node = tl.min(waiting)
            while node < node_count:
                places = node * size + slots
                inside = tl.minimum(places, count - 1)
                offset, rows = difference(load3(ordered, inside), point), tl.load(order + inside)
                squared = tl.minimum(
                    tl.load(nearest + places, places < count, -1.0), dot(offset, offset)
                )
                squared = tl.where(rows == pick, -1.0, squared)
                tl.store(nearest + places, squared, places < count)
                keys = tl.where(these == node, _farthest_key(squared, rows), keys)
                waiting = tl.where(waiting == node, node_count, waiting)
                node = tl.min(waiting)
            tl.store(farthest + these, keys)
            best = tl.maximum(best, tl.max(keys))
        pick = _index_of(best)
        tl.store(picks + step, pick)
        tl.debug_barrier()


def grouped_farthest_points(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    if candidates > _RESIDENT:
        return torch_form(sampling.grouped_farthest_points)(points, groups, count, n, candidates)
    order = edges = None
    if groups is not None:
        numbers, order = groups.sort(stable=True)
        edges = torch.searchsorted(numbers, torch.arange(count + 1, device=points.device))
    rows = points.new_empty((count, n), dtype=torch.int64)
    distinct, size = rows.new_empty(count), _block_size(max(candidates, n))
    given = points.contiguous(), order, edges
    _grouped_farthest_points[(count,)](
        *given, rows, distinct, len(points), n, candidates, size, num_warps=size // 512
    )
    return rows, distinct


@jit(do_not_specialize=["total", "n", "candidates"])
def _grouped_farthest_points(
    points: Block,
    order: Block,
    edges: Block,
    rows: Block,
    distinct: Block,
    total: Block,
    n: Block,
    candidates: Block,
    size: tl.constexpr,
) -> None:
    group, slots = tl.program_id(0), tl.arange(0, size).to(tl.int64)
    first, members = tl.zeros((), tl.int64), total.to(tl.int64)
    if edges is not None:
        first = tl.load(edges + group)
        members = tl.load(edges + group + 1) - first
    j = tl.minimum(slots, candidates - 1)
    drawn = (j * members + ((j * _SCATTER & 0xFFFF) * members >> 16)) // candidates
    among = first + tl.where(members > candidates, drawn, tl.minimum(j, members - 1))
    among = tl.minimum(tl.maximum(among, 0), total - 1)
    if order is not None:
        among = tl.load(order + among)
    picks = rows + group.to(tl.int64) * n
    apart = _pick_among(points, among.to(tl.int32), picks, n)
    tl.store(distinct + group, tl.where(members > 0, apart, 0))
    tl.debug_barrier()
    again = (slots >= apart) & (slots < n)
    tl.store(picks + slots, tl.load(picks + slots % apart, again), again)
