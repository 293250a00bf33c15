"""Splitting a frame into the objects that gaps set apart."""

import torch

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.geometry.placement import ranges
from streamgeo.kernels.sampling import stratified_indices

MIN_POINTS = 20

# Links are sought among one point a cell, so that a dense surface cannot use them all up.
_CELLS_PER_GAP = 3
_LINKS = 48


def check_split_options(gap: float | None, min_points: int) -> tuple[float | None, int]:
    """Check the options of `split_objects`, and return them."""
    gap = None if gap is None else options.positive("gap", gap)
    return gap, options.integer("min_points", min_points)


def split_objects(frame: Cloud, *, gap: float | None = None, min_points: int = MIN_POINTS) -> Frame:
    """Cluster the points into `attrs["object"]`, from which `frame.objects` follows.

    The attribute is int32, 0 for the object with the most points and so on, and -1 for points in
    clusters of under `min_points`.

    Args:
        gap: Clusters more than this many metres apart are never joined; touching within a third
            of it, they are. By default it follows the points' spacing, and for a depth camera or
            LiDAR it widens with range, as their rays do.
    """
    frame = as_frame(frame)
    gap, min_points = check_split_options(gap, min_points)
    numbers = torch.full((len(frame),), -1, dtype=torch.int32, device=frame.device)
    if len(frame) >= min_points:
        widens = gap is None and frame.sensor.kind != "unknown"
        gap = gap or _default_gap(frame)
        cells, firsts = kernels.voxel_groups(frame.points, gap / _CELLS_PER_GAP)
        indices, distances = kernels.nearest_neighbors(frame.points[firsts], _LINKS)
        if widens:
            distance = ranges(frame)
            distances = distances / (distance[firsts] / distance.median()).clamp(min=1)[:, None]
        roots = kernels.connected_components(indices, distances <= gap)[cells]
        sizes, order = torch.bincount(roots).sort(descending=True, stable=True)
        ranks = torch.arange(len(order), device=frame.device).masked_fill(sizes < min_points, -1)
        numbers = torch.empty_like(ranks).scatter_(0, order, ranks).int()[roots]
    return frame.replace(attrs={**frame.attrs, "object": numbers})


def _default_gap(frame: Frame) -> float:
    indices = stratified_indices(len(frame), 512, frame.device)
    radii = kernels.nearest_neighbors(frame.points, 16, rows=indices)[1][:, -1:]
    # Among nothing but piles of duplicates, any gap too small to join two piles will do.
    gap = 2 * float(radii[radii > 0].median().nan_to_num(1e-9))
    if frame.sensor.kind == "unknown":
        return gap
    # A sensor's noise, and its steps on slanted faces, grow with range whatever its resolution.
    return max(gap, 0.01 * float(ranges(frame.select(indices)).median()))
