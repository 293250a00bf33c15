"""Which of the points above the ground belong together, by persistence across scales."""

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.cpu import stacks as joining
from streamgeo.kernels.cpu.stacks import (
    HIGH,
    KERB_HEIGHT,
    LOW,
    VEHICLE_HEIGHT,
    VOXEL_HEIGHT,
    VOXEL_WIDTH,
    VOXELS,
    X,
    Y,
)
from streamgeo.kernels.devices import upload

# Gaps in metres. The first is always bridged, and the others unless both sides persist.
_TOUCHING, _NEAR, _FAR = 0.17, 0.45, 1.1
_LARGE = 60
_ANGLES = np.arange(joining.DIRECTIONS) * 2 * np.pi / joining.DIRECTIONS
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
# Points are held within this many metres, so that their keys fit an integer.
_FARTHEST = 5e4
_HIGHEST_MOUNT = 3.0


def standing_clusters(view: Levelled) -> Tensor:
    """Number the clusters of points whose heights are known: (N,) int64 in no order.

    The body that carries the sensor gets -1.
    """
    assert view.above_ground is not None
    points = view.above_ground.clamp(-_FARTHEST, _FARTHEST)
    squat = points.clone()
    squat[:, 2] *= VOXEL_WIDTH / VOXEL_HEIGHT
    voxels, firsts = kernels.voxel_groups(squat, VOXEL_WIDTH)
    means = kernels.group_means(points, voxels, len(firsts)).cpu().numpy()
    stacks, stack_of = _stacks(means, torch.bincount(voxels).cpu().numpy())
    mount = 0.0
    if view.is_scan:
        nearest = firsts[int(np.abs(means[:, :2]).sum(axis=1).argmin())]
        mount = float(points[nearest, 2] - view.points[nearest, 2])
    numbers = _people_apart(stacks, *_joined(stacks, min(mount, _HIGHEST_MOUNT)))
    return upload(torch.from_numpy(numbers[stack_of]), points.device).index_select(0, voxels)


def _sorted(keys: Array) -> tuple[Array, Array]:
    """Sort (N,) int64 `keys` that are not negative, and give their order too."""
    bits = len(keys).bit_length()
    if keys.max(initial=0) >> 62 - bits:
        order = keys.argsort()
        return keys[order], order
    # With each index in its key, a plain sort does, which takes a quarter of the time.
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & (1 << bits) - 1


def _cells(values: Array, size: float) -> Array:
    """Count cells of `size` from the lowest of the values."""
    cells = np.floor(values / np.float32(size)).astype(np.int64)
    return cells - cells.min(initial=0)


def _stacks(voxels: Array, counts: Array) -> tuple[Array, Array]:
    """Pile up (V, 3) voxels that lie on one another: (S, 6) stacks, and each voxel's stack."""
    x, y, z = map(_cells, voxels.T, (VOXEL_WIDTH, VOXEL_WIDTH, VOXEL_HEIGHT))
    keys, order = _sorted((x * (y.max() + 1) + y) * (z.max() + 2) + z)
    stacks, stack_of = np.zeros((len(keys), joining.REACHES), np.float32), np.empty_like(order)
    return stacks[: joining.pile(voxels, counts, keys, order, stacks, stack_of)], stack_of


def _joined(stacks: Array, mount: float) -> tuple[Array, Array]:
    """Give each stack its part's number, -1 on the sensor's carrier, and the table of parts."""
    everything = np.arange(len(stacks))
    order, roots, _, _ = _search(stacks, everything, everything, _TOUCHING, join=True)
    joining.flatten(roots)
    ranks = (roots == everything).cumsum() - 1
    numbers = np.empty_like(order)
    numbers[order] = ranks[roots]
    parents = np.arange(ranks[-1] + 1)
    parts = np.empty((len(parents), joining.REACHES + joining.DIRECTIONS), np.float32)
    joining.describe(stacks, numbers, _DIRECTIONS, parts)
    for reach in (_NEAR, _FAR):
        # Told before each scale, so that the carrier never takes in what stands beside it.
        is_carrier = _is_carrier(stacks, numbers, parts, mount)
        is_tried = ~is_carrier
        if reach == _FAR:  # Only the pieces of a vehicle are joined from so far.
            is_tried &= (parts[:, HIGH] < VEHICLE_HEIGHT) & (parts[:, HIGH] >= KERB_HEIGHT)
        # Half the stacks of a large part outline it well enough.
        is_small = parts[:, VOXELS] < _LARGE
        rows = np.flatnonzero(is_tried[numbers] & (is_small[numbers] | (everything & 1 == 0)))
        order, _, gaps, others = _search(stacks, rows, numbers, reach, join=False)
        found = np.flatnonzero(others >= 0)
        found = found[_sorted((gaps[found] * 1e6).astype(np.int64))[1]]
        pairs = numbers[order[np.stack([found, others[found]], axis=1)]]
        joining.join_parts(parts, parents, pairs, np.sqrt(gaps[found]))
        joining.flatten(parents)
        numbers = parents[numbers]
    # A bonnet may have been in halves until now.
    is_carrier |= _is_carrier(stacks, numbers, parts, mount)
    return np.where(is_carrier[numbers], -1, numbers), parts


def _search(
    stacks: Array, rows: Array, numbers: Array, reach: float, *, join: bool
) -> tuple[Array, ...]:
    """Sort these `rows` of the stacks for `nearest_other`, and give that order with its results."""
    strips, places = _cells(stacks[:, X][rows], reach), _cells(stacks[:, Y][rows], VOXEL_WIDTH)
    stride = places.max(initial=0) + round(3 * _FAR / VOXEL_WIDTH)
    keys, order = _sorted(strips * stride + places)
    order = rows[order]
    labels = np.arange(len(rows)) if join else numbers[order]
    gaps, others = np.full(len(rows), reach**2, np.float32), np.full(len(rows), -1)
    joining.nearest_other(stacks.take(order, 0), keys, stride, labels, reach, gaps, others, join)
    return order, labels, gaps, others


def _people_apart(stacks: Array, numbers: Array, parts: Array) -> Array:
    """Split the parts that are a row of people, at the dips between their heads."""
    tall = np.flatnonzero((parts[:, HIGH] > 1.55) & (parts[:, HIGH] < 2.05))
    spans = _spans(parts[tall])
    lengths, widths, axes = spans.max(axis=1), spans.min(axis=1), spans.argmax(axis=1)
    # Each such part's place in `tall`, and a last -1 for the carrier.
    places = np.full(len(parts) + 1, -1)
    is_row = (lengths > 0.75) & (lengths < 3) & (widths < 0.9)
    places[tall[is_row]] = np.flatnonzero(is_row)
    rows = np.flatnonzero(places[numbers] >= 0)
    owners = places[numbers[rows]]
    starts = parts[tall, axes - joining.DIRECTIONS // 2]
    along = (stacks[rows, :2] * _DIRECTIONS.T[axes[owners]]).sum(axis=1) + starts[owners]
    steps, profiles = (along / VOXEL_WIDTH).astype(np.int64), np.zeros((len(tall), 2, 32), "f4")
    pieces, heads = joining.cut_rows(stacks[rows], owners, steps, profiles), np.ones_like(tall)
    np.maximum.at(heads, owners, pieces + 1)
    # The back of a car has two peaks too, but is wider than two people.
    numbers[rows] += len(parts) * pieces * (lengths < 0.78 * heads)[owners]
    return numbers


def _is_carrier(stacks: Array, numbers: Array, parts: Array, mount: float) -> Array:
    """Mask the parts that are the sensor's own vehicle, whose size goes with its height."""
    beneath = (parts[:, LOW] > 0.4 * mount) & (parts[:, HIGH] < 1.1 * mount)
    beneath &= np.hypot(parts[:, X], parts[:, Y]) < 1.6 * mount
    if not beneath.any():
        return beneath
    some = np.flatnonzero(beneath)
    beneath[some] = parts[some, joining.REACHES :].max(axis=1) < 1.6 * mount
    is_under = np.zeros_like(beneath)
    is_under[numbers[stacks[:, X] ** 2 + stacks[:, Y] ** 2 < (0.5 * mount) ** 2]] = True
    # A bonnet is flat and wide, unlike what shows of a child beside the car.
    is_flat = parts[:, HIGH] - parts[:, LOW] < 0.1 * mount
    is_flat[some] &= _spans(parts[some]).max(axis=1) > 0.4 * mount
    return beneath & (is_under | is_flat)


def _spans(parts: Array) -> Array:
    """Measure each part's (P, 12) extents along the first half of the directions."""
    half = joining.DIRECTIONS // 2
    return parts[:, joining.REACHES : -half] + parts[:, -half:]
