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
    for frame in _made_up_frames(device):
        for start in warmers:
            if stopped.is_set():
                return
            try:
                result = start()(frame)
                if len(result) >= _ENOUGH_POINTS:
                    frame = result
            except Exception:
                # The frame may lack what this stage needs. A true fault shows on a real one.
                logging.getLogger("streamgeo").debug("A stage was not warmed.", exc_info=True)


def _made_up_frames(device: DeviceLike) -> Iterator[Frame]:
    """Yield synthetic depth, LiDAR and noisy frames, which may each load other kernels."""
    random = numpy_generator(0)
    depth = random.normal(3000, 5, (120, 160))
    depth[40:80, 50:100] -= 1000
    intrinsics = Intrinsics(width=160, height=120, fx=130, fy=130, cx=80, cy=60)
    colors = np.zeros((120, 160, 3), np.uint8)
    image = from_depth(depth.astype(np.uint16), intrinsics, {"colors": colors}, device=device)
    yield image
    attrs = {
        "intensity": image.points[:, 0],
        "time": image.points[:, 1],
        "ring": (image.index // 160).short(),
    }
    yield Frame(5 * image.points, attrs, sensor=Sensor(kind="lidar"))
    # So noisy that the denoiser widens its graph.
    yield Frame(random.random((2000, 3), np.float32)).to(device)
