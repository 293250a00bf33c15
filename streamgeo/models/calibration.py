"""Making a trained network's probabilities honest, and setting when it answers unknown."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from streamgeo.models.augmentation import resampled
from streamgeo.models.examples import Examples
from streamgeo.models.network import Network


@torch.no_grad()
def calibrate(
    network: Network,
    training: Examples,
    checking: Examples,
    keep: float,
    vary: Callable[[Examples], Examples],
) -> None:
    """Set the temperature, and how far from its classes and sizes the network still answers."""
    unknown, device = len(network.class_means), network.class_means.device

    def embedded(examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        count = min(max(len(examples.targets), 512, 32 * unknown), 4096)
        drawn, results = examples.drawn(count, Generator().manual_seed(0)), []
        for rows in torch.arange(count).split(32):
            clouds, signatures, targets = (part.to(device) for part in vary(drawn.take(rows)))
            clouds = resampled(clouds, network.preprocessing.points)
            results.append((*network.embed(clouds, signatures), targets))
        embeddings, log_sizes, targets = map(torch.cat, zip(*results, strict=True))
        return embeddings, log_sizes, targets

    embeddings, log_sizes, targets = embedded(training.take(training.targets < unknown))
    means = torch.stack([embeddings[targets == number].mean(dim=0) for number in range(unknown)])
    variances, axes = torch.linalg.eigh((embeddings - means[targets]).T.cov())
    # Directions in which the examples happen not to vary must not count as infinitely strange.
    network.whitening.copy_(axes * (variances + 0.3 * variances.mean() + 1e-9).rsqrt())
    network.class_means.copy_(means.nan_to_num(1e6) @ network.whitening)
    network.log_size_range[0] = log_sizes.min() - math.log(1.5)
    network.log_size_range[1] = log_sizes.max() + math.log(1.5)

    held = bool((checking.targets < unknown).any())
    embeddings, _, targets = embedded(checking if held else training)
    novelty = network.novelty(embeddings[targets < unknown])
    # A few frames understate how far the next one may lie, and those trained on the more so.
    margin = 1 + 1 / math.sqrt(len(checking.targets) if held else 2)
    network.novelty_limit.copy_(novelty.quantile(keep) * margin)
    if held:
        logits, temperatures = network.head(embeddings), np.geomspace(0.5, 4, 31).tolist()
        best = min(temperatures, key=lambda value: float(cross_entropy(logits / value, targets)))
        network.temperature.fill_(best)
