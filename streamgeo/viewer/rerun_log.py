"""Frames as entities of a Rerun recording."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.depth import to_depth
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors
from streamgeo.viewer.obstacles import ObstacleTable

# Rerun's name for right-handed axes, by which of them is up.
_UP = {(0, 1): "X_UP", (1, 1): "Y_UP", (2, 1): "Z_UP"}
_UP |= {(axis, -1): name.replace("UP", "DOWN") for (axis, _), name in _UP.items()}
# Metres from the origin, past which Rerun's float32 would blur the points.
_FAR = 1e4
# What has not changed is logged again after this many frames, for a viewer that joins late.
_REPEAT_FRAMES = 30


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
        self._standing: dict[str, Any] = {}
        self._layout: tuple[Any, Any] = None, None
        self._since = self._sequence = 0

    @serial_torch
    def add(self, frame: Frame, stages: Sequence[tuple[str, float]]) -> None:
        """Log a frame, and the name and milliseconds of each stage."""
        rr, recording = self._rr, self._recording
        recording.reset_time()
        recording.set_time("frame", sequence=frame.sequence)
        if frame.timestamp_ns is not None:
            recording.set_time("sensor_time", duration=np.timedelta64(frame.timestamp_ns, "ns"))
        if not self._sequence < frame.sequence < self._since + _REPEAT_FRAMES:
            self._standing, self._since = {}, frame.sequence
        self._sequence, entities = frame.sequence, self._entities(frame)
        for path in self._logged - entities.keys():
            self._standing.pop(path, None)
            recording.log(path, rr.Clear(recursive=False))
        for path, entity in entities.items():
            if entity is not None:
                recording.log(path, entity)
        self._logged = set(entities)
        for number, (name, milliseconds) in enumerate(stages):
            # As a list, so that a name is one part of the path whatever is in it.
            recording.log(["stage_ms", f"{number}_{name}"], rr.Scalars(milliseconds))

    def _entities(self, frame: Frame) -> dict[str, Any]:
        """Make each of the frame's entities, by its path; None for one that stands as it is."""
        rr, sensor = self._rr, frame.sensor
        points, pose = to_numpy(frame.points), np.eye(4)
        pose = pose if frame.pose is None else frame.pose.numpy()
        local = _far_part(points[0] if len(points) else sensor.viewpoint)
        place = pose[:3] @ (*local, 1)
        if self._origin is None:
            self._origin = _far_part(place)
            self._describe_world(pose[:3, :3] @ sensor.up)
        entities: dict[str, Any] = {}

        def if_changed(path: str, kind: Any, **fields: Any) -> None:
            values = [np.asarray(value).tolist() for value in fields.values()]
            entities[path] = None if self._standing.get(path) == values else kind(**fields)
            self._standing[path] = values

        for path, shift, matrix in (
            ("world/frame", place - self._origin, pose),
            ("world/frame/sensor", sensor.viewpoint - local, sensor.pose),
        ):
            if_changed(path, rr.Transform3D, translation=shift, mat3x3=matrix[:3, :3])
        if (lens := sensor.intrinsics) is not None:
            if_changed(
                "world/frame/sensor/camera",
                rr.Pinhole,
                resolution=(lens.width, lens.height),
                focal_length=(lens.fx, lens.fy),
                # Rerun counts from the corner of the first pixel, not from its middle.
                principal_point=(lens.cx + 0.5, lens.cy + 0.5),
            )
            entities["world/frame/sensor/camera/depth"] = self._depth_image(frame, lens)
        # Rerun makes a depth image's points itself, but colours them by depth alone.
        if lens is None or self._color is not None or colors.choices(frame)[0] != "range":
            rgb = colors.colorize(frame, self._color if len(frame) else None)
            points = points - local if local.any() else points
            entities["world/frame/points"] = rr.Points3D(points, colors=_packed(rgb))
        if text := frame.prediction or frame.label:
            entities["label"] = rr.TextDocument(str(text), media_type="text/plain")
        return entities | self._obstacles(frame, local)

    def _depth_image(self, frame: Frame, lens: Intrinsics) -> Any:
        import pyarrow  # It comes with Rerun, whose own conversion copies the image twice.

        rr, is_raw = self._rr, frame.depth is not None
        depth = to_numpy(to_depth(frame) if frame.depth is None else frame.depth)
        data = depth.ravel().view(np.uint8)
        buffer = pyarrow.ListArray.from_arrays(
            np.array([0, len(data)], np.int32), data, rr.components.ImageBuffer.arrow_type()
        )
        if (layout := (lens.width, lens.height, is_raw)) != self._layout[0]:
            kind = "U16" if is_raw else "F32"
            form = rr.components.ImageFormat(lens.width, lens.height, channel_datatype=kind)
            self._layout = layout, rr.components.ImageFormatBatch(form).as_arrow_array()
        steps = 1 / lens.depth_unit if is_raw else 1.0
        return rr.DepthImage.from_fields(buffer=buffer, format=self._layout[1], meter=steps)

    def _obstacles(self, frame: Frame, local: colors.Array) -> dict[str, Any]:
        if frame.object_boxes is None and "object" not in frame.attrs:
            return {}
        rr, table, entities = self._rr, ObstacleTable.of(frame), {}
        centers, inks, moving = table.centers - local, _packed(table.rgb), table.is_moving
        if table:
            entities["world/frame/boxes"] = rr.Boxes3D(
                centers=centers,
                sizes=table.sizes,
                quaternions=table.quaternions,
                colors=inks,
                labels=table.texts,
            )
        if moving.any():
            entities["world/frame/velocities"] = rr.Arrows3D(
                origins=centers[moving], vectors=table.velocities[moving], colors=inks[moving]
            )
        return entities

    def _describe_world(self, up: colors.Array) -> None:
        axis = int(np.abs(up).argmax())
        axes = getattr(self._rr.ViewCoordinates, f"RIGHT_HAND_{_UP[axis, int(np.sign(up[axis]))]}")
        self._recording.log("world", axes, static=True)
        if self._origin is not None and self._origin.any():
            note = self._rr.TextDocument(f"Add {self._origin.tolist()} for true coordinates.")
            self._recording.log("origin", note, static=True)


def _packed(rgb: colors.Array) -> colors.Array:
    """Pack (N, 3) uint8 colours as Rerun's (N,) opaque ones, which it is slow to do."""
    rgba = np.full((len(rgb), 4), 255, np.uint8)
    rgba[:, 3], rgba[:, 2], rgba[:, 1] = rgb.T
    return rgba.view("<u4")[:, 0]


def _far_part(point: colors.Array) -> colors.Array:
    """Round a (3,) point that is far from the origin; zeros for any other."""
    return point.astype(np.float64).round() * (np.abs(point).max() > _FAR)
