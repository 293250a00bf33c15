"""Grouping points: by voxel through a hash table, and by connection through union-find."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.jit import inline, serial

_BLOCK = 256


def voxel_groups(points: Tensor, size: float) -> tuple[Tensor, Tensor]:
    groups, firsts = empty(len(points), torch.int32), empty(len(points), torch.int64)
    cells = np.empty((len(points), 3), np.int64)
    count = _number_voxels(points.contiguous().numpy(), size, cells, groups.numpy(), firsts.numpy())
    return groups, firsts[:count].clone()


def group_means(values: Tensor, groups: Tensor, count: int) -> Tensor:
    means = empty((count, values.shape[1]), values.dtype)
    _average(values.contiguous().numpy(), groups.numpy(), means.numpy())
    return means


def connected_components(indices: Tensor, linked: Tensor) -> Tensor:
    return torch.from_numpy(_components(indices.contiguous().numpy(), linked.contiguous().numpy()))


@inline
def _hash(x: int, y: int, z: int) -> np.uint64:
    # The cells are bits of floats, which differ only at the top until they are folded down.
    mixed = np.uint64(x) ^ np.uint64(y) >> np.uint64(21) ^ np.uint64(z) >> np.uint64(42)
    mixed += np.uint64(y) * np.uint64(0xC2B2AE3D27D4EB4F) + np.uint64(z) * np.uint64(
        0x165667B19E3779F9
    )
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)


@serial
def _number_voxels(points: Array, size: float, cells: Array, groups: Array, firsts: Array) -> int:
    # A cell is three floats, not a packed integer, so that no extent is too large.
    flat, floors = points.reshape(-1), np.empty(3 * _BLOCK)
    block, hashes = floors.view(np.int64), np.empty(_BLOCK, np.uint64)
    count, bits = 0, 12
    table = np.zeros(1 << bits, np.uint32)
    for start in range(0, len(points), _BLOCK):
        if 4 * (count + _BLOCK) > len(table):
            bits += 2
            table = np.zeros(1 << bits, np.uint32)
            for group in range(count):
                slot = _hash(cells[group, 0], cells[group, 1], cells[group, 2]) >> np.uint64(
                    64 - bits
                )
                while table[slot]:
                    slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
                table[slot] = group + 1
        part = flat[3 * start : 3 * (start + _BLOCK)]
        for at in range(len(part)):
            floors[at] = np.floor(part[at] / size) + 0.0  # -0.0 and 0.0 are one cell
        for at in range(len(part) // 3):
            hashes[at] = _hash(block[3 * at], block[3 * at + 1], block[3 * at + 2])
        for at in range(len(part) // 3):
            x, y, z = block[3 * at], block[3 * at + 1], block[3 * at + 2]
            slot = hashes[at] >> np.uint64(64 - bits)
            while True:
                if table[slot] == 0:
                    cells[count, 0], cells[count, 1], cells[count, 2] = x, y, z
                    firsts[count], groups[start + at] = start + at, count
                    count += 1
                    table[slot] = count
                    break
                seen = np.uint32(table[slot] - 1)
                if (cells[seen, 0] ^ x) | (cells[seen, 1] ^ y) | (cells[seen, 2] ^ z) == 0:
                    groups[start + at] = seen
                    break
                slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return count


@serial
def _average(values: Array, groups: Array, means: Array) -> None:
    width = values.shape[1]
    sums = np.zeros((len(means), width + 1))
    for row in range(len(values)):
        group = np.uint32(groups[row])
        if width == 3:  # Points and colours: a fixed count unrolls.
            for column in range(3):
                sums[group, column] += values[row, column]
        else:
            for column in range(width):
                sums[group, column] += values[row, column]
        sums[group, np.uint32(width)] += 1
    for target in range(len(means)):
        for column in range(width):
            means[target, column] = sums[target, column] / sums[target, width]


@inline
def find_root(parents: Array, node: int) -> int:
    """Find the root of `node` in the union-find forest `parents`."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@serial
def _components(indices: Array, linked: Array) -> Array:
    parents = np.empty(len(indices), np.int64)
    for row in range(len(indices)):
        parents[row] = row
    for row in range(len(indices)):
        mine = find_root(parents, row)
        for rank in range(indices.shape[1]):
            if linked[row, rank] and parents[indices[row, rank]] != mine:
                other = find_root(parents, np.int64(indices[row, rank]))
                parents[max(mine, other)] = min(mine, other)
                mine = min(mine, other)
    for row in range(len(indices)):
        parents[row] = parents[parents[row]]
    return parents
