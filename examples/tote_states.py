"""Label a tote as empty, filled or jammed, from a depth camera above it.

    python examples/tote_states.py [PICTURE] [--source realsense:// --scans scans/]

It trains on a few labelled recordings, then watches the source. For a real cell, set the camera's
pose and the tote's box below, and record each class twice or more:

    streamgeo record realsense:// scans/empty/1.zarr --seconds 3
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from reactivex import operators

import streamgeo as sg
from streamgeo import models, ops, sim
from streamgeo.sim import surfaces

CLASSES = ("empty", "filled", "jammed")
# The camera hangs 1 m over the middle of the tote, and looks straight down.
CAMERA_TO_CELL = np.array([[0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, -1, 1.0], [0, 0, 0, 1]])
TOTE = {"low": (-0.25, -0.35, 0.015), "high": (0.25, 0.35, 0.6)}

PREPARE = [
    ops.transform(CAMERA_TO_CELL, coordinate_frame="cell", up=(0, 0, 1)),
    ops.crop(**TOTE),
    ops.voxel_downsample(0.01),
    ops.remove_outliers(),
    ops.denoise(),
]
CAMERA = sim.DepthCamera(width=320, height=240)


def simulated_tote(state, seed):
    rng = np.random.default_rng(seed)
    parts = [surfaces.box((0, 0, 0), (0.4, 0.6, 0.03))]
    for side in (-1, 1):
        parts.append(surfaces.box((0.2 * side, 0, 0), (0.02, 0.6, 0.22)))
        parts.append(surfaces.box((0, 0.3 * side, 0), (0.4, 0.02, 0.22)))
    for _ in range(0 if state == "empty" else rng.integers(8, 14)):
        at = (*rng.uniform((-0.12, -0.22), (0.12, 0.22)), 0.03)
        parts.append(surfaces.box(at, rng.uniform(0.07, 0.13, 3)))
    if state == "jammed":  # A carton lies across the rim.
        carton = surfaces.box((0, 0, 0.22), (0.45, *rng.uniform(0.12, 0.18, 2)))
        parts.append(carton.placed((0, rng.uniform(-0.15, 0.15), 0), rng.uniform(-0.5, 0.5)))
    tote = surfaces.merge(parts).placed((*rng.normal(0, 0.008, 2), 0))
    mesh = surfaces.merge([tote, surfaces.box((0, 0, -0.1), (3, 3, 0.1))]).mesh()
    return sim.Scene(mesh, label=state, pose=sim.look_at((0, 0, 1), (1e-3, 0, 0)))


def record_simulated_scans(folder):
    for state in CLASSES:
        for take in range(4):
            with sg.io.RecordingWriter(folder / state / f"{take}.zarr") as writer:
                for seed in range(6 * take, 6 * take + 6):
                    writer.write(CAMERA.scan(simulated_tote(state, seed), seed=seed))
    return folder


def watch(frames, model, count):
    """Classify the stream, and return the last frame and the label of each."""
    results = frames.pipe(
        *PREPARE, ops.classify(model), ops.stabilize(), ops.measure(print), operators.take(count)
    )
    labels = []
    for frame in sg.iterate(results):
        labels.append(frame.prediction.label)
    return frame, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", default="tote_states.png")
    parser.add_argument("--source", help="a sensor's URL or a recording; by default simulated")
    parser.add_argument("--scans", help="a folder of recordings for each class")
    parser.add_argument("--frames", type=int, default=30, help="how many to watch")
    parser.add_argument("--steps", type=int, default=100, help="batches to train on")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scans = given.scans or record_simulated_scans(Path(folder))
        model = models.train_classifier(*sg.read_labelled(scans, *PREPARE), steps=given.steps)
    print(model.summary(), end="\n\n")

    if given.source:
        streams = {given.source: sg.open_stream(given.source)}
    else:
        totes = {state: simulated_tote(state, seed=100) for state in CLASSES}
        streams = {
            f"{state} tote": sg.live(sg.stream.SimulatedSensor(tote, sensor=CAMERA))
            for state, tote in totes.items()
        }
    figure, axes = plt.subplots(
        1, len(streams), figsize=(4.5 * len(streams), 3.6), layout="constrained", squeeze=False
    )
    for ax, (name, frames) in zip(axes[0], streams.items(), strict=True):
        frame, labels = watch(frames, model, given.frames)
        answer = f"{name}: {frame.prediction}"
        print(f"{answer}, as in {labels.count(labels[-1])} of {len(labels)} frames\n")
        sg.viewer.plot_frame(frame, title=answer, elevation=55, ax=ax)
    figure.savefig(given.picture)


if __name__ == "__main__":
    main()
