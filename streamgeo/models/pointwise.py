"""Labelling each point with a user's own torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.geometry.placement import levelling
from streamgeo.kernels.devices import Replicas
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.models.classifier.inputs import attr_columns


class PointLabeller:
    """Wraps a module from (1, N, 3 + A) points and attributes to (1, N, C) logits.

    Args:
        attrs: The attributes that follow the points, which are centred, in metres, with z up.
        points: If given, the module sees a sample of so many, and the others take the nearest's.
    """

    def __init__(self, module: nn.Module, attrs: Sequence[str], points: int | None) -> None:
        self.attrs = options.names(attrs)
        self.points = None if points is None else options.integer("points", points, most=2**16)
        self._replicas = Replicas(module.eval())

    @torch.no_grad()
    def predict(self, frame: Frame) -> Tensor:
        """Find the (N,) number of each point's highest logit."""
        if len(frame) == 0:
            return frame.index.new_zeros(0)
        if self.points is None:
            return self._labels(frame)
        indices, _ = grouped_farthest_points(frame.points, None, 1, self.points, 8 * self.points)
        sample = frame.select(indices[0])
        nearest = kernels.nearest_neighbors(sample.points, 1, frame.points)[0][:, 0]
        return self._labels(sample)[nearest]

    def _labels(self, frame: Frame) -> Tensor:
        level = levelling(frame.sensor.up).to(frame.device)
        points = (frame.points - frame.points.mean(dim=0)).float() @ level
        cloud = torch.cat([points, *attr_columns(frame, self.attrs)], dim=1)[None]
        logits = self._replicas.on(frame.device)(cloud)
        shape = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        if shape[:-1] != (1, len(frame)) or logits.shape[2] < 2:
            raise InputError(
                f"The module must turn a cloud of shape {tuple(cloud.shape)} into logits of shape "
                f"(1, {len(frame)}, parts), for two parts or more, but gave {shape}."
            )
        return logits[0].argmax(dim=1)
