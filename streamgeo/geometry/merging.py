"""Joining the frames of several sensors into one."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame


def merge_frames(frames: Sequence[Frame]) -> Frame:
    """Concatenate the frames' points, keeping the first frame's time, sensor pose and device.

    `attrs["source"]` is the position in `frames` that a point came from, and `index` its place
    in that sensor's image. Other attributes are kept if every frame has them in the same form,
    and `time` is counted from the first frame's timestamp.
    """
    lead = frames[0]
    for frame in frames:
        if frame.sensor.coordinate_frame != lead.sensor.coordinate_frame:
            raise InputError(
                f"Points in the coordinate frame {frame.sensor.coordinate_frame!r} cannot join "
                f"points in {lead.sensor.coordinate_frame!r}. Give their extrinsics."
            )
    frames = [_on_clock_of(lead, frame.to(lead.device)) for frame in frames]
    attrs = {
        name: torch.cat([frame.attrs[name] for frame in frames])
        for name in lead.attrs
        if len({_form(frame, name) for frame in frames}) == 1
    }
    sizes = torch.tensor([len(frame) for frame in frames], device=lead.device)
    attrs["source"] = torch.repeat_interleave(sizes).short()
    return lead.moved(torch.cat([frame.points for frame in frames])).replace(
        attrs=attrs,
        index=torch.cat([frame.index for frame in frames]),
        sensor=replace(lead.sensor, kind="unknown", intrinsics=None),
    )


def _form(frame: Frame, name: str) -> object:
    values = frame.attrs.get(name)
    return None if values is None else (values.dtype, values.shape[1:])


def _on_clock_of(lead: Frame, frame: Frame) -> Frame:
    if "time" not in frame.attrs:
        return frame
    if (
        frame.clock == lead.clock
        and frame.timestamp_ns is not None
        and lead.timestamp_ns is not None
    ):
        later_ns = frame.timestamp_ns - lead.timestamp_ns
    else:
        later_ns = frame.info.get("arrival_ns", 0) - lead.info.get("arrival_ns", 0)
    return frame.replace(attrs={**frame.attrs, "time": frame.attrs["time"] + later_ns / 1e9})
