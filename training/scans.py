"""What the scripts for the two shipped models share."""

import argparse
from pathlib import Path

import numpy as np

import streamgeo as sg
from streamgeo import models, sim
from streamgeo.models.files import SHIPPED
from streamgeo.sim.surfaces import any_turn, log_uniform

# The shipped models run on every frame of a live sensor, so they are smaller than the default.
SMALL = {"width": 64, "radii": (0.2, 0.4, 0.8, 2.5), "levels": 0}


def train(name, classes, scans, *, views, count, steps, **design):
    """Run the command that trains the shipped model `name` on `views` of `scans(rng, label)`."""
    parser = argparse.ArgumentParser(description=f"Train the shipped model {name!r}.")
    parser.add_argument("--count", type=int, default=count, help="generated examples a class")
    parser.add_argument("--steps", type=int, default=steps, help="batches to train on")
    parser.add_argument("--output", type=Path, default=SHIPPED[name])
    given, rng = parser.parse_args(), np.random.default_rng(0)
    kinds = [*classes, None] * given.count
    model = models.train_classifier(
        (frame for kind in kinds for frame in scans(rng, kind)),
        [kind for kind in kinds for _ in range(views)],
        np.arange(len(kinds)).repeat(views),
        steps=given.steps,
        validation=0.06,
        keep=0.999,
        strict=False,
        **design,
    )
    model.save(given.output, overwrite=True)
    print(model.summary())


def nonsense(rng, size, least):
    """Generate points about `size` metres across that no sensor gives for a place or a thing."""
    count, style = int(log_uniform(rng, least, 6000)), rng.integers(4)
    if style == 0:
        points = rng.normal(0, 0.3, (count, 3))
    elif style == 1:
        points = rng.uniform(-0.5, 0.5, (count, 3))
    elif style == 2:
        middles = rng.uniform(-0.5, 0.5, (rng.integers(3, 12), 3))
        points = rng.choice(middles, count) + rng.normal(
            0, log_uniform(rng, 0.003, 0.05), (count, 3)
        )
    else:
        kind = rng.choice(["sphere", "cone", "vase", "torus", "blob", "tube", "prism"])
        points = sim.sample_surface(sim.shape(kind, seed=seed(rng)), count).points.numpy() / 2
        points = points + rng.normal(0, log_uniform(rng, 0.0003, 0.01), points.shape)
    if rng.random() < 0.5:
        points = (points * rng.uniform(0.4, 1, 3)) @ any_turn(rng)
    return sg.Frame((points * size).astype(np.float32))


def seed(rng):
    return int(rng.integers(2**31))
