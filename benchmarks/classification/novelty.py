"""Telling a class that was left out of training by `prediction.novelty`.

python -m benchmarks.classification.novelty [lsood] [tables]
"""

import sys

import imageio.v3 as iio
import numpy as np

import streamgeo as sg
from benchmarks.classification.data import lsood, percent
from benchmarks.harness import DATA, print_table
from streamgeo import geometry, models

# Model-labelled from the depth images. Mugs and bowls count as cylinders. The frames that have both
# kinds are not used, and the others have only boxes.
CYLINDERS, BOTH = (*range(27, 34), *range(35, 40)), (24, 25, 26)


def lsood_sets():
    """The frames, their labels, and a mask of the quarter that is kept for testing."""
    frames, labels = lsood()
    tested = np.zeros(len(labels), bool)
    for name in np.unique(labels):
        tested[labels == name] = np.random.default_rng(0).permutation(sum(labels == name)) % 4 == 0
    return frames, labels, tested


def table_sets():
    """Likewise, for the objects that the label images cut out. Patches of table are a class."""
    rows, rng = [], np.random.default_rng(0)
    for number in (n for n in range(45) if n not in BOTH):
        path = DATA / "real" / "tables" / f"{number:03}.png"
        frame, image = sg.read(path), iio.imread(path.with_stem(f"{path.stem}_labels"))
        table = frame.select(image == 1)
        up = np.array(geometry.remove_plane(table).info["plane"][:3])
        sensor = sg.Sensor(kind="depth", up=up * np.sign(up @ frame.sensor.up))
        middle = table.points[rng.integers(len(table))]
        cut = [
            (table.select((table.points - middle).norm(dim=1) < rng.uniform(0.04, 0.15)), "table")
        ]
        kind = "cylinder" if number in CYLINDERS else "box"
        cut += [(frame.select(image == value), kind) for value in np.unique(image[image > 1])]
        rows += [(one.replace(sensor=sensor), label, number % 3 == 0) for one, label in cut]
    frames, labels, tested = zip(*rows, strict=True)
    return frames, np.array(labels), np.array(tested)


def left_out(title, frames, labels, tested):
    rows = []
    for name in (name for name in np.unique(labels) if name != "table"):
        new = labels == name
        known, used = tested & ~new & (labels != "table"), np.flatnonzero(~new & ~tested)
        model = models.train_classifier([frames[row] for row in used], labels[used], device="cpu")
        answers = [frame.prediction for frame in model.label(frames)]
        unknown = np.array([answer.label is None for answer in answers])
        novelty = np.array([answer.novelty for answer in answers])
        limit = np.quantile(novelty[known], 0.9, method="higher")
        figures = unknown[new], ~unknown[known], novelty[new] > limit, novelty[known] <= limit
        rows.append((name, *map(percent, figures), float(limit)))
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0).tolist()))
    columns = [
        "left out",
        "% unknown",
        "% known kept",
        "% over the limit",
        "% known under",
        "limit",
    ]
    print_table(
        f"{title}: by default, and with a limit for 90 % (target: 90 % over)", columns, rows
    )


if __name__ == "__main__":
    for title, sets in (("lsood", lsood_sets), ("tables", table_sets)):
        if title in sys.argv[1:] or len(sys.argv) == 1:
            left_out(title, *sets())
