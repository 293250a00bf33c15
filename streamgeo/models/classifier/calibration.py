"""Calibrating a trained network's probabilities, and setting when it answers unknown."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from streamgeo.core.seeds import torch_generator
from streamgeo.models.classifier.augmentation import resampled
from streamgeo.models.classifier.examples import Examples
from streamgeo.models.classifier.network import Network
from streamgeo.models.classifier.novelty import View, novelty

_MANY = 200


@torch.no_grad()
def calibrate(
    network: Network,
    training: Examples,
    held_out: Examples,
    groups: int,
    keep: float,
    vary: Callable[[Examples, Generator], Examples],
) -> None:
    """Set the temperature, and how far from its classes and sizes the network still answers.

    Args:
        groups: How many independent sources the held-out examples, `held_out`, have.
    """
    unknown, device = network.head.out_features - 1, network.temperature.device
    generator = torch_generator(0)

    def described(examples: Examples, *, varied: bool) -> list[Tensor]:
        """The targets, logits and log sizes, then what each view looks at."""
        results = []
        for indices in torch.arange(len(examples.targets)).split(32):
            part = vary(examples.take(indices), generator) if varied else examples.take(indices)
            clouds, signatures, targets = (values.to(device) for values in part)
            seen = network.embed(resampled(clouds, network.preprocessing.points), signatures)
            logits = network.head(seen.embeddings)
            results.append((targets, logits, seen.log_sizes, *network.descriptions(seen)))
        return [torch.cat(column) for column in zip(*results, strict=True)]

    known = training.take(training.targets < unknown)
    each = max(48, min(max(len(known.targets), 512), 2048) // unknown)
    members = [(known.targets == number).nonzero()[:, 0] for number in range(unknown)]
    indices = torch.cat([m[torch.randint(len(m), (each,), generator=generator)] for m in members])
    targets, _, log_sizes, *descriptions = described(known.take(indices), varied=True)
    for view, values in zip(network.views, descriptions, strict=True):
        cast(View, view).fit(values, targets)
    network.log_size_range[0] = log_sizes.min() - math.log(1.5)
    network.log_size_range[1] = log_sizes.max() + math.log(1.5)

    held = bool((held_out.targets < unknown).any())
    if held:
        # Many sources show how frames vary. Few do not, and the augmentation has to stand in.
        few = groups < _MANY
        sample = held_out.take(held_out.sampler(0)(512, generator)) if few else held_out
        targets, logits, _, *descriptions = described(sample, varied=few)
        temperatures = np.geomspace(0.4, 4, 41).tolist()
        best = min(temperatures, key=lambda value: float(cross_entropy(logits / value, targets)))
        network.temperature.fill_(best)
    distances = novelty(network.views, descriptions)[targets < unknown]
    # A few sources understate how far the next one may lie, and those trained on the more so.
    network.novelty_limit.copy_(distances.quantile(keep) * (1 + 2 / max(groups * held, 3)))
