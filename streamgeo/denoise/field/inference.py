"""Running the field on frames of any size."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core.frame import Frame
from streamgeo.denoise.field.files import FieldLike, field_on
from streamgeo.denoise.field.network import STRIDES, Field, K, Moves, Search
from streamgeo.denoise.field.step_limits import restrained
from streamgeo.geometry.placement import rays
from streamgeo.kernels.neighbors import sort_along_longest_axis

# Among fewer points than this, shape cannot be told from noise.
LEAST = 400
# The most points in a tile, and the hops of the widest graph that it sees beyond them.
TILE, HALO = 2**16, 3


def denoise_field(frame: Frame, *, even: bool = False, model: FieldLike = None) -> Frame:
    """The frame with the same points, in order, moved onto the surface by a learned field.

    `info["moved"]` is the mean distance moved, in metres.

    Args:
        even: Also slide the points along the surface until they are evenly spaced.
        model: A field of your own, or its path.
    """
    field = field_on(frame.device, model)
    if len(frame) < LEAST:
        return frame.replace(moved=0.0)
    moves = follow(field, frame, partial(restrained, even=even))
    return frame.moved(frame.points + moves).replace(moved=float(moves.norm(dim=1).mean()))


def sensor_rays(frame: Frame) -> Tensor:
    """(N, 3) directions along which the sensor errs; zeros if it is unknown."""
    if frame.sensor.kind == "unknown":
        return torch.zeros_like(frame.points, dtype=torch.float32)
    return rays(frame)


@torch.no_grad()
def follow(
    field: Field, frame: Frame, moves_of: Callable[[Frame, Moves], Tensor], *, added: int = 0
) -> Tensor:
    """(N, 3) float32 moves, as `moves_of` chooses them from the field's for each tile.

    The last `added` points are those that upsampling guessed.
    """
    # Drawn once for the whole cloud, so that tiles agree where they overlap.
    draws = _draws(len(frame), frame.device)
    result = torch.empty_like(frame.points, dtype=torch.float32)
    for rows, core in _tiles(frame.points, draws):
        tile = frame.select(rows)
        guessed = (rows >= len(frame) - added).float()
        moves = field(tile.points, sensor_rays(tile), guessed, _search(draws[rows]))
        result[rows[core]] = moves_of(tile, moves)[core]
    return result


def _search(draws: Tensor) -> Search:
    among = {stride: (draws < 1 / stride).nonzero()[:, 0].int() for stride in STRIDES[1:]}

    def search(points: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        if stride == 1:
            return kernels.nearest_neighbors(points, K, points)
        rows = among[stride]
        indices, distances = kernels.nearest_neighbors(points.index_select(0, rows), K, points)
        return rows.index_select(0, indices.flatten()).view_as(indices), distances

    return search


def _draws(count: int, device: torch.device) -> Tensor:
    """(count,) numbers from 0 to 1 that look random, the same on every device. The first is 0."""
    bits = torch.arange(count, device=device)
    for _ in range(2):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return bits / 2**32


def _tiles(points: Tensor, draws: Tensor) -> Iterator[tuple[Tensor, Tensor | slice]]:
    """The rows of each tile with its halo, and which of them are the tile's own.

    The halo is counted in hops, not metres, so it suits both near and far parts of a scan.
    The indices are sorted in space, which keeps neighbours' features in the cache.
    """
    if len(points) <= TILE:
        yield sort_along_longest_axis(points, torch.arange(len(points), device=points.device)), slice(None)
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
        rows = seen.index_select(0, cells).nonzero()[:, 0]
        if len(rows):
            rows = sort_along_longest_axis(points, rows)
            yield rows, own[cells[rows]]


def _halved(sites: Tensor, rows: Tensor) -> list[Tensor]:
    if len(rows) * STRIDES[-1] <= TILE:
        return [rows]
    return [tile for half in sort_along_longest_axis(sites, rows).chunk(2) for tile in _halved(sites, half)]
