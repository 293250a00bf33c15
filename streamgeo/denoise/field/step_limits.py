"""Holding the network to what the measured noise accounts for.

On a cloud unlike those that it has seen, a network may take shape for noise.
"""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.denoise.field.network import Moves
from streamgeo.denoise.spatial.noise import estimate_noise
from streamgeo.denoise.spatial.prior import denoise_graph
from streamgeo.denoise.spatial.sensors import stereo_neighbors
from streamgeo.geometry.placement import rays
from streamgeo.graph.knn import graph_of
from streamgeo.graph.normals import planes_of
from streamgeo.kernels.pooling import TINY

# In deviations of the noise: the longest move, and the height that sliding over a bend may need.
LONGEST_MOVE, BEND = 4.0, 1.0
# The noise's share of the local thickness where the place is surely a thin plate, and surely not.
PLATE, SINGLE = 0.7, 0.88
# The middle variance over the greatest, where a neighbourhood is surely a line.
LINE = 0.15


def restrained(frame: Frame, moves: Moves, *, even: bool) -> Tensor:
    """(N, 3) the moves to make, from those that the network proposes."""
    frame, graph = graph_of(frame)
    noise = estimate_noise(frame, graph)
    limits = (LONGEST_MOVE * noise.deviation * noise.certainty)[:, None]
    # A full depth image is an even grid already, and sliding would only part it from its pixels.
    even = even and stereo_neighbors(frame, graph) is None
    if even:
        limits += BEND * noise.deviation[:, None]
        heights = (moves.path[-1] * noise.normals).sum(dim=1, keepdim=True)
        chosen = moves.path[-1] - noise.normals * (heights - heights.clamp(-limits, limits))
    else:
        lengths = moves.direct.norm(dim=1, keepdim=True) + TINY
        chosen = moves.direct * (limits / lengths).clamp(max=1)

    # The network merges faces that are about a spacing apart, and bends lone scan lines. The
    # prior does neither, so it takes over there.
    shares = (noise.deviation / (noise.roughness * noise.radius)).nan_to_num(1.0).clamp(max=1)
    variances = planes_of(frame, graph).variances
    breadths = (variances[:, 1] / variances[:, 2]).nan_to_num(1.0)
    plates = (SINGLE - kernels.neighbor_mean(shares, graph.indices)) / (SINGLE - PLATE)
    lines = 2 - kernels.neighbor_mean(breadths, graph.indices) / LINE
    doubts = torch.maximum(plates, lines).clamp(0, 1)
    if not doubts.any():
        return chosen
    prior = (denoise_graph(frame, even=even).points - frame.points).float()
    if not even and frame.sensor.kind != "unknown":
        along = rays(frame)
        prior = along * (prior * along).sum(dim=1, keepdim=True)
    return chosen.lerp(prior, doubts[:, None])
