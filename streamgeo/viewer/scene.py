"""The 3D part of the page: viser's nodes and each browser's camera, in a frame's coordinates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from streamgeo.core.frame import Frame
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import layout
from streamgeo.viewer.colors import Array
from streamgeo.viewer.meshes import FACES
from streamgeo.viewer.trail import Trail, place_of

# The map is this many earlier frames at most, with this many points of each.
MAP_FRAMES, MAP_POINTS = 60, 8_000

_INK, _PATH, _MAP = (50, 50, 50), (200, 30, 30), (205, 210, 218)


class Scene:
    """Draws on one viser server.

    The browser gets points less the view's centre, since its float32 blurs map coordinates, and
    turns them so that up is its own +z.

    Attributes:
        view: What the cameras were last fitted to.
        spacing: Metres across a point, at which points about meet.
    """

    def __init__(self, server: Any) -> None:
        self._server, self._scene = server, server.scene
        self._root = self._scene.add_frame("/view", show_axes=False)
        self._world = self._scene.add_frame("/view/world", show_axes=False)
        self.view, self.spacing = layout.View.of(Frame([])), 0.01
        self._is_fitted, self._level = False, np.eye(3)
        self._placed: dict[int, tuple[float, Array]] = {}
        self._nodes: dict[str, Any] = {}
        self._labels: list[Any] = []
        self._epoch, self._mapped = -1, 0
        self._origin, self._mapped_at = np.zeros(3), np.full(3, np.inf)

    def fit(self, frame: Frame, *, always: bool) -> None:
        """Turn the cameras to the frame; unless `always`, only if it would not show."""
        view = layout.View.of(frame, azimuth=0 if frame.result(FACES) is None else 35)
        if len(frame) == 0 or (self._is_fitted and not always and self.view.serves(view)):
            return
        self.view, self._is_fitted, self._placed = view, True, {}
        right, up = view.axes[0], frame.sensor.up
        self._level = np.stack([right, np.cross(up, right), up])
        self._root.wxyz = _quaternion(self._level)
        camera = view.camera(4 / 3)
        # From about 1.5 to 6 pixels in the first view.
        height = 2 * camera.slope * math.dist(camera.eye, camera.target)
        self.spacing = float(np.clip(1.6 * layout.spacing(frame), height / 900, height / 220))

    def follow_windows(self) -> None:
        """Fit each new browser's camera, and those in resized windows that nobody has moved."""
        placed = {}
        for number, client in self._server.get_clients().items() if self._is_fitted else ():
            own = client.camera
            aspect = max(own.image_width, 1) / max(own.image_height, 1)
            before, eye = self._placed.get(number, (0.0, own.position))
            if aspect != before and math.dist(eye, own.position) <= 1e-2 * self.view.extent.max():
                camera = self.view.camera(aspect)
                self._place(self._server.initial_camera, camera)  # For viser's own reset.
                eye = self._place(own, camera)
            placed[number] = aspect, eye
        self._placed = placed

    def window(self) -> tuple[layout.Camera, int, int]:
        """Get the newest browser's camera, in the frame's coordinates, and its size in pixels."""
        for client in reversed(self._server.get_clients().values()):
            own = client.camera
            eye, target = (self.from_browser(place) for place in (own.position, own.look_at))
            camera = layout.Camera(eye, target, self.view.sensor.up, math.tan(own.fov / 2))
            return camera, own.image_width, own.image_height
        return self.view.camera(4 / 3), 800, 600

    def from_browser(self, point: Any) -> Array:
        """Convert a (3,) point from the browser's coordinates to the frame's."""
        return np.asarray(point) @ self._level + self.view.centre

    def cloud(self, name: str, points: Array, rgb: Array, size: float) -> None:
        """Draw (N, 3) `points`, `size` metres across."""
        self._cloud(f"/view/{name}", _less(points, self.view.centre), rgb, size)

    def mesh(self, name: str, vertices: Array, faces: Array, rgb: Array | None) -> None:
        """Draw (F, 3) `faces` from both sides, in plain colour unless the vertices have `rgb`."""
        name, vertices = f"/view/{name}", _less(vertices, self.view.centre)
        if rgb is None:
            style = {"color": (70, 115, 170), "flat_shading": True, "side": "double"}
            node = self._scene.add_mesh_simple(name, vertices, faces, **style, cast_shadow=False)
        else:
            import trimesh

            both = np.concatenate([faces, faces[:, ::-1]])
            surface = trimesh.Trimesh(vertices, both, vertex_colors=_linear(rgb), process=False)
            node = self._scene.add_mesh_trimesh(name, surface, cast_shadow=False)
        self._nodes[name] = node

    def lines(self, name: str, ends: Any, pixels: float, rgb: Array | None = None) -> None:
        """Draw (L, 2, 3) segments, in (L, 3) colours or in ink."""
        ends = _less(np.reshape(ends, (-1, 2, 3)), self.view.centre)
        color = _INK if rgb is None else _linear(rgb)[:, None].repeat(2, axis=1)
        self._lines(f"/view/{name}", ends, color, pixels)

    def hide(self, name: str) -> None:
        """Remove what was drawn as `name`, if anything."""
        self._remove(f"/view/{name}")

    def label(self, labels: Sequence[tuple[Array, str]]) -> None:
        """Write each text above its (3,) place, instead of the earlier ones."""
        while len(self._labels) < len(labels):
            name = f"/view/label {len(self._labels)}"
            self._labels.append(self._scene.add_label(name, "", anchor="bottom-center"))
        for node, (place, text) in zip(self._labels, labels, strict=False):
            node.position, node.text = place - self.view.centre, text
        while len(self._labels) > len(labels):
            self._labels.pop().remove()

    def sensor(self, frame: Frame) -> None:
        """Draw the sensor's x, y and z axes, if the frame knows of a sensor."""
        pose, length = frame.sensor.pose, 0.06 * self.view.extent.max()
        if frame.sensor.kind == "unknown" and frame.pose is None:
            return self.hide("sensor")
        tips = (pose[:3, :3] / np.linalg.norm(pose[:3, :3], axis=0)).T * length
        ends = [(pose[:3, 3], pose[:3, 3] + tip) for tip in tips]
        if frame.sensor.kind == "depth":  # Its z would be a blot in the middle of its own view.
            ends.pop()
        rgb = np.array([(213, 94, 0), (0, 158, 115), (0, 114, 178)], np.uint8)
        self.lines("sensor", ends, 4, rgb[: len(ends)])

    def past(self, frame: Frame, trail: Trail, moving: Sequence[int], *, visible: bool) -> None:
        """Draw the sensor's path and a map of earlier frames, less the objects that were `moving`.

        Both are sent in the world's coordinates, and the browser moves them under each frame.
        """
        self._world.visible = visible and frame.pose is not None
        if frame.pose is None or not visible:
            return
        pose, place = frame.pose.numpy(), place_of(frame)
        if trail.epoch != self._epoch:
            for name in [name for name in self._nodes if name.startswith("/view/world/")]:
                self._remove(name)
            self._epoch, self._origin, self._mapped_at = trail.epoch, place, np.full(3, np.inf)
        back = np.linalg.inv(pose)
        self._world.wxyz = _quaternion(back[:3, :3])
        self._world.scale = float(np.linalg.norm(back[:3, 0]))
        self._world.position = back[:3] @ (*self._origin, 1) - self.view.centre
        path = _less(trail.places, self._origin)
        self._lines("/view/world/path", np.stack([path[:-1], path[1:]], axis=1), _PATH, 3)
        if math.dist(place, self._mapped_at) > 0.08 * self.view.extent.max():
            rows = np.random.default_rng(0).permutation(len(frame))[:MAP_POINTS]
            if moving:
                rows = rows[~np.isin(to_numpy(frame.attrs["object"])[rows], moving)]
            points = to_numpy(frame.points)[rows] @ pose[:3, :3].T + pose[:3, 3]
            name = f"/view/world/map {self._mapped % MAP_FRAMES}"
            self._cloud(name, _less(points, self._origin), _MAP, 0.6 * self.spacing)
            self._mapped, self._mapped_at = self._mapped + 1, place

    def _place(self, own: Any, camera: layout.Camera) -> Array:
        eye, target = (self._level @ (place - self.view.centre) for place in camera[:2])
        distance = math.dist(eye, target)
        if hasattr(own, "max_orbit_distance"):
            own.min_orbit_distance, own.max_orbit_distance = min(distance / 1e3, 0.01), math.inf
        own.position = eye
        own.look_at = target
        own.fov, own.near, own.far = 2 * math.atan(camera.slope), distance / 1e3, distance * 1e2
        return eye

    def _cloud(self, name: str, points: Array, rgb: Any, size: float) -> None:
        style = {"point_shape": "circle", "point_shading": "flat", "precision": "float32"}
        self._nodes[name] = self._scene.add_point_cloud(name, points, rgb, point_size=size, **style)

    def _lines(self, name: str, ends: Array, rgb: Any, pixels: float) -> None:
        if len(ends) == 0:
            return self._remove(name)
        self._nodes[name] = self._scene.add_line_segments(
            name, ends, rgb, thickness=pixels, thickness_units="screen"
        )

    def _remove(self, name: str) -> None:
        if name in self._nodes:
            self._nodes.pop(name).remove()


def _less(points: Array, centre: Array) -> Array:
    """Subtract (3,) `centre` from (..., 3) points, and give float32."""
    # Along the flattened rows, which NumPy does several times faster than three at a time.
    tiled = np.tile(centre.astype(points.dtype), points.size // 3)
    return (points.ravel() - tiled).astype(np.float32, copy=False).reshape(points.shape)


def _linear(rgb: Array) -> Array:
    """Convert uint8 colours to linear light, in which meshes and lines take theirs."""
    return (255 * (rgb / 255) ** 2.2).round().astype(np.uint8)


def _quaternion(matrix: Array) -> Array:
    turn = matrix / np.cbrt(np.linalg.det(matrix))
    return np.roll(Rotation.from_matrix(turn).as_quat(), 1)
