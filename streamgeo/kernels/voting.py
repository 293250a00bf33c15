"""Voting for matches between the reference points of two surfaces."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

TURNS = 32
# A key that is commoner than this says little, and only so many of its pairs are visited.
MAX_BUCKET = 384


@primitive
def vote(
    keys: Tensor, turns: Tensor, table_keys: Tensor, table_turns: Tensor, key_count: int
) -> tuple[Tensor, Tensor]:
    """Find for each of R references the row of the table, and the turn, with the most votes.

    Each of a reference's pairs votes for the first `MAX_BUCKET` of the table's pairs that share its
    key, at the difference of their turns, with the weight 1 / sqrt(how many share it). A turn's
    votes are those of the two bins beside it.

    Args:
        keys, turns: (R, S) float32: whole numbers below `key_count`, or -1 for no pair; and angles
            from 0 to 1.
        table_keys, table_turns: (M, P), likewise.
    Returns:
        (R,) int64 rows, and (R,) int64 turns from a reference to its row, in steps of 1 / `TURNS`.
    """
    (rows, width), device = table_keys.shape, keys.device
    sorted_keys, order = table_keys.flatten().sort(stable=True)
    starts = torch.searchsorted(sorted_keys, keys)
    sizes = (torch.searchsorted(sorted_keys, keys, right=True) - starts) * (keys >= 0)
    ranks, peaks = torch.arange(MAX_BUCKET, device=device), []
    for start, size, turn in zip(starts.split(16), sizes.split(16), turns.split(16), strict=True):
        pairs = order[(start[..., None] + ranks).clamp_(max=len(order) - 1)]
        # In 256ths, which wrap round.
        bins = ((table_turns.flatten()[pairs] * 256).long() - (turn[..., None] * 256).long()) % 256
        cells = pairs // width * TURNS + bins // (256 // TURNS)
        weights = (ranks < size[..., None]) * size[..., None].clamp(min=1).float().rsqrt()
        votes = keys.new_zeros(len(start), rows * TURNS)
        votes = votes.scatter_add_(1, cells.flatten(1), weights.flatten(1)).view(-1, rows, TURNS)
        peaks.append((votes + votes.roll(1, dims=2)).flatten(1).argmax(dim=1))
    best = torch.cat(peaks)
    return best // TURNS, best % TURNS
