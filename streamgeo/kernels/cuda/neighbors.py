"""Exact neighbour search: a warp walks the tree for 32 nearby queries, one in each thread.

A thread's best candidates are tuples of numbers, so that they stay in its registers.
"""

import torch
import triton.language as tl
from torch import Tensor

from streamgeo.kernels import neighbors
from streamgeo.kernels.cuda.language import Block, block_places, blocks, difference, dot, jit, load3
from streamgeo.kernels.cuda.tree import WARP, build_tree, gap_between, hilbert_keys
from streamgeo.kernels.dispatch import torch_form

_MAX_K = 128
_FAR = tl.constexpr(2.0**127)


def search(
    points: Tensor, k: int, queries: Tensor, own_indices: Tensor, _: object = None
) -> tuple[Tensor, Tensor]:
    if k > _MAX_K:
        return torch_form(neighbors.search)(points, k, queries, own_indices)
    tree, count = build_tree(points), queries.shape[0]
    order, homes = tree.order, None
    if queries is not points:
        keys, order = hilbert_keys(queries, tree.grid).sort(stable=True)
        homes = torch.searchsorted(tree.keys, keys)
    indices = own_indices.new_empty(count, k)
    distances = own_indices.new_empty(count, k, dtype=torch.float32)
    _search[blocks(count, WARP)](
        tree.points,
        tree.order,
        *tree.boxes,
        queries,
        order,
        homes,
        own_indices,
        indices,
        distances,
        points.shape[0],
        count,
        k,
        -(-k // 8) * 8,
        num_warps=1,
    )
    return indices, distances


@jit
def _any(mask: Block) -> Block:
    return tl.max(mask.to(tl.int32)) > 0


@jit
def _children_in_reach(
    boxes: Block, node: Block, count: Block, low: Block, high: Block, reach: Block
) -> Block:
    """One bit for each of the node's children that lies within reach of the group's box."""
    slots = tl.arange(0, 32)
    children = node * 32 + slots
    near = gap_between(boxes, tl.minimum(children, count - 1), low, high) < tl.max(reach)
    return tl.sum(tl.where(near & (children < count), 1 << slots, 0))


@jit
def _first_child(node: Block, bits: Block) -> Block:
    """Pop the lowest set bit, and return its child and the remaining bits."""
    lowest = (bits & -bits).to(tl.float32).to(tl.int32, bitcast=True)
    return node * 32 + (lowest >> 23 & 255) - 127, bits & (bits - 1)


@jit
def _scan(
    points: Block, order: Block, start: Block, stop: Block, query: Block, own: Block, best: Block
) -> Block:
    """Merge the points from `start` to `stop` into `best`: squared distances and indices."""
    squares, rows = best
    for place in range(start, stop):
        offset = difference(load3(points, place), query)
        row = tl.load(order + place).to(tl.int32)
        squared = tl.where(own == row, _FAR, dot(offset, offset))
        if _any(squared < squares[len(squares) - 1]):
            ahead = squared < squares[0]
            new_squares: Block = (tl.minimum(squared, squares[0]),)
            new_rows: Block = (tl.where(ahead, row, rows[0]),)
            for rank in tl.static_range(1, len(squares)):
                here = squared < squares[rank]
                new_rows += (tl.where(ahead, rows[rank - 1], tl.where(here, row, rows[rank])),)
                new_squares += (
                    tl.where(ahead, squares[rank - 1], tl.minimum(squared, squares[rank])),
                )
                ahead = here
            squares, rows = new_squares, new_rows
    return squares, rows


@jit(do_not_specialize=["total", "count", "k"])
def _search(
    points: Block,
    order: Block,
    leaves: Block,
    lower_nodes: Block,
    upper_nodes: Block,
    queries: Block,
    query_order: Block,
    homes: Block,
    own_indices: Block,
    indices: Block,
    distances: Block,
    total: Block,
    count: Block,
    k: Block,
    kept: tl.constexpr,
) -> None:
    place = tl.load(query_order + block_places(count, 32))
    query, own = load3(queries, place), tl.load(own_indices + place)
    low = tl.min(query[0]), tl.min(query[1]), tl.min(query[2])
    high = tl.max(query[0]), tl.max(query[1]), tl.max(query[2])
    squares: Block = ()
    rows: Block = ()
    for _ in tl.static_range(kept):
        squares += (tl.full((32,), _FAR, tl.float32),)
        rows += (tl.zeros((32,), tl.int32),)

    # The leaves beside the group's own on the curve give a tight reach before the walk.
    home = tl.program_id(0)
    if homes is not None:
        home = (tl.load(homes + tl.minimum(home * 32 + 16, count - 1)) // 32).to(tl.int32)
    first, last = tl.maximum(home - (kept + 31) // 32, 0), home + (kept + 31) // 32
    stop = tl.minimum(last * 32 + 32, total)
    best = _scan(points, order, first * 32, stop, query, own, (squares, rows))

    for upper in range(tl.cdiv(total, 32768)):
        if _any(gap_between(upper_nodes, upper, query, query) < best[0][kept - 1]):
            some = _children_in_reach(
                lower_nodes, upper, tl.cdiv(total, 1024), low, high, best[0][kept - 1]
            )
            while some != 0:
                lower, some = _first_child(upper, some)
                reach = best[0][kept - 1]
                if _any(gap_between(lower_nodes, lower, query, query) < reach):
                    more = _children_in_reach(leaves, lower, tl.cdiv(total, 32), low, high, reach)
                    while more != 0:
                        leaf, more = _first_child(lower, more)
                        wanted = _any(gap_between(leaves, leaf, query, query) < best[0][kept - 1])
                        if wanted & ((leaf < first) | (leaf > last)):
                            stop = tl.minimum(leaf * 32 + 32, total)
                            best = _scan(points, order, leaf * 32, stop, query, own, best)
    for rank in tl.static_range(kept):
        if rank < k:
            tl.store(indices + place * k + rank, best[1][rank])
            tl.store(distances + place * k + rank, tl.sqrt_rn(best[0][rank]))
