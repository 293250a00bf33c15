"""Casting rays at triangles, through a bounding-volume hierarchy."""

from functools import reduce

import numpy as np

from streamgeo.core.tensors import Array
from streamgeo.kernels.formulas import cross, dot
from streamgeo.kernels.jit import inline, serial

_cross, _dot = inline(cross), inline(dot)
_LEAF = 4
_DEPTH = 96


class RayCaster:
    """Finds the first of (F, 3, 3) triangles, seen from either side, that each ray meets."""

    def __init__(self, corners: Array) -> None:
        corners = corners.astype(np.float64)
        lows, highs = (reduce(pick, corners.swapaxes(0, 1)) for pick in (np.minimum, np.maximum))
        self._boxes, self._spans, self._order = _build(lows, highs)
        self._triangles = corners[self._order]
        self._triangles[:, 1:] -= self._triangles[:, :1]

    def cast(self, origin: Array, directions: Array, reach: float) -> tuple[Array, Array, Array]:
        """Follow (R, 3) `directions` from one (3,) `origin`, for up to `reach` times their length.

        Returns:
            (R,) multiples of the directions at which they hit, NaN for a miss; (R,) faces, -1 for
            a miss; (R,) cosines of the angles between the rays and the faces' normals.
        """
        rays = np.array(origin, np.float64), np.ascontiguousarray(directions, np.float64)
        return _cast(self._boxes, self._spans, self._order, self._triangles, *rays, float(reach))


@serial
def _build(lows: Array, highs: Array) -> tuple[Array, Array, Array]:
    """Each node's box and span: (first, count) in the order for a leaf, else (left child, 0)."""
    n = len(lows)
    order = np.arange(n)
    boxes = np.empty((2 * n, 2, 3))
    spans = np.zeros((2 * n, 3), np.int64)
    spans[0, 1] = n
    node, nodes = 0, 1
    while node < nodes:
        first, count, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        axis, width, middle = 0, -1.0, 0.0
        for a in range(3):
            low, high = np.inf, -np.inf
            for i in range(first, first + count):
                low, high = min(low, lows[order[i], a]), max(high, highs[order[i], a])
            boxes[node, 0, a], boxes[node, 1, a] = low - 1e-9, high + 1e-9
            if high - low > width:
                axis, width, middle = a, high - low, low + high
        if count > _LEAF and depth < _DEPTH - 2:
            # Floors and walls are set apart first: they would swell every box that they fell in.
            split = first
            for by_size in (True, False):
                if split == first or split == first + count:
                    split = first
                    for i in range(first, first + count):
                        low, high = lows[order[i], axis], highs[order[i], axis]
                        if (high - low > 0.6 * width) if by_size else (low + high < middle):
                            order[i], order[split] = order[split], order[i]
                            split += 1
            if split == first or split == first + count:
                split = first + count // 2
            spans[nodes, 0], spans[nodes, 1] = first, split - first
            spans[nodes + 1, 0], spans[nodes + 1, 1] = split, first + count - split
            spans[nodes, 2] = spans[nodes + 1, 2] = depth + 1
            spans[node, 0], spans[node, 1] = nodes, 0
            nodes += 2
        node += 1
    return boxes, spans, order


Vector = tuple[float, float, float]


@serial
def _cast(
    boxes: Array,
    spans: Array,
    order: Array,
    triangles: Array,
    origin: Array,
    directions: Array,
    reach: float,
) -> tuple[Array, Array, Array]:
    n = len(directions)
    steps, faces, cosines = np.empty(n), np.empty(n, np.int64), np.empty(n)
    stack, entries = np.empty(_DEPTH, np.int64), np.empty(_DEPTH)
    start = (origin[0], origin[1], origin[2])
    for r in range(n):
        ray = (directions[r, 0], directions[r, 1], directions[r, 2])
        # Kept finite, or a ray within the plane of a box's side would give 0 * inf.
        inverse = (1 / (ray[0] + 1e-30), 1 / (ray[1] + 1e-30), 1 / (ray[2] + 1e-30))
        best, steps[r], faces[r], cosines[r] = reach, np.nan, -1, 0.0
        stack[0], entries[0], top = 0, 0.0, 1
        while top:
            top -= 1
            if entries[top] > best:
                continue
            first, count = spans[stack[top], 0], spans[stack[top], 1]
            if count == 0:
                a = _entry(boxes, first, start, inverse)
                b = _entry(boxes, first + 1, start, inverse)
                stack[top], entries[top] = first + (b >= a), max(a, b)
                top += max(a, b) <= best
                stack[top], entries[top] = first + (b < a), min(a, b)
                top += min(a, b) <= best
            for i in range(first, first + count):
                # Moeller and Trumbore's test, with slack so that no ray slips between two faces.
                t = triangles
                one, two = (
                    (t[i, 1, 0], t[i, 1, 1], t[i, 1, 2]),
                    (t[i, 2, 0], t[i, 2, 1], t[i, 2, 2]),
                )
                offset = (start[0] - t[i, 0, 0], start[1] - t[i, 0, 1], start[2] - t[i, 0, 2])
                p, q = _cross(ray, two), _cross(offset, one)
                scale = 1 / _dot(one, p)
                u, v, step = _dot(offset, p) * scale, _dot(ray, q) * scale, _dot(two, q) * scale
                if (u >= -1e-9) & (v >= -1e-9) & (u + v <= 1 + 1e-9) & (step > 0) & (step < best):
                    normal = _cross(one, two)
                    best, steps[r], faces[r] = step, step, order[i]
                    cosines[r] = 1 / np.sqrt(scale**2 * _dot(normal, normal) * _dot(ray, ray))
    return steps, faces, cosines


@inline
def _entry(boxes: Array, node: int, start: Vector, inverse: Vector) -> float:
    """Where a ray enters a node's box; infinity if it misses."""
    x0, x1 = _slab(boxes[node, 0, 0], boxes[node, 1, 0], start[0], inverse[0])
    y0, y1 = _slab(boxes[node, 0, 1], boxes[node, 1, 1], start[1], inverse[1])
    z0, z1 = _slab(boxes[node, 0, 2], boxes[node, 1, 2], start[2], inverse[2])
    near = max(max(x0, y0), max(z0, 0.0))
    return near if near <= min(x1, y1, z1) else np.inf


@inline
def _slab(low: float, high: float, start: float, inverse: float) -> tuple[float, float]:
    a, b = (low - start) * inverse, (high - start) * inverse
    return (a, b) if inverse > 0 else (b, a)
