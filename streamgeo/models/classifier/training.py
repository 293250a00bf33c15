"""Training a classifier."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import check_seed, seeded, torch_generator
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.learning.checkpoints import Checkpoint
from streamgeo.learning.fitting import check_limits, fit, refresh_batch_norms
from streamgeo.learning.muon import optimizers_for
from streamgeo.models.classifier.augmentation import Augmentation, resampled
from streamgeo.models.classifier.calibration import calibrate, learn_classes
from streamgeo.models.classifier.examples import Examples, gather, held_out
from streamgeo.models.classifier.finetuning import Tether, checked_start, inherit
from streamgeo.models.classifier.inputs import Batch, Preprocessing
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.classifier.network import Network

_RATE, _FINE_RATE = 5e-3, 5e-4
_DROPOUT = 0.3
# A class with four times the frames is drawn twice as often.
_BALANCE = 0.5


def train_classifier(
    frames: Iterable[Frame],
    labels: Iterable[Any],
    groups: Iterable[Hashable] | None = None,
    *,
    start: Classifier | disk.PathLike | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    batch: int = 32,
    validation: float = 0.15,
    keep: float | None = None,
    strict: bool | None = None,
    preprocessing: Preprocessing | None = None,
    augmentation: Augmentation | None = None,
    architecture: str | None = None,
    settings: Mapping[str, Any] | None = None,
    checkpoint: disk.PathLike | None = None,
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
        start: A classifier to fine-tune, its path, "objects" or "scenes". The new model has its
            design and preprocessing, and the classes of `labels`.
        steps: Batches to train on. By default 150 a class, or fewer for few frames.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
        batch: Examples in a step.
        validation: Fraction held out, to calibrate the probabilities and to measure accuracy.
        keep: Fraction of familiar frames that the novelty check is to accept. By default 0.97,
            or 0.99 if it is not `strict`.
        strict: Judge that by surface and proportions too. False forgives a change of sensor.
            By default True, or as in `start`.
        architecture: "compact", the default, "aligned", "pointnet", "pointnet++" or "dgcnn".
        settings: The architecture's options, such as `width`.
        checkpoint: A file for the run's state. The same call resumes from it.
    """
    steps, limit = check_limits(steps, seconds)
    batch = options.integer("batch", batch, least=2, most=4096)
    validation = options.number("validation", validation, least=0, most=0.5)
    seed, device = check_seed(seed), resolve_device(device)
    earlier, origin, tether = None, None, None
    if start is not None:
        design = {
            "preprocessing": preprocessing,
            "architecture": architecture,
            "settings": settings,
        }
        origin = checked_start(start, **design)
        earlier = cast(Network, origin.module)
        preprocessing, architecture = origin.preprocessing, earlier.architecture
        settings = earlier.encoder.settings
    architecture = "compact" if architecture is None else architecture
    strict = (earlier is None or earlier.strict) if strict is None else strict
    keep = (0.97 if strict else 0.99) if keep is None else keep
    keep = options.number("keep", keep, least=0.5, most=1)
    preprocessing = _given("preprocessing", preprocessing, Preprocessing)
    augmentation = _given("augmentation", augmentation, Augmentation)

    def build(classes: int, unknowns: int = 1) -> Network:
        with seeded(seed):
            return Network(classes, preprocessing, architecture, settings or {}, strict, unknowns)

    build(2)  # so that a bad setting is refused before the frames are read

    examples, sources, classes, skipped, chain = gather(frames, labels, groups, preprocessing)
    held = held_out(examples.targets.tolist(), sources, validation, torch_generator(seed))
    training, checking = examples.take(~held), examples.take(held)
    if origin is None or earlier is None:
        network = build(len(classes)).to(device)
    else:
        dropped = len(set(origin.classes) - set(classes))
        network = build(len(classes), earlier.unknowns + dropped).to(device)
        inherit(network, classes, origin)
        # One take shows a few things many times, and the network would forget all others for them.
        if not held.any() and set(classes) <= set(origin.classes):
            tether = Tether(network)
    steps = steps or min(150 * len(classes), 300 + len(training.targets))
    turn = 3 if not preprocessing.up else 2 if network.encoder.needs_turns else 0
    # With its surroundings, a cloud is already turned to face its sensor.
    around = preprocessing.surroundings
    vary = partial(augmentation.varied, turn=0 if around else turn, surroundings=around)

    draw = training.sampler(_BALANCE)

    def loss(step: int) -> Tensor:
        generator = torch_generator(seed, step)
        clouds, signatures, targets = vary(training.take(draw(batch, generator)), generator)
        clouds, fractions = augmentation.mixed(clouds, generator)
        wanted = one_hot(targets, len(classes) + 1).float()
        wanted = wanted.lerp(wanted.roll(1, 0), fractions).to(device)
        clouds = resampled(clouds.to(device), preprocessing.points)
        signatures = signatures.to(device)
        wanted = tether.softened(wanted, clouds, signatures) if tether else wanted
        embeddings = network.embed(clouds, signatures).embeddings
        kept = torch.rand(embeddings.shape, generator=generator).to(device) > _DROPOUT
        logits = network.logits(embeddings * kept / (1 - _DROPOUT))
        return cross_entropy(logits, wanted, label_smoothing=0.02 if tether else 0.1)

    run: tuple[Any, ...] = (
        *training,
        steps,
        limit,
        batch,
        seed,
        strict,
        architecture,
        network.encoder.settings,
    )
    run += () if earlier is None else (earlier.head.weight.detach(),)
    saved = checkpoint and Checkpoint(checkpoint, network, *run, preprocessing, augmentation)
    optimizers = optimizers_for(network, _RATE if earlier is None else _FINE_RATE)
    taken = fit(optimizers, loss, steps, seconds=limit, checkpoint=saved or None)
    refresh_batch_norms(network, loss, taken)
    if tether:
        tether.pull_back(network)
    independent = len(set(compress(sources, held)))
    calibrate(network.eval(), training, checking, independent, keep, vary)
    model = Classifier(network, classes, preprocessing=preprocessing)
    report = {
        "steps": taken,
        "trained_on": len(training.targets),
        "skipped": skipped,
        **_measured(model, checking, device),
    }
    if strict:
        # The held-out examples have set the limit, and can now fill gaps among the others.
        learn_classes(network, examples, vary)
    if earlier is not None:
        sizes = torch.cat([network.log_size_range, earlier.log_size_range.to(device)])
        network.log_size_range.copy_(torch.stack(sizes.aminmax()))
    return Classifier(
        network.cpu(), classes, preprocessing=preprocessing, report=report, chain=chain
    )


def _given(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind | None):
        raise InputError(f"{name} must be a models.{kind.__name__}, not {value!r}.")
    return value or kind()


def _measured(model: Classifier, examples: Examples, device: torch.device) -> dict[str, Any]:
    """Accuracy, with unknown as wrong, and counts by true class and answer, with unknown last."""
    count, points = len(examples.targets), model.preprocessing.points
    if count == 0:
        return {"validated_on": 0, "accuracy": None, "confusion": None}
    clouds, signatures = examples.clouds[:, :points].to(device), examples.signatures.to(device)
    clouds = clouds - clouds.mean(dim=1, keepdim=True)
    answers = model.predict_batch(Batch(clouds, signatures, torch.full((count,), points)))
    names = [*model.classes, None]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (examples.targets.tolist(), [names.index(a.label) for a in answers]), 1)
    accuracy = float(confusion.trace() / count)
    return {"validated_on": count, "accuracy": accuracy, "confusion": confusion.tolist()}
