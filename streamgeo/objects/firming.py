"""A vehicle's box, from all the boxes along its track."""

import numpy as np
import torch

from streamgeo.core.frame import Frame
from streamgeo.core.obstacles import VEHICLES, Box
from streamgeo.core.results import SEEN_BOXES
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting.boxes import turns_about_z

# A track's weighted sums: length, width and weight; then, since it came to rest, x and y in the
# world, the cosine and sine of twice its heading, and weight.
SUMS = 8
_KEPT = 0.97
# Metres by which the sides of what is seen may lie outside the box in which a vehicle parked.
_SLACK = 0.3


def firmed(frame: Frame, rows: Array, sums: Array, resting: Array, to_world: Array) -> Frame:
    """Add the vehicles among the objects `rows` to their (M, `SUMS`) `sums`, and use the means.

    Args:
        resting: (M,) mask of those whose place and heading are averaged too.
        to_world: (3, 4) from the points' coordinates to the level world.
    """
    boxes, seen, answers = frame.object_boxes, frame.result(SEEN_BOXES), frame.object_predictions
    assert boxes is not None and seen is not None and answers is not None
    which = np.flatnonzero([answers[row].label in VEHICLES for row in rows])
    centers, sizes, turns = (x.numpy().copy() for x in (boxes.center, boxes.size, boxes.rotation))
    rows, linear = rows[which], to_world[:2, :3]
    center, size, axes = centers[rows], sizes[rows, :2], turns[rows, :, :2]
    seen_length = seen.size.numpy()[rows, :1]
    place, (x, y) = center @ linear.T + to_world[:2, 3], linear @ axes[..., 0].T
    heading = np.arctan2(y, x)
    # A box counts by how much of it was seen rather than guessed.
    weights = (seen_length / (size[:, :1] + 1e-9)).clip(0.1, 1) ** 4
    ones = np.ones_like(weights)
    terms = np.column_stack([size, ones, place, np.cos(2 * heading), np.sin(2 * heading), ones])
    totals = _KEPT * sums[which] + terms * weights
    means, parked = totals[:, :2] / totals[:, 2:3], totals[:, 3:7] / totals[:, 7:]
    totals[~resting[which], 3:] = 0
    sums[which] = totals
    means[:, 0] = np.maximum(means[:, 0], np.minimum(size[:, 0], seen_length[:, 0]))

    # The faces toward the sensor stay where they are.
    away = np.einsum("mi,mij->mj", center - frame.sensor.viewpoint, axes) / (size / 2 + 1e-9)
    centers[rows] += np.einsum("mij,mj->mi", axes, (means - size) / 2 * away.clip(-1, 1))
    sizes[rows, :2] = means

    # One that rests is where it has been, as long as that still covers what is seen of it.
    mean_center = center + (parked[:, :2] - place) @ linear
    mean_turn = turns[rows] @ turns_about_z(np.arctan2(parked[:, 3], parked[:, 2]) / 2 - heading)
    halves = seen.rotation.numpy()[rows, :, :2].mT * seen.size.numpy()[rows, :2, None] / 2
    middles = seen.center.numpy()[rows, None] + np.concatenate([halves, -halves], axis=1)
    outside = np.abs((middles - mean_center[:, None]) @ mean_turn[..., :2]) - means[:, None] / 2
    stays = resting[which] & (outside.max(axis=(1, 2), initial=0) < _SLACK)
    centers[rows[stays]], turns[rows[stays]] = mean_center[stays], mean_turn[stays]
    return frame.replace(object_boxes=Box(*map(torch.from_numpy, (centers, sizes, turns))))
