"""Bend a tube, move a coating, mix two, and transplant a patch: python examples/editing.py [PNG]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import shapes, sim
from streamgeo.sim import surfaces


def sheet(count, height):
    x, y = np.meshgrid(*[np.linspace(-1, 1, count)] * 2)
    return surfaces.sheet(np.stack([x, y, height(x, y)], axis=-1)).mesh()


heights = np.linspace(-4, 4, 90)
tube = surfaces.lathe(0.7 + 0.06 * np.sin(9 * heights), heights, 36).mesh()
rest = tube.vertices.numpy()
handles = np.flatnonzero(np.abs(rest[:, 2]) > 3.6)
editor = shapes.Editor(tube, handles)


def bent(points, degrees):
    turned = Rotation.from_euler("y", degrees, degrees=True).apply(points)
    return np.where(points[:, 2:] > 0, turned, points)


scan = sim.sample_surface(tube, 4000, even=True)
ends = scan.points[:, 2].abs() > 3.6
studs = sheet(80, lambda x, y: 0.04 * np.sin(15 * x) * np.sin(15 * y))
dome = sheet(64, lambda x, y: 0.8 * np.cos(x) * np.cos(y))
ribs = sheet(70, lambda x, y: 0.03 * np.sin(20 * x))
domain = shapes.flatten(studs), shapes.flatten(dome)
ball = surfaces.ball((0, 0, 0), 1.0, sides=72).mesh()
horn = sheet(40, lambda x, y: 2 * np.exp(-9 * (x * x + y * y)))
pictures = {
    "At rest": tube,
    "Top handles turned by 30°": editor.drag(bent(rest[handles], 30)),
    "By 90°": editor.drag(bent(rest[handles], 90)),
    "A cloud, by 60°": shapes.edit(scan, ends, bent(scan.points[ends].numpy(), 60)),
    "A coating": studs,
    "Carried to a dome": shapes.transfer_coating(studs, dome, domain=domain),
    "Mixed with ribs": shapes.mix_details(
        studs, ribs, weights=(ribs.vertices[:, 0] + 0.5).clip(0, 1)
    ),
    "A transplanted horn": shapes.transplant(
        ball, ball.vertices.numpy() @ (0.85, 0, 0.53) > 0.88, horn
    ),
}

figure, axes = plt.subplots(2, 4, figsize=(13, 7), subplot_kw={"projection": "3d"}, layout="tight")
for ax, (title, shape) in zip(axes.flat, pictures.items(), strict=True):
    if isinstance(shape, sg.Mesh):
        ax.plot_trisurf(*shape.vertices.T, triangles=shape.faces, color="wheat", antialiased=False)
    else:
        ax.scatter(*shape.points.T, s=1, color="peru")
    ax.set(title=title, aspect="equal")
    ax.view_init(30, -80)
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "editing.png")
