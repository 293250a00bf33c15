"""Farthest-point samples of many small clouds, a program a cloud."""

import torch
import triton.language as tl
from torch import Tensor

from streamgeo.kernels import clouds
from streamgeo.kernels.cuda.language import Block, jit
from streamgeo.kernels.cuda.sampling import RESIDENT, block_size, pick_among
from streamgeo.kernels.dispatch import torch_form

_SCATTER = tl.constexpr(clouds.SCATTER)


def even_rows(
    points: Tensor, groups: Tensor | None, count: int, n: int, candidates: int
) -> tuple[Tensor, Tensor]:
    if candidates > RESIDENT:
        return torch_form(clouds.even_rows)(points, groups, count, n, candidates)
    order = edges = None
    if groups is not None:
        numbers, order = groups.sort(stable=True)
        edges = torch.searchsorted(numbers, torch.arange(count + 1, device=points.device))
    rows = points.new_empty((count, n), dtype=torch.int64)
    distinct, size = rows.new_empty(count), block_size(max(candidates, n))
    given = points.contiguous(), order, edges
    _even_rows[(count,)](
        *given, rows, distinct, len(points), n, candidates, size, num_warps=size // 512
    )
    return rows, distinct


@jit(do_not_specialize=["total", "n", "candidates"])
def _even_rows(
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
    apart = pick_among(points, among.to(tl.int32), picks, n)
    tl.store(distinct + group, tl.where(members > 0, apart, 0))
    tl.debug_barrier()
    again = (slots >= apart) & (slots < n)
    tl.store(picks + slots, tl.load(picks + slots % apart, again), again)
