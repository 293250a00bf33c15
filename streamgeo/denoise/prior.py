"""Denoising under a graph Laplacian prior on the learned graph.

The regulariser is the sum over edges of weight x height^2, where an edge's height is its offset
along the mean of its ends' normals. Unlike the Laplacian of the coordinates it is zero on a
sphere, so it neither shrinks a shape nor draws its points together. Each round is a Jacobi step
on it, with the weights taken afresh from the metric, so creases sharpen as the normals settle.
"""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.denoise.noise import Noise, estimate_noise
from streamgeo.geometry.placement import rays
from streamgeo.graph.features import ATTRIBUTES, NORMAL, NORMAL_SCALE, POSITION, Features
from streamgeo.graph.knn import DEFAULT_K, graph_of
from streamgeo.graph.metric import learn_metric

# The constants here and in noise.py were chosen on generated shapes and simulated scans, and on
# the PU-Net training clouds.
ROUNDS = 4
INERTIA = 0.08
# The bandwidth is the neighbourhood's radius times a + b * roughness^2.
BANDWIDTH = (0.75, 5.5)
# The weight of a bend in the last round, and how much it grows a round: early normals are noisy.
SHARPNESS, SHARPENING = 5.0, 1.7
# In deviations of the noise: the height at which an edge crosses a gap, and the longest move.
GAP, LONGEST_MOVE = 1.8, 4.0
# A sensor's variance across its rays, as a share of that along them.
ACROSS_RAYS = 0.05


def check_strength(strength: float) -> float:
    return options.number("strength", strength, least=1 / ROUNDS, most=25)


def denoise(frame: Frame, *, strength: float = 1.0) -> Frame:
    """The frame with the same points, in order, moved onto the surface that they sample.

    It uses the frame's graph and metric, or makes them. `info["noise"]` is the mean estimated
    noise and `info["moved"]` the mean distance moved, in metres. Normals are brought up to date.

    Args:
        strength: Scales the number of rounds, four by default, and so how far smoothing reaches.
    """
    strength = check_strength(strength)
    if len(frame) <= DEFAULT_K:
        return frame.with_info(noise=0.0, moved=0.0)
    had_normals = "normals" in frame.attrs
    frame, graph = graph_of(frame)
    if frame.metric is None:
        frame = learn_metric(frame.replace(graph=graph))
    noise = estimate_noise(frame, graph)
    radius = graph.distances[:, -1]
    bandwidths = radius * (BANDWIDTH[0] + BANDWIDTH[1] * noise.roughness.square())
    attributes = Features.of(frame, graph, frame.metric_attrs).attributes
    smooth, normals = _relax(frame, attributes, noise, bandwidths, strength)

    moves = (smooth - frame.points).float()
    if frame.sensor.kind != "unknown":
        moves = _along_rays(moves, normals, rays(frame))
    lengths = moves.norm(dim=1)
    allowed = torch.minimum(lengths * noise.certainty, LONGEST_MOVE * noise.deviation)
    points = torch.addcmul(frame.points, moves, (allowed / lengths).nan_to_num_(0.0)[:, None])
    if had_normals:
        agreement = torch.linalg.vecdot(normals, frame.attrs["normals"].float())
        normals = normals * torch.ones_like(agreement).copysign_(agreement)[:, None]
    level, moved = torch.stack(
        [(noise.deviation * noise.certainty).mean(), allowed.mean()]
    ).tolist()
    result = frame.moved(points, normals=normals if had_normals else None)
    return result.with_info(noise=level, moved=moved)


def _relax(
    frame: Frame, attributes: Tensor, noise: Noise, bandwidths: Tensor, strength: float
) -> tuple[Tensor, Tensor]:
    """(N, 3) points and normals after the rounds."""
    assert frame.metric is not None
    on_attributes = frame.metric[ATTRIBUTES, ATTRIBUTES]
    if len(on_attributes):
        attributes = attributes @ torch.linalg.cholesky(on_attributes)
    attributes, tolerances = attributes.T.contiguous(), GAP * noise.deviation
    points, normals = frame.points, noise.normals
    for remaining in reversed(range(round(ROUNDS * strength))):
        sharpness = NORMAL_SCALE**2 * SHARPNESS / SHARPENING ** min(remaining, ROUNDS)
        metric = torch.block_diag(
            frame.metric[POSITION, POSITION], frame.metric[NORMAL, NORMAL] * sharpness
        )
        (heights, smoothed), *wider = (
            kernels.mean_heights(
                points, normals, attributes, *width, metric, bandwidths, tolerances, INERTIA
            )
            for width in noise.widths
        )
        for (_, rows), found in zip(noise.widths[1:], wider, strict=True):
            heights[rows], smoothed[rows] = found
        points, normals = torch.addcmul(points, normals, heights[:, None]), smoothed
    return points, normals


def _along_rays(moves: Tensor, normals: Tensor, rays: Tensor) -> Tensor:
    """The likeliest moves to the same surface, for a sensor that errs along its rays."""
    cosines = torch.linalg.vecdot(normals, rays)
    heights = torch.linalg.vecdot(moves, normals) / (cosines.square() + ACROSS_RAYS)
    return torch.addcmul(ACROSS_RAYS * normals, rays, cosines[:, None]) * heights[:, None]
