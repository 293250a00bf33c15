"""Frames as entities of a Rerun recording."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.geometry.depth import to_depth
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors
from streamgeo.viewer.obstacles import obstacles_of

# Rerun's name for right-handed axes, by which of them is up.
_UP = {(0, 1): "X_UP", (1, 1): "Y_UP", (2, 1): "Z_UP"}
_UP |= {(axis, -1): name.replace("UP", "DOWN") for (axis, _), name in _UP.items()}
# Metres from the origin, past which Rerun's float32 would blur the points.
_FAR = 1e4


class RerunLog:
    """Logs one stream's frames to a `rerun.RecordingStream`.

    Args:
        color: As for `colorize`.
    """

    def __init__(self, recording: Any, color: str | None) -> None:
        self._rr: Any = import_extra("rerun", extra="rerun")
        self._recording, self._color = recording, color
        self._origin: colors.Array | None = None
        self._logged: set[str] = set()

    def add(self, frame: Frame, stages: Sequence[tuple[str, float]]) -> None:
        """Log a frame, and the name and milliseconds of each stage."""
        rr, recording = self._rr, self._recording
        recording.reset_time()
        recording.set_time("frame", sequence=frame.sequence)
        if frame.timestamp_ns is not None:
            recording.set_time("sensor_time", duration=np.timedelta64(frame.timestamp_ns, "ns"))
        entities = self._entities(frame)
        for path in self._logged - entities.keys():
            recording.log(path, rr.Clear(recursive=False))
        for path, entity in entities.items():
            recording.log(path, entity)
        self._logged = set(entities)
        for number, (name, milliseconds) in enumerate(stages):
            # As a list, so that a name is one part of the path whatever is in it.
            recording.log(["stage_ms", f"{number}_{name}"], rr.Scalars(milliseconds))

    def _entities(self, frame: Frame) -> dict[str, Any]:
        rr, sensor = self._rr, frame.sensor
        points, pose = to_numpy(frame.points), np.eye(4)
        pose = pose if frame.pose is None else frame.pose.numpy()
        local = _far_part(points[0] if len(points) else sensor.viewpoint)
        place = pose[:3] @ (*local, 1)
        if self._origin is None:
            self._origin = _far_part(place)
            self._describe_world(pose[:3, :3] @ sensor.up)
        entities = {
            "world/frame": rr.Transform3D(translation=place - self._origin, mat3x3=pose[:3, :3]),
            "world/frame/sensor": rr.Transform3D(
                translation=sensor.viewpoint - local, mat3x3=sensor.pose[:3, :3]
            ),
        }
        if (lens := sensor.intrinsics) is not None:
            entities["world/frame/sensor/camera"] = rr.Pinhole(
                resolution=(lens.width, lens.height),
                focal_length=(lens.fx, lens.fy),
                # Rerun counts from the corner of the first pixel, not from its middle.
                principal_point=(lens.cx + 0.5, lens.cy + 0.5),
            )
            is_raw = frame.depth is not None
            depth = to_numpy(to_depth(frame) if frame.depth is None else frame.depth)
            steps = 1 / lens.depth_unit if is_raw else 1.0
            entities["world/frame/sensor/camera/depth"] = rr.DepthImage(depth, meter=steps)
        # Rerun makes a depth image's points itself, but colours them by depth alone.
        is_plain = self._color is None and colors.choices(frame)[0] == "range"
        if lens is None or not is_plain:
            rgb = colors.colorize(frame, self._color if len(frame) else None)
            points = points - local if local.any() else points
            entities["world/frame/points"] = rr.Points3D(points, colors=rgb)
        if text := frame.prediction or frame.label:
            entities["label"] = rr.TextDocument(str(text), media_type="text/plain")
        return entities | self._obstacles(frame, local)

    def _obstacles(self, frame: Frame, local: colors.Array) -> dict[str, Any]:
        rr, found, entities = self._rr, obstacles_of(frame), {}
        if found:
            entities["world/frame/boxes"] = rr.Boxes3D(
                centers=np.array([one.center for one in found]) - local,
                sizes=np.array([one.size for one in found]),
                quaternions=Rotation.from_matrix([one.rotation for one in found]).as_quat(),
                colors=np.array([one.color for one in found], np.uint8),
                labels=[one.text for one in found],
            )
        if moving := [one for one in found if one.is_moving]:
            entities["world/frame/velocities"] = rr.Arrows3D(
                origins=np.array([one.center for one in moving]) - local,
                vectors=np.array([one.velocity for one in moving]),
                colors=np.array([one.color for one in moving], np.uint8),
            )
        return entities

    def _describe_world(self, up: colors.Array) -> None:
        axis = int(np.abs(up).argmax())
        axes = getattr(self._rr.ViewCoordinates, f"RIGHT_HAND_{_UP[axis, int(np.sign(up[axis]))]}")
        self._recording.log("world", axes, static=True)
        if self._origin is not None and self._origin.any():
            note = self._rr.TextDocument(f"Add {self._origin.tolist()} for true coordinates.")
            self._recording.log("origin", note, static=True)


def _far_part(point: colors.Array) -> colors.Array:
    """Round a (3,) point that is far from the origin; zeros for any other."""
    return point.astype(np.float64).round() * (np.abs(point).max() > _FAR)
