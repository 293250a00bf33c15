"""What every architecture shares: normalising, the head, and knowing what is unfamiliar."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.kernels.batches import fast_products
from streamgeo.models.compact import CompactEncoder
from streamgeo.models.inputs import Preprocessing
from streamgeo.models.layers import Encoder, dense
from streamgeo.models.published import DGCNN, PointNet, PointNet2

ARCHITECTURES: dict[str, Callable[..., Encoder]] = {
    "compact": CompactEncoder,
    "pointnet": PointNet,
    "pointnet++": PointNet2,
    "dgcnn": DGCNN,
}


class Network(nn.Module):
    """From a batch's clouds and signatures to (B, classes + 1) logits; the last is for unknown."""

    temperature: Tensor
    whitening: Tensor
    class_means: Tensor
    novelty_limit: Tensor
    log_size_range: Tensor

    def __init__(
        self,
        classes: int,
        preprocessing: Preprocessing,
        architecture: str,
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.architecture = options.choice("architecture", architecture, ARCHITECTURES)
        try:
            self.encoder = ARCHITECTURES[architecture](preprocessing.points, **settings)
        except TypeError as error:
            raise InputError(f"settings do not fit {architecture!r}: {error}") from error
        self.preprocessing, width = preprocessing, self.encoder.embedding
        self.neck = dense(self.encoder.features + 1 + preprocessing.signature_length, width)
        self.head = nn.Linear(width, classes + 1)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("class_means", torch.zeros(classes, width))
        self.register_buffer("novelty_limit", torch.tensor(math.inf))
        self.register_buffer("log_size_range", torch.tensor([-math.inf, math.inf]))

    def forward(self, clouds: Tensor, signatures: Tensor | None = None) -> Tensor:
        embeddings, log_sizes = self.embed(clouds, signatures)
        logits = self.head(embeddings) / self.temperature
        novelty = self.novelty(embeddings)
        strange = novelty > self.novelty_limit
        strange |= (log_sizes != log_sizes.clamp(*self.log_size_range))[:, 0]
        # With the novelty added, a gradient shows the way back to what is familiar.
        unknown = torch.where(strange, 1e4 + novelty, logits[:, -1])
        return torch.cat([logits[:, :-1], unknown[:, None]], dim=1)

    def embed(self, clouds: Tensor, signatures: Tensor | None) -> tuple[Tensor, Tensor]:
        """(B, E) what the head sees, and (B, 1) the logarithm of each cloud's size in metres."""
        clouds, sizes = _normalised(clouds)
        log_sizes = sizes.log() if self.preprocessing.size else torch.zeros_like(sizes)
        if not self.preprocessing.up:
            clouds = _stood_up(clouds)
        with fast_products(clouds.device, self.training):
            parts = [self.encoder(clouds, log_sizes).float(), log_sizes]
        if signatures is not None:
            parts.append((signatures / sizes).asinh())
        return self.neck(torch.cat(parts, dim=1)), log_sizes

    def novelty(self, embeddings: Tensor) -> Tensor:
        """(B,) Mahalanobis distance to the nearest class."""
        return ((embeddings @ self.whitening)[:, None] - self.class_means).norm(dim=2).amin(dim=1)


def _normalised(clouds: Tensor) -> tuple[Tensor, Tensor]:
    """The clouds about their middles in units of their (B, 1) sizes, which strays hardly move."""
    for _ in range(2):
        squared = clouds.square().sum(dim=2, keepdim=True)
        # The geometric mean is about as sturdy as the median, and needs no sorting.
        typical = (squared + 1e-12).log().mean(dim=1, keepdim=True).exp()
        weights = (1 + squared / (9 * typical)).pow(-2)
        clouds = clouds - weights.mT @ clouds / weights.sum(dim=1, keepdim=True)
    sizes = typical.sqrt()
    clouds = clouds / sizes
    # Far points are drawn in to within 8 sizes, so that they stay in the range that was trained.
    return clouds * (1 + clouds.square().sum(dim=2, keepdim=True) / 64).rsqrt(), sizes[:, 0]


def _stood_up(clouds: Tensor) -> Tensor:
    """The clouds turned so that z is their most distinct principal axis, long tail upwards."""
    points, eye = clouds.detach(), torch.eye(3, device=clouds.device)
    power = points.mT @ points
    power = power - eye * power.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
    # Squaring brings out the eigenvalue farthest from the mean, and unlike eigh waits for no card.
    for _ in range(12):
        power = power / (power.norm(dim=(1, 2), keepdim=True) + 1e-20)
        power = power @ power
    axis = power.take_along_dim(power.norm(dim=1, keepdim=True).argmax(dim=2, keepdim=True), dim=2)
    axis = nn.functional.normalize(axis, dim=1) * torch.where(axis[:, 2:] < 0, -1, 1)
    # A reflection takes the axis to -z, and a second keeps left and right as they were.
    normal = nn.functional.normalize(axis + eye[:, 2:], dim=1)
    x, y, z = (clouds - 2 * clouds @ normal @ normal.mT).unbind(dim=2)
    sign = torch.where(z.pow(3).sum(dim=1, keepdim=True) < 0, -1, 1)
    return torch.stack([x, -sign * y, sign * z], dim=2)
