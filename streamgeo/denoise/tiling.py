"""Cutting a huge cloud into tiles that overlap, so that denoising takes bounded memory.

One point in 16 is a site, and each point belongs to the cell of its nearest site. A tile is some
cells, with a halo of more. The halo is counted in hops between sites, not metres, so it suits both
near and far parts of a scan.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import results
from streamgeo.core.frame import Frame
from streamgeo.core.progress import shown
from streamgeo.core.stopping import while_wanted
from streamgeo.core.tensors import true_indices
from streamgeo.graph.whole import PART, SAMPLE_SIZES, Part
from streamgeo.kernels.neighbors import search_tree, sort_along_longest_axis
from streamgeo.kernels.sampling import stratified_indices

# `in_tiles` takes a cloud whole up to the first number, and else in tiles of at most the second.
MOST_WHOLE, TILE = 1_500_000, 2**17

_SITE_STRIDE, _LINKS, _HALO = 16, 16, 4
_A_PASS = 2**18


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
        return _Cells(points).tiles(most)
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
    for indices, own in tiles:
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
) -> tuple[Part, dict[str, object], Iterator[Tile]]:
    """Run `method` around the samples, for its facts of the whole and its metric; and cut tiles."""
    cells = _Cells(frame.points)
    samples = [stratified_indices(len(frame), n, frame.device) for n in SAMPLE_SIZES]
    indices, tiles = cells.around(frame.points[torch.cat(samples)]), cells.tiles(TILE)
    del cells
    part = Part(len(frame), indices, torch.ones_like(indices, dtype=torch.bool), {})
    done = method(frame.select(indices).with_result(PART, part))
    return part, {"metric": done.metric, "metric_attrs": done.result(results.METRIC_ATTRS)}, tiles


class _Cells:
    """The sites of (N, 3) points, each one's nearest others, and the points of each one's cell."""

    def __init__(self, points: Tensor) -> None:
        passes = torch.arange(len(points), dtype=torch.int32, device=points.device).split(_A_PASS)
        self._sites = torch.cat([points[rows[draws(rows) < 1 / _SITE_STRIDE]] for rows in passes])
        self._tree = search_tree(self._sites)
        self._links, reaches = kernels.nearest_neighbors(self._sites, _LINKS, tree=self._tree)
        cells, reaches, lonely = self._links.new_empty(len(points)), reaches.mean(dim=1), []
        for rows in while_wanted(shown(passes, "Cutting tiles")):
            nearest, distances = self._nearest(points.index_select(0, rows), 1)
            cells[rows] = nearest[:, 0]
            lonely.append(rows[distances[:, 0] > reaches[nearest[:, 0]]])
        # A point far from its site has neighbours that the site's own links do not lead to.
        rows = torch.cat(lonely)
        self._lonely_cells, self._bridges = cells[rows], self._nearest(points[rows], _LINKS)[0]
        self._members = _Members(cells, passes, len(self._sites))

    def around(self, places: Tensor) -> Tensor:
        """Find the rising indices of the points within a hop of (M, 3) `places`."""
        return self._members.of(self._grown(self._nearest(places, 1)[0][:, 0], 1))[0]

    def tiles(self, most: int) -> Iterator[Tile]:
        """Cut tiles that own about `most` points or fewer. They do not keep the links alive."""
        groups = self._halved(torch.arange(len(self._sites), device=self._sites.device), most)
        return self._members.tiles([(sites, self._grown(sites, _HALO)) for sites in groups])

    def _nearest(self, places: Tensor, k: int) -> tuple[Tensor, Tensor]:
        return kernels.nearest_neighbors(self._sites, k, places, tree=self._tree)

    def _grown(self, sites: Tensor, hops: int) -> Tensor:
        """List the sites within so many hops of (M,) `sites`."""
        seen = torch.zeros(len(self._sites), dtype=torch.bool, device=sites.device)
        seen.index_fill_(0, sites.long(), True)
        for _ in range(hops):
            links = self._links.index_select(0, true_indices(seen))
            for reached in (links, self._bridges[seen[self._lonely_cells]]):
                seen.index_fill_(0, reached.flatten().long(), True)
        return true_indices(seen)

    def _halved(self, sites: Tensor, most: int) -> list[Tensor]:
        if len(sites) * _SITE_STRIDE <= most:
            return [sites]
        halves = sort_along_longest_axis(self._sites, sites).chunk(2)
        return [group for half in halves for group in self._halved(half, most)]


class _Members:
    """The indices of N points, in the order of their (N,) `cells`, of which there are `count`."""

    def __init__(self, cells: Tensor, passes: Sequence[Tensor], count: int) -> None:
        self._sizes = cells.bincount(minlength=count)
        self._starts, self._order = self._sizes.cumsum(0) - self._sizes, torch.empty_like(cells)
        # A counting sort, pass by pass, since a sort of the whole takes 24 bytes a point.
        free = self._starts.clone()
        for rows in passes:
            numbers, order = cells.index_select(0, rows).sort()
            present, sizes = numbers.unique_consecutive(return_counts=True)
            self._order[_ranges(free[present], sizes)] = rows[order]
            free[present] += sizes

    def of(self, sites: Tensor) -> tuple[Tensor, Tensor]:
        """Give the rising indices of the points of (M,) `sites`, and the site of each."""
        sizes = self._sizes[sites]
        indices, order = self._order[_ranges(self._starts[sites], sizes)].sort()
        return indices.long(), sites.repeat_interleave(sizes)[order]

    def tiles(self, groups: Sequence[tuple[Tensor, Tensor]]) -> Iterator[Tile]:
        """Yield a tile for each pair of its own sites, and those with its halo's."""
        for own, seen in while_wanted(shown(groups, "Denoising tiles")):
            if self._sizes[own].any():  # Of sites that coincide, one has all the points.
                indices, sites = self.of(seen)
                is_own = torch.zeros_like(self._sizes, dtype=torch.bool).index_fill_(0, own, True)
                yield Tile(indices, is_own[sites])


def _ranges(starts: Tensor, sizes: Tensor) -> Tensor:
    """Join the ranges of whole numbers that have these (M,) `starts` and `sizes`."""
    shifts = (starts - sizes.cumsum(0) + sizes).repeat_interleave(sizes)
    return shifts + torch.arange(len(shifts), device=starts.device)
