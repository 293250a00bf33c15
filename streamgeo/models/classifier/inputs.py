"""From frames to a network's input, the same way in training as in use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import topology
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import OBJECT_SURROUNDINGS, SURROUNDINGS
from streamgeo.geometry.placement import levelling
from streamgeo.geometry.splitting.surroundings import HAS_VIEW, facing_sensor
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.models.classifier import context
from streamgeo.topology.pooling import SIGNATURE_VERSION, geodesic_signature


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
        surroundings: Whether it also gets what `split_objects` measured around an object: its
            height above the ground, its range, and what hides it.
        attrs: For a torch module of your own, attributes that follow each point's coordinates.
        signature_version: 1 in the files whose signature followed the order of the rows.
    """

    points: int = 512
    candidates: int = 4096
    min_points: int = 10
    signature: bool = True
    size: bool = True
    up: bool = True
    surroundings: bool = False
    attrs: Sequence[str] = ()
    signature_version: int = SIGNATURE_VERSION

    def __post_init__(self) -> None:
        points = options.integer("points", self.points, least=16, most=16384)
        vars(self).update(
            points=points,
            attrs=options.names(self.attrs),
            candidates=options.integer("candidates", self.candidates, least=points, most=2**16),
            min_points=options.integer("min_points", self.min_points, least=3, most=points),
        )
        for name in ("signature", "size", "up", "surroundings"):
            vars(self)[name] = options.flag(name, vars(self)[name])
        options.choice("signature_version", self.signature_version, (1, SIGNATURE_VERSION))
        if self.surroundings and not (self.size and self.up):
            raise InputError(
                "surroundings are level and in metres. Leave size and up on with them."
            )

    @property
    def signature_length(self) -> int:
        return topology.SIGNATURE_LENGTH if self.signature else 0

    @property
    def side_length(self) -> int:
        """How many values go with a cloud: its signature's, and then its surroundings'."""
        return self.signature_length + context.WIDTH * self.surroundings


class Batch(NamedTuple):
    """A network's input for B clouds.

    Attributes:
        clouds: (B, P, 3) float32 in metres about their means, with z up. Every prefix is an even
            sample, and a cloud of fewer than P points repeats them. Any `attrs` are more columns.
        signatures: (B, S) each signature in metres and then the surroundings, if they are wanted.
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
        last = self.clouds[:, -16:, :3].cpu().double()
        x, y, z = (last - last[:, :1]).unbind(dim=2)
        xx, yy, zz, xy, xz, yz = torch.stack([x * x, y * y, z * z, x * y, x * z, y * z]).sum(dim=2)
        # Near a line, this is the product of the two largest variances.
        breadth = xx * (yy + zz) + yy * zz - xy * xy - xz * xz - yz * yz
        return (self.distinct.cpu() >= min_points) & (breadth > 1e-8 * (xx + yy + zz) ** 2)


def prepare(frame: Frame, settings: Preprocessing, objects: int | None = None) -> Batch:
    """Sample a frame as a batch of one, or of its first `objects` objects."""
    is_empty = len(frame) == 0
    # An empty frame may lack an attribute. A batch still needs its column.
    present = [name for name in settings.attrs if name in frame.attrs or not is_empty]
    columns = attr_columns(frame, present)
    if is_empty:
        width = sum(column.shape[1] for column in columns) + len(settings.attrs) - len(present)
        columns = [torch.zeros(1, width, device=frame.device)] if width else []
        frame = Frame(frame.points.new_zeros(1, 3))
    groups = None if objects is None else frame.attrs["object"].int()
    indices, distinct = grouped_farthest_points(
        frame.points, groups, objects or 1, settings.points, settings.candidates
    )
    clouds = frame.points.index_select(0, indices.flatten()).view(*indices.shape, 3)
    # Each coordinate lies apart in memory, which makes all the later steps over them quicker.
    clouds = clouds.mT.contiguous().mT
    middles = clouds.mean(dim=1, keepdim=True)
    turns = levelling(frame.sensor.up).to(frame.device, non_blocking=True)
    clouds = (clouds - middles).float()
    signatures = clouds.new_zeros(len(clouds), settings.side_length)
    if settings.signature:
        for part in [frame] if groups is None else frame.objects:
            row = 0 if groups is None else part.attrs["object"][0]
            signature = geodesic_signature(part, settings.signature_version)
            signatures[row, : settings.signature_length] = signature
    around = frame.result(SURROUNDINGS if groups is None else OBJECT_SURROUNDINGS)
    if settings.surroundings and around is not None:
        around = around.view(len(clouds), -1)
        signatures[:, settings.signature_length :] = context.context_of(around)
        rays = (middles[:, 0] - middles.new_tensor(frame.sensor.viewpoint)).float() @ turns
        turns = turns @ facing_sensor(rays * around[:, HAS_VIEW, None])
    clouds = (turns.mT.expand(len(clouds), 3, 3).contiguous() @ clouds.mT).mT
    if columns:
        clouds = torch.cat([clouds, torch.cat(columns, dim=1)[indices]], dim=2)
    return Batch(clouds, signatures, distinct)


def attr_columns(frame: Frame, names: Sequence[str]) -> list[Tensor]:
    """Get each of the attributes `names` as (N, A) float32, with its values as they are."""
    for name in (name for name in names if name not in frame.attrs):
        raise InputError(
            f"The module needs attrs[{name!r}], and frame {frame.sequence} has only "
            f"{list(frame.attrs)}. Use a source that gives it, or leave it out of attrs."
        )
    return [frame.attrs[name].float().unsqueeze(-1).flatten(1) for name in names]
