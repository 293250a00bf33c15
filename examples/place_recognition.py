"""Learn a route from one lap, and find the place on another.

python examples/place_recognition.py [PNG]
"""

import sys

import matplotlib.pyplot as plt
import reactivex
import torch

import streamgeo as sg
from streamgeo import models, ops, sim

first = list(sim.drive(200, lap=0))
model = models.train_embedding(first, steps=1000)
known = torch.stack([model(frame) for frame in first])

second = list(sg.iterate(reactivex.from_iterable(sim.drive(200, lap=1)).pipe(ops.embed(model))))
seen = torch.tensor([frame.info["embedding"] for frame in second])
distances = torch.cdist(seen, known)
there, here = (torch.tensor([f.info["position"][:2] for f in lap]) for lap in (first, second))
guesses = there[distances.argmin(dim=1)]
right = ((guesses - here).norm(dim=1) < 5).float().mean()

figure, (road, space, table) = plt.subplots(1, 3, figsize=(13, 4.4), layout="constrained")
road.plot(*torch.stack([here, guesses]).permute(2, 0, 1), color="0.6", linewidth=0.7)
road.scatter(*here.T, c=range(200), cmap="twilight", s=14, zorder=3)
road.set(title=f"Each scan joined to its guess: {right:.0%} within 5 m", xlabel="m", aspect="equal")
space.plot(*known[:, :2].T, color="0.6", label="first lap")
space.scatter(*seen[:, :2].T, c=range(200), cmap="twilight", s=14, zorder=3, label="second lap")
space.set(title="The first two coordinates")
space.legend()
table.imshow(distances)
table.set(title="Distance in the embedding", xlabel="first lap", ylabel="second lap")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "place_recognition.png")
