"""Planar shapes to recover from their spectra, and the score of a recovery."""

import numpy as np
from matplotlib.path import Path
from scipy.optimize import minimize

from streamgeo.shapes.outlines import outline_of

ANGLES = np.linspace(0, 2 * np.pi, 240, endpoint=False)
CIRCLE = np.exp(1j * ANGLES)


def polygon(sides):
    return CIRCLE / np.cos(ANGLES % (2 * np.pi / sides) - np.pi / sides)


def blob(seed):
    rng = np.random.default_rng(seed)
    waves = [rng.normal(0, 0.4 / n) * np.cos(n * ANGLES + rng.uniform(0, 7)) for n in range(2, 6)]
    return CIRCLE * np.exp(sum(waves))


def stretched(outline, factor):
    return factor * outline.real + 1j * outline.imag


def ear(angle):
    return 0.55 * np.exp(16 * (np.cos(ANGLES - angle) - 1))


OUTLINES = {
    "ellipse": stretched(CIRCLE, 2),
    "rectangle": stretched(polygon(4) * np.exp(0.25j * np.pi), 1.6),
    "triangle": polygon(3),
    "peanut": CIRCLE * (1 + 0.45 * np.cos(2 * ANGLES)),
    "star": CIRCLE * (1 + 0.25 * np.cos(5 * ANGLES)),
    "two ears": CIRCLE * (1 + ear(0.8) + ear(2.3)),
    "bean": stretched(CIRCLE, 1.8) + 0.8j * CIRCLE.real**2,
}


def overlap(mesh, outline):
    """Intersection over union, after the best shift, turn and mirroring. Size is not fitted."""
    found = outline_of(mesh)[0]
    reach, ticks = 1.5 * np.abs(outline).max(), np.linspace(-1, 1, 200)
    grid = reach * (ticks + 1j * ticks[:, None])

    def pixels(loop):
        return Path(np.c_[loop.real, loop.imag]).contains_points(
            np.c_[grid.real.flat, grid.imag.flat]
        )

    truth, own = pixels(outline).reshape(grid.shape), grid.ravel()[pixels(found - found.mean())]
    own, middle = own - own.mean(), grid[truth].mean()

    def loss(pose, own):
        moved = (own * np.exp(1j * pose[0]) + middle + pose[1] + 1j * pose[2]) / reach
        row, column = (
            ((x + 1) * 99.5).round().astype(int).clip(0, 199) for x in (moved.imag, moved.real)
        )
        both = truth[row, column].sum()
        return -both / (truth.sum() + len(own) - both)

    starts = [(np.array([a, 0, 0]), x) for a in ANGLES[::2] for x in (own, own.conj())]
    pose, own = min(starts, key=lambda start: loss(*start))
    simplex = pose + 0.05 * np.eye(4, 3)
    return -minimize(loss, pose, (own,), "Nelder-Mead", options={"initial_simplex": simplex}).fun
