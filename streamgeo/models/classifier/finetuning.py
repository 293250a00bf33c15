"""Starting a training from a trained classifier."""

from collections.abc import Sequence
from copy import deepcopy
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn

from streamgeo.core.errors import InputError
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.classifier.network import Network
from streamgeo.models.files import load

_HOLD = 0.5


def checked_start(start: Any, **given: Any) -> Classifier:
    """Open the model `start`. The options `given` must be None, or agree with it."""
    if isinstance(start, str | PathLike):
        start = load(start, kinds=[Classifier.kind])
    network = start.module if isinstance(start, Classifier) else start
    if not isinstance(network, Network):
        raise InputError(
            f'start is a {type(network).__name__}, a model of another kind. Give "objects", '
            '"scenes", or a classifier from train_classifier or its path.'
        )
    own = {
        "preprocessing": start.preprocessing,
        "architecture": network.architecture,
        "settings": {**network.encoder.settings},
    }
    given["settings"] = given["settings"] and own["settings"] | dict(given["settings"])
    for name in (name for name, value in given.items() if value and value != own[name]):
        raise InputError(f"The starting model fixes {name}, as {own[name]!r}. Leave it out.")
    return start


@torch.no_grad()
def inherit(network: Network, classes: Sequence[str], start: Classifier) -> None:
    """Give `network` the weights of `start`, whose classes that are not in `classes` go unknown."""
    earlier = start.module
    assert isinstance(earlier, Network)
    network.encoder.load_state_dict(earlier.encoder.state_dict())
    network.neck.load_state_dict(earlier.neck.state_dict())
    network.temperature.copy_(earlier.temperature)
    names = [*start.classes, *[None] * earlier.unknowns]
    unknown = (number for number in range(len(classes), network.head.out_features))
    for row, name in enumerate(names):
        number = classes.index(name) if name in classes else next(unknown)
        network.head.weight[number] = earlier.head.weight[row]
        network.head.bias[number] = earlier.head.bias[row]
    # A few scenes' statistics would replace those of all that it has seen.
    for part in network.modules():
        if isinstance(part, nn.BatchNorm1d):
            part.eval()


class Tether:
    """Holds a network near the weights that it has now, where nothing can check its training."""

    def __init__(self, network: Network) -> None:
        self._start = deepcopy(network).eval()

    @torch.no_grad()
    def softened(self, wanted: Tensor, clouds: Tensor, signatures: Tensor) -> Tensor:
        """Mix the (B, classes + 1) `wanted` probabilities with the start's own."""
        logits = self._start.logits(self._start.embed(clouds, signatures).embeddings)
        return wanted.lerp(logits.softmax(dim=1), _HOLD)

    @torch.no_grad()
    def pull_back(self, network: Network) -> None:
        """Move the trained weights part of the way back to the start's."""
        for weight, start in zip(network.parameters(), self._start.parameters(), strict=True):
            weight.lerp_(start, _HOLD)
