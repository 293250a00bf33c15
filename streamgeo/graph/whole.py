"""What a method asks of a whole cloud, so that it gets the same answer on each tile of it.

On an ordinary frame each function here gives the plain answer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.results import Depends, Result
from streamgeo.kernels.sampling import stratified_indices

Fact = TypeVar("Fact")

# The samples whose surroundings are in the first part that a method is given.
SAMPLE_SIZES = METRIC_SAMPLE, NOISE_SAMPLE = 256, 2048


class Part(NamedTuple):
    """Says that a frame is the (M,) rising `indices` of a cloud of `total` points.

    Attributes:
        own: (M,) mask of the points whose results will be kept.
        facts: By name, what is settled for every part.
    """

    total: int
    indices: Tensor
    own: Tensor
    facts: dict[str, Any]


PART = Result("part_of_cloud", Part, Depends.NOTHING, saved=False)


def whole_count(frame: Frame) -> int:
    """Count the points of the whole cloud."""
    part = frame.result(PART)
    return len(frame) if part is None else part.total


def whole_sample(frame: Frame, n: int) -> Tensor:
    """Find the frame's rows that are among the whole cloud's `stratified_indices` of `n`."""
    if (part := frame.result(PART)) is None:
        return stratified_indices(len(frame), n, frame.device)
    sample = settled(frame, f"sample {n}", lambda: stratified_indices(part.total, n, frame.device))
    places = torch.searchsorted(sample, part.indices).clamp_(max=len(sample) - 1)
    return (sample[places] == part.indices).nonzero()[:, 0]


def settled(frame: Frame, name: str, measure: Callable[[], Fact]) -> Fact:
    """Call `measure` on the first part of a cloud, and give its answer on the later ones too."""
    if (part := frame.result(PART)) is None:
        return measure()
    if name not in part.facts:
        part.facts[name] = measure()
    return part.facts[name]


def own_rows(frame: Frame) -> Tensor | slice:
    """Pick the frame's points that count toward a mean over the whole cloud."""
    part = frame.result(PART)
    return slice(None) if part is None else part.own
