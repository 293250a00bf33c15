"""Train the network that completes the boxes of vehicles: python -m training.boxes"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from streamgeo.core.obstacles import VEHICLES, Box
from streamgeo.core.results import SURROUNDINGS
from streamgeo.learning.fitting import fit
from streamgeo.learning.muon import optimizers_for
from streamgeo.learning.storage import write_model
from streamgeo.objects.completion import SAMPLES, SHIPPED, TYPICAL, Completer, view_of
from training import streets

BATCH = 128


def example(rng, one, thing):
    """Give a vehicle's points and context, and the true heading, centre and log scales."""
    points = rng.choice(one.points.numpy(), 2 * SAMPLES, replace=len(one) < 2 * SAMPLES)
    box, kind = one.box, np.array([VEHICLES.index(thing.label)])
    seen = Box(box.center[None], box.size[None], box.rotation[None])
    view = view_of(points[None], seen, np.zeros(3), one.result(SURROUNDINGS)[None].numpy(), kind)
    axes = box.rotation.numpy()[:, :2] * view.mirrors
    x, y = np.array([np.cos(thing.heading), np.sin(thing.heading), 0]) @ axes
    shift = (thing.at - box.center.numpy()) @ axes
    truth = [np.arctan2(y, x), *shift, *np.log(thing.size[:2] / TYPICAL[kind[0]])]
    return view.points[0], view.context[0], torch.tensor(truth).float()


def train(examples, steps, output):
    points, contexts, truths = map(torch.stack, zip(*examples, strict=True))
    torch.manual_seed(0)
    network = Completer()

    def loss(_):
        rows = torch.randint(len(points), (BATCH,))
        clouds = points[rows][:, torch.randperm(2 * SAMPLES)[:SAMPLES]]
        # Real bodies have more shapes than the generated ones.
        clouds[..., 2] = (clouds[..., 2] + 1) * (1 + 0.05 * torch.randn(BATCH, 1)) - 1
        waves = (clouds @ (2 * torch.randn(BATCH, 3, 3)) + 7 * torch.rand(BATCH, 1, 3)).sin()
        guesses, truth = network(clouds + 0.03 * waves, contexts[rows]), truths[rows]
        quarters = (truth[:, 0] / (np.pi / 2)).round()
        truth[:, 0] -= quarters * np.pi / 2
        axes = quarters.long() % 2
        errors = (guesses[torch.arange(BATCH), axes, 1:] - truth).abs()
        weights = torch.tensor([4, 1, 1, 2, 2])
        return (errors * weights).sum(dim=1).mean() + 0.5 * cross_entropy(guesses[..., 0], axes)

    fit(optimizers_for(network, 3e-3), loss, steps, clip=5)
    write_model(output, {"kind": "completer"}, network.state_dict(), overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", type=int, default=800, help="streets and halls to scan")
    parser.add_argument("--steps", type=int, default=12000, help="batches to train on")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    examples = [
        example(rng, one, thing)
        for _ in range(given.layouts)
        for one, label, thing in streets.cut_outs(rng)
        if label in VEHICLES and one.sensor.kind == "lidar"
    ]
    train(examples, given.steps, given.output)
