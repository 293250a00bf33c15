"""Shapes from their spectra, by descent and in one pass.

python examples/shape_from_spectrum.py [PNG]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from streamgeo import models, shapes, sim
from streamgeo.shapes.outlines import filled

circle = np.exp(2j * np.pi * np.arange(200) / 200)
disc, bean = (
    filled([circle], 300),
    filled([circle + 0.8 * circle.real + 0.8j * circle.real**2], 400),
)
pose, style, unseen = sim.skittle(seed=500, bend=55), sim.skittle(seed=503), sim.skittle(seed=505)
model = models.train_autoencoder([sim.skittle(seed=n, bend=n % 60) for n in range(240)], steps=500)

drums = {
    "Start": disc,
    "Given 30 eigenvalues": shapes.isospectralize(disc, shapes.spectrum(bean), restarts=7),
    "Whose they were": bean,
}
skittles = {
    "A pose": pose,
    "A style": style,
    "Both, by descent": shapes.isospectralize(pose, style),
    "Both, by the autoencoder": model.transfer_style(pose, style),
    "Halfway": model.interpolate(pose, style),
    "Unseen": unseen,
    "From its spectrum": model.from_spectrum(shapes.spectrum(unseen)),
}

figure = plt.figure(figsize=(14, 7), layout="constrained")
top, bottom = figure.subfigures(2)
for ax, (title, mesh) in zip(top.subplots(1, 3), drums.items(), strict=True):
    ax.triplot(*mesh.vertices[:, :2].T, mesh.faces, linewidth=0.5)
    ax.set(title=title, aspect="equal")
axes = bottom.subplots(1, len(skittles), subplot_kw={"projection": "3d"})
for ax, (title, mesh) in zip(axes, skittles.items(), strict=True):
    points = mesh.vertices - mesh.vertices.mean(dim=0)
    ax.plot_trisurf(*points.T, triangles=mesh.faces, color="wheat", antialiased=False)
    ax.set(title=title, xlim=(-0.7, 0.7), ylim=(-0.7, 0.7), zlim=(-1.2, 1.2))
    ax.set_box_aspect((1.4, 1.4, 2.4), zoom=1.25)
    ax.view_init(10, -65)
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "shape_from_spectrum.png")
