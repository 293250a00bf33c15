"""Loading a chain's kernels and models before a sensor starts to send."""

import logging
from collections.abc import Iterator
from threading import Event

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.core.intrinsics import Intrinsics
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.sensor import Sensor
from streamgeo.geometry.depth import from_depth
from streamgeo.kernels.devices import DeviceLike
from streamgeo.kernels.jit import rehearsal
from streamgeo.stream.runtime.stages import open_stages

# With fewer points than this a method may take a shortcut, and load no kernel.
_ENOUGH_POINTS = 200


def warm(device: DeviceLike, stopped: Event) -> None:
    """Put made-up frames through throwaway copies of the stages that await their first frame.

    Kernels are loaded for the whole process, so it does not matter whose stages they are.
    """
    warmers = [
        stage.operator.warm_up
        for stage in open_stages()
        if stage.operator and stage.operator.warm_up and not any(t.frames for t in stage.tallies)
    ]
    if not warmers and str(device) == "cpu":
        return
    with rehearsal():
        for frames in _made_up_streams(device):
            for start in warmers:
                if stopped.is_set():
                    return
                try:
                    results = list(map(start(), frames))
                    if min(map(len, results)) >= _ENOUGH_POINTS:
                        frames = results
                except Exception:
                    # The frames may lack what this stage needs. A true fault shows on a real one.
                    logging.getLogger("streamgeo").debug("A stage was not warmed.", exc_info=True)


def _made_up_streams(device: DeviceLike) -> Iterator[list[Frame]]:
    """Yield depth, LiDAR and noisy streams, which may each load other kernels.

    A method that compares frames begins to on the second.
    """
    random = numpy_generator(0)
    for made in (_depth_frame, _scan):
        yield [
            made(random, device, step).replace(
                sequence=step, timestamp_ns=step * 10**8, clock="made up"
            )
            for step in range(2)
        ]
    # So noisy that the denoiser widens its graph.
    yield [Frame(random.random((2000, 3), np.float32)).to(device)]


def _depth_frame(random: np.random.Generator, device: DeviceLike, step: int) -> Frame:
    """Make up a box that moves before a wall."""
    depth = random.normal(3000, 5, (120, 160))
    depth[40:80, 50 + step : 100 + step] -= 1000
    intrinsics = Intrinsics(width=160, height=120, fx=130, fy=130, cx=80, cy=60)
    colors = np.zeros((120, 160, 3), np.uint8)
    return from_depth(depth.astype(np.uint16), intrinsics, {"colors": colors}, device=device)


def _scan(random: np.random.Generator, device: DeviceLike, step: int) -> Frame:
    """Make up a LiDAR's view of level ground, a ring of walls, and things that draw away."""
    rings, columns = np.indices((32, 512)).reshape(2, -1)
    slopes, headings = rings / 80 - 0.35, columns * (2 * np.pi / 512)
    walls = np.where((columns % 128 < 16) & (slopes < 0), 8 + step / 5, 20)
    ranges = np.minimum(1.7 / np.maximum(-slopes, 1e-3), walls) + random.normal(0, 0.01, len(rings))
    points = ranges[:, None] * np.stack([np.cos(headings), np.sin(headings), slopes], axis=1)
    times = (columns / 5120).astype(np.float32)
    attrs = {"intensity": times, "time": times, "ring": rings.astype(np.int16)}
    return Frame(points.astype(np.float32), attrs, sensor=Sensor(kind="lidar")).to(device)
