"""Labelled clouds for training: gathering, splitting and drawing them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.progress import shown
from streamgeo.learning.preparation import Steps, Witness
from streamgeo.models.classifier.inputs import Batch, Preprocessing, prepare

_END = object()


class Examples(NamedTuple):
    """(N, P, 3) clouds and (N, S) signatures as in a `Batch`, and (N,) class numbers."""

    clouds: Tensor
    signatures: Tensor
    targets: Tensor

    def take(self, indices: Tensor) -> "Examples":
        """Select examples by (M,) indices or an (N,) mask."""
        return Examples(*(values[indices] for values in self))

    def sampler(self, balance: float) -> Callable[[int, Generator], Tensor]:
        """Make a function that draws indices: at a `balance` of 1 by class, and at 0 by example."""
        bounds = (self.targets.bincount()[self.targets].double() ** -balance).cumsum(dim=0)

        def draw(size: int, generator: Generator) -> Tensor:
            chances = torch.rand(size, generator=generator, dtype=torch.float64)
            return torch.searchsorted(bounds, chances * bounds[-1])

        return draw


class Gathered(NamedTuple):
    """The examples with the group of each, the classes, and how many frames were too small.

    `chain` has the steps that prepared the frames, if all had the same.
    """

    examples: Examples
    groups: list[Hashable]
    classes: list[str]
    skipped: int
    chain: Steps | None


def gather(
    frames: Iterable[Frame],
    labels: Iterable[Any],
    groups: Iterable[Hashable] | None,
    settings: Preprocessing,
) -> Gathered:
    """Sample the frames. Unknown, the label None, gets the number after the last class's."""
    if isinstance(labels, Sized):
        _classes(map(_name, labels))
    # Twice the points that the network sees, so that each step can take another sample of them.
    roomy = replace(settings, points=min(2 * settings.points, settings.candidates, 16384))
    parts, names, kept, witness = [], [], [], Witness()
    for frame, name, group in labelled(frames, labels, groups):
        names.append(name)
        batch = prepare(witness(frame), roomy)
        if batch.usable(settings.min_points):
            parts.append(Batch(*(values.cpu() for values in batch)))
            kept.append((name, group))

    classes, present = _classes(names), {name for name, _ in kept}
    for name in (name for name in classes if name not in present):
        raise InputError(
            f"The class {name!r} is empty: none of its frames has {settings.min_points} points off "
            "one line. Add frames of it, or leave it out."
        )
    numbers = {name: number for number, name in enumerate([*classes, None])}
    examples = Examples(*Batch.joined(parts)[:2], torch.tensor([numbers[n] for n, _ in kept]))
    sources, skipped = [group for _, group in kept], len(names) - len(kept)
    return Gathered(examples, sources, classes, skipped, witness.chain)


def labelled(
    frames: Iterable[Frame], labels: Iterable[Any], groups: Iterable[Hashable] | None = None
) -> Iterator[tuple[Frame, str | None, Hashable]]:
    """Yield each frame with its label as text and its group, by default its index."""
    given = {"frames": frames, "labels": labels, "groups": count() if groups is None else groups}
    for name, values in given.items():
        if not isinstance(values, Iterable) or isinstance(values, str):
            raise InputError(
                f"{name} must be a list or an iterator, not {values!r}. For a stream, use "
                "sg.iterate(stream)."
            )
    total = len(labels) if isinstance(labels, Sized) else None
    for name, values in given.items():
        if isinstance(values, Sized) and total not in (None, len(values)):
            raise InputError(f"There are {len(values)} {name} but {total} labels. Give one each.")
    names, sources, done = iter(labels), iter(given["groups"]), 0
    for frame in shown(frames, "Sampling", total):
        label, group = next(names, _END), next(sources, _END)
        if label is _END or group is _END:
            short = "labels" if label is _END else "groups"
            raise InputError(f"There are more frames than the {done} {short}. Give one each.")
        if not isinstance(frame, Frame):
            raise InputError(
                f"frames[{done}] is a {type(frame).__name__}. Wrap points in sg.Frame(points)."
            )
        yield frame, _name(label), _plain(group)
        done += 1
    if next(names, _END) is not _END:
        raise InputError(f"There are {done} frames but {total or 'more'} labels. Give one each.")
    if groups is not None and next(sources, _END) is not _END:
        raise InputError(f"There are {done} frames but more groups. Give one each.")


def _name(label: Any) -> str | None:
    return None if label is None else str(_plain(label))


def _plain(value: Any) -> Any:
    # Elements of a tensor print and hash as tensors, not as the numbers that they hold.
    return value.item() if isinstance(value, Tensor | np.generic) else value


def _classes(names: Iterable[str | None]) -> list[str]:
    different = dict.fromkeys(names)
    classes = [name for name in different if name is not None]
    if len(different) < 2:
        raise InputError(
            f"Training needs two classes or more, or one and counter-examples, but the labels name "
            f"only {classes}."
        )
    return classes


def held_out(
    targets: Sequence[int], groups: Sequence[Hashable], fraction: float, generator: Generator
) -> Tensor:
    """Mask (N,) whole groups with about `fraction` of each class, and never over half of one."""
    members: dict[Hashable, Counter[int]] = {}
    for target, group in zip(targets, groups, strict=True):
        members.setdefault(group, Counter())[target] += 1
    totals, names = Counter(targets), list(members)
    held: Counter[int] = Counter()
    chosen = set()
    for number in torch.randperm(len(names), generator=generator).tolist():
        counts = members[names[number]]
        wanted = any(held[target] < fraction * totals[target] for target in counts)
        if wanted and all(2 * (held[target] + n) <= totals[target] for target, n in counts.items()):
            chosen.add(names[number])
            held += counts
    return torch.tensor([group in chosen for group in groups])
