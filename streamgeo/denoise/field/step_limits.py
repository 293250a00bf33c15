"""Holding the network to what the measured noise accounts for.

On a cloud unlike those that it has seen, a network may take shape for noise.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.denoise.field.network import Moves
from streamgeo.denoise.spatial.noise import Noise, estimate_noise
from streamgeo.denoise.spatial.prior import denoise_graph
from streamgeo.denoise.spatial.sensors import is_scan
from streamgeo.denoise.spatial.settings import SETTINGS
from streamgeo.geometry.placement import rays
from streamgeo.graph.depth_grid import depth_grid
from streamgeo.graph.knn import graph_of
from streamgeo.graph.normals import planes_of
from streamgeo.kernels.pooling import TINY

# In deviations of the noise: the longest move, and the height that sliding over a bend may need.
LONGEST_MOVE, BEND = 4.0, 1.0
# The noise over the local thickness where the place is surely a thin plate, and surely not.
PLATE, SINGLE = 0.5, 0.7
# The middle variance over the greatest, where a neighbourhood is surely a line.
LINE = 0.15
# Each pair is the start and the end of a ramp. In units of the median noise: the pooled and the
# local thickness at which a neighbourhood is taken for structure, such as a kerb.
POOLED_THICKNESS, LOCAL_THICKNESS = (1.4, 2.0), (1.3, 2.0)
# In units of a neighbourhood's radius: the median noise and the local noise at which the sampling
# is dense enough for the network to resolve that structure.
DENSE, ROUGH = (0.03, 0.05), (0.1, 0.15)
# The fraction of a point's neighbours on structure, at which it counts as structure too.
SURROUNDED = (0.2, 0.5)
_NEVER_WIDER = replace(SETTINGS, wide_roughness=math.inf)
_HALF_RING = (1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, -2), (2, -1), (1, 2)


def limit_moves(frame: Frame, moves: Moves, *, even: bool) -> Tensor:
    """Limit the network's proposed moves by the measured noise, giving (N, 3) in metres."""
    frame, graph = graph_of(frame)
    is_image = depth_grid(frame) is not None
    linked, settings = (_linked_by_pixels(frame), _NEVER_WIDER) if is_image else (frame, SETTINGS)
    noise = estimate_noise(*graph_of(linked), settings)
    limits = (LONGEST_MOVE * noise.deviation * noise.certainty)[:, None]
    # A full depth image is an even grid already, and sliding would only part it from its pixels.
    even = even and not is_image
    if even:
        limits += BEND * noise.deviation[:, None]
        heights = (moves.path[-1] * noise.normals).sum(dim=1, keepdim=True)
        chosen = moves.path[-1] - noise.normals * (heights - heights.clamp(-limits, limits))
    else:
        lengths = moves.direct.norm(dim=1, keepdim=True) + TINY
        chosen = moves.direct * (limits / lengths).clamp(max=1)

    # From here on a scan is treated as without `even`, so that its poles and kerbs are held.
    kind = frame.sensor.kind
    even = even and (noise.reaches is None or kind == "depth")

    # The network merges faces that are about a spacing apart, and bends lone scan lines. The
    # prior does neither, so it takes over there.
    fractions = (noise.deviation / (noise.roughness * noise.radius)).nan_to_num(1.0).clamp(max=1)
    variances = planes_of(frame, graph).variances
    breadths = (variances[:, 1] / variances[:, 2]).nan_to_num(1.0)
    plates = (SINGLE - kernels.neighbor_mean(fractions, graph.indices)) / (SINGLE - PLATE)
    lines = 2 - kernels.neighbor_mean(breadths, graph.indices) / LINE
    prior_weights = torch.maximum(plates, lines).clamp(0, 1)
    if prior_weights.any():
        prior = (denoise_graph(linked, even=even, settings=settings).points - frame.points).float()
        if not even and kind != "unknown":
            along = rays(frame)
            prior = along * (prior * along).sum(dim=1, keepdim=True)
        chosen = chosen.lerp(prior, prior_weights[:, None])
    # A depth camera's noise grows with range, so its median says little about any one place.
    if even or kind == "depth":
        return chosen
    if kind == "unknown":
        # Without the rays, a line of points has no normal to move along.
        trust = noise.certainty * _ramp(breadths, LINE, 2 * LINE)
    else:
        trust = noise.certainty
    holds = _undersampled(noise, variances, trust)
    # A point amid such structure may have a neighbourhood that is flat only by chance.
    holds = holds.maximum(_ramp(kernels.neighbor_mean(holds, graph.indices), *SURROUNDED))
    return chosen * (1 - holds)[:, None]


def _linked_by_pixels(frame: Frame) -> Frame:
    """Give a depth image a graph of the pixels 2 to 4.5 away, in place of the nearest points.

    Those share a matching window and a step of disparity, and so their error.
    """
    assert frame.grid is not None
    steps = 2 * torch.tensor(_HALF_RING, device="cpu")
    near = kernels.pixel_neighbors(frame.index, *frame.grid[::-1], torch.cat([steps, -steps]))
    radii = 1.6 * kernels.fit_planes(frame.points, near, (0, 0, 0)).variances.sum(dim=1).sqrt()
    graph = Graph(near, radii[:, None].repeat(1, near.shape[1]))
    # Moving nothing drops any planes that were fitted on the nearest points.
    return frame.moved(frame.points).replace(graph=graph)


def _undersampled(noise: Noise, variances: Tensor, trust: Tensor) -> Tensor:
    """Score (N,) points from 0 to 1 for lying on structure that is finer than their spacing.

    Both the network and the prior would flatten it, as on a scan's poles and kerbs.
    """
    median = noise.deviation.median() + TINY
    structure = torch.maximum(
        _ramp(noise.deviation / median, *POOLED_THICKNESS),
        _ramp(variances[:, 0].relu().sqrt() / median, *LOCAL_THICKNESS),
    )
    dense = _ramp(median / noise.radius, *DENSE)
    # A rough part of an evenly sampled cloud is noisier than the rest. In a scan it is foliage.
    if not is_scan(noise.radius):
        dense = torch.maximum(dense, _ramp(noise.roughness, *ROUGH))
    return (1 - dense) * (1 - trust * (1 - structure))


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).nan_to_num(1.0).clamp(0, 1)
