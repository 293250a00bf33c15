"""A live sensor for people who have none at hand."""

import time

from streamgeo import sim
from streamgeo.core import options
from streamgeo.core.frame import Frame

# Scans are cast once and then repeated, so that the sensor takes no processor from the chain.
_DISTINCT_SCANS = 8


class SimulatedSensor:
    """A `Source` that stands still in a generated scene, and sends noisy scans of it in real time.

    Args:
        scene: One of `sim.SCENES`, or a `sim.Scene`.
        sensor: "depth", "lidar", or a `sim.DepthCamera` or `sim.Lidar`. By default a depth camera
            in a room or over a table, and otherwise a LiDAR.
        rate: Frames a second; by default 30 for a camera and 10 for a LiDAR.
    """

    def __init__(
        self,
        scene: str | sim.Scene = "room",
        *,
        sensor: str | sim.DepthCamera | sim.Lidar | None = None,
        rate: float | None = None,
        seed: int = 0,
    ) -> None:
        self._scene = scene if isinstance(scene, sim.Scene) else sim.scene(scene, seed=seed)
        sensor = sensor or ("depth" if self._scene.label in ("room", "tabletop") else "lidar")
        if not isinstance(sensor, sim.DepthCamera | sim.Lidar):
            is_depth = options.choice("sensor", sensor, ("depth", "lidar")) == "depth"
            sensor = sim.DepthCamera() if is_depth else sim.Lidar()
        usual_rate = 30 if isinstance(sensor, sim.DepthCamera) else 10
        self._sensor, self._seed = sensor, seed
        self._period = 1 / options.positive("rate", usual_rate if rate is None else rate)
        self._scans: list[Frame] = []

    def open(self) -> None:
        self._scans = self._scans or [
            self._sensor.scan(self._scene, seed=self._seed + n) for n in range(_DISTINCT_SCANS)
        ]
        self._started, self._started_ns, self._count = time.monotonic(), time.time_ns(), 0

    def read(self, timeout: float) -> Frame | None:
        elapsed = self._count * self._period
        wait = self._started + elapsed - time.monotonic()
        time.sleep(max(min(wait, timeout), 0))
        if wait > timeout:
            return None
        frame = self._scans[self._count % _DISTINCT_SCANS].replace(
            sequence=self._count, timestamp_ns=self._started_ns + round(elapsed * 1e9), clock="unix"
        )
        self._count += 1
        return frame

    def close(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"SimulatedSensor({self._scene.label!r})"
