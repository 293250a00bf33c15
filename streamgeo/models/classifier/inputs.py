"""From frames to a network's input, the same way in training as in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import topology
from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.geometry.placement import levelling
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.topology.pooling import frame_signature


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How a cloud is cut down to a fixed size. A model's file holds it.

    Attributes:
        points: Size of the farthest-point sample that the network sees.
        candidates: Points among which that sample is taken, which bounds its cost.
        min_points: A cloud with fewer distinct points is unknown.
        signature: Whether the network also gets the persistence signature.
        size: Whether it sees the size in metres. If not, any unit and scale give one answer.
        up: Whether it sees which way is up. If not, a cloud may lie in any way.
    """

    points: int = 512
    candidates: int = 4096
    min_points: int = 10
    signature: bool = True
    size: bool = True
    up: bool = True

    def __post_init__(self) -> None:
        points = options.integer("points", self.points, least=16, most=16384)
        vars(self).update(
            points=points,
            candidates=options.integer("candidates", self.candidates, least=points, most=2**16),
            min_points=options.integer("min_points", self.min_points, least=3, most=points),
        )
        for name in ("signature", "size", "up"):
            vars(self)[name] = options.flag(name, vars(self)[name])

    @property
    def signature_length(self) -> int:
        return topology.SIGNATURE_LENGTH if self.signature else 0


class Batch(NamedTuple):
    """A network's input for B clouds.

    Attributes:
        clouds: (B, P, 3) float32 in metres about their means, with z up. Every prefix is an even
            sample, and a cloud of fewer than P points repeats them.
        signatures: (B, S) in metres; S is 0 if the preprocessing leaves them out.
        distinct: (B,) how many of each cloud's points differ.
    """

    clouds: Tensor
    signatures: Tensor
    distinct: Tensor

    @staticmethod
    def joined(parts: Sequence["Batch"]) -> "Batch":
        """Concatenate batches, on the device of the first."""
        if len(parts) == 1:
            return parts[0]
        columns, device = zip(*parts, strict=True), parts[0].clouds.device
        return Batch(*(torch.cat([part.to(device) for part in column]) for column in columns))

    def usable(self, min_points: int) -> Tensor:
        """Mask (B,), on the CPU, the clouds that have enough points, not all on one line."""
        # Outliers are picked first, so the last points describe the cloud itself.
        last = self.clouds[:, -16:].cpu().double()
        spread = torch.linalg.svdvals(last - last[:, :1])
        return (self.distinct.cpu() >= min_points) & (spread[:, 1] > 1e-4 * spread[:, 0])


def prepare(frame: Frame, settings: Preprocessing, objects: int | None = None) -> Batch:
    """Sample a frame as a batch of one, or of its first `objects` objects."""
    if len(frame) == 0:
        frame = Frame(frame.points.new_zeros(1, 3))
    groups = None if objects is None else frame.attrs["object"].int()
    indices, distinct = grouped_farthest_points(
        frame.points, groups, objects or 1, settings.points, settings.candidates
    )
    clouds = frame.points[indices]
    clouds = (clouds - clouds.mean(dim=1, keepdim=True)).float()
    signatures = clouds.new_zeros(len(clouds), settings.signature_length)
    if settings.signature and groups is None:
        signatures[0] = frame_signature(frame)
    elif settings.signature:
        for part in frame.objects:
            signatures[part.attrs["object"][0]] = frame_signature(part)
    level = levelling(frame.sensor.up).to(frame.device, non_blocking=True)
    return Batch(clouds @ level, signatures, distinct)
