"""What the scripts for the two shipped models share."""

import argparse
from itertools import tee
from operator import itemgetter
from pathlib import Path

import numpy as np

import streamgeo as sg
from streamgeo import models, sim
from streamgeo.models.files import SHIPPED
from streamgeo.sim.surfaces import any_turn, log_uniform


def train(name, examples, *, count, steps, odds=None, **design):
    """Run the command that trains the shipped model `name` on `examples(rng, count)`.

    Those are frames, each with its label and its group. `odds` has, for some classes, how much
    likelier they are in use than in the batches.
    """
    parser = argparse.ArgumentParser(description=f"Train the shipped model {name!r}.")
    parser.add_argument("--count", type=int, default=count, help="how many scenes to generate")
    parser.add_argument("--steps", type=int, default=steps, help="batches to train on")
    parser.add_argument("--output", type=Path, default=SHIPPED[name])
    given, rng = parser.parse_args(), np.random.default_rng(0)
    copies = tee(examples(rng, given.count), 3)
    model = models.train_classifier(
        *(map(itemgetter(column), rows) for column, rows in enumerate(copies)),
        steps=given.steps,
        validation=0.06,
        keep=0.999,
        strict=False,
        **design,
    )
    reweigh(model, odds or {})
    model.save(given.output, overwrite=True)
    print(model.summary())


def reweigh(model, odds):
    network = model.module
    for label, factor in odds.items():
        network.head.bias.data[model.classes.index(label)] += network.temperature * np.log(factor)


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
