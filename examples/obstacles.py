"""A LiDAR's tracked obstacles from above, with their footprints and a second of their motion.

python examples/obstacles.py [PNG] [SOURCE]
"""

import sys
from collections import deque
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.collections import PolyCollection

import streamgeo as sg
from streamgeo import ops

SAMPLE = Path(__file__).parents[1] / "recordings/simulated_street.zarr"
COLORS = {"car": "C0", "truck": "C9", "cyclist": "C4", "person": "C3"}

obstacles = sg.replay(sys.argv[2] if len(sys.argv) > 2 else SAMPLE).pipe(
    ops.odometry(), ops.ground(), ops.split_objects(), ops.classify("objects"), ops.track()
)
[frame] = deque(obstacles, maxlen=1)

figure, ax = plt.subplots(figsize=(10, 10), layout="constrained")
for points, color in ((frame.attrs["ground"], "wheat"), (~frame.attrs["ground"], "0.3")):
    ax.scatter(*frame.points[points, :2].T, s=1, color=color, linewidths=0)
for thing in frame.objects:
    label, at = thing.prediction.label, thing.box.center[:2]
    color = COLORS.get(label, "C2")
    ax.add_collection(PolyCollection(thing.footprint[..., :2].numpy(), color=color, alpha=0.35))
    if label in COLORS:
        ax.annotate(f"{label} {thing.track.id}", at, color=color, clip_on=True)
    if thing.track.velocity.norm() > 0.3:
        ax.arrow(*at, *thing.track.velocity[:2], head_width=0.4, color=color)
ax.set(xlim=(-30, 30), ylim=(-30, 30), aspect="equal", title=f"Frame {frame.sequence}")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "obstacles.png")
