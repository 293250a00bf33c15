"""Neighbour search within many small clouds: one warp holds all of a query's distances."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from streamgeo.kernels.cuda.language import Block, jit


def patch_neighbors(points: Tensor, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
    patches, count, _ = queries.shape
    indices = torch.empty(patches, count, k, dtype=torch.int32, device=points.device)
    distances = torch.empty(patches, count, k, device=points.device)
    given = indices, distances, points.mT.contiguous(), queries.contiguous()
    _search[count, patches](*given, points.shape[1], k, triton.next_power_of_2(k), num_warps=1)
    return indices, distances


@jit
def _squared(points: Block, rows: Block, query: Block, size: tl.constexpr) -> Block:
    x = tl.load(points + rows) - tl.load(query)
    y = tl.load(points + size + rows) - tl.load(query + 1)
    z = tl.load(points + 2 * size + rows) - tl.load(query + 2)
    return x * x + y * y + z * z


@jit
def _search(
    indices: Block,
    distances: Block,
    points: Block,
    queries: Block,
    size: tl.constexpr,
    k: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    place = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    points, query = points + tl.program_id(1) * 3 * size, queries + 3 * place
    rows, ranks = tl.arange(0, size), tl.arange(0, padded)
    # The row takes the place of the distance's last bits, so one minimum finds both.
    keys = (_squared(points, rows, query, size).to(tl.int32, bitcast=True) & -size) | rows
    found = tl.zeros((padded,), tl.int32)
    after = 0
    for rank in range(k):
        # Keys that were already taken wrap round to the top.
        key = after + tl.min((keys - after).to(tl.uint32, bitcast=True), 0).to(tl.int32)
        found, after = tl.where(ranks == rank, key & (size - 1), found), key + 1
    tl.store(indices + place * k + ranks, found, ranks < k)
    tl.store(
        distances + place * k + ranks, tl.sqrt(_squared(points, found, query, size)), ranks < k
    )
