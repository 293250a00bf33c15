"""The labelled data sets, as frames and class names."""

import numpy as np

import streamgeo as sg
from benchmarks.harness import DATA


def modelnet40(split):
    archive = np.load(DATA / "shapes" / "modelnet40" / f"{split}.npz")
    clouds = (archive["points"] * archive["scale"]).astype(np.float32)
    return [sg.Frame(cloud) for cloud in clouds], archive["classes"][archive["labels"]]


def lsood():
    archive = np.load(DATA / "sensors" / "objects" / "lsood_hdl32e.npz")
    clouds = np.split(archive["points"] * 0.2, archive["offsets"][1:-1])
    frames = [sg.Frame(cloud, sensor=sg.Sensor(up=(0, 1, 0))) for cloud in clouds]
    return frames, archive["classes"][archive["labels"]]


def answers(model, frames):
    """Each frame's label, with None for unknown; its likeliest class; and that probability."""
    chunks = (frames[start : start + 64] for start in range(0, len(frames), 64))
    found = [frame.prediction for chunk in chunks for frame in model.label(chunk)]
    likeliest = [model.classes[one.probabilities.argmax()] for one in found]
    columns = [one.label for one in found], likeliest, [one.confidence for one in found]
    return tuple(map(np.array, columns))


def percent(hits):
    return 100 * float(np.mean(hits))
