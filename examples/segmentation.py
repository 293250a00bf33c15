"""Parts learned from three labelled bodies: python examples/segmentation.py [PNG]"""

import sys

import matplotlib.pyplot as plt
import reactivex
from matplotlib.colors import LightSource
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

import streamgeo as sg
from streamgeo import ops, shapes, sim

*known, new = (sim.figure(seed=seed, pose=seed) for seed in range(4))
model = shapes.Segmenter().fit([x.mesh for x in known], [x.labels for x in known])
labels = model.predict(new.mesh)

whole = sim.sample_surface(new.mesh, 6000)
front = whole.select(whole.attrs["normals"][:, 1] > 0)
scans = sg.iterate(reactivex.of(whole, front).pipe(ops.segment(model)))

options = {"projection": "3d", "elev": 10, "azim": 70}
figure, axes = plt.subplots(1, 4, figsize=(14, 5), subplot_kw=options, layout="constrained")
shading = {"shade": True, "lightsource": LightSource(20, 30), "antialiased": False}
meshes = {
    "One of the three": (known[0].mesh, known[0].labels),
    f"A new mesh: {shapes.recognition_rate(labels, new.labels):.0%} right": (new.mesh, labels),
}
for ax, (title, (mesh, values)) in zip(axes, meshes.items(), strict=False):
    triangles, colors = mesh.vertices[mesh.faces].numpy(), plt.cm.tab10(values.numpy())
    ax.add_collection(Poly3DCollection(triangles, facecolors=colors, **shading))
    ax.auto_scale_xyz(*mesh.vertices.T.numpy())
    ax.set_title(title)
for ax, title, scan in zip(axes[2:], ("Its points", "Its front alone"), scans, strict=True):
    ax.scatter(*scan.points.T, c=plt.cm.tab10(scan.attrs["labels"].numpy()), s=3)
    ax.set_title(title)
for ax in axes:
    ax.set(aspect="equal")
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "segmentation.png")
