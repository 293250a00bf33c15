"""Training on real LiDAR objects (LSOOD).

python -m benchmarks.classification.lidar [folds] [few] [unknown]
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


def unknown():
    rows = []
    for name in np.unique(LABELS):
        new, tested = name == LABELS, PLACES % 4 == 0
        model = trained(~new & ~tested, keep=0.97)[0]
        groups = picked(new), picked(~new & tested)
        row = shares(model, *groups)
        # The same model with its limit moved, to compare at the target's 90 % kept.
        low, high = 0.0, 4 * float(model.module.novelty_limit)
        for _ in range(8):
            model.module.novelty_limit.fill_((low + high) / 2)
            enough = shares(model, groups[0][:1], groups[1])[1] >= 90
            low, high = (low, (low + high) / 2) if enough else ((low + high) / 2, high)
        model.module.novelty_limit.fill_(high)
        rows.append((name, *row, *shares(model, *groups)))
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0).tolist()))
    columns = ["left out", "% unknown", "% known kept", "% unknown, limit moved", "% known kept"]
    print_table("One class left out, keep=0.97 (targets: 80 % unknown, 90 % kept)", columns, rows)


def shares(model, new, known):
    caught, lost = (percent([a is None for a in answers(model, part)[0]]) for part in (new, known))
    return caught, 100 - lost


if __name__ == "__main__":
    for part in (folds, few, unknown):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
