"""Train on ModelNet40's official split, and test the last weights once.

python -m benchmarks.classification.modelnet OUTPUT [--architecture NAME] [--seconds N]
"""

import argparse
import time

import numpy as np

from benchmarks.classification.data import answers, modelnet40, percent
from benchmarks.harness import print_table
from streamgeo import models

STEPS, BATCH = 13_000, 64
SETTINGS = {"aligned": {"mirror": True}}


def calibration_error(confidences, right):
    """The mean gap between confidence and accuracy, in ten bins, in per cent."""
    gaps = np.bincount(np.minimum(confidences * 10, 9).astype(int), confidences - right)
    return 100 * float(np.abs(gaps).sum() / len(right))


def test(model):
    frames, truths = modelnet40("test")
    labels, likeliest, confidences = answers(model, frames)
    right = likeliest == truths
    rows = [
        ("% right, by the likeliest class", f"{percent(right):.2f}", 92.9),
        (
            "the same, as a mean of classes",
            percent([right[truths == c].mean() for c in {*truths}]),
            "",
        ),
        ("% right, with unknown as wrong", percent(labels == truths), ""),
        ("% unknown", percent([label is None for label in labels]), ""),
        ("% calibration error", calibration_error(confidences, right), ""),
    ]
    print_table(f"ModelNet40, {model.module.architecture}", ["", "measured", "target"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the model's file; a stopped run resumes beside it")
    parser.add_argument("--architecture", default="aligned")
    parser.add_argument("--seconds", type=float, help="a short run, instead of the full one")
    options = parser.parse_args()
    augmentation = models.Augmentation(mix=0.5, stretch=0.12, tilt=0)
    full = {"steps": STEPS, "batch": BATCH, "augmentation": augmentation}
    start, cpu = time.perf_counter(), time.process_time()
    model = models.train_classifier(
        *modelnet40("train"),
        validation=0.02,
        architecture=options.architecture,
        settings=SETTINGS.get(options.architecture),
        preprocessing=models.Preprocessing(
            signature=options.architecture in ("compact", "aligned")
        ),
        checkpoint=f"{options.output}.checkpoint",
        device="cpu",
        **({"seconds": options.seconds} if options.seconds else full),
    )
    print(f"{model.report['steps']:,} steps in {time.perf_counter() - start:.0f} s", end=" ")
    print(f"({time.process_time() - cpu:.0f} s of CPU)")
    model.save(options.output, overwrite=True)
    test(model)


if __name__ == "__main__":
    main()
