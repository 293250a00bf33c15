"""Which of the points above the ground belong together, by persistence across scales."""

import numpy as np
import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.levelled import Levelled
from streamgeo.kernels.cpu import stacks as joining
from streamgeo.kernels.cpu.lanes import LANES
from streamgeo.kernels.cpu.stacks import (
    HIGH,
    KERB_HEIGHT,
    LOW,
    POINTS,
    VEHICLE_HEIGHT,
    VOXEL_HEIGHT,
    VOXEL_WIDTH,
    VOXELS,
    Strips,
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
    """Number the clusters of points whose heights are known: (N,) int32 in no order.

    The body that carries the sensor gets -1.
    """
    assert view.heights is not None
    # Heights are shrunk so that a cube is a voxel.
    squat = view.points.clone()
    torch.mul(view.heights, VOXEL_WIDTH / VOXEL_HEIGHT, out=squat[:, 2])
    voxels, firsts = kernels.voxel_groups(squat.clamp_(-_FARTHEST, _FARTHEST), VOXEL_WIDTH)
    means = kernels.group_means(squat, voxels, len(firsts)).cpu().numpy()
    stacks, stack_of = _stacks(means, torch.bincount(voxels).cpu().numpy())
    mount = 0.0
    if view.is_scan:
        nearest = firsts[int((abs(means[:, 0]) + abs(means[:, 1])).argmin())]
        mount = float(view.heights[nearest] - view.points[nearest, 2])
    numbers = _people_apart(stacks, *_joined(stacks, min(mount, _HIGHEST_MOUNT)))
    return upload(torch.from_numpy(numbers.astype(np.int32)[stack_of]), squat.device).index_select(
        0, voxels
    )


def _sorted(keys: Array) -> tuple[Array, Array]:
    """Sort (N,) int64 `keys` that are not negative, and give their order too."""
    bits = len(keys).bit_length()
    if keys.max(initial=0) >> 62 - bits:
        order = keys.argsort()
        return keys[order], order
    # With each index in its key, a plain sort does, which takes a quarter of the time.
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & (1 << bits) - 1


def _stacks(voxels: Array, counts: Array) -> tuple[Array, Array]:
    """Pile up (V, 3) squat voxels that lie on one another: (S, 6) stacks, and each one's stack."""
    keys, order = _sorted(joining.voxel_keys(voxels))
    stacks, stack_of = np.zeros((len(keys), joining.REACHES), np.float32), np.empty_like(order)
    return stacks[: joining.pile(voxels, counts, keys, order, stacks, stack_of)], stack_of


def _joined(stacks: Array, mount: float) -> tuple[Array, Array]:
    """Give each stack its part's number, -1 on the sensor's carrier, and the table of parts."""
    everything = np.arange(len(stacks))
    (order, strips), roots = _strips(stacks, everything, _TOUCHING), everything.copy()
    joining.unite_near(*strips, roots)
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
        order, strips = _strips(stacks, rows, reach)
        labels = np.zeros(len(rows) + LANES, np.int32)
        labels[: len(rows)] = numbers[order]
        gaps, others = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
        joining.nearest_other(len(rows), 512, *strips, labels, gaps, others)
        found = np.flatnonzero(others >= 0)
        found = found[_sorted((gaps[found] * 1e6).astype(np.int64))[1]]
        joining.join_parts(parts, parents, labels[found], labels[others[found]], gaps[found])
        joining.flatten(parents)
        numbers = parents[numbers]
    # A bonnet may have been in halves until now.
    is_carrier |= _is_carrier(stacks, numbers, parts, mount)
    return np.where(is_carrier[numbers], -1, numbers), parts


def _strips(stacks: Array, rows: Array, reach: float) -> tuple[Array, Strips]:
    """Sort these `rows` of the stacks into strips that are `reach` wide; give that order too."""
    keys, stride = joining.strip_keys(stacks, rows, reach)
    keys, order = _sorted(keys)
    order = rows[order]
    columns, keys = joining.padded_columns(stacks, order, keys)
    return order, Strips(columns, keys, stride, reach)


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
    low, high = parts[:, LOW], parts[:, HIGH]
    is_carrier = (low > 0.3 * mount) & (high < 1.1 * mount)
    is_carrier &= parts[:, X] ** 2 + parts[:, Y] ** 2 < (1.6 * mount) ** 2
    if not is_carrier.any():
        return is_carrier
    some, squared = np.flatnonzero(is_carrier), stacks[:, X] ** 2 + stacks[:, Y] ** 2
    beneath, low, high = parts[some], low[some], high[some]
    is_under = np.isin(some, numbers[squared < (0.5 * mount) ** 2])
    # A bonnet is flat and wide, unlike what shows of a child beside the car.
    is_flat = (high - low < 0.1 * mount) & (_spans(beneath).max(axis=1) > 0.4 * mount)
    # Rays that graze a roof rack leave a haze, where a thing would be denser than those farther.
    farther = stacks[np.flatnonzero((squared > (2 * mount) ** 2) & (squared < (6 * mount) ** 2))]
    usual = farther[:, POINTS].sum() / max(farther[:, VOXELS].sum(), 1)
    is_haze = beneath[:, POINTS] < 0.5 * usual * beneath[:, VOXELS]
    is_close = beneath[:, joining.REACHES :].max(axis=1) < 1.6 * mount
    is_carrier[some] = is_close & (is_haze | ((low > 0.4 * mount) & (is_under | is_flat)))
    return is_carrier


def _spans(parts: Array) -> Array:
    """Measure each part's (P, 12) extents along the first half of the directions."""
    half = joining.DIRECTIONS // 2
    return parts[:, joining.REACHES : -half] + parts[:, -half:]
