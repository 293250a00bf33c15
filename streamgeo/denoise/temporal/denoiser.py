"""Denoising a stream under a causal prior that links each frame to the one before.

Each point has an edge to the past surface, along its ray. Minimising (range - measured)^2 +
weight * (range - past)^2, with the number of frames behind the past as the weight, gives a running
mean. The weight falls where the gap is more than noise, or keeps its sign. A point then
moves towards that mean as far as the past agrees with its surroundings.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.results import uniform_scale
from streamgeo.core.sensor import Sensor
from streamgeo.core.threads import serial_torch
from streamgeo.denoise.temporal.agreement import agree_on_image, agree_with_neighbors
from streamgeo.denoise.temporal.association import (
    Links,
    link_by_direction,
    link_by_pixel,
    link_on_image,
)
from streamgeo.geometry.placement import from_sensor
from streamgeo.graph.depth_grid import RAW_SPECTRUM, DepthGrid, depth_grid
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
from streamgeo.kernels.placement import affine_map, moved_along
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.motion.odometry import Odometry

DEFAULT_MEMORY = 16

# The constants were chosen on simulated streams. In deviations of a point's gap: where it starts
# to loosen the edge, and where it cuts it.
DOUBT, CUT = 2.2, 4.0
# Drift is the running mean of those gaps, each held within 2. The newest one's weight, and where
# the drift starts to loosen the edge, and cuts it.
DRIFT_RATE, DRIFT, DRIFT_CUT = 0.3, 0.7, 1.2
# Each ray learns its own variance at this rate, within these multiples of the frame's.
LEARNING, QUIETEST, NOISIEST = 0.15, 0.8, 9.0

# A part of the view is changing if its mean drift, or its fraction of cut edges, is past these.
PART_DRIFT, PART_CUTS = 0.3, 0.1
# The sensor is moving once such parts have this extent, and until it is under the second.
MOVING, SETTLED = 0.28, 0.18
# No sensor's noise is this fraction of the range.
MOST_NOISE = 0.02
# Nor is a gap of this fraction of it noise, however far off the point is.
LONGEST_GAP = 0.1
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
        is_dense: Whether the points filled their camera's pixels.
        is_moving: Whether the sensor was moving in a way that no pose told.
    """

    points: Tensor
    index: Tensor
    states: Tensor
    pose: NDArray[Any]
    sensor: Sensor
    is_dense: bool
    is_moving: bool


class _Step(NamedTuple):
    """The (N, 3) moves to the running mean, if any; `trust` and `spectrum` are an `Agreement`'s."""

    moves: Tensor | None
    trust: Tensor | None
    states: Tensor
    is_moving: bool
    spectrum: list[float] | None = None


def check_memory(memory: int) -> int:
    return options.integer("memory", memory, most=1000)


@usual_defaults
class TemporalDenoiser:
    """Call it on the frames of one sensor, in order. It averages up to `memory` of them."""

    def __init__(self, *, memory: int = DEFAULT_MEMORY) -> None:
        self._memory = check_memory(memory)
        self._past: _Past | None = None
        self._odometry: Odometry | None = Odometry(deskew=False)
        self._mount: NDArray[Any] | None = None

    @serial_torch
    def __call__(self, frame: Cloud, pose: ArrayLike | None = None) -> Frame:
        """Move each of the frame's points along its ray; their number and order stay.

        `info["averaged"]` is the mean number of frames behind a point: 1 if nothing was smoothed.

        Args:
            pose: (4, 4) from the points' coordinates to a fixed world. By default it is
                `frame.pose`, or else is estimated from the frames.
        """
        frame = as_frame(frame)
        pose = None if pose is None else options.affine("pose", pose)
        if len(frame) < _FEWEST_POINTS:
            return frame.replace(averaged=1.0)
        placed = np.array(self._pose_of(frame) if pose is None else pose)
        placed[:, 3] = placed @ frame.sensor.pose[:, 3]
        views, grid, past = from_sensor(frame).float(), depth_grid(frame), self._past
        if past is None or (past.sensor.name, past.points.device) != (
            frame.sensor.name,
            frame.device,
        ):
            step = _Step(None, None, views.new_tensor([1, 1, 0]).expand(len(frame), 3), False)
        else:
            step = self._step(frame, views, grid, np.linalg.solve(placed, past.pose), past)
        points = views if step.moves is None else views + step.moves
        self._past = _Past(
            points, frame.index, step.states, placed, frame.sensor, grid is not None, step.is_moving
        )
        if step.moves is None:
            return frame.replace(averaged=1.0)
        if step.trust is None:
            points = frame.points + step.moves
        else:
            points = moved_along(frame.points, step.moves, step.trust)
        averaged = float(step.states[:, 0].mean())
        frame = frame.moved(points).replace(averaged=averaged, noise_spectrum=None)
        return frame.with_result(RAW_SPECTRUM, step.spectrum)

    def _pose_of(self, frame: Frame) -> NDArray[Any]:
        if frame.pose is not None:
            return frame.pose.numpy()
        # A sensor that moves among its own points has been transformed into a fixed world.
        if self._mount is not None and not np.array_equal(self._mount, frame.sensor.pose):
            self._odometry = None
        self._mount = frame.sensor.pose
        # Odometry refuses points far from their sensor, as on a map. Their place is then fixed.
        with suppress(InputError):
            if self._odometry and (pose := self._odometry(frame).pose) is not None:
                return pose.numpy()
        return np.eye(4)

    def _step(
        self, frame: Frame, views: Tensor, grid: DepthGrid | None, motion: NDArray[Any], past: _Past
    ) -> _Step:
        """Update each ray's running mean. (4, 4) `motion` takes the past to the `views`."""
        has_moved = not np.allclose(motion, np.eye(4), rtol=0, atol=1e-9)
        rows, gaps, misfits, support = _links(
            frame, views, grid, motion if has_moved else None, past
        )
        states = past.states.index_select(0, rows)

        sample = stratified_indices(len(frame), _SAMPLED_POINTS, frame.device)
        sample = sample[support[sample] > 0.4]
        growth, least = _noise_law(frame.sensor)
        noise = _noise(views[sample], gaps[sample], states[sample, 0], growth)
        trust = spectrum = None
        if noise and grid and (camera := frame.sensor.intrinsics):
            gaps, trust, spectrum = agree_on_image(
                grid, camera, views, gaps, support, noise, has_moved
            )
            noise = _noise(views[sample], gaps[sample], states[sample, 0], growth)
        elif noise and has_moved:
            levels = noise * views.square().sum(dim=1) ** growth
            gaps, trust, _ = agree_with_neighbors(views, gaps, support, levels)
        # A moving camera's errors last for several frames, and would pass for drift.
        drift_rate = 0.0 if has_moved and grid is not None else DRIFT_RATE
        moves, states = _updated(
            views,
            gaps,
            misfits,
            support,
            states,
            noise or 0,
            growth,
            least,
            self._memory,
            drift_rate,
        )

        # Motion that the poses tell of cuts edges too, wherever it uncovers something.
        cuts = 1.0 if has_moved else PART_CUTS
        limit = SETTLED if past.is_moving else MOVING
        if noise is not None and _changing_extent(views[sample], states[sample], cuts) <= limit:
            return _Step(moves, trust, states, False, spectrum)
        states[:, 0] = 1
        return _Step(None, None, states, True)


def _links(
    frame: Frame, views: Tensor, grid: DepthGrid | None, motion: NDArray[Any] | None, past: _Past
) -> Links:
    """Link the `views` to the past in the quickest way that the two frames allow."""
    camera = frame.sensor.intrinsics
    if (
        motion is not None
        and grid
        and past.is_dense
        and camera
        and camera == past.sensor.intrinsics
    ):
        now, before = (_to_camera(sensor) for sensor in (frame.sensor, past.sensor))
        here, there = (
            points if np.array_equal(turn, np.eye(4)) else affine_map(points, turn)
            for points, turn in ((views, now), (past.points, before))
        )
        between = before @ np.linalg.inv(now @ motion)
        links = link_on_image(here, frame.index, camera, between, there, past.index)
        return links._replace(gaps=links.gaps / (uniform_scale(now) or 1.0))
    points = past.points if motion is None else affine_map(past.points, motion)
    return link_by_pixel(views, frame.index, points, past.index) or link_by_direction(views, points)


def _to_camera(sensor: Sensor) -> NDArray[Any]:
    """Give the (4, 4) matrix from offsets about the sensor to the sensor's own axes."""
    return block_diag(np.linalg.inv(sensor.pose[:3, :3]), 1.0)


def _noise_law(sensor: Sensor) -> tuple[float, float]:
    """Give 1 if the noise grows with the range squared, as stereo's does; and its least value."""
    if sensor.kind == "depth":
        return 1.0, sensor.intrinsics.depth_unit / 2 if sensor.intrinsics else 0.0
    return 0.0, LIDAR_STEP if sensor.kind == "lidar" else 0.0


def _noise(views: Tensor, gaps: Tensor, counts: Tensor, growth: float) -> float | None:
    """Estimate the noise's deviation at unit range; None if the gaps cannot be noise."""
    ranges, deviations = views.norm(dim=1), gaps.abs() / (1 + 1 / counts).sqrt() / 0.6745
    if len(views) < _FEWEST_POINTS or not (deviations / ranges).median() < MOST_NOISE:
        return None
    return float((deviations / ranges ** (2 * growth)).nanmedian())


def _changing_extent(views: Tensor, states: Tensor, most_cuts: float) -> float:
    """Measure the fraction of points in changing parts, times their spread over the view's.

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
    drift_rate: Any,
) -> tuple[Any, ...]:
    """Give each point's move, and its new state."""
    count, variance, drift = state
    squared = dot(view, view)
    deviation = at_least(noise * (1 - growth + growth * squared), least) * sqrt(variance)
    # In units of the measurement's variance: how ill a plane fits the past.
    misfit = safe_divide(safe_divide(misfit, deviation), deviation)
    surprise = safe_divide(gap, deviation * sqrt(1 + at_least(misfit, 1 / count)))
    held = at_most(at_least(surprise, -2.0), 2.0)
    drifted = where(support > 0, drift + drift_rate * held - DRIFT_RATE * drift, 0.0)

    # The past's variance, which is the reciprocal of the edge's weight.
    doubt = at_least(misfit, 1 / count) / at_least(support, 1e-3)
    doubt = doubt + 0.3 * at_least(surprise * surprise - DOUBT * DOUBT, 0.0)
    doubt = doubt + 3 * at_least(drifted * drifted - DRIFT * DRIFT, 0.0)
    is_linked = (magnitude(surprise) < CUT) & (magnitude(drifted) < DRIFT_CUT) & (support > 0)
    is_linked = is_linked & (gap * gap < squared * (LONGEST_GAP * LONGEST_GAP))
    count = where(is_linked, at_most(1 + 1 / doubt, memory), 1.0)

    # Only what goes against the drift is surely noise.
    evidence = surprise * (surprise - drift) - 1
    learned = at_least(at_most(variance * (1 + LEARNING * evidence), NOISIEST), QUIETEST)
    state = count, where(is_linked, learned, variance), drifted
    return scaled(view, safe_divide(gap - gap / count, sqrt(squared))), state
