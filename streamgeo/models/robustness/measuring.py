"""Running the attacks and the defences on labelled frames."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from streamgeo import graph
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.progress import shown
from streamgeo.core.seeds import torch_generator
from streamgeo.denoise.api import denoise
from streamgeo.models.classifier.examples import labelled
from streamgeo.models.classifier.inputs import prepare
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.robustness.attack import Attack, band_slice, basis_of, radius_of
from streamgeo.models.robustness.report import Band, Defended, Perturbation, Robustness, Trial
from streamgeo.models.robustness.universal import Universal

Defence = Callable[[Frame], Frame]

DEFENCES: Mapping[str, Defence] = MappingProxyType(
    {"denoise": denoise, "low-pass": lambda frame: graph.graph_filter(frame, graph.low_pass(0.5))}
)

# Each cloud has a dense basis.
MAX_POINTS = 4096

_BANDS = tuple(pairwise((0.0, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0)))
_BATCH = 8


def robustness_report(
    model: Classifier,
    frames: Iterable[Frame],
    labels: Iterable[Any],
    *,
    targeted: bool = False,
    attack: Attack | None = None,
    defences: Mapping[str, Defence] = DEFENCES,
    universal: Universal | None = None,
    seed: int = 0,
) -> Robustness:
    """Measure how little the points of `frames` need move for `model` to mislabel them.

    Args:
        labels: The true class of each frame. Use frames that the model was not trained on.
        targeted: Aim for one other class, drawn by `seed` for each frame, and not for any.
        defences: Functions from a frame to a frame, by name, to try in front of the model.
        universal: Also fit one change of spectrum to the first frames, and carry it to the others.
    """
    attack = Attack() if attack is None else attack
    _check(model, attack, defences)
    options.flag("targeted", targeted)
    if not isinstance(universal, Universal | None):
        raise InputError(f"universal must be a models.Universal(), not {universal!r}.")
    generator = torch_generator(seed)
    given, indices, clouds, truths, classes = _correctly_labelled(model, frames, labels)
    numbers = torch.tensor([classes.index(truth) for truth in truths])
    offsets = torch.randint(1, len(classes), numbers.shape, generator=generator)
    targets = (numbers + offsets) % len(classes)
    perturbation = None
    if universal is not None:
        perturbation = _perturbation(universal, model, clouds, numbers, classes, generator)

    attacked: list[Tensor] = []
    without: list[list[str | None]] = []
    energies = []
    parts = torch.arange(len(indices)).split(_BATCH)
    for part in shown(parts, "Testing"):
        some = [clouds[n] for n in part]
        bases, device = [basis_of(cloud) for cloud in some], some[0].device
        aims = targets[part].to(device) if targeted else None
        results = attack.run(model, some, bases, numbers[part].to(device), aims)
        for cloud, basis, result in zip(some, bases, results, strict=True):
            bands = [basis[:, band_slice(band, len(cloud))] for band in _BANDS]
            without.append(_answers(model, [cloud - b @ (b.T @ cloud) for b in bands]))
            energies.append([float((b.T @ (result - cloud)).square().sum()) for b in bands])
        attacked += results

    def accuracy(answers: Iterable[str | None]) -> float:
        return sum(a == truth for a, truth in zip(answers, truths, strict=True)) / len(truths)

    answers = _answers(model, attacked)
    reached = torch.tensor([-1 if answer is None else classes.index(answer) for answer in answers])
    succeeded = reached == targets if targeted else (reached != numbers) & (reached >= 0)
    fractions = torch.nn.functional.normalize(torch.tensor(energies)[succeeded], p=1, dim=1).mean(0)
    columns = zip(_BANDS, zip(*without, strict=True), fractions.nan_to_num().tolist(), strict=True)
    return Robustness(
        given,
        tuple(indices),
        tuple(map(Frame, attacked)),
        tuple(answers),
        succeeded,
        torch.tensor(list(map(_distortion, clouds, attacked))),
        tuple(Band(*band, accuracy(column), fraction) for band, column, fraction in columns),
        {
            name: Defended(*(accuracy(_answers(model, x, defence)) for x in (clouds, attacked)))
            for name, defence in {"none": lambda frame: frame, **defences}.items()
        },
        perturbation,
    )


def _perturbation(
    universal: Universal,
    model: Classifier,
    clouds: list[Tensor],
    truths: Tensor,
    classes: tuple[str, ...],
    generator: torch.Generator,
) -> Perturbation:
    def trial(first: int, results: list[tuple[Tensor, float]]) -> Trial:
        moved, errors = [cloud for cloud, _ in results], [error for _, error in results]
        answers = zip(_answers(model, moved), truths[first:], strict=False)
        fooled = [answer not in (None, classes[truth]) for answer, truth in answers]
        columns = fooled, list(map(_distortion, clouds[first:], moved)), errors
        return Trial(
            tuple(map(Frame, moved)), *(float(torch.tensor(x).float().mean()) for x in columns)
        )

    def carried(change: Tensor) -> Trial:
        others = shown(clouds[count:], "Carrying")
        return trial(count, [universal.carry(cloud, change) for cloud in others])

    count = universal.fitted
    change, fitted = universal.fit(model, clouds[:count], truths[:count])
    shuffled = change[torch.randperm(len(change), generator=generator)]
    return Perturbation(change, trial(0, fitted), carried(change), carried(shuffled))


def _check(model: Classifier, attack: Attack, defences: Mapping[str, Defence]) -> None:
    if not isinstance(model, Classifier):
        raise InputError(
            f"model must be a models.Classifier, not {type(model).__name__}. Open a file with "
            "models.load, or wrap a torch module in models.Classifier."
        )
    options.integer("The model's number of points", model.preprocessing.points, most=MAX_POINTS)
    if not isinstance(attack, Attack):
        raise InputError(f"attack must be a models.Attack, not {attack!r}.")
    if not isinstance(defences, Mapping) or not all(map(callable, defences.values())):
        raise InputError(f"defences must map names to functions of a frame, not {defences!r}.")


def _correctly_labelled(
    model: Classifier, frames: Iterable[Frame], labels: Iterable[Any]
) -> tuple[int, list[int], list[Tensor], list[str], tuple[str, ...]]:
    """The count of frames; the places, samples and labels of the right ones; and the classes."""
    given, indices, clouds, truths = 0, [], [], []
    for given, (frame, name, _) in enumerate(labelled(frames, labels), start=1):
        if model.preprocessing.attrs:
            raise InputError("Only points can be attacked. Give a model that takes no attrs.")
        batch = prepare(frame, model.preprocessing)
        cloud = batch.clouds[0, : int(batch.distinct)]
        answer = model.predict(Frame(cloud))
        if name is not None and answer.label == options.choice("A label", name, answer.classes):
            indices.append(given - 1)
            clouds.append(cloud)
            truths.append(name)
    if not indices:
        raise InputError(
            f"The model labels none of the {given} frames correctly, so there is nothing to test. "
            "Check that they are prepared as in training."
        )
    return given, indices, clouds, truths, answer.classes


def _answers(
    model: Classifier, clouds: Sequence[Tensor], defence: Defence = lambda frame: frame
) -> list[str | None]:
    return [model.predict(defence(Frame(cloud))).label for cloud in clouds]


def _distortion(cloud: Tensor, moved: Tensor) -> float:
    return float((moved - cloud).square().sum(dim=1).mean().sqrt() / radius_of(cloud))
