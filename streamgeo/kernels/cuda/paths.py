"""Relaxing edges in place: a program takes a few nodes, and each of its threads some sources."""

import triton.language as tl
from torch import Tensor

from streamgeo.kernels.cuda.language import Block, blocks, jit

_NODES, _SOURCES = 4, 128


def relax_edges(
    distances: Tensor, starts: Tensor, ends: Tensor, spans: Tensor, sweeps: int
) -> None:
    count, width = distances.shape
    grid = blocks(count, _NODES) + blocks(width, _SOURCES)
    for _ in range(sweeps):
        _relax[grid](distances, starts, ends, spans, count, width, _NODES, _SOURCES, num_warps=2)


@jit(do_not_specialize=["count", "width"])
def _relax(
    distances: Block,
    starts: Block,
    ends: Block,
    spans: Block,
    count: Block,
    width: Block,
    nodes: tl.constexpr,
    size: tl.constexpr,
) -> None:
    # Other programs may lower a neighbour meanwhile. Either value is the length of some path.
    columns = distances + tl.minimum(tl.program_id(1) * size + tl.arange(0, size), width - 1)
    first = tl.program_id(0).to(tl.int64) * nodes
    for node in range(first, tl.minimum(first + nodes, count)):
        best = tl.load(columns + node * width)
        for edge in range(tl.load(starts + node), tl.load(starts + node + 1)):
            beyond = tl.load(columns + tl.load(ends + edge).to(tl.int64) * width)
            best = tl.minimum(best, beyond + tl.load(spans + edge).to(tl.float64))
        tl.store(columns + node * width, best)
