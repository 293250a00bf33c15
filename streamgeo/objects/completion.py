"""Completing the box of a vehicle, of which a sensor sees one or two faces.

A small network, trained on simulated streets, looks at the points in the box that was fitted to
them. For each of that box's two axes as the length, it gives the odds and a corrected box.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamgeo.core.frame import Frame
from streamgeo.core.obstacles import VEHICLES, Box
from streamgeo.core.prediction import Prediction
from streamgeo.core.results import OBJECT_SURROUNDINGS, SEEN_BOXES
from streamgeo.core.tensors import Array
from streamgeo.geometry.splitting import surroundings as around
from streamgeo.geometry.splitting.api import members_of
from streamgeo.geometry.splitting.boxes import turns_about_z
from streamgeo.kernels.outlines import group_samples
from streamgeo.learning.layers import perceptron, pooled
from streamgeo.learning.storage import assembled, read_model

SHIPPED = Path(__file__).with_name("completion.safetensors")
SAMPLES = 64
# The length and width of each of `VEHICLES`, which the network scales.
TYPICAL = np.array([(4.2, 1.75), (9.0, 2.4), (1.8, 0.6)])
# Metres by which mirrors and noise may stand out of a box.
_OVERHANG = 0.15
_CONTEXT = 17


class Completer(nn.Module):
    """Maps a `View` to (M, 2, 6): for each axis a logit, turn, shift (2) and log scales (2)."""

    def __init__(self) -> None:
        super().__init__()
        self.local, self.whole = (
            perceptron(5, 64, 64, 64),
            perceptron(128 + _CONTEXT, 128, 128, 128, 12),
        )

    def forward(self, points: Tensor, context: Tensor) -> Tensor:
        # Each point also gets its distances from the two faces that look toward the sensor.
        depths = (points[..., :2] - points[..., :2].amin(dim=1, keepdim=True)).mul(3).tanh()
        nodes = self.local(torch.cat([points, depths], dim=2))
        return self.whole(torch.cat([pooled(nodes), context], dim=1)).view(-1, 2, 6)


class View(NamedTuple):
    """M vehicles in their seen boxes, mirrored so that the sensor lies toward -x and -y.

    Attributes:
        points: (M, `SAMPLES`, 3) float32, with heights above the ground.
        context: (M, 17) float32 kind, seen size, ray, and what hides them.
        mirrors: (M, 2) the signs by which x and y were multiplied.
    """

    points: Tensor
    context: Tensor
    mirrors: Array


def view_of(points: Array, seen: Box, viewpoint: Array, context: Array, kinds: Array) -> View:
    """Prepare (M, S, 3) `points`, with their `surroundings` and places in `VEHICLES`."""
    centers, sizes, rotations = seen.center.numpy(), seen.size.numpy(), seen.rotation.numpy()
    rays = np.einsum("mi,mij->mj", centers - viewpoint, rotations[..., :2])
    mirrors, ranges = np.where(rays < 0, -1, 1), np.hypot(*rays.T)[:, None]
    local = (points - centers[:, None]) @ rotations
    local[..., :2] *= mirrors[:, None]
    local[..., 2] += sizes[:, 2:] / 2 + context[:, around.CLEARANCE, None].clip(-1, 2) - 1
    sides = context[:, around.HIDDEN :]
    sides = np.where(mirrors[:, :1] == mirrors[:, 1:], sides, sides[:, [1, 0, 2, 3, 5, 4, 6, 7]])
    columns = (
        np.eye(3)[kinds],
        sizes / 2,
        np.abs(rays) / (ranges + 1e-6),
        np.log1p(ranges / 5),
        sides,
    )
    return View(
        torch.from_numpy(local).float(), torch.from_numpy(np.hstack(columns)).float(), mirrors
    )


def with_labels(frame: Frame, answers: Sequence[Prediction]) -> Frame:
    """Set `object_predictions`, and give the vehicles among them the boxes that they likely have.

    A box that was completed under the same label stays, and so do those of all other things.
    """
    before = dict(enumerate(one.label for one in frame.object_predictions or ()))
    frame, labels = frame.replace(object_predictions=tuple(answers)), [a.label for a in answers]
    boxes, seen = frame.object_boxes, frame.result(SEEN_BOXES)
    table = frame.result(OBJECT_SURROUNDINGS)
    if boxes is None or seen is None or table is None:
        return frame
    is_bare = (boxes.size.numpy() == seen.size.numpy()).all(axis=1).tolist()
    stale = [
        n
        for n, label in enumerate(labels)
        if (label in VEHICLES or before.get(n) in VEHICLES)
        and (is_bare[n] or label != before.get(n))
    ]
    if not stale:
        return frame
    fields = [x.numpy().copy() for x in (boxes.center, boxes.size, boxes.rotation)]
    for field, bare in zip(fields, (seen.center, seen.size, seen.rotation), strict=True):
        field[stale] = bare.numpy()[stale]
    context = table.cpu().numpy()
    if rows := [n for n in stale if labels[n] in VEHICLES and context[n, around.HAS_VIEW]]:
        kinds = np.array([VEHICLES.index(str(labels[row])) for row in rows])
        _complete(frame, rows, kinds, context, *fields)
    return frame.replace(object_boxes=Box(*map(torch.from_numpy, fields)))


def _complete(
    frame: Frame,
    rows: list[int],
    kinds: Array,
    context: Array,
    centers: Array,
    sizes: Array,
    rotations: Array,
) -> None:
    """Change these `rows` of the seen boxes in place."""
    indices = group_samples(*members_of(frame), SAMPLES)[rows]
    points = frame.points.index_select(0, indices.flatten()).view(-1, SAMPLES, 3).cpu().numpy()
    theirs = Box(*(torch.from_numpy(x[rows]) for x in (centers, sizes, rotations)))
    view = view_of(points, theirs, frame.sensor.viewpoint, context[rows], kinds)
    # There are few vehicles and the network is small, so it stays on the CPU.
    with torch.no_grad():
        guesses = _shipped()(view.points, view.context).double().numpy()
    axes = guesses[..., 0].argmax(axis=1)
    best = guesses[np.arange(len(rows)), axes]
    turns = turns_about_z((best[:, 1] + axes * np.pi / 2) * view.mirrors.prod(axis=1))
    center = centers[rows] + np.einsum(
        "mij,mj->mi", rotations[rows, :, :2], best[:, 2:4] * view.mirrors
    )
    rotation, half = rotations[rows] @ turns, TYPICAL[kinds] * np.exp(best[:, 4:].clip(-1, 1)) / 2

    # Whatever the network says, the box holds what was seen, and reaches down to the ground.
    local = ((points - center[:, None]) @ rotation)[..., :2]
    low = np.minimum(-half, local.min(axis=1) + _OVERHANG)
    high = np.maximum(half, local.max(axis=1) - _OVERHANG)
    drops = context[rows, around.CLEARANCE].clip(0, 1.5)
    shifts = np.column_stack([(low + high) / 2, -drops / 2])
    centers[rows] = center + np.einsum("mij,mj->mi", rotation, shifts)
    sizes[rows], rotations[rows] = np.column_stack([high - low, sizes[rows, 2] + drops]), rotation


@cache
def _shipped() -> Completer:
    return read_model(SHIPPED, {"completer": lambda _, weights: assembled(Completer, weights)})
