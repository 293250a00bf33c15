"""Denoising a stream under a causal prior that links each frame to the one before.

Each point has an edge to the past surface, along its ray. Minimising (range - measured)^2 +
weight * (range - past)^2, with the number of frames behind the past as the weight, gives a running
mean. The weight falls where the gap is more than noise, or keeps its sign.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.sensor import Sensor
from streamgeo.denoise.temporal.association import link_by_direction, link_by_pixel, link_on_image
from streamgeo.geometry.placement import from_sensor
from streamgeo.kernels.formulas import (
    at_least,
    at_most,
    dot,
    magnitude,
    safe_divide,
    scaled,
    sqrt,
    where,
)
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices

DEFAULT_MEMORY = 16

# The constants were chosen on simulated streams. In deviations of a point's gap: where it starts
# to loosen the edge, and where it cuts it.
DOUBT, CUT = 2.2, 4.0
# Drift is the running mean of those gaps, each held within 2. The newest one's share, and where
# the drift starts to loosen the edge, and cuts it.
DRIFT_RATE, DRIFT, DRIFT_CUT = 0.3, 0.7, 1.2
# Each ray learns its own variance at this rate, within these multiples of the frame's.
LEARNING, QUIETEST, NOISIEST = 0.15, 0.8, 9.0

# A part of the view is changing if its mean drift, or its share of cut edges, is past these.
PART_DRIFT, PART_CUTS = 0.3, 0.1
# The sensor is moving once such parts have this extent, and until it is under the second.
MOVING, SETTLED = 0.28, 0.18
# No sensor's noise is this share of the range.
MOST_NOISE = 0.02
# Ranges come in steps, so most gaps can be exactly 0. A LiDAR's least deviation, in metres.
LIDAR_STEP = 0.002

_FEWEST_POINTS = 32
_SAMPLED_POINTS = 4096


@dataclass(frozen=True)
class _Past:
    """
    Attributes:
        points: (M, 3) float32 denoised points, about the sensor.
        states: (M, 3) for each: frames averaged, variance over the frame's, and drift.
        pose: (4, 4) from the points to the fixed world.
        name, is_moving: The sensor's name, and whether it was moving in a way that no pose told.
    """

    points: Tensor
    index: Tensor
    states: Tensor
    pose: NDArray[Any]
    name: str
    is_moving: bool


def check_memory(memory: int) -> int:
    return options.integer("memory", memory, most=1000)


@usual_defaults
class TemporalDenoiser:
    """Call it on the frames of one sensor, in order. It averages up to `memory` of them."""

    def __init__(self, *, memory: int = DEFAULT_MEMORY) -> None:
        self._memory = check_memory(memory)
        self._past: _Past | None = None

    def __call__(self, frame: Cloud, pose: ArrayLike | None = None) -> Frame:
        """The frame with the same points, in order, each moved along its ray.

        `info["averaged"]` is the mean number of frames behind a point: 1 if nothing was smoothed.

        Args:
            pose: (4, 4) from the points' coordinates to a fixed world, if those move.
        """
        frame = as_frame(frame)
        placed = np.eye(4) if pose is None else options.affine("pose", pose).copy()
        if len(frame) < _FEWEST_POINTS:
            return frame.replace(averaged=1.0)
        placed[:, 3] = placed @ frame.sensor.pose[:, 3]
        views = from_sensor(frame).float()
        past, name = self._past, frame.sensor.name
        if past is None or (past.name, past.points.device) != (name, frame.device):
            moves, is_moving = None, False
            states = views.new_tensor([1, 1, 0]).expand(len(frame), 3)
        else:
            moves, states, is_moving = self._step(frame, views, placed, past)
        points = views if moves is None else views + moves
        self._past = _Past(points, frame.index, states, placed, name, is_moving)
        if moves is None:
            return frame.replace(averaged=1.0)
        return frame.moved(frame.points + moves).replace(averaged=float(states[:, 0].mean()))

    def _step(
        self, frame: Frame, views: Tensor, placed: NDArray[Any], past: _Past
    ) -> tuple[Tensor | None, Tensor, bool]:
        """The moves, if any, the new states, and whether the sensor is moving unaccountably."""
        points, motion = past.points, np.linalg.solve(placed, past.pose)
        has_moved = not np.allclose(motion, np.eye(4), rtol=0, atol=1e-9)
        if has_moved:
            matrix = points.new_tensor(motion[:3].T)
            points = torch.addmm(matrix[3], points, matrix[:3])
        links = (
            link_by_pixel(views, frame.index, points, past.index)
            or link_on_image(views, points, frame.sensor)
            or link_by_direction(views, points)
        )
        states = past.states.index_select(0, links.rows)

        rows = stratified_indices(len(frame), _SAMPLED_POINTS, frame.device)
        rows = rows[links.support[rows] > 0.4]
        growth, least = _noise_law(frame.sensor)
        noise = _noise(views[rows], links.gaps[rows], states[rows, 0], growth)
        moves, states = _updated(views, *links[1:], states, noise or 0, growth, least, self._memory)
        # Motion that the poses tell of cuts edges too, wherever it uncovers something.
        cuts = 1.0 if has_moved else PART_CUTS
        limit = SETTLED if past.is_moving else MOVING
        if noise is not None and _changing_extent(views[rows], states[rows], cuts) <= limit:
            return moves, states, False
        states[:, 0] = 1
        return None, states, True


def _noise_law(sensor: Sensor) -> tuple[float, float]:
    """1 if the noise grows with the square of the range, as stereo's does; and its least value."""
    if sensor.kind == "depth":
        return 1.0, sensor.intrinsics.depth_unit / 2 if sensor.intrinsics else 0.0
    return 0.0, LIDAR_STEP if sensor.kind == "lidar" else 0.0


def _noise(views: Tensor, gaps: Tensor, counts: Tensor, growth: float) -> float | None:
    """The deviation of the noise at unit range, or None if the gaps cannot be noise."""
    ranges, deviations = views.norm(dim=1), gaps.abs() / (1 + 1 / counts).sqrt() / 0.6745
    if len(views) < _FEWEST_POINTS or not (deviations / ranges).median() < MOST_NOISE:
        return None
    return float((deviations / ranges ** (2 * growth)).nanmedian())


def _changing_extent(views: Tensor, states: Tensor, most_cuts: float) -> float:
    """The share of points in changing parts of the view, times their spread over the view's.

    Noise, even in blobs, takes both signs within a part, and seldom cuts an edge. An object
    changes parts that lie together, and the sensor's own motion changes them all over.
    """
    rays = torch.nn.functional.normalize(views, dim=1, eps=1e-18)
    spread = max(float(rays.std(dim=0).norm()), 1e-6)
    # About 64 parts, but none with so few points that they agree by chance.
    size = spread * max(0.35, 14 / len(rays) ** 0.5)
    parts, firsts = kernels.voxel_groups(rays, size)
    signs = torch.stack([states[:, 2], (states[:, 0] == 1).float()], dim=1)
    drifts, cuts = kernels.group_means(signs, parts, len(firsts))[parts].T
    changing = rays[(drifts.abs() > PART_DRIFT) | (cuts > most_cuts)]
    scatter = float((changing - changing.mean(dim=0)).square().sum())
    return (scatter * len(changing)) ** 0.5 / (spread * len(rays))


@pointwise
def _updated(
    view: Any,
    gap: Any,
    misfit: Any,
    support: Any,
    state: Any,
    noise: Any,
    growth: Any,
    least: Any,
    memory: Any,
) -> tuple[Any, ...]:
    """Each point's move, and its new state."""
    count, variance, drift = state
    squared = dot(view, view)
    deviation = at_least(noise * (1 - growth + growth * squared), least) * sqrt(variance)
    # In units of the measurement's variance: how ill a plane fits the past.
    misfit = safe_divide(safe_divide(misfit, deviation), deviation)
    surprise = safe_divide(gap, deviation * sqrt(1 + at_least(misfit, 1 / count)))
    held = at_most(at_least(surprise, -2.0), 2.0)
    drifted = where(support > 0, drift + DRIFT_RATE * (held - drift), 0.0)

    # The past's variance, which is the reciprocal of the edge's weight.
    doubt = at_least(misfit, 1 / count) / at_least(support, 1e-3)
    doubt = doubt + 0.3 * at_least(surprise * surprise - DOUBT * DOUBT, 0.0)
    doubt = doubt + 3 * at_least(drifted * drifted - DRIFT * DRIFT, 0.0)
    is_linked = (magnitude(surprise) < CUT) & (magnitude(drifted) < DRIFT_CUT) & (support > 0)
    count = where(is_linked, at_most(1 + 1 / doubt, memory), 1.0)

    # Only what goes against the drift is surely noise.
    evidence = surprise * (surprise - drift) - 1
    learned = at_least(at_most(variance * (1 + LEARNING * evidence), NOISIEST), QUIETEST)
    state = count, where(is_linked, learned, variance), drifted
    return scaled(view, safe_divide(gap - gap / count, sqrt(squared))), state
