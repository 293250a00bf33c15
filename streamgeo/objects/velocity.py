"""An object's velocity, from the edges of its latest outlines.

The middle of what is seen of a parked car moves as the sensor passes, but the edge that faces the
sensor does not. So each of four edges gets its own speed and doubt, and the trusted ones decide.
"""

from typing import NamedTuple

import numpy as np

from streamgeo.core.tensors import Array

# An edge's error in metres; and as fractions of the object's span if it faces away, or is hidden.
_NOISE, _FAR_SIDE, _HIDDEN = 0.03, 0.15, 0.3
# Seconds in which a sighting loses most of its weight.
_MEMORY = 0.3


class Outlines(NamedTuple):
    """W sightings of each of M objects, seen from above in the world; the latest is last.

    Attributes:
        times: (M, W) seconds, minus infinity where there is none.
        middles: (M, W, 2) places in metres.
        offsets: (M, W, 2, S) float32 points about those.
        rays: (M, W, 2) unit directions from the sensor.
        hidden: (M, W, 2) how much of the right and the left side may lie out of sight, to 1.
    """

    times: Array
    middles: Array
    offsets: Array
    rays: Array
    hidden: Array


def updated_velocity(
    outlines: Outlines, axes: Array, velocities: Array, variances: Array
) -> tuple[Array, Array]:
    """Correct (M, 2) `velocities` and (M, 2, 2) `variances`, along the rows of `axes`."""
    ordered = np.sort(axes[:, None].astype(np.float32) @ outlines.offsets)
    middles = (outlines.middles - outlines.middles[:, -1:]) @ axes.mT
    # (end, M, W, axis). The outermost point may be a mirror or an outlier.
    edges = middles + np.stack([ordered[..., 1:5].mean(axis=3), ordered[..., -5:-1].mean(axis=3)])
    signs = np.array([-1, 1])[:, None, None, None]
    rays = outlines.rays @ axes.mT
    away, leftward = signs * rays, signs * rays[..., ::-1] * (-1, 1)
    hidden = (
        np.where(leftward > 0, outlines.hidden[..., 1:], outlines.hidden[..., :1]) * leftward**2
    )
    spans = (edges[1] - edges[0]).clip(0.3, 4)
    errors = _NOISE + 0.01 * spans + spans * (_FAR_SIDE * away.clip(0) ** 2 + _HIDDEN * hidden)

    ages = (outlines.times[:, -1:] - outlines.times)[..., None]
    weights, ages = np.exp(-ages / _MEMORY) / errors**2, np.where(np.isfinite(ages), ages, 0)
    total = weights.sum(axis=2, keepdims=True)
    times, edges = (x - (weights * x).sum(axis=2, keepdims=True) / total for x in (-ages, edges))
    leverage = (weights * times**2).sum(axis=2) + 1e-9
    speeds = (weights * times * edges).sum(axis=2) / leverage
    misfit = (weights * (edges - speeds[:, :, None] * times) ** 2).sum(axis=2)
    doubts = (1 + misfit) / leverage

    expected = np.einsum("mij,mj->mi", axes, velocities)
    prior = np.einsum("mij,mjk,mik->mi", axes, variances, axes)
    # Where two edges disagree, more or less has come into view: the surprising one is to blame.
    doubts += 2 * np.minimum((speeds - expected) ** 2, (speeds[0] - speeds[1]) ** 2)
    variance = 1 / (1 / prior + (1 / doubts).sum(axis=0))
    speed = variance * (expected / prior + (speeds / doubts).sum(axis=0))
    return np.einsum("mij,mi->mj", axes, speed), np.einsum("mij,mi,mik->mjk", axes, variance, axes)
