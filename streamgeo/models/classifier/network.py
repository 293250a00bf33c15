"""What every architecture shares: normalising, the head, and knowing what is unfamiliar."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.kernels.devices import bf16_autocast
from streamgeo.learning.layers import Encoder, dense
from streamgeo.models.classifier import context
from streamgeo.models.classifier.aligned import AlignedEncoder
from streamgeo.models.classifier.compact import CompactEncoder
from streamgeo.models.classifier.inputs import Preprocessing
from streamgeo.models.classifier.novelty import View, novelty, proportions
from streamgeo.models.classifier.published import DGCNN, PointNet, PointNet2

ARCHITECTURES: dict[str, Callable[..., Encoder]] = {
    "compact": CompactEncoder,
    "aligned": AlignedEncoder,
    "pointnet": PointNet,
    "pointnet++": PointNet2,
    "dgcnn": DGCNN,
}


class Embedded(NamedTuple):
    """The intermediate results of a network.

    Attributes:
        embeddings: (B, E) what the head sees.
        log_sizes: (B, 1) the logarithm of each cloud's size in metres.
        features: (B, F) from the encoder.
        clouds: (B, P, 3) as the encoder saw them.
    """

    embeddings: Tensor
    log_sizes: Tensor
    features: Tensor
    clouds: Tensor


class Network(nn.Module):
    """Maps clouds and signatures to (B, classes + 1) logits, of which the last is for unknown.

    Args:
        unknowns: How many rows of the head stand for unknown. Fine-tuning keeps those of the
            classes that it drops.
        anchors, neighbors: Those of the `View` of proportions.
    """

    temperature: Tensor
    novelty_limit: Tensor
    log_size_range: Tensor

    def __init__(
        self,
        classes: int,
        preprocessing: Preprocessing,
        architecture: str,
        settings: Mapping[str, Any],
        strict: bool,
        unknowns: int = 1,
        anchors: int = 256,
        neighbors: int = 3,
    ) -> None:
        super().__init__()
        if preprocessing.attrs:
            raise InputError("attrs are for a torch module of your own. Leave them out to train.")
        self.class_count, self.unknowns = classes, options.integer("unknowns", unknowns)
        self.anchors, self.neighbors = (
            anchors,
            options.integer("neighbors", neighbors, most=anchors),
        )
        self.architecture = options.choice("architecture", architecture, ARCHITECTURES)
        self.strict = options.flag("strict", strict)
        self.has_point_context = preprocessing.surroundings and architecture == "compact"
        extras = [context.POINT_WIDTH] * self.has_point_context
        try:
            self.encoder = ARCHITECTURES[architecture](preprocessing.points, *extras, **settings)
        except TypeError as error:
            known = ", ".join(ARCHITECTURES[architecture](preprocessing.points).settings) or "none"
            raise InputError(
                f"settings do not fit {architecture!r}, which takes {known}: {error}"
            ) from error
        self.preprocessing, width = preprocessing, self.encoder.embedding
        self.neck = dense(self.encoder.features + 1 + preprocessing.side_length, width)
        self.head = nn.Linear(width, classes + unknowns)
        self.views = nn.ModuleList([View(classes, width)])
        if strict:
            early = len(range(self.encoder.features)[self.encoder.early_features])
            self.views += [View(classes, early), View(classes, 3, anchors, neighbors)]
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("novelty_limit", torch.tensor(math.inf))
        self.register_buffer("log_size_range", torch.tensor([-math.inf, math.inf]))

    def forward(self, clouds: Tensor, signatures: Tensor | None = None) -> Tensor:
        return self.judge(clouds, signatures)[0]

    def judge(
        self, clouds: Tensor, signatures: Tensor | None, max_novelty: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Compute the logits, and the (B,) novelties, which past `max_novelty` make it unknown."""
        seen = self.embed(clouds, signatures)
        logits = self.logits(seen.embeddings) / self.temperature
        distances = novelty(self.views, self.descriptions(seen))
        excess = (seen.log_sizes - seen.log_sizes.clamp(*self.log_size_range)).abs()[:, 0]
        novelties = torch.maximum(distances / self.novelty_limit, (excess > 0) * (1 + excess))
        # With the distance added, a gradient shows the way back to what is familiar.
        unknown = torch.where(novelties > max_novelty, 1e4 + distances, logits[:, -1])
        return torch.cat([logits[:, :-1], unknown[:, None]], dim=1), novelties

    def logits(self, embeddings: Tensor) -> Tensor:
        """Apply the head to (B, E) `embeddings`, and pool its rows for unknown into one."""
        known, unknown = self.head(embeddings).tensor_split([self.class_count], dim=1)
        return torch.cat([known, unknown.logsumexp(dim=1, keepdim=True)], dim=1)

    def embed(self, clouds: Tensor, signatures: Tensor | None) -> Embedded:
        """Run (B, P, 3) `clouds` in metres and (B, S) `signatures` through all but the head."""
        clouds, sizes = _normalised(clouds)
        log_sizes = sizes.log() if self.preprocessing.size else torch.zeros_like(sizes)
        if not self.preprocessing.up:
            clouds = _upright(clouds)
        if signatures is None:
            signatures = clouds.new_zeros(len(clouds), self.preprocessing.side_length)
        signatures, around = signatures.tensor_split([self.preprocessing.signature_length], dim=1)
        extras = [context.point_context(clouds, sizes, around)] if self.has_point_context else []
        with bf16_autocast(clouds.device, self.training):
            features = self.encoder(clouds, log_sizes, *extras).float()
        parts = [features, log_sizes, (signatures / sizes).asinh(), around]
        return Embedded(self.neck(torch.cat(parts, dim=1)), log_sizes, features, clouds)

    def descriptions(self, seen: Embedded) -> list[Tensor]:
        """Return the (B, width) input of each of `views`."""
        if not self.strict:
            return [seen.embeddings]
        # The embedding keeps only what tells the known classes apart, so a new one can hide in it.
        return [
            nn.functional.normalize(seen.embeddings, dim=1),
            seen.features[:, self.encoder.early_features],
            proportions(seen.clouds) + seen.log_sizes,
        ]


def _normalised(clouds: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale the clouds, robustly to outliers; also return their (B, 1) sizes."""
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


def _upright(clouds: Tensor) -> Tensor:
    """Rotate the clouds so that z is their most distinct principal axis, with positive skew."""
    points, eye = clouds.detach(), torch.eye(3, device=clouds.device)
    power = points.mT @ points
    power = power - eye * power.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
    # Squaring brings out the eigenvalue farthest from the mean, and unlike eigh waits for no GPU.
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
