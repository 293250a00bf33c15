"""Denoising under a graph Laplacian prior on the learned graph.

The regulariser is the sum over edges of weight x height^2, where an edge's height is its offset
along the mean of its ends' normals. Unlike the Laplacian of the coordinates it is zero on a
sphere, so it neither shrinks a shape nor draws its points together. Each round is a Jacobi step
on it, with the weights taken afresh from the metric, so creases sharpen as the normals settle.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.tensors import true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.denoise.repeats import each_point_once
from streamgeo.denoise.spatial.noise import WIDEST, Neighborhoods, Noise, estimate_noise
from streamgeo.denoise.spatial.sensors import along_rays, off_poles
from streamgeo.denoise.spatial.settings import SETTINGS, PriorSettings
from streamgeo.denoise.spatial.spacing import spread_evenly
from streamgeo.graph.features import ATTRIBUTES, NORMAL, NORMAL_SCALE, weighted_attributes
from streamgeo.graph.knn import DEFAULT_K, graph_of
from streamgeo.graph.metric import learn_metric
from streamgeo.graph.whole import NOISE_SAMPLE, own_rows, settled, whole_count, whole_sample
from streamgeo.kernels.formulas import align_sign, at_most, dot, safe_divide, sqrt
from streamgeo.kernels.placement import moved_along
from streamgeo.kernels.pointwise import pointwise

ROUNDS = 4
# The coarse scale links each point to its nearest among one in so many of the points.
COARSE_NEIGHBORS, COARSENING = 16, 8
# Fewer points than this cannot hold a shape's detail.
MIN_COARSE_POINTS = 6000
# Where under this fraction of a cloud is rough, that part is thin structure and not noise.
MIN_ROUGH = 0.25


class _Surface(NamedTuple):
    points: Tensor
    normals: Tensor


def check_strength(strength: float) -> float:
    """Check the option `strength`, and return it."""
    return options.number("strength", strength, least=1 / ROUNDS, most=25)


@serial_torch
def denoise_graph(
    frame: Frame, *, even: bool = False, strength: float = 1.0, settings: PriorSettings = SETTINGS
) -> Frame:
    """Move a frame's points, in order, onto the surface that they sample.

    It uses the frame's graph and metric, or makes them. `info["noise"]` is the mean estimated
    noise and `info["moved"]` the mean distance moved, in metres. Normals are brought up to date.

    Args:
        even: Also slide the points along the surface until they are evenly spaced.
        strength: Scales the number of rounds, four by default, and so how far smoothing reaches.
    """
    rounds = round(ROUNDS * check_strength(strength))
    return each_point_once(partial(_denoise, even=even, rounds=rounds, settings=settings), frame)


def _denoise(frame: Frame, *, even: bool, rounds: int, settings: PriorSettings) -> Frame:
    if len(frame) <= DEFAULT_K:
        return frame.replace(noise=0.0, moved=0.0)
    given_normals = frame.attrs.get("normals")
    frame, graph = _with_graph_and_metric(frame)
    noise = estimate_noise(frame, graph, settings)
    prior = _Prior(frame, graph, noise, settings)
    surface = prior.smooth(_Surface(frame.points, noise.normals), rounds)
    surface = prior.smooth_coarse_scale(surface, rounds)
    surface = _limit_moves(frame, surface, noise, settings)
    if even:
        surface = prior.even_out(surface)
    return _with_surface(frame, surface, noise, given_normals)


def _with_graph_and_metric(frame: Frame) -> tuple[Frame, Graph]:
    frame, graph = graph_of(frame)
    return learn_metric(frame.replace(graph=graph)) if frame.metric is None else frame, graph


class _Prior:
    """The terms of a frame's edge weights that stay the same from round to round."""

    def __init__(self, frame: Frame, graph: Graph, noise: Noise, settings: PriorSettings) -> None:
        assert frame.metric is not None
        self.frame, self.noise, self.settings = frame, noise, settings
        # Learning gives most weight to what varies most along the edges: offsets within the
        # surface, and normals where they are noisy. A neighbour should be judged by the reverse.
        geometric = frame.metric[: ATTRIBUTES.start, : ATTRIBUTES.start]
        self.metric = torch.linalg.inv_ex(geometric).inverse.contiguous()
        reach = settings.bandwidth + settings.rough_bandwidth * noise.roughness.square()
        self.scales = reach * noise.radius, settings.gap * noise.deviation
        self.attributes = weighted_attributes(frame, graph)

    def smooth(self, surface: _Surface, rounds: int) -> _Surface:
        """Run the rounds over each point's widest neighbourhood."""
        for remaining in reversed(range(rounds)):
            surface = self._step(surface, self.noise.neighborhoods, self.scales, remaining)
        return surface

    def smooth_coarse_scale(self, surface: _Surface, rounds: int) -> _Surface:
        """Run the rounds again, reaching further, where noise filled the widest neighbourhood.

        That leaves a surface that is thin but wavy, for which a few of its points can stand.
        """
        points, settings, noise = surface.points, self.settings, self.noise
        is_rough = noise.residual_roughness > settings.coarse_roughness
        count = max(whole_count(self.frame) // COARSENING, MIN_COARSE_POINTS)
        # Thinning to more than a third would reach no further than the rounds before.
        if 3 * count > whole_count(self.frame):
            return surface
        rough, swamped = settled(self.frame, "rough and swamped", lambda: self._fractions(is_rough))
        if rough < MIN_ROUGH or len(kept := whole_sample(self.frame, count)) == 0:
            return surface
        indices, distances = kernels.nearest_neighbors(points[kept], COARSE_NEIGHBORS, points)
        indices = kept.int()[indices]
        if swamped < settings.swamped_fraction:
            # What is still thick is likelier a plate, whose faces these rounds would merge.
            thickness = kernels.fit_planes(points, indices, (0, 0, 0)).variances[:, 0].sqrt()
            thickness = kernels.neighbor_mean(kernels.neighbor_mean(thickness, indices), indices)
            is_rough &= thickness < settings.coarse_thickness * noise.deviation
        rows = true_indices(is_rough)
        if len(rows) == 0:
            return surface
        coarse = (Neighborhoods(indices[rows], rows),)
        scales = settings.coarse_bandwidth * distances[:, -1], settings.coarse_gap * noise.deviation
        for remaining in reversed(range(rounds)):
            surface = self._step(surface, coarse, scales, remaining)
        return surface

    def _fractions(self, is_rough: Tensor) -> list[float]:
        """Estimate how much of the cloud is rough, and how much needed the widest neighbourhood."""
        (widest, rows), marks = self.noise.neighborhoods[-1], torch.stack([is_rough, is_rough])
        marks[1] = False
        if rows is not None and widest.shape[1] == WIDEST:
            marks[1].index_fill_(0, rows, True)
        return marks[:, whole_sample(self.frame, NOISE_SAMPLE)].float().mean(dim=1).tolist()

    def even_out(self, surface: _Surface) -> _Surface:
        """Spread the points along their tangents, and step back onto the surface where it bends."""
        points, indices = spread_evenly(*surface)
        near = (Neighborhoods(indices, None),)
        spread = self._step(_Surface(points, surface.normals), near, self.scales, 0)
        if self.noise.reaches is None or self.frame.sensor.kind == "depth":
            return spread
        # A pole's crowded rings would spread sideways, into the air, so what stands upright in a
        # scan slides only up and down.
        moves, up = spread.points - surface.points, surface.points.new_tensor(self.frame.sensor.up)
        rises, level = (moves @ up)[:, None] * up, (surface.normals.to(up) @ up).square()[:, None]
        return _Surface(surface.points + rises.lerp(moves, level), spread.normals)

    def _step(
        self,
        surface: _Surface,
        neighborhoods: tuple[Neighborhoods, ...],
        scales: tuple[Tensor, Tensor],
        remaining: int,
    ) -> _Surface:
        """Take a Jacobi step that has `remaining` more to follow, at (N,) bandwidths and gaps."""
        settings, metric = self.settings, self.metric.clone()
        sharpness = settings.sharpness / settings.sharpening ** min(remaining, ROUNDS)
        metric[NORMAL].mul_(NORMAL_SCALE**2 * sharpness)
        terms = metric, scales[0], scales[1], settings.inertia
        if neighborhoods[0].rows is not None:
            heights, normals = torch.zeros_like(scales[0]), surface.normals.clone()
        for indices, rows in neighborhoods:
            found = kernels.mean_heights(
                surface.points, surface.normals, self.attributes, indices, rows, *terms
            )
            if rows is None:
                heights, normals = found
            else:
                heights[rows], normals[rows] = found
        return _Surface(moved_along(*surface, heights), normals)


def _limit_moves(
    frame: Frame, surface: _Surface, noise: Noise, settings: PriorSettings
) -> _Surface:
    """Move the frame's points toward `surface` only as its sensor's noise can have moved them."""
    moves = along_rays(frame, surface.points - frame.points, surface.normals, settings)
    trust = noise.certainty
    if noise.reaches is not None:
        trust = trust * off_poles(frame, noise.reaches, noise.variances, settings.pole_breadth)
    (fractions,) = _allowed_fraction(moves, trust, settings.longest_move * noise.deviation)
    return _Surface(moved_along(frame.points, moves.float(), fractions), surface.normals)


def _with_surface(
    frame: Frame, surface: _Surface, noise: Noise, given_normals: Tensor | None
) -> Frame:
    """Give the frame its new points, normals if it came with any, `noise` and `moved`."""
    summands = _noise_and_distance(surface.points - frame.points, noise.deviation, noise.certainty)
    level, moved = torch.stack(summands)[:, own_rows(frame)].mean(dim=1).tolist()
    normals = None if given_normals is None else _turned(surface.normals, given_normals)[0]
    return frame.moved(surface.points, normals=normals).replace(noise=level, moved=moved)


@pointwise
def _allowed_fraction(move: Any, certainty: Any, longest: Any) -> tuple[Any]:
    length = sqrt(dot(move, move))
    return (safe_divide(at_most(length * certainty, longest), length),)


@pointwise
def _noise_and_distance(move: Any, deviation: Any, certainty: Any) -> tuple[Any, ...]:
    return deviation * certainty, sqrt(dot(move, move))


@pointwise
def _turned(normal: Any, earlier: Any) -> tuple[Any]:
    return (align_sign(normal, earlier),)
