"""From a method on one shape to a method on each object of a split frame."""

import torch
from torch import Tensor

from streamgeo.core.frame import Frame
from streamgeo.core.results import Result, table_of
from streamgeo.core.tensors import take_indices
from streamgeo.geometry.splitting.api import object_count
from streamgeo.stream.runtime.operator import Method

# What an attribute holds at the points of no object, if not 0.
_NOTHING = {"labels": -1, "match": -1, "keypoint": -1, "deviation": torch.nan}


def is_split(frame: Frame) -> bool:
    """Tell whether the frame has objects. One of those has a number too, but also a `box`."""
    return "object" in frame.attrs and frame.box is None


def objectwise(method: Method, result: Result | None = None) -> Method:
    """Make a method that applies `method` to each object of a split frame, or else to the frame.

    The attributes that it sets are gathered in the frame, and each object keeps its own `result`.
    """

    def apply(frame: Frame) -> Frame:
        if not is_split(frame):
            return method(frame)
        values = [None] * object_count(frame)
        # With no objects, an empty one still shows which attributes the method sets.
        things = frame.objects or (frame.select([]),)
        done = [method(thing) for thing in things]
        numbers, order = frame.attrs["object"].long().sort(stable=True)
        attrs = {
            name: _gathered(name, [one.attrs[name] for one in done], order[numbers >= 0], frame)
            for name, column in done[0].attrs.items()
            if column is not things[0].attrs.get(name)
        }
        frame = frame.replace(attrs={**frame.attrs, **attrs})
        if result is None:
            return frame
        for one in filter(len, done):
            values[int(one.attrs["object"][0])] = one.result(result)
        return frame.with_result(table_of(result), tuple(values))

    return apply


def _gathered(name: str, parts: list[Tensor], indices: Tensor, frame: Frame) -> Tensor:
    """Put the objects' values at their `indices` in the frame."""
    nothing = _NOTHING.get(name, 0)
    if nothing < 0:
        parts = [part if part.is_floating_point() else part.long() for part in parts]
    blank = parts[0].new_full((1, *parts[0].shape[1:]), nothing)
    rows = indices.new_full((len(frame),), len(indices))
    rows[indices] = torch.arange(len(indices), device=frame.device)
    return take_indices(torch.cat([*parts, blank]), rows)
