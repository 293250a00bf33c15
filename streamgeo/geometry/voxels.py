"""One point a voxel."""

import torch
from torch import Tensor

from streamgeo import kernels
from streamgeo.core import options
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.tensors import float_type, signed_view, take_indices

# The dtype says whether an attribute is a measure or a category, but for these names: files
# store colours as integers, and text formats store everything as floats.
_MEASURES = {"colors", "intensity", "reflectivity", "signal", "near_ir", "range"}
_CATEGORIES = {"class", "classes", "classification", "category", "semantic", "cluster"}
_CATEGORIES |= {"instance", "object", "ring", "segment", "id"}


def voxel_downsample(frame: Cloud, size: float) -> Frame:
    """Average the points in each cube of side `size` metres, on a grid through the origin.

    Measures (floats, colours, intensity) are averaged, passing over NaN. Categories (labels, rings,
    other integers) take the commonest value, the earliest on a tie. `index` is that of the cube's
    first point.
    """
    frame = as_frame(frame)
    groups, firsts = kernels.voxel_groups(frame.points, options.positive("size", size))
    attrs = {}
    for name, values in frame.attrs.items():
        if values.numel() == 0:
            attrs[name] = take_indices(values, firsts)
        elif name == "normals":
            attrs[name] = _mean_direction(values, groups, firsts)
        elif _is_category(name, values):
            attrs[name] = take_indices(values, _majority_indices(values, groups, len(firsts)))
        else:
            attrs[name] = _mean(values, groups, len(firsts))
    points = kernels.group_means(frame.points, groups, len(firsts))
    return frame.moved(points).replace(attrs=attrs, index=frame.index.index_select(0, firsts))


def _is_category(name: str, values: Tensor) -> bool:
    name = name.lower()
    if values.is_floating_point():
        return "label" in name or name.rpartition("_")[2] in _CATEGORIES
    return name not in _MEASURES


def _mean(values: Tensor, groups: Tensor, count: int) -> Tensor:
    columns = values.reshape(len(values), -1).to(float_type(values))
    means = kernels.group_means(columns, groups, count)
    if means.sum().isnan():
        known = ~columns.isnan()
        fractions = kernels.group_means(known.to(columns.dtype), groups, count)
        means = kernels.group_means(columns.where(known, 0), groups, count) / fractions
    means = means.reshape(count, *values.shape[1:])
    return (means if values.is_floating_point() else means.round()).to(values.dtype)


def _mean_direction(normals: Tensor, groups: Tensor, firsts: Tensor) -> Tensor:
    normals = normals if normals.is_floating_point() else normals.float()
    # Opposite normals, as on the two faces of a sheet, would cancel.
    agreement = (normals * normals[firsts[groups]]).sum(dim=1, keepdim=True)
    means = _mean(torch.where(agreement < 0, -normals, normals), groups, len(firsts))
    return torch.nn.functional.normalize(means, dim=1)


def _majority_indices(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Find for each of `count` groups the first index that holds its commonest value."""
    values = signed_view(values).reshape(len(values), -1)
    bits = values.double().view(torch.int64) if values.is_floating_point() else values.long()
    # Equal (group, value) pairs are points in one unit voxel; halves of a value fit a float64.
    pairs = groups
    for column in bits.unbind(dim=1):
        keys = torch.stack([pairs, column >> 32, column & 0xFFFFFFFF], dim=1)
        pairs, firsts = kernels.voxel_groups(keys.double(), 1.0)
    scores = torch.bincount(pairs) * len(values) - firsts
    best = scores.new_zeros(count).scatter_reduce_(0, groups[firsts].long(), scores, "amax")
    return -best % len(values)
