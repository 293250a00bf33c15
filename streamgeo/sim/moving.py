"""A LiDAR's drive down a generated street, among things that move."""

from collections.abc import Iterator

import numpy as np

from streamgeo.core import options
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import numpy_generator
from streamgeo.sim import objects
from streamgeo.sim.sensors import Lidar
from streamgeo.sim.surfaces import box
from streamgeo.sim.world import assemble, look_at

_OWN_SPEED = 6.0
# What moves: its class, where it starts, and its metres a second along the street.
_MOVERS = (
    ("car", (11, -1.8), 8.0),
    ("car", (27, 1.8), -9.0),
    ("cyclist", (9, 3.2), -4.5),
    ("person", (13, -7.4), 1.4),
    ("person", (19, 7.2), -1.2),
)


def traffic(frames: int = 10, *, sensor: Lidar | None = None, seed: int = 0) -> Iterator[Frame]:
    """Simulate scans, ten a second, from a car that drives along +x at 6 m/s.

    Another car leads it at 8 m/s. A car at 9 m/s and a cyclist at 4.5 m/s come the other way, and
    two people walk by. `seed` picks their shapes, and the parked cars, trees and houses.
    """
    frames, rng = options.integer("frames", frames), numpy_generator(seed)
    lidar = sensor or Lidar(elevation=(-24, 4))
    still = [("ground", box((0, 0, -1), (400, 400, 1)))]
    for side in (-1, 1):
        for x in np.arange(-30, 60, 15.0):
            size = rng.uniform(9, 13), 8, rng.uniform(5, 9)
            still.append(("wall", box((x, side * rng.uniform(15, 17), 0), size)))
            still.append(("pole", objects.pole(rng).placed((x + rng.uniform(0, 3), side * 8.6, 0))))
            if rng.random() < 0.7:
                place = x + rng.uniform(3, 8), side * 5.2, 0
                still.append(("car", objects.car(rng).placed(place, rng.normal(0, 0.04))))
            if rng.random() < 0.5:
                still.append(("bush or tree", objects.tree(rng).placed((x + 8, side * 10, 0))))
    shapes = [getattr(objects, kind)(rng) for kind, *_ in _MOVERS]

    def scan(number: int) -> Frame:
        seconds = number / 10
        moving = [
            (kind, shape.placed((x + speed * seconds, y, 0), np.pi * (speed < 0)))
            for shape, (kind, (x, y), speed) in zip(shapes, _MOVERS, strict=True)
        ]
        x = _OWN_SPEED * seconds
        scene = assemble([*still, *moving], "street", look_at((x, -1.8, 1.8), (x + 1, -1.8, 1.8)))
        return lidar.scan(
            scene, seed=number, sequence=number, timestamp_ns=number * 10**8, clock="simulation"
        )

    return map(scan, range(frames))
