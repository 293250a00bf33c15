"""Joining upright stacks of voxels into objects, from the narrowest gap to the widest.

Union-find is serial, so it runs on the CPU whatever the points' device. A stack, and a part made
of stacks, is a float32 row with the columns below, in metres about the sensor and above the ground.
"""

from typing import Any, NamedTuple

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.groups import find_root
from streamgeo.kernels.cpu.lanes import LANES, any_lane, highest, lane_numbers, lowest, splat, where
from streamgeo.kernels.cpu.memory import load_from
from streamgeo.kernels.jit import inline, parallel, serial

X, Y, LOW, HIGH, POINTS, VOXELS = range(6)
# A part also has how far it reaches in each of these directions, from this column on.
REACHES, DIRECTIONS = 6, 24
VOXEL_WIDTH, VOXEL_HEIGHT = 0.1, 0.25
KERB_HEIGHT, VEHICLE_HEIGHT = 0.4, 2.6

_F: Any = np.float32


class Strips(NamedTuple):
    """S stacks in strips along y that are `reach` wide, padded so that 16 can be read at any.

    Attributes:
        columns: (4, S + 16) the first four of each stack.
        keys: (S + 16,) ascending: `stride` times the number of the strip, plus y in voxels.
    """

    columns: Array
    keys: Array
    stride: int
    reach: float


@serial
def voxel_keys(voxels: Array) -> Array:
    """Number the cubes of `VOXEL_WIDTH` that hold (V, 3) `voxels`, counting up along z."""
    keys, scale = np.zeros(len(voxels), np.int64), _F(1 / VOXEL_WIDTH)
    for axis in range(3):
        low = high = _F(0)
        for n in range(len(keys)):
            low, high = min(low, voxels[n, axis]), max(high, voxels[n, axis])
        first = int(np.floor(low * scale))
        count = int(high * scale) - first + 2
        for n in range(len(keys)):
            keys[n] = keys[n] * count + int(np.floor(voxels[n, axis] * scale)) - first
    return keys


@serial
def pile(
    voxels: Array, counts: Array, keys: Array, order: Array, stacks: Array, stack_of: Array
) -> int:
    """Fill zeroed `stacks` with the runs of squat voxels whose `keys` count up; say how many."""
    last = -1
    for n in range(len(order)):
        last += n == 0 or keys[n] > keys[n - 1] + 1
        voxel, size = order[n], stacks[last, VOXELS] + _F(1)
        stacks[last, X] += (voxels[voxel, 0] - stacks[last, X]) / size
        stacks[last, Y] += (voxels[voxel, 1] - stacks[last, Y]) / size
        height = voxels[voxel, 2] * _F(VOXEL_HEIGHT / VOXEL_WIDTH)
        stacks[last, LOW] = stacks[last, LOW] if size > 1 else height
        stacks[last, HIGH], stacks[last, VOXELS], stack_of[voxel] = height, size, last
        stacks[last, POINTS] += counts[voxel]
    return last + 1


@serial
def strip_keys(stacks: Array, rows: Array, reach: float) -> tuple[Array, int]:
    """Give these `rows` of the stacks the keys of `Strips`, and say what the stride is."""
    back = right = left = _F(0)
    for row in rows:
        back, right = min(back, stacks[row, X]), min(right, stacks[row, Y])
        left = max(left, stacks[row, Y])
    keys, stride = np.empty(len(rows), np.int64), int((left - right + 3 * reach) / VOXEL_WIDTH) + 3
    across, along = 1 / reach, 1 / VOXEL_WIDTH
    for n, row in enumerate(rows):
        strip = int((np.float64(stacks[row, X]) - back) * across)
        keys[n] = strip * stride + int((np.float64(stacks[row, Y]) - right) * along)
    return keys, stride


@serial
def padded_columns(stacks: Array, order: Array, keys: Array) -> tuple[Array, Array]:
    """Make the `columns` and `keys` of `Strips`, from the stacks' `order` and their sorted keys."""
    columns, padded = np.empty((4, len(order) + LANES), _F), np.empty(len(order) + LANES, np.int64)
    for n in range(len(padded)):
        padded[n] = keys[n] if n < len(order) else 2**62
        for column in range(4):
            columns[column, n] = stacks[order[n], column] if n < len(order) else 1e9
    return columns, padded


@inline
def _first_from(keys: Array, at: int, key: int) -> int:
    """Find the first place from `at` on whose key is at least `key`."""
    step = LANES
    while step == LANES:
        step = lowest(where(load_from(keys, at) < key, LANES, lane_numbers()))
        at += step
    return at


@inline
def _squared_gaps(columns: Array, i: int, first: int) -> Any:
    """Measure from stack `i` to the 16 from `first` on."""
    x, y, room = columns[X, i], columns[Y, i], columns.shape[1]
    # Beams part with range, so a height may be skipped where a width may not.
    skipped = _F(VOXEL_HEIGHT) + _F(0.008) * np.sqrt(x * x + y * y)
    dx, dy = load_from(columns, X * room + first) - x, load_from(columns, Y * room + first) - y
    above = load_from(columns, LOW * room + first) - columns[HIGH, i]
    below = columns[LOW, i] - load_from(columns, HIGH * room + first)
    dz = max(max(above, below) - skipped, 0)
    return dx * dx + dy * dy + dz * dz


@serial
def unite_near(columns: Array, keys: Array, stride: int, reach: float, parents: Array) -> None:
    """Unite, in the forest `parents`, all the stacks of `Strips` that are within their reach."""
    span, ahead = int(reach / VOXEL_WIDTH) + 1, 0
    for i in range(len(parents)):
        mine, ahead = find_root(parents, i), _first_from(keys, ahead, keys[i] + stride - span)
        for strip in range(2):
            first = ahead if strip else i + 1
            while keys[first] <= keys[i] + strip * stride + span:
                is_near = _squared_gaps(columns, i, first) < reach * reach
                while any_lane(is_near):
                    lane = lowest(where(is_near, lane_numbers(), LANES))
                    other = first + lane
                    parents[find_root(parents, other)] = mine
                    is_near = is_near & (lane_numbers() > lane)
                first = min(first + LANES, len(parents))


@parallel
def nearest_other(
    start: int,
    stop: int,
    columns: Array,
    keys: Array,
    stride: int,
    reach: float,
    parts: Array,
    gaps: Array,
    others: Array,
) -> None:
    """Give each stack of `Strips` the `gaps` to its nearest `others` in another of the `parts`.

    It gets -1 if none is within reach. `parts` is int32, and padded as the keys are.
    """
    span, starts = int(reach / VOXEL_WIDTH) + 1, np.zeros(3, np.int64)
    for i in range(start, stop):
        best, nearest = splat(_F(reach * reach)), splat(np.int32(-1))
        for strip in range(3):
            key = keys[i] + (strip - 1) * stride
            first = starts[strip] = _first_from(keys, starts[strip], key - span)
            while True:
                squared = _squared_gaps(columns, i, first)
                is_nearer = (squared < best) & (load_from(parts, first) != parts[i])
                best = where(is_nearer, squared, best)
                nearest = where(is_nearer, lane_numbers() + first, nearest)
                first = min(first + LANES, len(gaps))
                if keys[first] > key + span:
                    break
        least = lowest(best)
        gaps[i], others[i] = np.sqrt(least), highest(where(best == least, nearest, -1))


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
def join_parts(parts: Array, parents: Array, ones: Array, others: Array, gaps: Array) -> None:
    """Unite the (E,) parts `ones` and `others`, in order, unless both persist across their gap."""
    for edge in range(len(gaps)):
        a, b = find_root(parents, np.int64(ones[edge])), find_root(parents, np.int64(others[edge]))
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
        # Too tall for a bonnet, and too low to share a roof: someone beside a van or a wall.
        if stands and short < 2.0 and 1.35 < small[HIGH] < large[HIGH] - 0.4:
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
    last, depths = profiles.shape[2] - 1, np.zeros(len(profiles))
    for n in range(len(stacks)):
        tops, masses, at = profiles[owners[n], 0], profiles[owners[n], 1], min(places[n], last)
        tops[at] = max(tops[at], stacks[n, HIGH])
        masses[at] += stacks[n, VOXELS]
        # Far off, a dip of one or two beams comes by chance.
        depths[owners[n]] = max(0.17, 0.014 * np.hypot(stacks[n, X], stacks[n, Y]))
    for owner in range(len(profiles)):
        # The masses give way to the pieces' numbers as the sweep passes.
        tops, masses = profiles[owner, 0], profiles[owner, 1]
        peak = dip = piece = 0
        for at in range(last + 1):
            is_past = tops[dip] < min(tops[peak], tops[at]) - depths[owner] and 4 <= at - peak <= 8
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
