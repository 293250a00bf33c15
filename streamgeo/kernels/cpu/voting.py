"""Voting through a table that is sorted by counting."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.cpu.lanes import highest
from streamgeo.kernels.cpu.memory import load
from streamgeo.kernels.jit import parallel, serial
from streamgeo.kernels.voting import MAX_BUCKET, TURNS


def vote(
    keys: Tensor, turns: Tensor, table_keys: Tensor, table_turns: Tensor, key_count: int
) -> tuple[Tensor, Tensor]:
    starts, pairs = np.zeros(key_count + 3, np.uint32), np.empty(table_keys.numel(), np.uint32)
    _sort_pairs(table_keys.numpy(), table_turns.numpy(), starts, pairs)
    best = empty(len(keys), torch.int64)
    _vote(len(keys), 8, keys, turns, starts, pairs, len(table_keys), best)
    return best // TURNS, best % TURNS


@serial
def _sort_pairs(keys: Array, turns: Array, starts: Array, pairs: Array) -> None:
    """Pack each pair as row * 256 + turn, those of a key from `starts[key + 1]` on."""
    for row in range(keys.shape[0]):
        for column in range(keys.shape[1]):
            starts[np.uint32(keys[row, column] + 3)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for row in range(keys.shape[0]):
        for column in range(keys.shape[1]):
            bucket = np.uint32(keys[row, column] + 2)
            pairs[starts[bucket]] = row << 8 | np.int32(turns[row, column] * 256) & 255
            starts[bucket] += 1


@parallel
def _vote(
    start: int,
    stop: int,
    keys: Array,
    turns: Array,
    starts: Array,
    pairs: Array,
    rows: int,
    best: Array,
) -> None:
    votes = np.empty(rows * TURNS, np.float32)
    for reference in range(start, stop):
        votes.fill(0)
        for column in range(keys.shape[1]):
            key, turn = np.int64(keys[reference, column]), np.int64(turns[reference, column] * 256)
            first = np.int64(starts[key + 1])
            size = np.int64(starts[key + 2]) - first if key >= 0 else 0
            weight = np.float32(1 / np.sqrt(max(size, 1)))
            for at in range(first, first + min(size, MAX_BUCKET)):
                pair = np.int64(pairs[np.uint64(at)])
                votes[np.uint64((pair & ~255 | (pair - turn) & 255) >> 3)] += weight
        most, best[reference] = np.float32(0), 0
        for row in range(rows):
            if 2 * highest(max(load(votes, 2 * row), load(votes, 2 * row + 1))) > most:
                for step in range(TURNS):
                    total = votes[row * TURNS + step] + votes[row * TURNS + (step - 1) % TURNS]
                    if total > most:
                        most, best[reference] = total, row * TURNS + step
