"""The network: a few steps up a learned field, with a graph Laplacian step after each."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, rms_norm

from streamgeo.core import options
from streamgeo.denoise.field.regularizer import ClosingSolve, laplacian_step
from streamgeo.kernels.batches import linear, linear_relu
from streamgeo.kernels.devices import Replicas
from streamgeo.kernels.pooling import TINY, Edges, edge_taper, pool_neighbors
from streamgeo.learning.layers import perceptron
from streamgeo.learning.storage import Description, Saved, Weights, assembled

K = 16
# Neighbours are sought among all points, and among one in 4 and in 16, which see further.
STRIDES = (1, 4, 16)
# A step's blocks: the stride of each, and whether it pools by the mean, which averages noise
# away, or by the maximum, which picks out edges and crowding.
_BLOCKS = ((1, True), (16, True), (4, False), (1, False))
_POOLED, _AFFINITIES = 64, 4

Search = Callable[[Tensor, int], tuple[Tensor, Tensor]]
"""From (N, 3) points and a stride to their (N, K) neighbours' rows and distances."""


class Moves(NamedTuple):
    """The displacements that the network proposes, in metres.

    Attributes:
        path: (N, 3) moves from the start, after each step. They also even out the spacing.
        direct: (N, 3) moves straight to the surface: along the ray, or else the normal.
        units: (N,) mean distances between neighbours, in which the network measures.
    """

    path: list[Tensor]
    direct: Tensor
    units: Tensor


class Field(nn.Module, Saved):
    """A denoising model, from `load_field` or `train_field`. `report` says how it was trained."""

    kind = "field"

    def __init__(
        self, *, steps: int = 7, width: int = 128, regularize: bool = True, closing: bool = True
    ) -> None:
        super().__init__()
        steps, width = (
            options.integer("steps", steps, most=32),
            options.integer("width", width, most=1024),
        )
        self.settings = {"steps": steps, "width": width, "regularize": bool(regularize)}
        self.settings["closing"] = bool(closing)
        self.report: dict[str, Any] = {}
        self.replicas = Replicas(self)
        self.steps = nn.ModuleList(_Step(width, regularize) for _ in range(steps))
        self.direct = perceptron(width, width, 8, activation=nn.ReLU)
        self.closing = ClosingSolve(width) if closing else None

    def forward(self, points: Tensor, rays: Tensor, added: Tensor, *searches: Search) -> Moves:
        """Predict the moves that take the points to their surface.

        Args:
            points: (N, 3).
            rays: (N, 3) unit vectors from the sensor, or zeros.
            added: (N,) 1 for a point that upsampling guessed, otherwise 0.
            searches: One for each view. A view sees the cloud turned another way and through its
                own sparse graphs, so it errs otherwise. Each step takes the mean of their moves.
        """
        near = searches[0](points, 1)
        units = _units(*near)
        flags = torch.cat([added[:, None], rays.square().sum(1, True)], dim=1)
        features: list[Any] = [None] * len(searches)
        moves, path = torch.zeros_like(rays), list[Tensor]()
        for step in self.steps:
            at, scaled = points + moves.detach(), moves / units[:, None]
            near = searches[0](at, 1) if path else near
            for view, search in enumerate(searches):
                graphs = {1: near} | {stride: search(at, stride) for stride in STRIDES[1:]}
                inputs = torch.cat([_turned(scaled, view), _turned(rays, view), flags], dim=1)
                features[view], move = step(
                    features[view], inputs, _turned(at, view), graphs, units
                )
                moves = moves + _turned(move, -view) / len(searches)
            path.append(moves)
        normals, correction, fraction, _ = self.direct(features[0]).float().split([3, 3, 1, 1], 1)
        normals = normalize(normals, dim=1)
        along = torch.where(rays.any(dim=1, keepdim=True), rays, normals)
        heights = (along * (moves.detach() + correction * units[:, None])).sum(dim=1, keepdim=True)
        if self.closing is not None:
            at = points + moves.detach()
            graph = searches[0](at, 1)
            path[-1] = moves + self.closing(features[0], at, normals.detach(), units, *graph)
        return Moves(path, along * heights * fraction.sigmoid(), units)

    def contents(self) -> tuple[Description, Weights]:
        weights = {name: value.half() for name, value in self.state_dict().items()}
        return {"settings": self.settings, "report": self.report}, weights

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        field = assembled(lambda: cls(**{"closing": False, **description["settings"]}), weights)
        field.report = description["report"]
        return field


class _Step(nn.Module):
    def __init__(self, width: int, regularize: bool) -> None:
        super().__init__()
        self.regularize = regularize
        self.enter = nn.Linear(8, width)
        self.blocks = nn.ModuleList(_Block(width, mean) for _, mean in _BLOCKS)
        self.leave = nn.Linear(width, 16)
        self.leave.weight.data *= 0.2

    def forward(
        self,
        features: Tensor | None,
        inputs: Tensor,
        points: Tensor,
        graphs: dict[int, tuple[Tensor, Tensor]],
        units: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Give (N, width) features for the next step, and the (N, 3) move."""
        state = self.enter(inputs) if features is None else self.enter(inputs) + features
        for block, (stride, _) in zip(self.blocks, _BLOCKS, strict=True):
            state = block(state, Edges(points, *graphs[stride], units * stride**0.5))
        with torch.autocast(state.device.type, enabled=False):
            state = rms_norm(state, state.shape[1:], eps=1e-6)
        outputs = self.leave(state).float()
        move = outputs[:, :3] * (0.3 * units[:, None])
        if self.regularize:
            move = move + laplacian_step(
                points, move, outputs[:, 3:6], outputs[:, 6 : 6 + _AFFINITIES], *graphs[1]
            )
        return state, move


class _Block(nn.Module):
    """A graph convolution whose matrices act on points. Only the pooling runs over edges."""

    def __init__(self, width: int, mean: bool) -> None:
        super().__init__()
        self.mean = mean
        self.send = nn.Linear(width, _POOLED)
        self.slopes = nn.Parameter(0.7 * torch.randn(4, _POOLED))
        self.own = nn.Linear(width, width)
        self.heard = nn.Linear(_POOLED, width, bias=False)
        self.update = nn.Linear(width, width, bias=False)
        self.update.weight.data *= 0.5

    def forward(self, state: Tensor, graph: Edges) -> Tensor:
        if not torch.is_grad_enabled() and state.dtype == torch.float32:
            sent = linear(state, self.send.weight, self.send.bias)
            both = torch.cat([state, pool_neighbors(sent, self.slopes, graph, mean=self.mean)], 1)
            weight = torch.cat([self.own.weight, self.heard.weight], dim=1)
            hidden = linear_relu(both, weight, self.own.bias)
            return linear(hidden, self.update.weight, None).add_(state)
        pooled = pool_neighbors(self.send(state), self.slopes, graph, mean=self.mean)
        hidden = torch.addmm(self.own(state), pooled, self.heard.weight.T).relu_()
        return torch.addmm(state, hidden, self.update.weight.T)


def _units(indices: Tensor, distances: Tensor) -> Tensor:
    """(N,) spacings, averaged over neighbours. An outlier keeps half its own."""
    own, weights = distances.mean(dim=1) + TINY, edge_taper(distances)
    around = (own.log()[indices] * weights).sum(dim=1) / weights.sum(dim=1)
    return torch.maximum(around.exp(), own / 2)


def _turned(vectors: Tensor, view: int) -> Tensor:
    """Mirror and turn (N, 3) `vectors` for a view, exactly. Its negative turns them back."""
    return vectors.roll(view, 1) * (-1) ** abs(view) if view else vectors
