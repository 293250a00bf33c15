"""A LiDAR's drive round a generated block of houses."""

from collections.abc import Iterator

import numpy as np

from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.sim import objects
from streamgeo.sim.sensors import Lidar
from streamgeo.sim.surfaces import Surface, box, log_uniform
from streamgeo.sim.world import assemble, look_at

_RADIUS = 40.0


def drive(frames: int = 200, *, lap: int = 0, seed: int = 0) -> Iterator[Frame]:
    """Simulate `frames` scans over a lap of a 251 m ring road, with the true `info["position"]`.

    `seed` fixes the houses and trees. Each `lap` has its own parked cars, line and noise.
    """
    frames, town = options.integer("frames", frames), numpy_generator(seed)
    day = numpy_generator(seed, options.integer("lap", lap, least=0), 1)

    def beside(surface: Surface, angle: float, offset: float) -> Surface:
        return surface.placed(_on_ring(angle, offset), angle + np.pi / 2)

    parts = [("ground", box((0, 0, -1), (400, 400, 1)))]
    for side, houses in ((-1, 9), (1, 18)):
        for angle in (np.arange(houses) + town.uniform(-0.3, 0.3, houses)) * 2 * np.pi / houses:
            size = town.uniform(6, 16), 8, log_uniform(town, 3, 18)
            parts.append(("wall", beside(box((0, 0, 0), size), angle, side * town.uniform(10, 20))))
        for angle in town.uniform(0, 2 * np.pi, 10):
            parts.append(("bush or tree", beside(objects.tree(town), angle, side * 7)))
        for angle in day.uniform(0, 2 * np.pi, 4):
            parts.append(("car", beside(objects.car(day), angle, side * 4)))
    scene, lidar = assemble(parts, "street", np.eye(4)), Lidar(beams=16, columns=360)
    start, sway = day.random(2)

    def scan(number: int) -> Frame:
        angle = 2 * np.pi * (number + start) / frames
        eye = _on_ring(angle, 0.7 * np.sin(3 * angle + 2 * np.pi * sway)) + np.array([0, 0, 1.8])
        pose = look_at(eye, eye + np.array([-np.sin(angle), np.cos(angle), 0]))
        noise = int(day.integers(2**31))
        return lidar.scan(scene, pose, seed=noise, sequence=number, info={"position": eye.tolist()})

    return map(scan, range(frames))


def _on_ring(angle: float, offset: float) -> Array:
    return (_RADIUS + offset) * np.array([np.cos(angle), np.sin(angle), 0])
