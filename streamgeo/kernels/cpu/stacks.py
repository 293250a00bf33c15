"""Joining upright stacks of voxels into objects, from the narrowest gap to the widest.

Union-find is serial, so it runs on the CPU whatever the points' device. A stack, and a part made
of stacks, is a float32 row with the columns below, in metres about the sensor and above the ground.
"""

from typing import Any

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.groups import find_root
from streamgeo.kernels.jit import inline, serial

X, Y, LOW, HIGH, POINTS, VOXELS = range(6)
# A part also has how far it reaches in each of these directions, from this column on.
REACHES, DIRECTIONS = 6, 24
VOXEL_WIDTH, VOXEL_HEIGHT = 0.1, 0.25
KERB_HEIGHT, VEHICLE_HEIGHT = 0.4, 2.6

_F: Any = np.float32


@serial
def pile(
    voxels: Array, counts: Array, keys: Array, order: Array, stacks: Array, stack_of: Array
) -> int:
    """Fill zeroed `stacks` with the runs of voxels whose `keys` count up, and say how many."""
    last = -1
    for n in range(len(order)):
        last += n == 0 or keys[n] > keys[n - 1] + 1
        voxel, size = order[n], stacks[last, VOXELS] + _F(1)
        stacks[last, X] += (voxels[voxel, 0] - stacks[last, X]) / size
        stacks[last, Y] += (voxels[voxel, 1] - stacks[last, Y]) / size
        stacks[last, LOW] = stacks[last, LOW] if size > 1 else voxels[voxel, 2]
        stacks[last, HIGH], stacks[last, VOXELS], stack_of[voxel] = voxels[voxel, 2], size, last
        stacks[last, POINTS] += counts[voxel]
    return last + 1


@serial
def nearest_other(
    stacks: Array,
    keys: Array,
    stride: int,
    parts: Array,
    reach: float,
    gaps: Array,
    others: Array,
    join: bool,
) -> None:
    """Give each stack the squared `gaps` to its nearest `others` in another part, within `reach`.

    With `join`, `parts` is a union-find forest in which all within reach are united instead. `keys`
    ascend: `stride` times the number of a strip `reach` wide along x, plus y in voxels.
    """
    count, span, limit = len(stacks), int(reach / VOXEL_WIDTH) + 1, _F(reach * reach)
    end = ahead = beyond = 0
    for i in range(count):
        x, y, low, high = stacks[i, X], stacks[i, Y], stacks[i, LOW], stacks[i, HIGH]
        # Beams part with range, so a height may be skipped where a width may not.
        skipped = _F(VOXEL_HEIGHT) + _F(0.008) * np.sqrt(x * x + y * y)
        mine = find_root(parts, i) if join else parts[i]
        while end < count and keys[end] <= keys[i] + span:
            end += 1
        while ahead < count and keys[ahead] < keys[i] + stride - span:
            ahead += 1
        while beyond < count and keys[beyond] <= keys[i] + stride + span:
            beyond += 1
        best, nearest = gaps[i], others[i]
        # One loop runs over the rest of this strip and then the next.
        for step in range(i + 1, end + beyond - ahead):
            j = np.uint32(step if step < end else step + ahead - end)
            dx, dy = stacks[j, X] - x, stacks[j, Y] - y
            dz = max(max(stacks[j, LOW] - high, low - stacks[j, HIGH]) - skipped, _F(0))
            gap = dx * dx + dy * dy + dz * dz + limit * _F(parts[j] == mine)
            if gap < limit:
                if join:
                    other = find_root(parts, np.int64(j))
                    parts[other] = parts[j] = mine
                else:
                    best, nearest = min(gap, best), np.int64(j) if gap < best else nearest
                    gaps[j], others[j] = min(gap, gaps[j]), i if gap < gaps[j] else others[j]
        gaps[i], others[i] = best, nearest


@serial
def flatten(parents: Array) -> None:
    """Point each node of a union-find forest at its root."""
    for node in range(len(parents)):
        parents[node] = find_root(parents, node)


@serial
def describe(stacks: Array, numbers: Array, directions: Array, parts: Array) -> None:
    """Add each stack to the row of `parts` that `numbers` gives. `directions` is (2, 24)."""
    for part in range(len(parts)):
        for column in range(parts.shape[1]):
            parts[part, column] = -np.inf if column == HIGH or column >= REACHES else 0
        parts[part, LOW] = np.inf
    for n in range(len(stacks)):
        part, x, y = parts[numbers[n]], stacks[n, X], stacks[n, Y]
        part[X], part[Y] = x, y
        part[LOW], part[HIGH] = min(part[LOW], stacks[n, LOW]), max(part[HIGH], stacks[n, HIGH])
        part[POINTS] += stacks[n, POINTS]
        part[VOXELS] += stacks[n, VOXELS]
        for k in range(DIRECTIONS):
            part[REACHES + k] = max(part[REACHES + k], x * directions[0, k] + y * directions[1, k])


@serial
def join_parts(parts: Array, parents: Array, pairs: Array, gaps: Array) -> None:
    """Unite the (E, 2) `pairs` of parts, in order, unless both persist across their gap."""
    for edge in range(len(pairs)):
        a, b = find_root(parents, pairs[edge, 0]), find_root(parents, pairs[edge, 1])
        if a == b:
            continue
        if parts[a, VOXELS] < parts[b, VOXELS]:
            a, b = b, a
        large, small = parts[a], parts[b]
        if _belong_together(large, small, gaps[edge]):
            parents[b] = a
            large[LOW], large[HIGH] = min(large[LOW], small[LOW]), max(large[HIGH], small[HIGH])
            large[POINTS] += small[POINTS]
            large[VOXELS] += small[VOXELS]
            for column in range(REACHES, REACHES + DIRECTIONS):
                large[column] = max(large[column], small[column])


@inline
def _rectangle(one: Array, other: Array) -> tuple[float, float]:
    """The length and width of the smallest rectangle around both parts."""
    length = width = _F(1e9)
    quarter = DIRECTIONS // 4
    for k in range(REACHES, REACHES + quarter):
        along = across = _F(0)
        for side in (k, k + 2 * quarter):
            along += max(one[side], other[side])
            across += max(one[side + quarter], other[side + quarter])
        if (along + 0.3) * (across + 0.3) < length * width:
            length, width = max(along, across) + _F(0.3), min(along, across) + _F(0.3)
    return length - _F(0.3), width - _F(0.3)


@inline
def _belong_together(large: Array, small: Array, gap: float) -> bool:
    # The scale at which a part was born: the spacing of its points.
    density = max(large[POINTS] / large[VOXELS], small[POINTS] / small[VOXELS])
    spacing = np.sqrt(VOXEL_WIDTH * VOXEL_HEIGHT / density)
    top = max(large[HIGH], small[HIGH])
    if min(large[HIGH], small[HIGH]) < KERB_HEIGHT:  # A kerb or a tuft is no bridge.
        return gap < 0.3 and (top < KERB_HEIGHT or small[VOXELS] < 8)
    if gap < 1.8 * spacing:
        return True
    length, width = _rectangle(large, small)
    long, short = _rectangle(large, large)[0], _rectangle(small, small)[0]
    knee = 0.6 + 0.01 * np.hypot(small[X], small[Y])
    is_solid = small[HIGH] - small[LOW] > 0.45 and small[VOXELS] >= 6 and short > 0.15
    stands = is_solid and small[LOW] < knee and small[HIGH] > 0.8
    is_upright = is_solid and short < 1.0 and small[HIGH] > 1.2 and small[LOW] < 1.2
    if (
        top < VEHICLE_HEIGHT and length < 5.8 and width < (2.1 if stands else 2.4)
    ):  # It could be one vehicle.
        if long < 1.0 and large[LOW] < knee and large[HIGH] > 1.25 and large[VOXELS] >= 6:
            return gap < 0.35 and not stands
        if stands and is_upright and small[HIGH] > large[HIGH] + 0.1:
            return False
        return not stands or (length < 4.7 and gap < 0.65)
    if min(large[HIGH], small[HIGH]) > 2.4 and gap < 0.45:
        return not (stands and short < 1.0 and large[LOW] < knee)
    return gap < 0.45 and not (stands or is_upright or (large[HIGH] < 2.4 and long < 5.3))


@serial
def cut_rows(stacks: Array, owners: Array, places: Array, profiles: Array) -> Array:
    """Number each stack's piece, cutting between the peaks that persist in its owner's skyline.

    `places` counts voxels along the owner, and `profiles` is zeroed (owners, 2, places) room.
    """
    last = profiles.shape[2] - 1
    for n in range(len(stacks)):
        tops, masses, at = profiles[owners[n], 0], profiles[owners[n], 1], min(places[n], last)
        tops[at] = max(tops[at], stacks[n, HIGH])
        masses[at] += stacks[n, VOXELS]
    for owner in range(len(profiles)):
        # The masses give way to the pieces' numbers as the sweep passes.
        tops, masses = profiles[owner, 0], profiles[owner, 1]
        peak = dip = piece = 0
        for at in range(last + 1):
            is_past = tops[dip] < min(tops[peak], tops[at]) - 0.17 and 4 <= at - peak <= 8
            # The pillars of a car's window are lower, and farther apart.
            are_heads = min(tops[peak], tops[at]) > 1.35 and max(tops[peak], tops[at]) > 1.55
            if is_past and are_heads and masses[at] >= 3:
                piece += 1
                for back in range(dip, at):
                    masses[back] = piece
                peak = dip = at
            elif tops[at] > tops[peak]:
                peak = dip = at
            elif 0 < tops[at] < tops[dip]:
                dip = at
            masses[at] = piece
    pieces = np.empty(len(stacks), np.int64)
    for n in range(len(stacks)):
        pieces[n] = profiles[owners[n], 1, min(places[n], last)]
    return pieces
