"""Small simulated scenes whose truth is known."""

from functools import cache

import numpy as np
import reactivex

import streamgeo as sg
from streamgeo import sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.sim import objects, surfaces

LIDAR = sim.Lidar(beams=40, columns=720, elevation=(-24, 4), max_range=50, dropout=0)


@cache
def thing(kind, seed=0):
    return objects.MAKERS[kind](numpy_generator(seed))


def terrain(height=lambda x, y: 0 * x):
    x, y = np.meshgrid(*[np.linspace(-60, 60, 61)] * 2)
    return surfaces.sheet(np.stack([x, y, height(x, y)], axis=-1))


def scan(*things, ground=None, eye=(0, 0, 1.8), heading=0.0, lidar=LIDAR, **fields):
    """Scan things on a ground. `labels` is 0 on the ground, and then counts the things."""
    parts = [terrain() if ground is None else ground, *things]
    labels = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    scene = sim.Scene(surfaces.merge(parts).mesh(), face_labels=labels)
    pose = sim.look_at(eye, np.add(eye, (np.cos(heading), np.sin(heading), 0)))
    return lidar.scan(scene, pose, truth=True, **fields)


def through(frames, *operators):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*operators)))


def showing(frame, label):
    """The object with most points of the thing `label`."""
    return max(frame.objects, key=lambda one: int((one.attrs["labels"] == label).sum()))
