"""Denoising under a graph Laplacian prior on the learned graph.

The regulariser is the sum over edges of weight x height^2, where an edge's height is its offset
along the mean of its ends' normals. Unlike the Laplacian of the coordinates it is zero on a
sphere, so it neither shrinks a shape nor draws its points together. Each round is a Jacobi step
on it, with the weights taken afresh from the metric, so creases sharpen as the normals settle.
"""

from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.core.threads import serial_torch
from streamgeo.denoise.spatial.noise import Neighborhoods, Noise, estimate_noise
from streamgeo.denoise.spatial.sensors import along_rays
from streamgeo.denoise.spatial.spacing import spread_evenly
from streamgeo.graph.features import ATTRIBUTES, NORMAL, NORMAL_SCALE, scaled_attributes
from streamgeo.graph.knn import DEFAULT_K, graph_of
from streamgeo.graph.metric import learn_metric
from streamgeo.kernels.formulas import align_sign, at_most, dot, safe_divide, scaled, sqrt
from streamgeo.kernels.placement import moved_along
from streamgeo.kernels.pointwise import pointwise

# The constants here and in noise.py were chosen on generated shapes and simulated scans, and on
# the PU-Net training clouds.
ROUNDS = 4
INERTIA = 0.08
# The bandwidth is the radius times the first, plus roughness^2 times the second.
BANDWIDTH, ROUGH_BANDWIDTH = 0.84, 6.15
# The weight of a bend in the last round, and how much it grows a round: early normals are noisy.
SHARPNESS, SHARPENING = 3.0, 1.7
# In deviations of the noise: the height at which an edge crosses a gap, and the longest move.
GAP, LONGEST_MOVE = 1.8, 4.0


def check_strength(strength: float) -> float:
    return options.number("strength", strength, least=1 / ROUNDS, most=25)


@serial_torch
def denoise_graph(frame: Frame, *, even: bool = False, strength: float = 1.0) -> Frame:
    """The frame with the same points, in order, moved onto the surface that they sample.

    It uses the frame's graph and metric, or makes them. `info["noise"]` is the mean estimated
    noise and `info["moved"]` the mean distance moved, in metres. Normals are brought up to date.

    Args:
        even: Also slide the points along the surface until they are evenly spaced.
        strength: Scales the number of rounds, four by default, and so how far smoothing reaches.
    """
    rounds = round(ROUNDS * check_strength(strength))
    if len(frame) <= DEFAULT_K:
        return frame.replace(noise=0.0, moved=0.0)
    given_normals = frame.attrs.get("normals")
    frame, graph = graph_of(frame)
    if frame.metric is None:
        frame = learn_metric(frame.replace(graph=graph))
    noise = estimate_noise(frame, graph)
    prior = _Prior(frame, graph, noise)
    points, normals = frame.points, noise.normals
    for remaining in reversed(range(rounds)):
        points, normals = prior.step(points, normals, noise.widths, min(remaining, ROUNDS))

    moves = along_rays(frame, points - frame.points, normals)
    moves, lengths, levels = _clamp_displacement(moves, noise.certainty, noise.deviation)
    points = frame.points + moves
    if even:
        points, indices = spread_evenly(points, normals)
        # Sliding along a tangent leaves a curved surface.
        points, normals = prior.step(points, normals, (Neighborhoods(indices, None),), 0)
        lengths = (points - frame.points).norm(dim=1).float()
    level, moved = torch.stack([levels, lengths]).mean(dim=1).tolist()
    kept_normals = None if given_normals is None else _turned(normals, given_normals)[0]
    return frame.moved(points, normals=kept_normals).replace(noise=level, moved=moved)


class _Prior:
    """The terms of a frame's edge weights that stay the same from round to round."""

    def __init__(self, frame: Frame, graph: Graph, noise: Noise) -> None:
        assert frame.metric is not None
        # Learning gives most weight to what varies most along the edges: offsets within the
        # surface, and normals where they are noisy. A neighbour should be judged by the reverse.
        geometric = frame.metric[: ATTRIBUTES.start, : ATTRIBUTES.start]
        self.metric = torch.linalg.inv_ex(geometric).inverse.contiguous()
        self.bandwidths, self.tolerances = _scales(noise.radius, noise.roughness, noise.deviation)
        self.attributes = noise.radius.new_empty(0, len(frame))
        # An attribute that the frame has lost since the metric was learned can weigh nothing.
        if frame.metric_attrs and all(name in frame.attrs for name in frame.metric_attrs):
            root = torch.linalg.cholesky(frame.metric[ATTRIBUTES, ATTRIBUTES])
            self.attributes = (scaled_attributes(frame, graph, frame.metric_attrs) @ root).T

    def step(
        self, points: Tensor, normals: Tensor, widths: tuple[Neighborhoods, ...], remaining: int
    ) -> tuple[Tensor, Tensor]:
        """(N, 3) points and normals after a round that has `remaining` more to follow."""
        metric = self.metric.clone()
        metric[NORMAL].mul_(NORMAL_SCALE**2 * SHARPNESS / SHARPENING**remaining)
        terms = metric, self.bandwidths, self.tolerances, INERTIA
        (heights, smoothed), *wider = (
            kernels.mean_heights(points, normals, self.attributes, indices, rows, *terms)
            for indices, rows in widths
        )
        for (_, rows), found in zip(widths[1:], wider, strict=True):
            heights[rows], smoothed[rows] = found
        return moved_along(points, normals, heights), smoothed


@pointwise
def _scales(radius: Any, roughness: Any, deviation: Any) -> tuple[Any, ...]:
    return radius * (BANDWIDTH + ROUGH_BANDWIDTH * roughness * roughness), deviation * GAP


@pointwise
def _clamp_displacement(move: Any, certainty: Any, deviation: Any) -> tuple[Any, ...]:
    """As much of the move as the noise warrants, its length, and that noise."""
    length = sqrt(dot(move, move))
    allowed = at_most(length * certainty, deviation * LONGEST_MOVE)
    return scaled(move, safe_divide(allowed, length)), allowed, deviation * certainty


@pointwise
def _turned(normal: Any, earlier: Any) -> tuple[Any]:
    return (align_sign(normal, earlier),)
