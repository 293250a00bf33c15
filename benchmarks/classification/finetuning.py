"""The object model, fine-tuned for a minute on a KITTI drive and scored on other streets.

python -m benchmarks.classification.finetuning
"""

import streamgeo as sg
from benchmarks.harness import DATA, print_table
from benchmarks.scoring import lidar
from streamgeo import models, ops

DRIVE, STREETS = DATA / "real" / "drives" / "kitti_city", DATA / "real" / "streets" / "kitti"
CLASSES = {kind: kind for kind in lidar.KINDS} | {"other": "ignore"}


def scored(name, model):
    frames, labels, _ = zip(
        *zip(*sg.read_labelled(STREETS, classes=CLASSES), strict=True), strict=True
    )
    answers = [frame.prediction.label for frame in model.label(frames, whole=True)]
    wrong = [label for label, answer in zip(labels, answers, strict=True) if label != answer]
    chain = ops.remove_ground, ops.split_objects, lambda: ops.classify(model)
    scores = lidar.judged(STREETS, *chain)[1]
    return (
        name,
        len(labels),
        len(wrong),
        wrong.count(None),
        *(scores[f"{k} F1"] for k in lidar.KINDS),
    )


if __name__ == "__main__":
    examples = sg.read_labelled(DRIVE, classes=CLASSES)
    tuned = models.train_classifier(*examples, start="objects", seconds=60, device="cpu")
    rows = [scored("shipped", models.load("objects").limited_to(lidar.KINDS))]
    rows.append(scored(f"after {tuned.report['steps']:,} steps", tuned))
    columns = ["", "objects", "errors", "on clutter", *(f"{kind} F1" for kind in lidar.KINDS)]
    print_table("Errors on streets/kitti (target: a third fewer)", columns, rows)
