"""The features that a metric compares along each edge."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.graph.signals import attribute, columns_of
from streamgeo.graph.whole import settled
from streamgeo.kernels.edges import NORMAL_SCALE as NORMAL_SCALE
from streamgeo.kernels.edges import edge_costs, edge_differences
from streamgeo.kernels.planes import fit_planes
from streamgeo.kernels.sampling import stratified_indices

POSITION, NORMAL, ATTRIBUTES = slice(0, 3), slice(3, 6), slice(6, None)
MAX_FEATURES = 128


@dataclass(frozen=True)
class Features:
    """Position, normal and chosen attributes, scaled so that no unit or origin matters.

    Attributes:
        points: (N, 3).
        normals: (N, 3) float32, or None to fit them on the graph where they are needed.
        attributes: (N, A) from `scaled_attributes`.
    """

    points: Tensor
    normals: Tensor | None
    attributes: Tensor

    @classmethod
    def of(cls, frame: Frame, graph: Graph, names: tuple[str, ...]) -> "Features":
        """Gather a frame's features."""
        normals = frame.attrs["normals"].float() if "normals" in frame.attrs else None
        features = cls(frame.points, normals, scaled_attributes(frame, graph, names))
        if features.count > MAX_FEATURES:
            raise InputError(
                f"attrs={names} makes {features.count} features, past the limit of {MAX_FEATURES}."
            )
        return features

    @property
    def count(self) -> int:
        return ATTRIBUTES.start + self.attributes.shape[1]

    def differences(self, graph: Graph, indices: Tensor) -> Tensor:
        """Compute (M, k, F) float32 feature differences along the edges of (M,) point `indices`.

        Offsets are in units of the distance to the last neighbour.
        """
        near, radii = (values.index_select(0, indices) for values in (graph.indices, _radii(graph)))
        normals = self.normals
        if normals is None:
            ends = torch.cat([indices, near.flatten()])
            fitted = fit_planes(self.points, graph.indices[ends], (0, 0, 0), ends).normals
            normals = fitted.new_empty(len(self.points), 3).index_copy_(0, ends, fitted)
        return edge_differences(self.points, normals, self.attributes, near, radii, indices)

    def weights(self, metric: Tensor, graph: Graph) -> Tensor:
        """Compute (N, k) exp(-g' M g) for each edge's differences g."""
        normals = self.normals
        if normals is None:
            normals = fit_planes(self.points, graph.indices, (0, 0, 0)).normals
        features = self.points, normals, self.attributes
        return edge_costs(*features, graph.indices, _radii(graph), metric).neg_().exp_()


@dataclass(frozen=True, eq=False, repr=False)
class MetricGraph(Graph):
    """A graph whose weights come from an (F, F) `metric` on its points' `features`."""

    features: Features
    metric: Tensor

    @cached_property
    def weights(self) -> Tensor:
        return self.features.weights(self.metric, self)


def _radii(graph: Graph) -> Tensor:
    return graph.distances[:, -1] if graph.k else graph.distances.sum(dim=1)


def scaled_attributes(frame: Frame, graph: Graph, names: tuple[str, ...]) -> Tensor:
    """Stack attributes as (N, A) float32, scaled to a typical step of a half along an edge."""
    columns = [_standardised(frame, graph, name) for name in names]
    return torch.cat(columns, dim=1) if columns else graph.distances[:, :0]


def weighted_attributes(frame: Frame, graph: Graph) -> Tensor:
    """Give (A, N) attributes whose squared differences are their cost in the frame's metric.

    There are none if the frame has lost one since the metric was learned.
    """
    names = frame.metric_attrs
    if frame.metric is None or not names or not frame.attrs.keys() >= set(names):
        return graph.distances.new_empty(0, len(frame))
    root = torch.linalg.cholesky(frame.metric[ATTRIBUTES, ATTRIBUTES])
    return (scaled_attributes(frame, graph, names) @ root).T


def _standardised(frame: Frame, graph: Graph, name: str) -> Tensor:
    values = columns_of(attribute(frame, name)).double()
    indices = stratified_indices(len(values), 1024, values.device)
    step = (values[graph.indices[indices]] - values[indices, None]).square().nanmean().sqrt()
    # An attribute that changes only at rare borders, such as a label, shows no step in the sample.
    step = torch.where(step > 0, step, 1e-3 * (values - values.nanmean(dim=0)).abs().nanmean())
    step = settled(frame, f"step of {name}", lambda: step)
    return (
        ((values - values[indices].nanmean(dim=0)) / (2 * step)).float().nan_to_num_(0.0, 0.0, 0.0)
    )
