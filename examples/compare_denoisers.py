"""Does a learned metric help? Denoisers compared by shape error and by classification.

    python examples/compare_denoisers.py [PICTURE] [--source scans.zarr] [--results FOLDER]

The source's frames count as the truth, and get seeded noise. To compare classification too, give
--source for each of several labelled recordings, two or more a label: half of them train.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import graph, models, ops, sim
from streamgeo.denoise import corruption, metrics

METHODS = {
    "noisy": [],
    "low-pass filter": [ops.graph_filter(graph.low_pass(0.2))],
    "identity metric": [ops.learn_metric(frozen=np.eye(6)), ops.denoise()],
    "learned metric": [ops.denoise()],
    "learned field": [ops.denoise(method="field")],
}


def generated(points):
    return [
        sim.sample_surface(sim.shape(kind, seed=seed), points, even=True).replace(label=kind)
        for kind in ("box", "cylinder", "sphere", "prism")
        for seed in range(10)
    ]


def split(takes):
    """Split into training and test frames. A take stays whole, since its frames are alike."""
    by_label = defaultdict(list)
    for take in takes:
        by_label[take[0].label].append(take)
    if len(by_label) < 2 or None in by_label or min(map(len, by_label.values())) < 2:
        return [], [frame for take in takes for frame in take]
    halves = [(its[: len(its) // 2], its[len(its) // 2 :]) for its in by_label.values()]
    return [[f for half in halves for take in half[side] for f in take] for side in (0, 1)]


def radius(frame):
    return float((frame.points - frame.points.mean(dim=0)).norm(dim=1).max())


def level_slice(frame):
    """Keep the middle third by height, in one colour, to show the walls' thickness from above."""
    heights = frame.points.numpy() @ frame.sensor.up
    low, high = np.percentile(heights, (33, 67))
    inside = frame.select((low <= heights) & (heights <= high))
    return inside.with_attrs(colors=np.tile((0.2, 0.4, 0.7), (len(inside), 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", default="compare_denoisers.png")
    parser.add_argument("--source", action="append", help="a recording, capture, file or folder")
    parser.add_argument("--frames", type=int, default=5, help="to take of each source")
    parser.add_argument("--points", type=int, default=3000, help="to keep of each frame")
    parser.add_argument(
        "--noise", type=float, default=0.02, help="as a fraction of a frame's radius"
    )
    parser.add_argument("--steps", type=int, default=100, help="batches to train on")
    parser.add_argument("--results", type=Path, help="a folder for a recording of each method")
    given = parser.parse_args()

    thinned = operators.take(given.frames), ops.sample(given.points)
    takes = [
        list(sg.iterate(sg.open_stream(source, device="cpu").pipe(*thinned)))
        for source in given.source or ()
    ]
    training, truths = split(takes or [[shape] for shape in generated(given.points)])
    labels = [frame.label for frame in training]
    # A denoised surface is never quite the clean one, which a strict model would call unknown.
    model = training and models.train_classifier(training, labels, steps=given.steps, strict=False)
    noisy = [
        corruption.add_noise(truth, given.noise * radius(truth), seed=seed)
        for seed, truth in enumerate(truths)
    ]

    figure, axes = plt.subplots(1, len(METHODS), figsize=(15, 3.6), layout="constrained")
    print(f"{'method':<18}{'Chamfer, 1e-4 m2':>18}{'normals, degrees':>18}{'labelled right':>16}")
    for ax, (name, chain) in zip(axes, METHODS.items(), strict=True):
        stages = [*chain, ops.classify(model)] if model else list(chain)
        if given.results:  # A recording keeps the chain, its options and streamgeo's version.
            stages.append(ops.record(given.results / f"{name}.zarr", settings=vars(given)))
        results = list(sg.iterate(reactivex.from_iterable(noisy).pipe(*stages)))
        pairs = list(zip(results, truths, strict=True))
        chamfer = 1e4 * np.mean([metrics.chamfer(result, truth) for result, truth in pairs])
        angle = np.mean([metrics.normal_error(result.points, truth) for result, truth in pairs])
        right = f"{np.mean([r.prediction.label == r.label for r in results]):.0%}" if model else "-"
        print(f"{name:<18}{chamfer:>18.2f}{angle:>18.1f}{right:>16}")
        title = f"{name}\nChamfer {chamfer:.2f}"
        sg.viewer.plot_frame(level_slice(results[0]), title=title, elevation=90, ax=ax)
    figure.savefig(given.picture)


if __name__ == "__main__":
    main()
