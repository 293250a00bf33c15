"""A template's colours, carried to scans of other poses: python examples/matching.py [PNG]"""

import sys

import matplotlib.pyplot as plt
import reactivex

import streamgeo as sg
from streamgeo import ops, sim

template = sim.figure(4, seed=1)
low, high = template.rest.aminmax(dim=0)
# Red tells left from right, so a mirrored match would show.
colors = (template.rest - low) / (high - low)

scans = [sim.sample_surface(sim.figure(4, seed=1, pose=n).mesh, 8000) for n in (1, 2, 3)]
stream = reactivex.of(*scans).pipe(ops.match(template.mesh, carry={"colors": colors}))
panels = [("Template", template.mesh.vertices, colors)] + [
    (f"Scan, distortion {x.info['distortion']:.3f}", x.points, x.attrs["colors"])
    for x in sg.iterate(stream)
]

options = {"projection": "3d", "elev": 20, "azim": 50}
figure, axes = plt.subplots(1, 4, figsize=(14, 4.5), subplot_kw=options, layout="constrained")
for ax, (title, points, tints) in zip(axes, panels, strict=True):
    ax.scatter(*points.T, c=tints.numpy(), s=6, depthshade=False)
    ax.set(title=title, aspect="equal")
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "matching.png")
