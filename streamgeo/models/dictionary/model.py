"""A trained dictionary, applied to shapes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import one_hot

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Shape
from streamgeo.kernels.devices import Replicas
from streamgeo.learning.preparation import Prepared
from streamgeo.learning.storage import Description, Saved, Weights, assembled
from streamgeo.models.dictionary.network import (
    AtomNetwork,
    Sample,
    activated,
    interpolate,
    sampled,
    sites_of,
)

MODES = ("parts", "keypoints")
# In units of a shape's size: how far from its peak a keypoint's atom is averaged.
_PEAK = 0.25


class Dictionary(Saved, Prepared):
    """Gives each shape K functions, its atoms, in an order that holds from shape to shape.

    `train_dictionary` and `load` make one. A shape has N points, or N faces if it is a mesh.
    `groups` says which atom each of the module's outputs adds to.
    """

    kind = "dictionary"

    def __init__(
        self, module: AtomNetwork, mode: str, groups: Sequence[int], report: Mapping[str, Any]
    ) -> None:
        self.module, self.mode = module.eval(), options.choice("mode", mode, MODES)
        atoms, self.report = module.settings["atoms"], dict(report)
        self.groups = [options.integer("A group", n, least=0, most=atoms - 1) for n in groups]
        if len(self.groups) != atoms:
            raise InputError(f"groups must have a number for each of the module's {atoms} outputs.")
        self._replicas = Replicas(self.module)

    def __len__(self) -> int:
        return max(self.groups) + 1

    def atoms(self, shape: Shape) -> Tensor:
        """Compute (N, K) atoms: each row sums to 1 for parts, and each column for keypoints.

        They are all zero for a shape of too few points.
        """
        self.check_preparation(shape)
        frame = sites_of(shape)
        sample = sampled(frame)
        if sample is None:
            return torch.zeros(len(frame), len(self), device=frame.device)
        logits = interpolate(self._logits(sample), frame.points[sample.indices], frame.points)
        return activated(logits, self.mode)

    def predict(self, shape: Shape) -> Tensor:
        """Label each point with its atom, as (N,) int64; -1 if there are too few points."""
        self.require("parts")
        fractions, numbers = self.atoms(shape).max(dim=1)
        return numbers.where(fractions > 0, -1)

    def keypoints(self, shape: Shape) -> Tensor:
        """Locate each atom's keypoint, as (K, 3) coordinates; (0, 3) for too few points."""
        self.require("keypoints")
        self.check_preparation(shape)
        frame = sites_of(shape)
        sample = sampled(frame)
        if sample is None:
            return frame.points[:0]
        atoms = activated(self._logits(sample), self.mode).T
        # The mean about the peak is finer than the sample, and ignores a second peak.
        weights = atoms * (torch.cdist(sample.cloud[atoms.argmax(dim=1)], sample.cloud) < _PEAK)
        points = frame.points[sample.indices]
        weights = (weights / weights.sum(dim=1, keepdim=True)).to(points.dtype)
        return points[0] + weights @ (points - points[0])

    def mark(self, frame: Frame) -> Frame:
        """Set `attrs["keypoint"]`: each keypoint's number at one point, and -1 elsewhere."""
        places = self.keypoints(frame)
        numbers = torch.full((len(frame),), -1, device=frame.device)
        if len(places):
            # Two keypoints may be nearest to one point, which can hold only one number.
            near = kernels.nearest_neighbors(frame.points, min(len(self), len(frame)), places)[0]
            near = near.unique().long()
            gaps = (places[:, None] - frame.points[near]).norm(dim=2)
            found, columns = map(torch.from_numpy, linear_sum_assignment(gaps.cpu().numpy()))
            numbers[near[columns]] = found.to(frame.device)
        return frame.with_attrs(keypoint=numbers)

    def require(self, mode: str) -> None:
        """Raise unless the dictionary was trained in `mode`."""
        if mode != self.mode:
            raise InputError(
                f"This dictionary finds {self.mode}, not {mode}. Train one with mode={mode!r}."
            )

    def contents(self) -> tuple[Description, Weights]:
        description = {
            "mode": self.mode,
            "groups": self.groups,
            "settings": self.module.settings,
            "report": self.report,
        }
        return description, self.module.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        network = assembled(lambda: AtomNetwork(**description["settings"]), weights)
        return cls(network, description["mode"], description["groups"], description["report"])

    @torch.no_grad()
    def _logits(self, sample: Sample) -> Tensor:
        device = sample.cloud.device
        logits = self._replicas.on(device)(sample.cloud[None])[0]
        members = one_hot(torch.tensor(self.groups, device=device)).float()
        return (activated(logits, self.mode) @ members + 1e-20).log()

    def __repr__(self) -> str:
        return f"Dictionary({self.mode}, {len(self)} atoms)"
