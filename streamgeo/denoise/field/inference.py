"""Running the field on frames of any size."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.denoise.field.files import FieldLike, field_on
from streamgeo.denoise.field.network import STRIDES, Field, K, Moves, Search
from streamgeo.denoise.field.step_limits import limit_moves
from streamgeo.geometry.placement import rays
from streamgeo.kernels.neighbors import sort_along_longest_axis

# Among fewer points than this, shape cannot be told from noise.
MIN_POINTS = 400
# The most points in a tile, and the hops of the widest graph that it sees beyond them.
TILE, HALO = 2**16, 3


def denoise_field(frame: Frame, *, even: bool = False, model: FieldLike = None) -> Frame:
    """Move the frame's points onto their surface by a learned field, keeping their order.

    `info["moved"]` is the mean distance moved, in metres.

    Args:
        even: Also slide the points along the surface until they are evenly spaced.
        model: A field of your own, or its path.
    """
    field = field_on(frame.device, model)
    if len(frame) < MIN_POINTS:
        return frame.replace(moved=0.0)
    moves = run_field(field, frame, partial(limit_moves, even=even))
    return frame.moved(frame.points + moves).replace(moved=float(moves.norm(dim=1).mean()))


def sensor_rays(frame: Frame) -> Tensor:
    """Return (N, 3) directions along which the sensor errs; zeros if it is unknown."""
    if frame.sensor.kind == "unknown":
        return torch.zeros_like(frame.points, dtype=torch.float32)
    return rays(frame)


@torch.no_grad()
def run_field(
    field: Field, frame: Frame, moves_of: Callable[[Frame, Moves], Tensor], *, added: int = 0
) -> Tensor:
    """Run the field tile by tile, and return the (N, 3) float32 moves that `moves_of` picks.

    The last `added` points are those that upsampling guessed.
    """
    # Drawn once for the whole cloud, so that tiles agree where they overlap.
    draws = _draws(len(frame), frame.device)
    result = torch.empty_like(frame.points, dtype=torch.float32)
    for indices, core in _tiles(frame.points, draws):
        tile = frame.select(indices)
        guessed = (indices >= len(frame) - added).float()
        moves = field(tile.points, sensor_rays(tile), guessed, _search(draws[indices]))
        result[indices[core]] = moves_of(tile, moves)[core]
    return result


def _search(draws: Tensor) -> Search:
    among = {stride: (draws < 1 / stride).nonzero()[:, 0].int() for stride in STRIDES[1:]}

    def search(points: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        if stride == 1:
            return kernels.nearest_neighbors(points, K, points)
        subset = among[stride]
        indices, distances = kernels.nearest_neighbors(points.index_select(0, subset), K, points)
        return subset.index_select(0, indices.flatten()).view_as(indices), distances

    return search


def _draws(count: int, device: torch.device) -> Tensor:
    """Hash the indices to (count,) values from 0 to 1, alike on every device. The first is 0."""
    bits = torch.arange(count, device=device)
    for _ in range(2):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return bits / 2**32


def _tiles(points: Tensor, draws: Tensor) -> Iterator[tuple[Tensor, Tensor | slice]]:
    """Yield the indices of each tile with its halo, and a mask of the tile's own.

    The halo is counted in hops, not metres, so it suits both near and far parts of a scan.
    The indices are sorted in space, which keeps neighbours' features in the cache.
    """
    if len(points) <= TILE:
        yield (
            sort_along_longest_axis(points, torch.arange(len(points), device=points.device)),
            slice(None),
        )
        return
    sites = points[draws < 1 / STRIDES[-1]]
    links = kernels.nearest_neighbors(sites, K)[0]
    cells = torch.cat(
        [kernels.nearest_neighbors(sites, 1, part)[0][:, 0] for part in points.split(8 * TILE)]
    )
    for tile in _halved(sites, torch.arange(len(sites), device=points.device)):
        own = torch.zeros(len(sites), dtype=torch.bool, device=points.device).index_fill_(
            0, tile, True
        )
        seen = own.clone()
        for _ in range(HALO):
            seen[links[seen]] = True
        indices = seen.index_select(0, cells).nonzero()[:, 0]
        if len(indices):
            indices = sort_along_longest_axis(points, indices)
            yield indices, own[cells[indices]]


def _halved(sites: Tensor, indices: Tensor) -> list[Tensor]:
    if len(indices) * STRIDES[-1] <= TILE:
        return [indices]
    return [
        tile
        for half in sort_along_longest_axis(sites, indices).chunk(2)
        for tile in _halved(sites, half)
    ]
