"""Parting things that touch or are stacked, along their concave creases."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.results import PLANE, PLANE_DISTANCE
from streamgeo.geometry.placement import level_axes
from streamgeo.geometry.splitting.patches import Voxels, convex_patches, grow, voxel_size, voxelize
from streamgeo.geometry.splitting.rejoining import Patch, rejoin

# In the table's half thickness: no patch begins below the first, or stays below the second.
_LOWEST, _SCRAP = 1.3, 2.0
MAX_PATCHES = 1000


def touching_clusters(frame: Frame) -> Tensor:
    """Number each point's object, as (N,) int64 in no order; -1 for scraps and the table's."""
    voxels = voxelize(frame, voxel_size(frame))
    plane = frame.result(PLANE)
    if plane is None:
        up, floor, thickness = frame.sensor.up, -np.inf, 0.0
    else:
        up, thickness = np.array(plane[:3]), (frame.result(PLANE_DISTANCE) or 0.0) / voxels.size
        floor = -(up @ frame.sensor.viewpoint + plane[3]) / voxels.size
        # The origin of a cloud from no sensor may lie under the table.
        if (
            frame.sensor.kind == "unknown"
            and (voxels.points.cpu().numpy() @ up < floor).mean() > 0.9
        ):
            up, floor = -up, -floor
    axes = voxels.points.new_tensor(level_axes(up).T)
    level = voxels.points @ axes
    patches = convex_patches(voxels, level[:, 2] > floor + _LOWEST * thickness)
    points, normals = level.cpu().numpy(), (voxels.normals @ axes).cpu().numpy()
    floor = float(points[:, 2].min()) if plane is None else floor
    found = [Patch(points[own], normals[own], floor) for own in _members(patches.cpu().numpy())]
    if not found:
        return torch.full_like(frame.index, -1)

    # A face seen at a slant comes in strips, which go to its part if that is within reach.
    is_strip = torch.tensor([*(patch.is_strip for patch in found), True], device=frame.device)
    grown = grow(voxels, patches.where(~is_strip[patches], -1), level[:, 2] > floor - 1e-6)
    patches = grown.where(grown >= 0, patches)
    objects = rejoin(found, _touching(voxels, patches), points)
    tops = np.zeros(len(found))
    usual = np.median(np.linalg.norm(points[::16], axis=1)) + 1e-9
    # The table is noisier further off.
    np.maximum.at(tops, objects, [p.rise / max(p.range / usual, 1) for p in found])
    objects = np.r_[np.where(tops[objects] > _SCRAP * thickness, objects, -1), -1]
    return torch.as_tensor(objects, device=frame.device).long()[patches][voxels.of_points]


def _members(patches: np.ndarray) -> list[np.ndarray]:
    """List the indices of the voxels of each of (M,) `patches`."""
    sizes = np.bincount(patches + 1)
    if len(sizes) > MAX_PATCHES:
        raise InputError(
            f"touching=True found {len(sizes):,} pieces, past the limit of {MAX_PATCHES:,}. "
            "Crop the frame to the table or the bin first."
        )
    return np.split(patches.argsort(kind="stable"), sizes.cumsum()[:-1])[1:]


def _touching(voxels: Voxels, patches: Tensor) -> set[tuple[int, int]]:
    others = patches[voxels.neighbors[:, :8]]
    meets = (others != patches[:, None]) & (voxels.distances[:, :8] < 3)
    pairs = torch.stack([patches[:, None].expand_as(others)[meets], others[meets]], dim=1).tolist()
    return {(a, b) for pair in pairs for a, b in (pair, pair[::-1])}
