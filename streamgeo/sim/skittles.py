"""A family of shapes with the same faces, whose style and pose vary apart."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from streamgeo.core import options
from streamgeo.core.mesh import Mesh
from streamgeo.core.seeds import numpy_generator
from streamgeo.sim import surfaces

# The least and most radius of the foot, belly, waist, chest, neck and head, at these heights.
_RADII = np.array(
    [(0.16, 0.3), (0.24, 0.42), (0.12, 0.3), (0.16, 0.32), (0.07, 0.13), (0.13, 0.22)]
)
_HEIGHTS = np.array([0.05, 0.22, 0.42, 0.6, 0.76, 0.9])


def skittle(*, seed: int = 0, bend: float = 0.0) -> Mesh:
    """Generate a 2 m bowling pin of 578 vertices. `seed` picks its height, depth and six radii.

    `bend` is the degrees by which it bows towards +x, which hardly changes its spectrum.
    """
    rng, bend = (
        numpy_generator(seed),
        np.radians(options.number("bend", bend, least=-120, most=120)),
    )
    profile = PchipInterpolator(np.r_[0, _HEIGHTS, 1], np.r_[0, rng.uniform(*_RADII.T) ** 2, 0])
    along = (np.arange(36) + 0.2) / 35.4
    height, depth = rng.uniform(1.7, 2.4), rng.uniform(0.6, 0.9)
    vertices, faces = surfaces.lathe(np.sqrt(profile(along)), height * along, 16)
    x, y, z = (vertices * (depth, 1, 1)).T
    angles = bend * z / height
    # The spine is an arc. Written with sinc, it has no pole at a bend of 0.
    spine = z * np.sinc(angles / (2 * np.pi)) * np.exp(0.5j * angles)
    bent = spine + 1j * x * np.exp(1j * angles)
    return surfaces.Surface(np.c_[bent.imag, y, bent.real], faces).mesh()
