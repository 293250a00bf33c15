"""Cutting a huge cloud into tiles that overlap, so that denoising takes bounded memory.

One point in 16 is a site, and each point belongs to the cell of its nearest site. A tile is some
cells, with a halo of more. The halo is counted in hops between sites, not metres, so it suits both
near and far parts of a scan.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import results
from streamgeo.core.frame import Frame
from streamgeo.core.progress import shown
from streamgeo.core.tensors import true_indices
from streamgeo.core.threads import serial_torch
from streamgeo.graph.whole import PART, SAMPLE_SIZES, Part
from streamgeo.kernels.neighbors import search_tree, sort_along_longest_axis
from streamgeo.kernels.sampling import stratified_indices

# `in_tiles` takes a cloud whole up to the first number, and else in tiles of at most the second.
MOST_WHOLE, TILE = 1_500_000, 2**18

_SITE_STRIDE, _LINKS, _HALO = 16, 16, 4
_POINTS_A_PASS = 2**19


class Tile(NamedTuple):
    """The (M,) rising `indices` of some points, and the mask of those that are not its halo."""

    indices: Tensor
    own: Tensor


def draws(indices: Tensor) -> Tensor:
    """Hash (M,) indices to values from 0 to 1, alike on every device. That of index 0 is 0."""
    bits = indices.long()
    for _ in range(2):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return bits / 2**32


def tiles_of(points: Tensor, most: int) -> Iterator[Tile]:
    """Cut (N, 3) points into tiles that own about `most` or fewer, and show the progress."""
    if len(points) > most:
        return _one_by_one(_Cells(points).tiles(most))
    indices = torch.arange(len(points), device=points.device)
    return iter([Tile(indices, torch.ones_like(indices, dtype=torch.bool))])


def in_tiles(method: Callable[[Frame], Frame], frame: Frame) -> Frame:
    """Apply a `method` that changes each point by its surroundings; to a huge cloud, by tiles.

    What it asks of the whole cloud, through `graph.whole`, is settled first, on the surroundings of
    the same sample that it would draw without tiles.
    """
    if len(frame) <= MOST_WHOLE:
        return method(frame)
    part, metric, tiles = _prepared(method, frame)
    changed: dict[str | None, Tensor] = {}
    means: dict[str, float] = {}
    for indices, own in _one_by_one(tiles):
        rows, tile = true_indices(own), frame.select(indices).replace(**metric)
        done = method(tile.with_result(PART, part._replace(indices=indices, own=own)))
        before, after = ({None: one.points, **one.attrs} for one in (tile, done))
        for name, values in after.items():
            if values is not before[name]:
                if name not in changed:
                    changed[name] = values.new_empty(len(frame), *values.shape[1:])
                changed[name].index_copy_(0, indices[rows], values.index_select(0, rows))
        for result in (results.NOISE, results.MOVED):
            if done.points is not tile.points and (mean := done.result(result)) is not None:
                means[result.name] = means.get(result.name, 0) + mean * len(rows) / len(frame)
    if None in changed:
        frame = frame.moved(changed.pop(None), normals=changed.pop("normals", None))
    return frame.replace(attrs={**frame.attrs, **changed}, **metric, **means)


def _prepared(
    method: Callable[[Frame], Frame], frame: Frame
) -> tuple[Part, dict[str, object], deque[Tile]]:
    """Run `method` around the samples, for its facts of the whole and its metric; and cut tiles."""
    cells = _Cells(frame.points)
    samples = [stratified_indices(len(frame), n, frame.device) for n in SAMPLE_SIZES]
    indices, tiles = cells.around(torch.cat(samples)), cells.tiles(TILE)
    del cells
    part = Part(len(frame), indices, torch.ones_like(indices, dtype=torch.bool), {})
    done = method(frame.select(indices).with_result(PART, part))
    return part, {"metric": done.metric, "metric_attrs": done.result(results.METRIC_ATTRS)}, tiles


def _one_by_one(tiles: deque[Tile]) -> Iterator[Tile]:
    for _ in shown(range(len(tiles)), "Denoising tiles"):
        indices, own = tiles.popleft()
        yield Tile(indices.long(), own)


class _Cells:
    """The sites of (N, 3) points, each one's nearest others, and each point's site."""

    def __init__(self, points: Tensor) -> None:
        starts = range(0, len(points), _POINTS_A_PASS)
        self._passes = [slice(start, start + _POINTS_A_PASS) for start in starts]
        self._numbers = torch.arange(len(points), dtype=torch.int32, device=points.device)
        self._sites = torch.cat(
            [points[part][draws(self._numbers[part]) < 1 / _SITE_STRIDE] for part in self._passes]
        )
        tree = search_tree(self._sites)
        self._links, lengths = kernels.nearest_neighbors(self._sites, _LINKS, tree=tree)
        self._cells, reaches, lonely = torch.empty_like(self._numbers), lengths.mean(dim=1), []
        for part in shown(self._passes, "Cutting tiles"):
            nearest, distances = kernels.nearest_neighbors(self._sites, 1, points[part], tree=tree)
            self._cells[part] = nearest[:, 0]
            lonely.append(self._numbers[part][distances[:, 0] > reaches[nearest[:, 0]]])
        # A point far from its site has neighbours that the site's own links do not lead to.
        rows = torch.cat(lonely)
        self._lonely_cells = self._cells[rows]
        self._bridges = kernels.nearest_neighbors(self._sites, _LINKS, points[rows], tree=tree)[0]

    def around(self, rows: Tensor) -> Tensor:
        """Find the rising indices of the points within a hop of (M,) `rows`."""
        return true_indices(self._grown(self._cells[rows], 1).index_select(0, self._cells))

    @serial_torch
    def tiles(self, most: int) -> deque[Tile]:
        """Cut tiles that own about `most` points or fewer, with int32 indices."""
        groups = self._halved(self._numbers[: len(self._sites)], most)
        owners = torch.empty_like(self._links[:, 0])
        for number, sites in enumerate(groups):
            owners[sites] = number
        # Each tile's own points, so that a tile need look only among those of the tiles beside it.
        members: list[list[Tensor]] = [[] for _ in groups]
        for part in self._passes:
            numbers, order = owners.index_select(0, self._cells[part]).sort(stable=True)
            sizes = numbers.bincount(minlength=len(groups)).tolist()
            for own, found in zip(members, self._numbers[part][order].split(sizes), strict=True):
                own.append(found)
        tiles: deque[Tile] = deque()
        for number, sites in enumerate(groups):
            seen = self._grown(sites, _HALO)
            beside = owners[seen].unique().tolist()
            # Pass by pass, which leaves them nearly in order.
            near = torch.cat([members[n][at] for at in range(len(self._passes)) for n in beside])
            indices = near[seen.index_select(0, self._cells.index_select(0, near))].sort().values
            own_points = owners.index_select(0, self._cells.index_select(0, indices)) == number
            if own_points.any():  # Of sites that coincide, one has all the points.
                tiles.append(Tile(indices, own_points))
        return tiles

    def _grown(self, sites: Tensor, hops: int) -> Tensor:
        """Mark the sites within so many hops of (M,) `sites`."""
        seen = torch.zeros(len(self._sites), dtype=torch.bool, device=sites.device)
        seen.index_fill_(0, sites.long(), True)
        for _ in range(hops):
            for reached in (self._links[seen], self._bridges[seen[self._lonely_cells]]):
                seen.index_fill_(0, reached.flatten().long(), True)
        return seen

    def _halved(self, sites: Tensor, most: int) -> list[Tensor]:
        if len(sites) * _SITE_STRIDE <= most:
            return [sites]
        halves = sort_along_longest_axis(self._sites, sites).chunk(2)
        return [group for half in halves for group in self._halved(half, most)]
