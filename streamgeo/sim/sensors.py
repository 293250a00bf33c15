"""A stereo depth camera and a spinning LiDAR, each with the faults of the real thing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.sensor import Sensor
from streamgeo.core.tensors import Array
from streamgeo.geometry.depth import from_depth
from streamgeo.sim.noise import blobs
from streamgeo.sim.surfaces import turn
from streamgeo.sim.world import Scene

# From a camera's axes (x right, y down, z ahead) to its mount's (x ahead, y left, z up).
_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


class _Stereo(NamedTuple):
    """A kind of camera, at 640 pixels across.

    Attributes:
        focal_baseline: The focal length in pixels times the baseline in metres.
        step: Of its disparity, in pixels.
        blobs: Each part of its error: a size in pixels, and a deviation in 1 / metres.
    """

    focal_baseline: float
    step: float
    blobs: tuple[tuple[float, float], ...]


# The blobs give the noise spectra of real captures.
_MODELS = {
    "d435": _Stereo(32.0, 1 / 32, ((0.0, 0.3e-3), (2.0, 0.3e-3), (7.0, 3.1e-3), (20.0, 1.2e-3))),
    "kinect": _Stereo(43.5, 1 / 8, ((0.0, 0.3e-3), (1.5, 1.2e-3), (6.0, 1.1e-3), (20.0, 0.7e-3))),
}


@dataclass(frozen=True, kw_only=True)
class DepthCamera:
    """A stereo depth camera.

    Attributes:
        fov: Degrees across the image.
        max_range: Greatest depth in metres.
        noise: 1 is the `model`'s own, growing with depth squared. 0 also turns off holes and
            outliers, and leaves only the rounding to millimetres.
        model: "d435", with 3.4 mm of error at 1 m in wide blobs, or "kinect", with 2 mm in fine
            grain and coarse steps.
        imu: Whether frames know the true up axis. Otherwise it is -y, however the camera tilts.
    """

    width: int = 640
    height: int = 480
    fov: float = 69.0
    max_range: float = 10.0
    noise: float = 1.0
    model: str = "d435"
    imu: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            width=options.integer("width", self.width, least=2, most=8192),
            height=options.integer("height", self.height, least=2, most=8192),
            fov=options.number("fov", self.fov, least=1, most=170),
            max_range=options.number("max_range", self.max_range, least=0.1, most=65),
            noise=options.number("noise", self.noise, least=0),
            model=options.choice("model", self.model, _MODELS),
        )

    @property
    def intrinsics(self) -> Intrinsics:
        focal = self.width / 2 / np.tan(np.radians(self.fov) / 2)
        cx, cy = (self.width - 1) / 2, (self.height - 1) / 2
        return Intrinsics(width=self.width, height=self.height, fx=focal, fy=focal, cx=cx, cy=cy)

    def scan(
        self,
        scene: Scene | Mesh,
        pose: ArrayLike | None = None,
        *,
        seed: int = 0,
        truth: bool = False,
        **fields: Any,
    ) -> Frame:
        """Simulate one frame, in the camera's coordinates, with its `depth` image.

        Args:
            pose: (4, 4) of the mount, from `look_at`. By default the scene's.
            seed: Picks the noise.
            truth: Adds the attributes `true_points`, where each point would be without noise,
                and `labels`, positions in `LABELS`.
            fields: The frame's `sequence`, `timestamp_ns`, `clock`, `label` and `info`.
        """
        scene, pose = _staged(scene, pose)
        axes, intrinsics, rng = pose[:3, :3] @ _OPTICAL, self.intrinsics, numpy_generator(seed)
        rays = np.dstack([intrinsics.rays(), np.ones((self.height, self.width))])
        hits = scene.caster.cast(pose[:3, 3], rays.reshape(-1, 3) @ axes.T, self.max_range)
        exact, faces, cosines = (values.reshape(self.height, self.width) for values in hits)
        depth = self._measured(rng, exact, cosines) if self.noise else exact
        steps = np.where((depth > 0) & (depth <= self.max_range), depth / intrinsics.depth_unit, 0)
        return from_depth(
            steps.round().astype(np.uint16),
            intrinsics,
            _truth(scene, rays * exact[..., None], faces) if truth else {},
            sensor=Sensor(name="simulated", kind="depth", up=axes[2] if self.imu else None),
            **{"label": scene.label, **fields},
        )

    def _measured(self, rng: Generator, depth: Array, cosines: Array) -> Array:
        """(H, W) depths as stereo matching finds them; NaN where it fails."""
        focal_baseline, step, parts = _MODELS[self.model]
        disparity = focal_baseline / depth
        # The second camera cannot see what lies just left of something nearer.
        shifted = np.arange(self.width) - disparity * self.width / 640
        hidden = shifted > np.fmin.accumulate(shifted[:, ::-1], axis=1)[:, ::-1] + 1
        lost = hidden & (self._blobs(rng, 4.5) > -0.5)
        lost |= self._blobs(rng, 5.5) > np.minimum(2.9, 25 * cosines - 1)

        # A matching window that straddles an edge gives a value between the two sides.
        for axis in (0, 1):
            jump = np.diff(disparity, axis=axis, append=np.nan)
            outliers = (np.abs(jump) > 0.1 * disparity) & (rng.random(depth.shape) < 0.4)
            disparity[outliers] += jump[outliers] * rng.random(outliers.sum())

        error = sum(deviation * self._blobs(rng, size) for size, deviation in parts)
        steps = np.round((disparity + self.noise * focal_baseline * error) / step)
        return focal_baseline / step / np.where(lost | (steps < 1), np.nan, steps)

    def _blobs(self, rng: Generator, size: float) -> Array:
        """Draw (H, W) noise of unit variance, in blobs of `size` pixels at 640 across."""
        return blobs(rng, (self.height, self.width), size * self.width / 640, stretch=1.3)


@dataclass(frozen=True, kw_only=True)
class Lidar:
    """A spinning LiDAR that turns in 0.1 s.

    Attributes:
        beams, columns: The scan's rows, from the top, and its steps anticlockwise from +x.
        elevation: Degrees of the lowest and the highest beam.
        azimuth: Degrees at which the scan starts and ends.
        max_range: In metres.
        noise: Standard deviation along the ray, in metres.
        dropout: Fraction of returns lost; if not 0, more are lost far off and at grazing angles.
        imu: Whether frames know the true up axis. Otherwise it is +z, however the sensor tilts.
    """

    beams: int = 64
    columns: int = 1024
    elevation: tuple[float, float] = (-22.5, 22.5)
    azimuth: tuple[float, float] = (0.0, 360.0)
    max_range: float = 100.0
    noise: float = 0.015
    dropout: float = 0.02
    imu: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            beams=options.integer("beams", self.beams, most=1024),
            columns=options.integer("columns", self.columns, most=16384),
            max_range=options.positive("max_range", self.max_range),
            noise=options.number("noise", self.noise, least=0),
            dropout=options.number("dropout", self.dropout, least=0, most=1),
        )
        options.array("elevation", self.elevation, (2,))
        options.array("azimuth", self.azimuth, (2,))

    def scan(
        self,
        scene: Scene | Mesh,
        pose: ArrayLike | None = None,
        *,
        seed: int = 0,
        truth: bool = False,
        **fields: Any,
    ) -> Frame:
        """Simulate a turn, in sensor coordinates, with `intensity`, `ring` and `time` in seconds.

        The arguments are those of `DepthCamera.scan`, but the scene's own pose is levelled.
        """
        scene, mount = _staged(scene, pose)
        axes, rng = mount[:3, :3], numpy_generator(seed)
        if pose is None:
            axes = turn(2, np.arctan2(axes[1, 0], axes[0, 0]))
        up = np.radians(np.linspace(*self.elevation[::-1], self.beams))[:, None]
        # The beams fire one after another, so each is some way further through its column.
        turned = (
            np.arange(self.columns) + np.arange(self.beams)[:, None] * 0.618 % 1
        ) / self.columns
        around = np.radians(self.azimuth[0] + turned * (self.azimuth[1] - self.azimuth[0]))
        parts = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up) + 0 * around
        rays = np.stack(parts, axis=-1).reshape(-1, 3)
        exact, faces, cosines = scene.caster.cast(mount[:3, 3], rays @ axes.T, self.max_range)

        faint = (exact / self.max_range) ** 2 / (4 * cosines + 0.02) if self.dropout else 0
        index = np.flatnonzero((faces >= 0) & (rng.random(len(rays)) >= self.dropout + faint))
        rays, exact, faces = rays[index], exact[index], faces[index]
        ranges = np.abs(exact + rng.normal(0, self.noise, len(index)))
        attrs = {
            "intensity": cosines[index].astype(np.float32),
            "ring": (index // self.columns).astype(np.int16),
            "time": (0.1 * turned.ravel()[index]).astype(np.float32),
            **(_truth(scene, rays * exact[:, None], faces) if truth else {}),
        }
        return Frame(
            (rays * ranges[:, None]).astype(np.float32),
            attrs,
            index=index,
            sensor=Sensor(name="simulated", kind="lidar", up=axes[2] if self.imu else None),
            **{"label": scene.label, **fields},
        )


def _staged(scene: Scene | Mesh, pose: ArrayLike | None) -> tuple[Scene, Array]:
    if isinstance(scene, Mesh):
        scene = Scene(scene)
    if not isinstance(scene, Scene):
        raise InputError(f'scene must be a mesh or a scene, as from sim.scene("room"): {scene!r}.')
    return scene, scene.pose if pose is None else options.affine("pose", pose)


def _truth(scene: Scene, points: Array, faces: Array) -> dict[str, Array]:
    return {"true_points": points.astype(np.float32), "labels": scene.face_labels[faces]}
