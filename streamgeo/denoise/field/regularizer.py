"""Steps on graph Laplacian regularisers, whose weights the network chooses.

Points go last in these arrays, since torch is several times slower on rows of three numbers.
"""

import torch
from torch import Tensor, nn

from streamgeo.kernels.pooling import LONGEST, edge_taper
from streamgeo.learning.layers import perceptron

_ROUNDS = 2


def laplacian_step(
    points: Tensor,
    moves: Tensor,
    normals: Tensor,
    features: Tensor,
    indices: Tensor,
    distances: Tensor,
) -> Tensor:
    """Take an (N, 3) Jacobi step on the sum of w_ij (n_i . (x_j - x_i))^2, at points + moves.

    The network chooses both the `features` that weigh the edges and the `normals`, whose length
    sets the strength. The plain Laplacian of the coordinates would draw points into clumps.
    """
    gaps = _differences(features.T, indices)
    weights = edge_taper(distances).T.contiguous() * (gaps * gaps).sum(dim=0).neg().exp()
    offsets = _differences(points.T, indices).float() + _differences(moves.T, indices)
    pull = ((weights * offsets).sum(dim=1) / weights.sum(dim=0).clamp(min=1)).T
    normals = 3 * normals
    return (
        normals
        * (normals * pull).sum(dim=1, keepdim=True)
        / (1 + normals.square().sum(dim=1, keepdim=True))
    )


class ClosingSolve(nn.Module):
    """Jacobi rounds on two Laplacians: one smooths across the surface, and one spreads along it.

    No convolution follows it, so it sees what none does: the graph of the points where they end.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.choose = perceptron(width, 64, 6, activation=nn.ReLU)
        for weight in self.choose[-1].parameters():
            weight.data *= 0.1

    def forward(
        self,
        features: Tensor,
        points: Tensor,
        normals: Tensor,
        units: Tensor,
        indices: Tensor,
        distances: Tensor,
    ) -> Tensor:
        """Compute (N, 3) moves, for (N, 3) unit `normals` that may face either way."""
        chosen = self.choose(features).float().T.contiguous()
        by_angle, by_height, by_length, by_gap = chosen[:4].clamp(max=8).exp()
        smoothing, spreading = chosen[4:].tanh()
        normals, taper = normals.T.contiguous(), edge_taper(distances).T.contiguous()
        theirs = _differences(normals, indices) + normals[:, None]
        cosines = (theirs * normals[:, None]).sum(dim=0)
        # Along the mean of both ends' normals an edge of a sphere has no height, so none shrinks.
        across = (theirs * cosines + normals[:, None]) / 2
        offsets = _differences(points.T, indices).float() / units
        heights, lengths = (offsets * across).sum(dim=0), offsets.square().sum(dim=0)
        unlike = 7 * by_angle * (1 - cosines.square()) + 4 * by_height * heights.square()
        taper = taper * (1 - lengths / LONGEST**2).clamp(min=0)
        weights = taper * _falling(unlike + 0.4 * by_length * lengths)
        moves = torch.zeros_like(normals)
        for number in range(_ROUNDS):
            edges = offsets + _differences(moves, indices) if number else offsets
            pull = (weights * (edges * across).sum(dim=0)).sum(dim=0) * smoothing / 4
            crowding = taper * _falling(4 * by_gap * edges.square().sum(dim=0))
            push = (crowding * edges).sum(dim=1) * (2 * spreading)
            moves = moves + push + normals * (pull - (push * normals).sum(dim=0))
        return (moves * units).T


def _falling(values: Tensor) -> Tensor:
    # The limit keeps the result from subnormal numbers, which are slow.
    return values.clamp(max=30).neg().exp()


def _differences(values: Tensor, indices: Tensor) -> Tensor:
    """(C, K, N) the (C, N) `values` of each point's (N, K) neighbours, less its own."""
    rows = values.contiguous()
    gathered = rows.gather(1, indices.T.flatten().long().expand(len(rows), -1))
    return gathered.view(len(rows), -1, len(indices)) - rows[:, None]
