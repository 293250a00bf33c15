"""Training on real LiDAR objects (LSOOD).

python -m benchmarks.classification.lidar [folds] [few]
"""

import sys
import time

import numpy as np

from benchmarks.classification.data import answers, lsood, percent
from benchmarks.harness import print_table
from streamgeo import models

FRAMES, LABELS = lsood()
# Each object's place within its class, in a fixed random order.
PLACES = np.empty(len(LABELS), int)
for _name in np.unique(LABELS):
    PLACES[_name == LABELS] = np.random.default_rng(0).permutation(np.sum(_name == LABELS))


def picked(mask):
    return [FRAMES[row] for row in np.flatnonzero(mask)]


def trained(mask, **options):
    start, cpu = time.perf_counter(), time.process_time()
    model = models.train_classifier(picked(mask), LABELS[mask], device="cpu", **options)
    return model, time.perf_counter() - start, time.process_time() - cpu


def scored(name, masks, target):
    labelled, likeliest, times = [], [], []
    for mask in masks:
        model, *spent = trained(mask)
        labels, best, _ = answers(model, picked(~mask))
        labelled += list(labels == LABELS[~mask])
        likeliest += list(best == LABELS[~mask])
        times.append(spent)
    columns = ["% right, unknown as wrong", "target", "% likeliest", "longest s", "CPU s", "target"]
    row = percent(labelled), target, percent(likeliest), *np.max(times, axis=0).tolist(), "60"
    print_table(name, columns, [row])


def folds():
    scored("5-fold cross-validation", [n != PLACES % 5 for n in range(5)], "95")


def few():
    scored("10 examples a class, 3 draws", [n == PLACES // 10 for n in range(3)], "85")


if __name__ == "__main__":
    for part in (folds, few):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
