"""Functional dictionaries on ShapeNetPart: python -m benchmarks.dictionaries [parts] [keypoints]

Each model trains on a category's training split. `--split val` scores the split that settings
were chosen on.
"""

import argparse
import time

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from torch.nn.functional import cross_entropy

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table
from streamgeo import models
from streamgeo.core.seeds import seeded
from streamgeo.learning.fitting import fit
from streamgeo.learning.muon import optimizers_for
from streamgeo.models.dictionary import training
from streamgeo.models.dictionary.network import AtomNetwork
from streamgeo.models.dictionary.probes import gather

SPLITS = ("train", "val", "test")
STEPS = 1000


def shapes_of(category, split, marks):
    data = np.load(DATA / "shapes" / "shapenetpart" / f"{category}.npz")
    rows, sensor = data["split"] == SPLITS.index(split), sg.Sensor(up=(0, 1, 0))
    clouds = (data["points"][rows] * data["scale"]).astype(np.float32)
    return [sg.Frame(points, sensor=sensor) for points in clouds], data[marks][rows]


def supervised(frames, labels, count):
    """The same network, batches and optimiser, with the labels as its targets."""
    probes = gather(frames, np.eye(count)[labels], "parts")
    with seeded(0):
        network = AtomNetwork(atoms=count)

    def cost(logits, functions, *_):
        return cross_entropy(logits.flatten(0, 1), functions.flatten(0, 1))

    loss = training.batch_loss(network, probes, cost, aligned=True, seed=0)
    fit(optimizers_for(network, training.RATE), loss, STEPS)
    return models.Dictionary(network, "parts", range(count), {})


def mean_iou(answers, labels, count):
    """The mean over shapes and parts, in per cent. A part that is rightly absent scores 1."""
    found, true = (values[..., None] == np.arange(count) for values in (answers, labels))
    both, either = (found & true).sum(axis=1), (found | true).sum(axis=1)
    return 100 * float(np.where(either, both / np.maximum(either, 1), 1).mean())


def answers_of(model, frames):
    return np.stack([model.predict(frame).numpy() for frame in frames])


def parts(split):
    rows, random = [], np.random.default_rng(0)
    for category in ("airplane", "chair", "lamp", "table"):
        frames, labels = shapes_of(category, "train", "labels")
        others, truths = shapes_of(category, split, "labels")
        count, start = int(labels.max()) + 1, time.process_time()
        shuffled = [random.permutation(count)[row] for row in labels]
        model = models.train_dictionary(frames, shuffled, aligned=True, steps=STEPS, device="cpu")
        spent, overlaps = time.process_time() - start, np.zeros((len(model), count))
        np.add.at(overlaps, (answers_of(model, frames), labels), 1)
        paired, (atoms, names) = np.full(len(model), -1), linear_sum_assignment(-overlaps)
        paired[atoms] = names
        answers = answers_of(model, others)
        answers = paired[answers], overlaps.argmax(axis=1)[answers]
        answers += (answers_of(supervised(frames, labels, count), others),)
        scores = (mean_iou(each, truths, count) for each in answers)
        rows.append(
            (category, *scores, spent, median_ms(lambda m=model, f=others[0]: m.predict(f)))
        )
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0).tolist()))
    columns = ["", "one atom a label", "any number", "trained on labels", "training CPU s", "ms"]
    print_table("mIoU (target: within 5 of training on labels)", columns, rows)


def pck(found, truths):
    gaps = np.linalg.norm(found - truths, axis=2)
    return 100 * float((gaps < 0.05).sum() / np.isfinite(truths[..., 0]).sum())


def copied(frames, places, others):
    """Each keypoint from the nearest training shape that has it, by the Chamfer distance."""
    clouds = [[frame.points[:512].numpy() for frame in each] for each in (frames, others)]
    known, new = ([KDTree(cloud) for cloud in each] for each in clouds)
    gaps = np.array(
        [[a.query(b.data)[0].mean() + b.query(a.data)[0].mean() for a in known] for b in new]
    )
    nearest = (gaps[..., None] + np.isnan(places[..., 0]) * 1e9).argmin(axis=1)
    return places[nearest, np.arange(places.shape[1])]


def keypoints(split):
    rows, random = [], np.random.default_rng(0)
    for category in ("airplane", "chair"):
        frames, places = shapes_of(category, "train", "keypoints")
        others, truths = shapes_of(category, split, "keypoints")
        shuffled = [random.permutation(row) for row in places]
        model = models.train_dictionary(
            frames, shuffled, mode="keypoints", aligned=True, steps=STEPS, device="cpu"
        )
        seen, found = (
            torch.stack([model.keypoints(frame) for frame in each]).numpy()
            for each in (frames, others)
        )
        hits = (np.linalg.norm(places[:, :, None] - seen[:, None], axis=3) < 0.05).sum(axis=0)
        slots, atoms = linear_sum_assignment(-hits)
        answers = np.full_like(truths, np.nan)
        answers[:, slots] = found[:, atoms]
        rows.append((category, pck(answers, truths), pck(copied(frames, places, others), truths)))
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0).tolist()))
    columns = ["", "dictionary", "copied from the nearest shape"]
    print_table("PCK at 0.05 (target: 10 above copying)", columns, rows)


def main():
    jobs = {job.__name__: job for job in (parts, keypoints)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=jobs, help=", ".join(jobs))
    parser.add_argument("--split", choices=SPLITS[1:], default="test")
    given = parser.parse_args()
    for name in given.jobs:
        jobs[name](given.split)


if __name__ == "__main__":
    main()
