"""Topological signatures, their MDS picture, and labels: python examples/signatures.py [PNG]"""

import sys

import matplotlib.pyplot as plt
import torch

from streamgeo import shapes, sim, topology

known, new = (sim.figure(pose=pose, cells=80) for pose in (0, 1))
first, second = (topology.signatures(x.mesh, length=28) for x in (known, new))
labels, truth = (torch.zeros(len(x.rest), dtype=torch.int64) for x in (known, new))
labels[known.mesh.faces], truth[new.mesh.faces] = known.labels[:, None], new.labels[:, None]
found = topology.transfer_labels(first, labels, second, k=5)
places = topology.mds(torch.cat([first, second]), dimensions=2)

figure = plt.figure(figsize=(14, 5), layout="constrained")
palette = {"cmap": "tab10", "vmin": 0, "vmax": 10, "s": 5}
ax = figure.add_subplot(131, title="Both poses' signatures, by MDS", aspect="equal")
dots = ax.scatter(*places.T, c=torch.cat([labels, truth]), **palette)
ax.locator_params(nbins=5)
ax.legend(dots.legend_elements()[0], [sim.FIGURE_PARTS[n] for n in labels.unique()])
title = f"Carried by signatures alone: {shapes.recognition_rate(found, truth):.0%} right"
for place, name, body, values in ((132, "Labelled", known, labels), (133, title, new, found)):
    ax = figure.add_subplot(place, projection="3d", title=name, elev=15, azim=70)
    ax.scatter(*body.mesh.vertices.T, c=values, **palette)
    ax.set(aspect="equal")
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "signatures.png")
