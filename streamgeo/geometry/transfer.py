"""Sending a frame to a compute device."""

from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.geometry.depth import deproject
from streamgeo.kernels.devices import DeviceLike, resolve_device, upload


def to_device(frame: Cloud, device: DeviceLike = "auto") -> Frame:
    """Move the frame to `device`; to a GPU through pinned memory, so the host does not wait.

    An unprocessed depth frame crosses as its 16-bit image, a tenth of its points and index.
    """
    frame = as_frame(frame)
    target = resolve_device(device)
    if target.type == "cpu" or frame.device.type != "cpu" or frame.results.keys() - {"depth"}:
        return frame.to(target)
    if frame.depth is not None and frame.sensor.intrinsics is not None:
        points, index = deproject(frame.depth, frame.sensor.intrinsics, target)
    else:
        points, index = upload(frame.points, target), upload(frame.index, target)
    attrs = {name: upload(values, target) for name, values in frame.attrs.items()}
    return frame.replace(points=points, index=index, attrs=attrs, depth=frame.depth)
