"""The features that a metric compares along each edge."""

from dataclasses import dataclass

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.geometry.sampling import scattered_rows

POSITION, NORMAL, ATTRIBUTES = slice(0, 3), slice(3, 6), slice(6, None)
MAX_FEATURES = 128

# Normals 30 degrees apart differ about as much as a point and its farthest neighbour.
NORMAL_SCALE = 2.0

_CHUNK = 32768


@dataclass(frozen=True)
class Features:
    """Position, normal and chosen attributes, scaled so that no unit or origin matters.

    Attributes:
        points: (N, 3).
        normals: (N, 3) float32.
        attributes: (N, A) float32, each with a typical difference of a half along an edge.
    """

    points: Tensor
    normals: Tensor
    attributes: Tensor

    @classmethod
    def of(cls, frame: Frame, graph: Graph, names: tuple[str, ...]) -> "Features":
        """The features of a frame that has normals."""
        columns = [frame.points.new_empty((len(frame), 0), dtype=torch.float32)]
        columns += [_standardised(frame, graph, name) for name in names]
        features = cls(frame.points, frame.attrs["normals"].float(), torch.cat(columns, dim=1))
        if features.count > MAX_FEATURES:
            raise InputError(
                f"attrs={names} makes {features.count} features, past the limit of {MAX_FEATURES}."
            )
        return features

    @property
    def count(self) -> int:
        return ATTRIBUTES.start + self.attributes.shape[1]

    def differences(self, graph: Graph, rows: Tensor) -> Tensor:
        """(M, k, F) float32 differences along the edges from (M,) `rows`.

        Offsets are in units of the distance to the last neighbour. A normal has no true sign, so
        each neighbour's is first turned to agree.
        """
        near = graph.indices.index_select(0, rows)

        def ends(values: Tensor) -> tuple[Tensor, Tensor]:
            far = values.index_select(0, near.flatten()).view(*near.shape, values.shape[1])
            return values.index_select(0, rows)[:, None], far

        radius = graph.distances.index_select(0, rows)[:, -1:, None]
        mine, theirs = ends(self.points)
        parts = [(theirs - mine).float() / radius]
        mine, theirs = ends(self.normals)
        signs = torch.ones_like(radius).copysign(theirs @ mine.mT)
        parts.append((theirs * signs - mine) * NORMAL_SCALE)
        mine, theirs = ends(self.attributes)
        return torch.cat([*parts, theirs - mine], dim=2).nan_to_num_(0.0, 0.0, 0.0)

    def weights(self, metric: Tensor, graph: Graph) -> Tensor:
        """(N, k) exp(-g' M g) for each edge's differences g."""
        home = self.points.device
        local = graph.to(home)
        weights = [local.distances[:0]]
        for rows in torch.arange(len(self.points), device=home).split(_CHUNK):
            differences = self.differences(local, rows)
            weights.append(torch.exp(-(differences @ metric * differences).sum(dim=2)))
        return torch.cat(weights).to(graph.indices.device)


def _standardised(frame: Frame, graph: Graph, name: str) -> Tensor:
    if name not in frame.attrs:
        raise InputError(
            f"Frame {frame.sequence} has no attribute {name!r} for the metric. "
            f"It has: {', '.join(frame.attrs) or 'none'}."
        )
    values = frame.attrs[name]
    values = values.reshape(len(values), values.shape[1:].numel()).double()
    rows = scattered_rows(len(values), 1024, values.device)
    step = (values[graph.indices[rows]] - values[rows, None]).square().nanmean().sqrt()
    # An attribute that changes only at rare borders, such as a label, shows no step in the sample.
    step = torch.where(step > 0, step, 1e-3 * (values - values.nanmean(dim=0)).abs().nanmean())
    return ((values - values[rows].nanmean(dim=0)) / (2 * step)).float().nan_to_num_(0.0, 0.0, 0.0)
