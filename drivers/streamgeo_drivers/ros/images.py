"""From ROS depth images and their CameraInfo to frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import streamgeo as sg
from streamgeo.geometry import transform
from streamgeo.stream import options
from streamgeo_drivers.ros import compression
from streamgeo_drivers.ros.messages import header_fields, view

DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_LENSES = {
    "plumb_bob": "brown_conrady",
    "rational_polynomial": "brown_conrady",
    "equidistant": "kannala_brandt4",
}


def from_depth_image(
    image: Any,
    camera_info: Any,
    *,
    rectified: bool = False,
    depth_unit: float = 0.001,
    sequence: int = 0,
) -> sg.Frame:
    """Make a frame of a depth `sensor_msgs/Image` or `CompressedImage`.

    Args:
        camera_info: Its `sensor_msgs/CameraInfo`; or else an `sg.Intrinsics` or (fx, fy, cx, cy).
        rectified: Whether the lens distortion is already out of the image.
        depth_unit: Metres a step in a 16-bit image. A float image is in metres.
    """
    depth, pose = _pixels(image), None
    if hasattr(camera_info, "distortion_model"):
        rectified = rectified and _matrix(camera_info, "p")[0] > 0
        intrinsics = _intrinsics(camera_info, depth.shape, rectified, depth_unit)
        pose = _rectified_pose(camera_info) if rectified else None
    else:
        intrinsics = sg.Intrinsics.of(camera_info, depth.shape, depth_unit)
    fields = header_fields(image.header, "depth")
    frame = sg.from_depth(depth, intrinsics, sequence=sequence, **fields)
    if pose is None:
        return frame
    return transform(
        frame, pose, coordinate_frame=frame.sensor.coordinate_frame, up=frame.sensor.up
    )


def encoding_of(image: Any) -> str:
    """Return the pixel encoding of a plain or compressed image."""
    return image.encoding if hasattr(image, "encoding") else compression.encoding_of(image)


def _pixels(image: Any) -> NDArray[Any]:
    encoding = options.choice("The image's encoding", encoding_of(image), DEPTH_ENCODINGS)
    if not hasattr(image, "encoding"):
        return compression.decompress(image)
    kind = DEPTH_ENCODINGS[encoding]
    values = view(image, kind, 0, (image.step, np.dtype(kind).itemsize))
    return values.reshape(image.height, image.width)


def _matrix(info: Any, name: str) -> NDArray[Any]:
    # ROS 2 has the names in lower case.
    return np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)


def _intrinsics(
    info: Any, shape: tuple[int, ...], rectified: bool, depth_unit: float
) -> sg.Intrinsics:
    """Work out the intrinsics of an image of `shape`: from P if it is rectified, else K and D."""
    k, p, d = (_matrix(info, name) for name in "kpd")
    fx, cx, fy, cy = (p[[0, 2, 5, 6]] if rectified else k[[0, 2, 4, 5]]).tolist()
    if fx == 0:
        raise sg.InputError(
            "The CameraInfo is of an uncalibrated camera: its K is zero. Calibrate the camera, or "
            "pass intrinsics=(fx, fy, cx, cy)."
        )
    height, width = shape
    # An image of the calibrated size was neither cut nor binned, whatever the driver says.
    if (height, width) != (info.height, info.width):
        roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
        size = (roi.width or info.width) // across, (roi.height or info.height) // down
        if size != (width, height):
            raise sg.InputError(
                f"The depth image is {width}x{height}, but its CameraInfo is for "
                f"{size[0]}x{size[1]}. Use the CameraInfo of this image's topic."
            )
        # As ROS's image_geometry does, for a rectified image too.
        fx, cx = fx / across, (cx - roi.x_offset) / across
        fy, cy = fy / down, (cy - roi.y_offset) / down
    distortion = "none"
    # A fisheye is no pinhole even when its coefficients are zero.
    if not rectified and (d.any() or info.distortion_model == "equidistant"):
        distortion = _LENSES[options.choice("distortion_model", info.distortion_model, _LENSES)]
    return sg.Intrinsics(
        width=width,
        height=height,
        fx=fx,
        fy=fy,
        cx=cx,
        cy=cy,
        depth_unit=depth_unit,
        distortion=distortion,
        # OpenCV pads its rational model to 14 terms.
        coefficients=() if distortion == "none" else tuple(d if d[8:].any() else d[:8]),
    )


def _rectified_pose(info: Any) -> NDArray[Any] | None:
    """Find the (4, 4) from the rectified view to the header's frame; None if they are the same.

    R turns the camera's coordinates to the rectified ones, and P's last column is minus the focal
    length times the camera's place in a stereo pair.
    """
    p = options.array("The CameraInfo's P", _matrix(info, "p"), (12,))
    turn = options.array("The CameraInfo's R", _matrix(info, "r"), (9,)).reshape(3, 3)
    turn = turn if turn.any() else np.eye(3)  # Many drivers leave R unset.
    if abs(turn).max() > 1.001 or not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3):
        raise sg.InputError("The CameraInfo's R is not a rotation. Calibrate the camera again.")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn.T, turn.T @ [-p[3] / p[0], -p[7] / p[5], 0]
    return None if np.allclose(pose, np.eye(4), rtol=0, atol=1e-9) else pose
