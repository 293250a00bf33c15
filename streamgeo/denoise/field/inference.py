"""Running the field on frames of any size."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.denoise.field.files import FieldLike, field_on
from streamgeo.denoise.field.network import STRIDES, Field, K, Moves, Search
from streamgeo.denoise.field.step_limits import limit_moves
from streamgeo.denoise.repeats import distinct_points
from streamgeo.denoise.tiling import draws, tiles_of
from streamgeo.geometry.placement import rays
from streamgeo.kernels.neighbors import sort_along_longest_axis

# Among fewer points than this, shape cannot be told from noise.
MIN_POINTS = 400
# The most points in a tile, less its halo.
TILE = 2**16


def denoise_field(frame: Cloud, *, even: bool = False, model: FieldLike = None) -> Frame:
    """Move the frame's points onto their surface by a learned field, keeping their order.

    `info["moved"]` is the mean distance moved, in metres.

    Args:
        even: Also slide the points along the surface until they are evenly spaced.
        model: A field of your own, or its path.
    """
    frame = as_frame(frame)
    field = field_on(frame.device, model)
    if len(frame) < MIN_POINTS:
        return frame.replace(moved=0.0)
    moves = run_field(field, frame, partial(limit_moves, even=even), views=2 if even else 1)
    return frame.moved(frame.points + moves).replace(moved=float(moves.norm(dim=1).mean()))


def sensor_rays(frame: Frame) -> Tensor:
    """Return (N, 3) directions along which the sensor errs; zeros if it is unknown."""
    if frame.sensor.kind == "unknown":
        return torch.zeros_like(frame.points, dtype=torch.float32)
    return rays(frame)


@torch.no_grad()
def run_field(
    field: Field,
    frame: Frame,
    moves_of: Callable[[Frame, Moves], Tensor],
    *,
    added: int = 0,
    views: int = 1,
) -> Tensor:
    """Run the field tile by tile, and return the (N, 3) float32 moves that `moves_of` picks.

    The last `added` points are those that upsampling guessed. See `Field.forward` for `views`.
    """

    def moves_at(indices: Tensor) -> Tensor:
        if len(indices) < MIN_POINTS:
            return torch.zeros(len(indices), 3, device=frame.device)
        # Sorted in space, which keeps neighbours' features in the cache.
        rows = torch.arange(len(indices), device=frame.device)
        rows = sort_along_longest_axis(frame.points[indices], rows)
        indices = indices[rows]
        tile = frame.select(indices)
        guessed = (indices >= len(frame) - added).float()
        # Drawn by index in the whole cloud, so that tiles agree where they overlap.
        searches = (_search((draws(indices) + view / views) % 1) for view in range(views))
        moves = moves_of(tile, field(tile.points, sensor_rays(tile), guessed, *searches))
        return torch.empty_like(moves).index_copy_(0, rows.long(), moves)

    result = torch.empty_like(frame.points, dtype=torch.float32)
    for indices, own in tiles_of(frame.points, TILE):
        points = frame.points[indices]
        found = distinct_points(points, kernels.nearest_neighbors(points, 1)[1][:, 0])
        moves = moves_at(indices if found is None else indices[found.rows])
        result[indices[own]] = moves[own if found is None else found.places[own]]
    return result


def _search(drawn: Tensor) -> Search:
    among = {stride: (drawn < 1 / stride).nonzero()[:, 0].int() for stride in STRIDES[1:]}

    def search(points: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        if stride == 1:
            return kernels.nearest_neighbors(points, K, points)
        subset = among[stride]
        indices, distances = kernels.nearest_neighbors(points.index_select(0, subset), K, points)
        return subset.index_select(0, indices.flatten()).view_as(indices), distances

    return search
