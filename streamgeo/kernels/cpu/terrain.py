"""The ground as a smooth signal on a graph of cells.

These sweeps are serial and the grid is small, so they run on the CPU whatever the points' device.
Heights are in metres above a first plane through the ground.
"""

from typing import Any

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.vectors import allow_in_kernels
from streamgeo.kernels.ground import LAYER, cells_from_centre
from streamgeo.kernels.jit import inline, serial

allow_in_kernels(cells_from_centre)

_F: Any = np.float32
_BINS = 20
_HYPOTHESES = 96
_STEEPEST_PLANE = 0.7


@serial
def levelled_sample(points: Array, origin: Array, axes: Array) -> Array:
    """Take (S, 3) `points` to the (3, 3) rows `axes` about `origin`.

    Returns:
        (6, S) float64: x, y and z; and to be sorted, x and y again, and the distance from z's axis.
    """
    sample = np.empty((6, len(points)))
    for n in range(len(points)):
        x, y, z = points[n, 0] - origin[0], points[n, 1] - origin[1], points[n, 2] - origin[2]
        for axis in range(3):
            sample[axis, n] = axes[axis, 0] * x + axes[axis, 1] * y + axes[axis, 2] * z
        x, y = sample[0, n], sample[1, n]
        sample[3, n], sample[4, n], sample[5, n] = x, y, np.sqrt(x * x + y * y)
    return sample


@serial
def lowest_plane(
    sample: Array, size: float, knee: float, corners: Array, ceiling: float, plane: Array
) -> bool:
    """Find z = ax + by + c with most of the lowest points near it and fewest beneath, if any.

    Args:
        sample: Rows of x, y and z. The lowest are found in bins of a grid's cells.
        size, knee, corners: Those of the grid, and its (2, 2) first and last x and y in cells.
        ceiling: The limit on c.
        plane: (3,) takes a, b and c.
    """
    lows, band = np.empty((3, _BINS**2)), size / 4
    for at in range(_BINS**2):
        lows[2, at] = np.inf
    for n in range(sample.shape[1]):
        at = 0
        for axis in range(2):
            place = cells_from_centre(sample[axis, n], size, knee) - corners[0, axis]
            place /= corners[1, axis] - corners[0, axis]
            at = at * _BINS + int(min(max(place, 0), 0.999) * _BINS)
        if sample[2, n] < lows[2, at]:
            lows[0, at], lows[1, at], lows[2, at] = sample[0, n], sample[1, n], sample[2, n]
    xs, ys, zs, count = lows[0], lows[1], lows[2], 0
    for at in range(_BINS**2):
        if zs[at] < np.inf:
            xs[count], ys[count], zs[count] = xs[at], ys[at], zs[at]
            count += 1
    best = 0
    for turn in range(_HYPOTHESES):
        # Steps by powers of the root of x^4 = x + 1 spread the triples evenly.
        p, q = int(turn * 0.8191725 % 1 * count), int((turn * 0.6710436 + 0.3) % 1 * count)
        r = int((turn * 0.5497005 + 0.6) % 1 * count)
        x1, y1, z1 = xs[q] - xs[p], ys[q] - ys[p], zs[q] - zs[p]
        x2, y2, z2 = xs[r] - xs[p], ys[r] - ys[p], zs[r] - zs[p]
        # Every fourth is level, which needs only one point on the ground.
        scale = 1 / (x1 * y2 - x2 * y1) if turn % 4 else 0.0
        a, b = (z1 * y2 - z2 * y1) * scale, (x1 * z2 - x2 * z1) * scale
        c, score = zs[p] - a * xs[p] - b * ys[p], 0
        if a * a + b * b < _STEEPEST_PLANE**2 and c < ceiling:
            for at in range(count):
                rise = zs[at] - a * xs[at] - b * ys[at] - c
                score += 2 * (abs(rise) < band) - (rise <= -band) - (rise <= -4 * band)
        if score > best:
            best, plane[0], plane[1], plane[2] = score, a, b, c
    return best > 0


@serial
def slopes_across(xs: Array, ys: Array, climb: float, knee: float) -> Array:
    """Find the (X, Y) metres by which a slope rises over cells at these middles, up to `LAYER`.

    It rises by `climb` over the cell at the centre of a `Grid` with that `knee`.
    """
    climbs = np.empty((len(xs), len(ys)), _F)
    for i in range(len(xs)):
        for j in range(len(ys)):
            widening = np.sqrt(_F(1 + max(abs(xs[i]), abs(ys[j])) / knee))
            climbs[i, j] = min(_F(climb) * widening, _F(LAYER))
    return climbs


@serial
def ground_cells(
    floors: Array, climbs: Array, xs: Array, ys: Array, step: float, slope: float
) -> tuple[Array, Array, Array]:
    """Choose the ground among the (X, Y, 4) `cell_floors` that `climbs` gave.

    Args:
        xs, ys: The cells' middles in metres.
        step, slope: The height of a step that the ground takes, and its steepest rise unseen.
    Returns:
        (X, Y) each: the mask of the ground, the cells' heights, and the roughness of their floors.
    """
    rows, columns = climbs.shape
    heights, rises, envelope = np.empty_like(climbs), np.empty_like(climbs), np.empty_like(climbs)
    flat, ground = np.empty(climbs.shape, np.bool_), np.empty(climbs.shape, np.bool_)
    for i in range(rows):
        for j in range(columns):
            flat[i, j] = (floors[i, j, 1] > 0) & (floors[i, j, 3] < 0.75 * step)
            rises[i, j] = floors[i, j, 2] / max(floors[i, j, 1], _F(1))
            heights[i, j] = envelope[i, j] = floors[i, j, 0] + _F(flat[i, j]) * rises[i, j]
    _drop_pits(heights, envelope, flat, 1.25 * step)
    # A roof is flat too, but too far above something near it, or else a bump on a stiff surface.
    _envelope(heights, xs, ys, slope, envelope)
    for i in range(rows):
        for j in range(columns):
            is_low = (heights[i, j] < envelope[i, j] + step / 2) | (abs(heights[i, j]) < step / 2)
            ground[i, j] = flat[i, j] & is_low & (rises[i, j] < 0.75 * step)
    for _ in range(2):
        stiff = smooth(heights, ground, _F(2))
        for i in range(rows):
            for j in range(columns):
                ground[i, j] &= heights[i, j] < stiff[i, j] + 0.75 * step
    # A bank is steeper than that, but slopes within its cells and can be walked up.
    _grow(ground, heights, flat, rises, climbs, step)
    return ground, heights, rises


@inline
def _envelope(heights: Array, xs: Array, ys: Array, slope: float, surface: Array) -> None:
    """Find the highest (X, Y) `surface` under `heights` that is nowhere steeper than `slope`."""
    rows, columns = surface.shape
    for i in range(rows):
        for j in range(columns):
            surface[i, j] = heights[i, j]
    # Shortest paths over the grid's edges: first along x both ways, and then along y.
    for step in range(1, 2 * rows - 1):
        i, before = (step, step - 1) if step < rows else (2 * rows - 2 - step, 2 * rows - 1 - step)
        rise = _F(slope * abs(xs[i] - xs[before]))
        for j in range(columns):
            surface[i, j] = min(surface[i, j], surface[before, j] + rise)
    for step in range(1, 2 * columns - 1):
        back = 2 * columns - 2 - step
        j, before = (step, step - 1) if step < columns else (back, back + 1)
        rise = _F(slope * abs(ys[j] - ys[before]))
        for i in range(rows):
            surface[i, j] = min(surface[i, j], surface[i, before] + rise)


@inline
def _drop_pits(heights: Array, given: Array, flat: Array, depth: float) -> None:
    """Empty the cells, over `depth` down, that are not flat or that lie under most flat ones near.

    A reflection is such a pit: its ray went through the ground around it. `given` is a copy.
    """
    rows, columns = heights.shape
    for i in range(rows):
        for j in range(columns):
            if given[i, j] < -depth:
                # The deeper it is, the more cells have to bear it out.
                votes = -2 if given[i, j] > -3 * depth else -10
                if flat[i, j]:
                    for k in range(max(i - 3, 0), min(i + 4, rows)):
                        for m in range(max(j - 3, 0), min(j + 4, columns)):
                            rise = given[k, m] - given[i, j]
                            # What is well above the plane is an obstacle, and has no say.
                            above = (rise > 2 * depth) & (given[k, m] < depth)
                            votes += flat[k, m] * (2 * (abs(rise) < depth) - above)
                if votes <= 0:
                    heights[i, j], flat[i, j] = np.inf, False


@inline
def _grow(
    ground: Array, heights: Array, flat: Array, rises: Array, climbs: Array, step: float
) -> None:
    """Spread `ground` to the flat cells that it reaches by a `step`, or up their own slopes."""
    rows, columns = heights.shape
    for sweep in range(2):
        for row in range(rows):
            i = rows - 1 - row if sweep else row
            for column in range(columns):
                j = columns - 1 - column if sweep else column
                if flat[i, j] > ground[i, j]:
                    reach = max(step, min(3 * rises[i, j], climbs[i, j]))
                    for k in range(max(i - 1, 0), min(i + 2, rows)):
                        for m in range(max(j - 1, 0), min(j + 2, columns)):
                            if ground[k, m] and abs(heights[k, m] - heights[i, j]) < reach:
                                ground[i, j] = True


@serial
def smooth(heights: Array, known: Array, stiffness: float) -> Array:
    """Solve (K + stiffness L) g = K heights, with L the grid's Laplacian and K the mask `known`.

    The (X, Y) solution comes from ever finer grids, each relaxed from the one before.
    """
    rows, columns = heights.shape
    levels = 1
    while max(rows - 1, columns - 1) >> levels - 1:
        levels += 1
    # The levels lie one below another, each with a border.
    work = np.zeros((4, 2 * rows + 3 * levels, columns + 2), _F)
    weights, sums, surface, spare = work[0], work[1], work[2], work[3]
    for i in range(rows):
        for j in range(columns):
            weights[i + 1, j + 1] = known[i, j]
            sums[i + 1, j + 1] = heights[i, j] if known[i, j] else _F(0)
    top = 1
    for level in range(levels - 1):
        below = top + (rows - 1 >> level) + 3
        for i in range((rows - 1 >> level + 1) + 1):
            for values in (weights, sums):
                one, two, half = values[top + 2 * i], values[top + 2 * i + 1], values[below + i]
                for j in range((columns - 1 >> level + 1) + 1):
                    half[j + 1] = one[2 * j + 1] + one[2 * j + 2] + two[2 * j + 1] + two[2 * j + 2]
        top = below
    surface[top, 1] = sums[top, 1] / max(weights[top, 1], 1)
    for level in range(levels - 2, -1, -1):
        height, width, below = (rows - 1 >> level) + 1, (columns - 1 >> level) + 1, top
        top -= height + 2
        for i in range(height):
            fine, coarse = surface[top + i], surface[below + i // 2]
            for j in range(width):
                fine[j + 1] = coarse[(j >> 1) + 1]
        old, new = surface, spare
        for _ in range(4):
            for i in range(height):
                at = top + i
                row, out, weight, total = old[at], new[at], weights[at], sums[at]
                up, down = old[max(at - 1, top)], old[min(at + 1, top + height - 1)]
                row[0], row[width + 1] = row[1], row[width]
                for j in range(width):
                    around = row[j] + row[j + 1] + row[j + 2] + up[j + 1] + down[j + 1]
                    out[j + 1] = (total[j + 1] + stiffness * around) / (
                        weight[j + 1] + _F(5) * stiffness
                    )
            old, new = new, old
    result = np.empty_like(heights)
    for i in range(rows):
        for j in range(columns):
            result[i, j] = surface[i + 1, j + 1]
    return result
