"""Denoising colour, intensity and other measures, by diffusion that stops at their edges."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import Graph
from streamgeo.graph.features import ATTRIBUTES, MAX_FEATURES, Features
from streamgeo.graph.knn import DEFAULT_K, graph_of, knn_graph
from streamgeo.graph.signals import attribute, columns_of, stored_as
from streamgeo.graph.whole import settled
from streamgeo.kernels.edges import difference_sums
from streamgeo.kernels.sampling import stratified_indices

# Chosen on generated patterns. The difference, in deviations of the noise, at which an edge's
# weight falls to 1 / e in each round: as the noise goes, fainter edges can be told from it.
TOLERANCES = (3.5, 1.5, 0.9, 0.7)
# Where more than this many times the noise's variance was taken out, the rest is put back.
EXCESS = 1.3

_SAMPLED_POINTS = 4096
_MOST_CHANNELS = MAX_FEATURES - ATTRIBUTES.start


def denoise_attributes(frame: Frame, names: Sequence[str]) -> Frame:
    """Smooth these attributes of the frame as far as the noise found in each warrants.

    Points and dtypes stay, and so does an attribute with no noise, or a row that is not finite.
    """
    given = {name: attribute(frame, name) for name in options.names(names)}
    frame, graph = graph_of(frame)
    results = {}
    for name, stored in given.items():
        if stored.is_complex() or stored.shape[1:].numel() > _MOST_CHANNELS:
            raise InputError(
                f"attrs[{name!r}] must be at most {_MOST_CHANNELS} real numbers a point to be "
                f"denoised, not {stored.dtype} of shape {tuple(stored.shape)}."
            )
        values = columns_of(stored).to(torch.float64, copy=True)
        known = values.sum(dim=1).isfinite()
        settle = partial(settled, frame, f"noise of {name}")
        if known.all():
            _denoise(frame.points, graph, values, settle)
        else:
            points = frame.points[known]
            values[known] = _denoise(points, knn_graph(points), values[known], settle)
        if name == "normals":
            values = torch.nn.functional.normalize(values, dim=1)
        results[name] = stored_as(values.view(stored.shape), stored.dtype)
    return frame.replace(attrs={**frame.attrs, **results})


def _denoise(points: Tensor, graph: Graph, values: Tensor, settle: Callable[..., Tensor]) -> Tensor:
    """Denoise (N, C) float64 `values` in place, by the noise that `settle` gives for the whole."""
    if graph.k < DEFAULT_K:
        return values
    deviations = settle(lambda: _deviations(graph, values))
    count = int((deviations > 0).sum())
    if count == 0:
        return values
    scales = torch.where(deviations > 0, 1 / deviations, 0)
    smoothed = noisy = ((values - values.mean(dim=0)) * scales).float()
    starts = torch.arange(len(values) + 1, device=values.device) * graph.k
    columns, no_normals = graph.indices.flatten(), noisy.new_zeros(len(noisy), 3)

    def averaged(signal: Tensor, weights: Tensor) -> Tensor:
        sums = difference_sums(signal, starts, columns, weights.flatten())
        return torch.addcdiv(signal, sums, weights.sum(dim=1, keepdim=True) + 1, value=-1)

    for tolerance in TOLERANCES:
        diagonal = [1.0] * ATTRIBUTES.start + [1 / (count * tolerance**2)] * values.shape[1]
        metric = noisy.new_tensor(diagonal).diag()
        smoothed = averaged(smoothed, Features(points, no_normals, smoothed).weights(metric, graph))

    removed = noisy - smoothed
    variances = averaged(removed.square().sum(dim=1, keepdim=True) / count, graph.weights)
    return values.addcmul_(removed * (EXCESS / variances.clamp(min=EXCESS)), deviations, value=-1)


def _deviations(graph: Graph, values: Tensor) -> Tensor:
    """(C,) the noise of each column: what is left of the steps along edges as they get shorter."""
    rows = stratified_indices(len(values), _SAMPLED_POINTS, values.device)
    # A point's copies share its noise, so the edges to them are passed over.
    copies = (graph.distances[rows] == 0).sum(dim=1, keepdim=True)
    edges = (
        rows[:, None],
        (torch.arange(graph.k, device=rows.device) + copies).clamp(max=graph.k - 1),
    )
    steps = (values[graph.indices[edges]] - values[rows, None]).square()
    lengths = (graph.distances[edges] / graph.distances[rows, -1:]).nan_to_num()

    def variance(ranks: slice) -> Tensor:
        # The largest fifth may cross edges. The rest of a Gaussian's squares average 0.438.
        squares = steps[:, ranks].flatten(0, 1)
        lowest = squares.topk(len(squares) * 4 // 5, dim=0, largest=False, sorted=False).values
        return lowest.mean(dim=0) / (2 * 0.438)

    short, long = slice(0, 3), slice(6, 9)
    # Fine texture's variance grows about as an edge's length does, and noise's does not grow.
    # The margin errs toward keeping texture.
    near, far = lengths[:, short].mean(), lengths[:, long].mean()
    growth = (variance(long) - variance(short)).clamp(min=0) * near / (far - near).clamp(min=0.05)
    return (variance(short) - 1.2 * growth).clamp(min=0).sqrt()
