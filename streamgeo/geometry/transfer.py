"""Sending a frame to a compute device."""

from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.kernels.devices import DeviceLike, resolve_device, upload


def to_device(frame: Cloud, device: DeviceLike = "auto") -> Frame:
    """Move the frame to `device`; to a GPU through pinned memory, so the host does not wait."""
    frame = as_frame(frame)
    target = resolve_device(device)
    if target.type == "cpu" or frame.device.type != "cpu" or frame.results.keys() - {"depth"}:
        return frame.to(target)
    points, index = upload(frame.points, target), upload(frame.index, target)
    attrs = {name: upload(values, target) for name, values in frame.attrs.items()}
    return frame.replace(points=points, index=index, attrs=attrs, depth=frame.depth)
