"""Learn the shipped descriptor weights of `shapes.match` from generated pairs.

python -m training.matcher     about two minutes on one core
"""

import numpy as np
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import shapes, sim
from streamgeo.shapes.matching.matcher import SHIPPED
from streamgeo.shapes.segmentation.examples import bent


def figure_pair(seed):
    """Generate two poses of a figure, meshed apart. Most are bipeds, with front and back alike."""
    legs = 4 if seed % 3 == 0 else 2
    first, second = (sim.figure(legs, seed=seed, pose=p, cells=72 + 8 * p) for p in (0, 1))
    return first.mesh, second.mesh, KDTree(second.rest).query(first.rest)[1]


def creature_pair(seed):
    """Generate a lopsided creature, and points from a bent and stretched copy of it."""
    mesh, rng = sim.shape("creature", seed=seed), np.random.default_rng(seed)
    points = sim.sample_surface(mesh, 4000, even=True).points.numpy()
    return mesh, sg.Frame(bent(points, rng, 4)), KDTree(points).query(mesh.vertices)[1]


if __name__ == "__main__":
    pairs = ((creature_pair if seed % 4 == 3 else figure_pair)(seed) for seed in range(1000, 1080))
    shapes.Matcher().fit(pairs).save(SHIPPED, overwrite=True)
