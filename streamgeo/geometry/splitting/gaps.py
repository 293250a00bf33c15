"""Clusters that one gap sets apart."""

from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.geometry.placement import ranges
from streamgeo.kernels.sampling import stratified_indices

# Links are sought among one point a cell, so that a dense surface cannot use them all up.
_CELLS_PER_GAP = 3
_LINKS = 48


def gap_clusters(frame: Frame, gap: float | None) -> Tensor:
    """Number each point's cluster, as (N,) int64 in no order. See `split_objects` for `gap`."""
    widens = gap is None and frame.sensor.kind != "unknown"
    gap = gap or _default_gap(frame)
    cells, firsts = kernels.voxel_groups(frame.points, gap / _CELLS_PER_GAP)
    indices, distances = kernels.nearest_neighbors(frame.points[firsts], _LINKS)
    if widens:
        distance = ranges(frame)
        distances = distances / (distance[firsts] / distance.median()).clamp(min=1)[:, None]
    return kernels.connected_components(indices, distances <= gap)[cells]


def _default_gap(frame: Frame) -> float:
    indices = stratified_indices(len(frame), 512, frame.device)
    radii = kernels.nearest_neighbors(frame.points, 16, rows=indices)[1][:, -1:]
    # Among nothing but piles of duplicates, any gap too small to join two piles will do.
    gap = 2 * float(radii[radii > 0].median().nan_to_num(1e-9))
    if frame.sensor.kind == "unknown":
        return gap
    # A sensor's noise, and its steps on slanted faces, grow with range whatever its resolution.
    return max(gap, 0.01 * float(ranges(frame.select(indices)).median()))
