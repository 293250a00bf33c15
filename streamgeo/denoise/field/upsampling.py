"""Upsampling: new points go into the widest gaps, and the field settles them on the surface."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.denoise.field.files import FieldLike, field_on
from streamgeo.denoise.field.inference import MIN_POINTS, denoise_field, run_field
from streamgeo.denoise.field.network import Field
from streamgeo.graph.knn import graph_of

MAX_RATIO, MAX_POINTS = 64, 50_000_000
_EDGES, _WIDE = 12, 32
# The most that a round adds, as a share: later points must see the earlier ones.
_GROWTH = 0.2
# The denoiser's median move, over the radius of 16 neighbours, where noise is light and heavy.
_LIGHT, _HEAVY = 0.06, 0.1


def check_ratio(ratio: float) -> float:
    """Return `ratio`, or raise unless it is from 1 to `MAX_RATIO`."""
    return options.number("ratio", ratio, least=1, most=MAX_RATIO)


def upsample(frame: Cloud, ratio: float, *, model: FieldLike = None) -> Frame:
    """Give the frame `ratio` times as many points, spread evenly over its surface.

    The frame's own points come first, denoised. Each new one takes its attributes and `index`
    from the nearest of those. A frame of fewer than 400 points is filled in but not denoised.
    """
    frame = as_frame(frame)
    count, field = round(check_ratio(ratio) * len(frame)), field_on(frame.device, model)
    if count > MAX_POINTS:
        raise InputError(
            f"ratio={ratio} would make {count:,} points, past the limit of {MAX_POINTS:,}. "
            "Lower it, or crop the frame."
        )
    indices = torch.arange(count, device=frame.device)
    if len(frame) < 2:
        return frame.select(0 * indices)
    points = fill_gaps(_without_heavy_noise(frame, field), count)
    if len(frame) >= MIN_POINTS:
        added = count - len(frame)
        points = points + run_field(
            field, Frame(points), lambda _, moves: moves.path[-1], added=added
        )
    own, new = points[: len(frame)], points[len(frame) :]
    indices[len(frame) :] = kernels.nearest_neighbors(own, 1, new)[0][:, 0]
    return frame.select(indices).moved(points)


def _without_heavy_noise(frame: Frame, field: Field) -> Tensor:
    """Give the frame's (N, 3) points, denoised if the noise is large beside their spacing.

    Among such points the widest gaps lie across the surface, and filling them would thicken it.
    Light noise is left for the field to take out afterwards, which keeps more of the detail.
    """
    moves = denoise_field(frame, model=field).points - frame.points
    radii = graph_of(frame)[1].distances[:, -1]
    level = float((moves.norm(dim=1) / radii).nan_to_num(0.0).median())
    return frame.points + moves * min(max((level - _LIGHT) / (_HEAVY - _LIGHT), 0), 1)


def fill_gaps(points: Tensor, count: int) -> Tensor:
    """Extend (N, 3) `points`, N > 1, to (count, 3) with the midpoints of the emptiest edges."""
    indices, distances = kernels.nearest_neighbors(points, _WIDE)
    # Gaps are judged against the spacing over a wide area, so a scan's far field stays sparser.
    scales = (distances[:, -1] + 1e-30).log()
    for _ in range(4):
        scales = kernels.neighbor_mean(scales, indices)
    scales = scales.exp()
    while len(points) < count:
        indices, lengths = kernels.nearest_neighbors(points, _EDGES)
        parts = zip(
            points.split(2**17),
            indices.split(2**17),
            lengths.split(2**17),
            scales.split(2**17),
            strict=True,
        )
        middles, gaps = map(
            torch.cat, zip(*(_widest(points, *part) for part in parts), strict=True)
        )
        order = (gaps / scales).argsort(descending=True, stable=True)
        middles, gaps = middles[order], gaps[order]
        # Several edges cross one gap, and only the best of them may fill it.
        rivals, apart = kernels.nearest_neighbors(middles, 8)
        ranks = torch.arange(len(order), device=points.device)[:, None]
        beaten = ((rivals < ranks) & (apart < gaps[:, None])).any(dim=1)
        chosen = (~beaten).nonzero()[: min(count - len(points), 1 + int(_GROWTH * len(points))), 0]
        points, scales = (
            torch.cat([points, middles[chosen]]),
            torch.cat([scales, scales[order[chosen]]]),
        )
    return points


def _widest(
    points: Tensor, starts: Tensor, indices: Tensor, lengths: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor]:
    """The (M, 3) middle of each start's emptiest edge, and its (M,) distance from any point."""
    middles = (starts[:, None] + points[indices]) / 2
    gaps = kernels.nearest_neighbors(points, 1, middles.flatten(0, 1))[1].view_as(lengths)
    # A longer edge joins separate things, such as an outlier and the surface.
    gaps, best = (gaps * (lengths < scales[:, None])).max(dim=1)
    return middles[torch.arange(len(best), device=best.device), best], gaps
