"""Candidate poses, by voting on point pair features (Drost, Ulrich, Navab and Ilic).

A reference point on one surface, matched to a point on the other with their normals together,
leaves only a turn about that normal. Every other point votes for the matches and turns under which
it would land on the other surface. Unlike local descriptors this works on boxes and cylinders, and
here it needs no normal to face outward.
"""

import math
from typing import Any

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.kernels.formulas import (
    at_least,
    at_most,
    choose,
    magnitude,
    safe_divide,
    sqrt,
    where,
)
from streamgeo.kernels.pointwise import pointwise
from streamgeo.kernels.sampling import stratified_indices
from streamgeo.kernels.voting import TURNS, vote
from streamgeo.motion.registration.surfaces import Samples

# Where normals may face either way, half as many references are each tried both ways up.
REFERENCES = 80
# Voters on the smaller surface, and on the larger: the most wished for, and the most there can be.
VOTERS, USUAL_TABLE, MAX_TABLE = 180, 700, 2000
# A feature's cells: distances from the normal, heights above and below, and directions of normal.
_RINGS, _LEVELS, _DIRECTIONS = 48, 97, 27
# Adding this to a float32 rounds it to a whole number.
_ROUNDER = 1.5 * 2**23


def propose_poses(small: Samples, large: Samples, spacing: float) -> Tensor:
    """Propose (H, 4, 4) poses from the surface with fewer samples to the other."""
    step = spacing * math.sqrt(max(len(small) / VOTERS, len(large) / USUAL_TABLE, 1))
    step = min(step, spacing * math.sqrt(max(3 * len(small) / VOTERS, 1)))
    voters, table = (_thin(samples, step) for samples in (small, large))
    if small.is_oriented and large.is_oriented:
        picks = small.draw(REFERENCES)
        normals = small.normals[picks]
    else:
        picks = small.draw(REFERENCES // 2).repeat(2)
        normals = small.normals[picks]
        normals[REFERENCES // 2 :] *= -1
    own, other = _frames(small.points[picks], normals), _frames(*table)
    matches, turns = vote(
        *_pair_features(own, *voters, step),
        *_pair_features(other, *table, step),
        _RINGS * _LEVELS * _DIRECTIONS,
    )
    angles = turns * (2 * math.pi / TURNS)
    turn = torch.eye(4, device=own.device).repeat(len(own), 1, 1)
    turn[:, 0, 0] = turn[:, 1, 1] = angles.cos()
    turn[:, 1, 0], turn[:, 0, 1] = angles.sin(), -angles.sin()
    return torch.linalg.inv(other[matches]) @ turn @ own


def _thin(samples: Samples, step: float) -> tuple[Tensor, Tensor]:
    """Keep the (M, 3) point and normal nearest the mean of each cube of side `step`."""
    groups, firsts = kernels.voxel_groups(samples.points, step)
    means = kernels.group_means(samples.points, groups, len(firsts))
    means = means[stratified_indices(len(means), MAX_TABLE, means.device)]
    return samples.nearest(means)[:2]


def _frames(origins: Tensor, normals: Tensor) -> Tensor:
    """Build (R, 4, 4) motions that take each origin to 0 and its normal to +z."""
    helper = torch.eye(3, device=normals.device)[normals.abs().argmin(dim=1)]
    across = torch.nn.functional.normalize(torch.linalg.cross(helper, normals), dim=1)
    frames = torch.eye(4, device=normals.device).repeat(len(normals), 1, 1)
    frames[:, :3, :3] = torch.stack([across, torch.linalg.cross(normals, across), normals], dim=1)
    frames[:, :3, 3:] = -frames[:, :3, :3] @ origins[..., None]
    return frames


def _pair_features(
    frames: Tensor, points: Tensor, normals: Tensor, step: float
) -> tuple[Tensor, Tensor]:
    """Describe (M, 3) points and normals as each of R frames sees them: (R, M) keys and turns."""
    axes = frames[:, :3].transpose(0, 1).reshape(-1, 4)
    places = torch.addmm(axes[:, 3:], axes[:, :3], points.T, beta=1 / step, alpha=1 / step)
    keys, turns = _feature(*places.view(3, -1), *(axes[:, :3] @ normals.T).view(3, -1))
    return keys.view(len(frames), -1), turns.view(len(frames), -1)


@pointwise
def _feature(x: Any, y: Any, z: Any, a: Any, b: Any, c: Any) -> tuple[Any, ...]:
    """Number the cell of a point and its normal (a, b, c), or give -1, and measure its turn."""
    radius = sqrt(x * x + y * y)
    cosine, sine = safe_divide(x, radius), safe_divide(y, radius)
    outward, around = a * cosine + b * sine, b * cosine - a * sine
    # The normal's cell on a cube. Its two ratios to the largest part are the same either way up.
    is_up = magnitude(c) > at_least(magnitude(outward), magnitude(around))
    is_out = magnitude(outward) > magnitude(around)
    parts = choose(
        is_up, (c, outward, around), choose(is_out, (outward, around, c), (around, c, outward))
    )
    scale = 1.499 / where(magnitude(parts[0]) > 0.1, parts[0], 1.0)
    first, second = parts[1] * scale + _ROUNDER - _ROUNDER, parts[2] * scale + _ROUNDER - _ROUNDER
    direction = where(is_up, 4.0, where(is_out, 13.0, 22.0)) + first * 3 + second
    ring, level = radius + _ROUNDER - _ROUNDER, z + _ROUNDER - _ROUNDER
    key = (ring * _LEVELS + level + _RINGS) * _DIRECTIONS + direction
    is_usable = (ring > 0.5) & (at_least(ring, magnitude(level)) < _RINGS)

    # An arctangent in turns, good to a quarter of a degree.
    ratio = safe_divide(at_most(magnitude(x), magnitude(y)), at_least(magnitude(x), magnitude(y)))
    turn = ratio * (0.125 + 0.0435 * (1 - ratio))
    turn = where(magnitude(y) > magnitude(x), 0.25 - turn, turn)
    turn = where(x < 0, 0.5 - turn, turn)
    return where(is_usable, key, -1.0), where(y < 0, 1 - turn, turn)
