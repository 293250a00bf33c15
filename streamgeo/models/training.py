"""Training a classifier, and setting when it answers unknown."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.models.classifier import Classifier
from streamgeo.models.examples import Examples, gather, held_out, varied
from streamgeo.models.fitting import fit, shown
from streamgeo.models.inputs import Batch, Preprocessing
from streamgeo.models.network import Network

_BATCH = 32


def train_classifier(
    frames: Iterable[Frame],
    labels: Iterable[Any],
    groups: Iterable[Hashable] | None = None,
    *,
    steps: int = 600,
    validation: float = 0.15,
    keep: float = 0.99,
    preprocessing: Preprocessing | None = None,
    architecture: str = "compact",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Classifier:
    """Train a model for `ops.classify`. Its `report` has the results on the validation split.

    Args:
        frames: Read once, and only a small sample of each is kept, so a generator will do. Those
            too small to classify are skipped.
        labels: A class name for each frame, or None for an example of what should be unknown.
        groups: For each frame, the recording or the like that it came from. A group stays on
            one side of the validation split.
        steps: Batches of 32 to train on, drawn equally from the classes.
        validation: Share held out, to calibrate the probabilities and to measure accuracy.
        keep: Share of familiar frames that are not to be turned away as unlike the training set.
        settings: The architecture's options; for "compact", `centres` and `width`.
    """
    steps, seed = options.integer("steps", steps), options.integer("seed", seed, least=0)
    validation = options.number("validation", validation, least=0, most=0.5)
    keep = options.number("keep", keep, least=0.5, most=1)
    preprocessing, device = preprocessing or Preprocessing(), resolve_device(device)
    names = [None if label is None else str(label) for label in _plain(labels)]
    sources = list(range(len(names))) if groups is None else _plain(groups)
    if len(sources) != len(names):
        raise InputError(f"There are {len(sources)} groups but {len(names)} labels. Give one each.")
    classes = [name for name in dict.fromkeys(names) if name is not None]
    if len(classes) < 2:
        raise InputError(f"Training needs two classes or more, but the labels name only {classes}.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = Network(len(classes), preprocessing, architecture, settings or {}).to(device)

    numbers = {name: number for number, name in enumerate([*classes, None])}
    targets = [numbers[name] for name in names]
    examples, kept = gather(shown(frames, "Sampling", len(names)), targets, preprocessing)
    for number in sorted(set(range(len(classes))) - {targets[row] for row in kept}):
        raise InputError(
            f"The class {classes[number]!r} is empty: none of its frames has "
            f"{preprocessing.min_points} points off one line. Add frames of it, or leave it out."
        )
    generator = Generator().manual_seed(seed)
    held = held_out([targets[r] for r in kept], [sources[r] for r in kept], validation, generator)
    training, checking = examples.take(~held), examples.take(held)

    _fit(network, training, steps, generator, device)
    _calibrate(network.eval(), training, checking, keep, generator, device)
    model = Classifier(network, classes, preprocessing=preprocessing)
    model.report = {
        "trained_on": len(training.targets),
        "skipped": len(names) - len(kept),
        **_measured(model, checking.to(device)),
    }
    network.cpu()
    return model


def _plain(values: Iterable[Any]) -> list[Any]:
    # Elements of a tensor print and hash as tensors, not as the numbers that they hold.
    return [value.item() if isinstance(value, Tensor | np.generic) else value for value in values]


def _drawn(examples: Examples, count: int, generator: Generator) -> Tensor:
    """(count,) rows, with each class as likely as any other."""
    weights = 1 / examples.targets.bincount()[examples.targets]
    return torch.multinomial(weights, count, replacement=True, generator=generator)


def _fit(
    network: Network, examples: Examples, steps: int, generator: Generator, device: torch.device
) -> None:
    batches = _drawn(examples, steps * _BATCH, generator).view(steps, _BATCH)

    def loss(step: int) -> Tensor:
        clouds, signatures, targets = varied(examples.take(batches[step]), generator).to(device)
        logits = network.head(network.embed(clouds, signatures)[0])
        return cross_entropy(logits, targets, label_smoothing=0.05)

    fit([torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=0.05, fused=True)], loss, steps)


@torch.no_grad()
def _calibrate(
    network: Network,
    training: Examples,
    checking: Examples,
    keep: float,
    generator: Generator,
    device: torch.device,
) -> None:
    """Set the temperature, and how far from its classes and sizes the network still answers."""
    unknown = len(network.class_means)

    def embedded(examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        count = min(max(len(examples.targets), 1024, 32 * unknown), 8192)
        rows = _drawn(examples, count, generator)
        parts = [varied(examples.take(part), generator).to(device) for part in rows.split(_BATCH)]
        results = [(*network.embed(part.clouds, part.signatures), part.targets) for part in parts]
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


def _measured(model: Classifier, examples: Examples) -> dict[str, Any]:
    """Accuracy, with unknown as wrong, and counts by true class and answer, with unknown last."""
    count, points, _ = examples.clouds.shape
    if count == 0:
        return {"validated_on": 0, "accuracy": None, "confusion": None}
    answers = model.predict_batch(Batch(*examples[:2], torch.full((count,), points)))
    names = [*model.classes, None]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (examples.targets.tolist(), [names.index(a.label) for a in answers]), 1)
    accuracy = float(confusion.trace() / count)
    return {"validated_on": count, "accuracy": accuracy, "confusion": confusion.tolist()}
