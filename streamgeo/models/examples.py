"""Labelled clouds for training: gathering, splitting and varying them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.kernels.clouds import even_rows
from streamgeo.models.inputs import Preprocessing, prepare


class Examples(NamedTuple):
    """(N, P, 3) clouds and (N, S) signatures as in a `Batch`, and (N,) class numbers."""

    clouds: Tensor
    signatures: Tensor
    targets: Tensor

    def take(self, rows: Tensor) -> "Examples":
        return Examples(*(values[rows] for values in self))

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(values.to(device) for values in self))


def gather(
    frames: Iterable[Frame], targets: Sequence[int], settings: Preprocessing
) -> tuple[Examples, list[int]]:
    """The frames that are not too small or thin to classify, and their positions in `frames`."""
    clouds, signatures, kept, count = [], [], [], 0
    for count, frame in enumerate(frames, start=1):
        if count > len(targets):
            raise InputError(
                f"There are more frames than the {len(targets)} labels. Give one each."
            )
        if not isinstance(frame, Frame):
            raise InputError(
                f"frames[{count - 1}] is a {type(frame).__name__}. Wrap points in sg.Frame(points)."
            )
        batch = prepare(frame, settings)
        if batch.usable(settings.min_points):
            clouds.append(batch.clouds.cpu())
            signatures.append(batch.signatures.cpu())
            kept.append(count - 1)
    if count < len(targets):
        raise InputError(f"There are {count} frames but {len(targets)} labels. Give one each.")
    if not kept:
        raise InputError(f"No frame has the {settings.min_points} points that training needs.")
    return Examples(torch.cat(clouds), torch.cat(signatures), torch.tensor(targets)[kept]), kept


def held_out(
    targets: Sequence[int], groups: Sequence[Hashable], share: float, generator: Generator
) -> Tensor:
    """(N,) mask of whole groups with about `share` of each class, and never over half of one."""
    members: dict[Hashable, Counter[int]] = {}
    for target, group in zip(targets, groups, strict=True):
        members.setdefault(group, Counter())[target] += 1
    totals, names = Counter(targets), list(members)
    held: Counter[int] = Counter()
    chosen = set()
    for number in torch.randperm(len(names), generator=generator).tolist():
        counts = members[names[number]]
        wanted = any(held[target] < share * totals[target] for target in counts)
        if wanted and all(2 * (held[target] + n) <= totals[target] for target, n in counts.items()):
            chosen.add(names[number])
            held += counts
    return torch.tensor([group in chosen for group in groups])


def varied(examples: Examples, generator: Generator) -> Examples:
    """The examples mirrored, stretched, tilted and resampled, and some without a signature."""
    clouds, signatures, targets = examples
    count, points, _ = clouds.shape
    maps = torch.eye(3) + 0.04 * torch.randn(count, 3, 3, generator=generator)
    maps[:, 0] *= torch.randint(2, (count, 1), generator=generator) * 2 - 1
    scales = (0.06 * torch.randn(count, 1, generator=generator)).exp()
    order = torch.randperm(points, generator=generator)
    flat = (clouds[:, order] @ (maps * scales[..., None])).flatten(0, 1)
    numbers = torch.arange(count, dtype=torch.int32).repeat_interleave(points)
    rows, _ = even_rows(flat, numbers, count, points, points)
    # A signature jumps when a gap opens or closes, so the network must not depend on it alone.
    present = torch.rand(count, 1, generator=generator) > 0.3
    return Examples(flat[rows], signatures * scales * present, targets)
