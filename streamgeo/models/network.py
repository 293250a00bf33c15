"""What every architecture shares: normalising, the head, and knowing what is unfamiliar."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.models.compact import CompactEncoder, dense
from streamgeo.models.inputs import Preprocessing

# An encoder is built for a number of points, and takes normalised clouds and their log sizes. It
# has `features`, the width of its result, and `settings`, the options that rebuild it.
ARCHITECTURES = {"compact": CompactEncoder}

_EMBEDDING = 128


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
        self.neck = dense(self.encoder.features + 1 + preprocessing.signature_length, _EMBEDDING)
        self.head = nn.Linear(_EMBEDDING, classes + 1)
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("whitening", torch.zeros(_EMBEDDING, _EMBEDDING))
        self.register_buffer("class_means", torch.zeros(classes, _EMBEDDING))
        self.register_buffer("novelty_limit", torch.tensor(math.inf))
        self.register_buffer("log_size_range", torch.tensor([-math.inf, math.inf]))

    def forward(self, clouds: Tensor, signatures: Tensor | None = None) -> Tensor:
        embeddings, log_sizes = self.embed(clouds, signatures)
        logits = self.head(embeddings) / self.temperature
        strange = self.novelty(embeddings) > self.novelty_limit
        strange |= (log_sizes != log_sizes.clamp(*self.log_size_range))[:, 0]
        unknown = logits[:, -1].masked_fill(strange, 1e4)
        return torch.cat([logits[:, :-1], unknown[:, None]], dim=1)

    def embed(self, clouds: Tensor, signatures: Tensor | None) -> tuple[Tensor, Tensor]:
        """(B, E) what the head sees, and (B, 1) the logarithm of each cloud's size in metres."""
        clouds, sizes = _normalised(clouds)
        log_sizes = sizes.log()
        parts = [self.encoder(clouds, log_sizes), log_sizes]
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
