"""Calibrating a trained network's probabilities, and setting when it answers unknown."""

import math
from collections.abc import Callable
from functools import partial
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

Vary = Callable[[Examples, Generator], Examples]

_SOME, _MANY = 30, 200
# The fewest examples that describe a class.
_ENOUGH = 48


@torch.no_grad()
def calibrate(
    network: Network,
    training: Examples,
    held_out: Examples,
    groups: int,
    keep: float,
    vary: Vary,
) -> None:
    """Set the temperature, and how far from its classes and sizes the network still answers.

    Args:
        groups: How many independent sources the held-out examples, `held_out`, have.
    """
    unknown, generator = network.class_count, torch_generator(0)
    described = partial(_described, network, vary, generator)
    targets, descriptions = learn_classes(network, training, vary)
    held = bool((held_out.targets < unknown).any())
    if held:
        # Many sources show how frames vary. Few do not, and the augmentation has to stand in.
        few = groups < _MANY
        sample = held_out.take(held_out.sampler(0)(512, generator)) if few else held_out
        targets, logits, _, *descriptions = described(sample, varied=few)
        temperatures = np.geomspace(0.4, 4, 41).tolist()
        best = min(temperatures, key=lambda value: float(cross_entropy(logits / value, targets)))
        network.temperature.fill_(best)
        if few and network.strict and groups >= _SOME:
            targets, _, _, *descriptions = described(held_out, varied=False)
    distances = novelty(network.views, descriptions)[targets < unknown]
    # A few sources understate how far the next one may lie, and those trained on the more so.
    network.novelty_limit.copy_(distances.quantile(keep) * (1 + 2 / max(groups * held, 3)))


@torch.no_grad()
def learn_classes(network: Network, examples: Examples, vary: Vary) -> tuple[Tensor, list[Tensor]]:
    """Fit the network's views and range of sizes. Return the targets and descriptions used."""
    unknown, generator = network.class_count, torch_generator(0)
    described = partial(_described, network, vary, generator)
    known = examples.take(examples.targets < unknown)
    each = max(_ENOUGH, min(max(2 * len(known.targets), 512), 2048) // unknown)
    members = [(known.targets == number).nonzero()[:, 0] for number in range(unknown)]
    # Variations blur the edge of a class, so a strict model takes them only to fill up a small one.
    plain = [
        m[torch.randperm(len(m), generator=generator)[: each * network.strict]] for m in members
    ]
    least = _ENOUGH if network.strict else each
    copies = [
        m[torch.randint(len(m), (max(least - len(some), 0),), generator=generator)]
        for m, some in zip(members, plain, strict=True)
    ]
    parts = [
        described(known.take(indices), varied=varied)
        for indices, varied in ((torch.cat(plain), False), (torch.cat(copies), True))
        if len(indices)
    ]
    targets, _, log_sizes, *descriptions = map(torch.cat, zip(*parts, strict=True))
    for view, values in zip(network.views, descriptions, strict=True):
        cast(View, view).fit(values, targets)
    network.log_size_range[0] = log_sizes.min() - math.log(1.5)
    network.log_size_range[1] = log_sizes.max() + math.log(1.5)

    return targets, descriptions


def _described(
    network: Network, vary: Vary, generator: Generator, examples: Examples, *, varied: bool
) -> list[Tensor]:
    """The targets, logits and log sizes, then what each view looks at."""
    results = []
    for indices in torch.arange(len(examples.targets)).split(32):
        part = vary(examples.take(indices), generator) if varied else examples.take(indices)
        clouds, signatures, targets = (values.to(network.temperature.device) for values in part)
        seen = network.embed(resampled(clouds, network.preprocessing.points), signatures)
        logits = network.logits(seen.embeddings)
        results.append((targets, logits, seen.log_sizes, *network.descriptions(seen)))
    return [torch.cat(column) for column in zip(*results, strict=True)]
