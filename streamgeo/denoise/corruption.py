"""Seeded noise models, for testing a denoiser. A seed gives the same noise on every device."""

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.seeds import numpy_generator
from streamgeo.geometry.placement import ranges, rays

# Each has unit variance.
_DRAWS = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
}


@usual_defaults
def add_noise(cloud: Cloud, deviation: float, *, kind: str = "gaussian", seed: int = 0) -> Frame:
    """Add noise of that standard `deviation`, in metres, to a frame or (N, 3) array.

    Args:
        kind: "gaussian", "laplace" or "uniform".
    """
    frame, rng = as_frame(cloud), numpy_generator(seed)
    deviation = options.number("deviation", deviation, least=0)
    noise = _DRAWS[options.choice("kind", kind, _DRAWS)](rng, (len(frame), 3))
    return frame.moved(frame.points + frame.points.new_tensor(deviation * noise))


@usual_defaults
def add_range_noise(cloud: Cloud, deviation: float, *, power: float = 0.0, seed: int = 0) -> Frame:
    """Add Gaussian noise along the sensor's rays, of `deviation` * range ** `power` metres.

    The power is about 0 for a LiDAR and 2 for a stereo camera.
    """
    frame, rng = as_frame(cloud), numpy_generator(seed)
    deviation = options.number("deviation", deviation, least=0)
    growth = ranges(frame) ** options.number("power", power, least=0, most=4)
    errors = growth * frame.points.new_tensor(rng.normal(0, deviation, len(frame)))
    return frame.moved(frame.points + errors[:, None] * rays(frame))


@usual_defaults
def add_outliers(cloud: Cloud, share: float, *, seed: int = 0) -> Frame:
    """Move the fraction `share` of the points to random places in the bounding cube.

    The attribute `outlier` marks them.
    """
    frame, rng = as_frame(cloud), numpy_generator(seed)
    count = round(options.number("share", share, least=0, most=1) * len(frame))
    thrown = frame.index.new_tensor(rng.permutation(len(frame))) < count
    low, high = frame.bounds
    places = (low + high) / 2 + (high - low).max() * low.new_tensor(rng.random((count, 3)) - 0.5)
    return frame.moved(frame.points.index_put((thrown,), places)).with_attrs(outlier=thrown)
