"""Parts and keypoints from marks that do not agree: python examples/dictionaries.py [PNG]"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import streamgeo as sg
from streamgeo import models, sim
from streamgeo.sim.surfaces import box


def chair(seed):
    """Generate a chair's points, the number of the piece that each is on, and its corners."""
    rng = np.random.default_rng(seed)
    half, seat, back = rng.uniform((0.18, 0.35, 0.3), (0.35, 0.6, 0.6))
    feet = [(x * half, y * half, 0) for x in (-1, 1) for y in (-1, 1)]
    pieces = [box(foot, (0.04, 0.04, seat)) for foot in feet]
    pieces += [box((0, 0, seat), (2 * half, 2 * half, 0.04))]
    pieces += [box((0, half, seat), (2 * half, 0.04, back))]
    counts = [150] * 4 + [700] * 2
    clouds = [sim.sample_surface(p.mesh(), n).points for p, n in zip(pieces, counts, strict=True)]
    corners = [*feet, *((x * half, half, seat + back) for x in (-1, 1))]
    return sg.Frame(np.concatenate(clouds)), np.repeat(range(6), counts), np.array(corners)


rng = np.random.default_rng(0)
frames, numbers, corners = zip(*map(chair, range(30)), strict=True)
# Each chair numbers its pieces in its own way, and has only four of its corners marked.
numbers = [rng.permutation(6)[each] for each in numbers]
corners = [rng.permutation(each)[:4] for each in corners]
parts = models.train_dictionary(frames, numbers, aligned=True, steps=300)
points = models.train_dictionary(
    frames, corners, mode="keypoints", atoms=8, aligned=True, steps=300
)

figure, axes = plt.subplots(2, 4, figsize=(12, 7), subplot_kw={"projection": "3d"}, layout="tight")
palette = {"cmap": "tab10", "vmin": 0, "vmax": 10}
for column, (above, below) in enumerate(axes.T):
    above.scatter(*frames[column].points.T, c=numbers[column], s=3, **palette)
    above.scatter(*corners[column].T, c="black", s=60)
    frame = chair(100 + column)[0]
    below.scatter(*frame.points.T, c=parts.predict(frame), s=3, **palette)
    for number, place in enumerate(points.keypoints(frame).tolist()):
        below.text(*place, number, weight="bold", ha="center", zorder=9)
    for ax, title in ((above, "As marked"), (below, "A new chair's atoms")):
        ax.set(title=title, aspect="equal")
        ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "dictionaries.png")
