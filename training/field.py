"""Train the shipped field on generated shapes and scans: python -m training.field

With --clouds it trains the same network on the clean (B, N, 3) `points` of an .npz file instead.
"""

import argparse
import multiprocessing
import os
from pathlib import Path

import numpy as np
import torch

import streamgeo as sg
from streamgeo.denoise.field import Field, load_field
from streamgeo.denoise.field.examples import Patches, joined, of_clean
from streamgeo.denoise.field.files import SHIPPED
from streamgeo.denoise.field.regularizer import ClosingSolve
from streamgeo.denoise.field.training import fit_field
from streamgeo.kernels import resolve_device
from training.field_shapes import generated


def as_patches(results):
    return joined(Patches(*map(torch.from_numpy, part)) for parts in results for part in parts)


def cloud_patches(path):
    generator = torch.Generator().manual_seed(0)
    return joined(of_clean(sg.Frame(points), 32, generator) for points in np.load(path)["points"])


def with_new_closing(field):
    """Freeze the field, and give it an untrained closing solve."""
    field.requires_grad_(False)
    field.closing, field.settings["closing"] = ClosingSolve(field.settings["width"]), True
    return field


def train(field, patches, output, *, seconds, steps=10**6, rate=0.003):
    device, losses = resolve_device("auto"), []
    batch = 16 if device.type == "cuda" else 1
    field.to(device)

    def after_step(step, loss):
        losses.append(loss)
        if step % 2000 == 1999:
            print(f"step {step + 1}: loss {torch.stack(losses[-2000:]).mean():.3f}", flush=True)
            field.save(output, overwrite=True)

    steps = fit_field(
        field,
        patches.to(device),
        steps,
        batch=batch,
        rate=rate,
        seconds=seconds,
        after_step=after_step,
    )
    loss = float(torch.stack(losses[-500:]).mean())
    field.report = {"patches": len(patches.points), "steps": steps, "loss": loss}
    field.save(output, overwrite=True)
    print(output, field.report, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="shapes and scans to generate")
    parser.add_argument("--clouds", type=Path, help="train on these; needs --output")
    parser.add_argument("--seconds", type=float, default=420, help="time to train for")
    parser.add_argument("--steps", type=int, default=10**6, help="the most batches to train on")
    parser.add_argument("--rate", type=float, default=0.003)
    parser.add_argument("--start", type=Path, help="a saved field to go on from")
    parser.add_argument("--size", type=int, nargs=2, default=(7, 128), metavar=("STEPS", "WIDTH"))
    parser.add_argument("--no-regularizer", action="store_true", help="needs --output")
    parser.add_argument("--closing", action="store_true", help="learn only a new closing solve")
    parser.add_argument("--output", type=Path)
    given = parser.parse_args()
    if given.output is None and (given.clouds or given.no_regularizer):
        parser.error("give --output: only the whole network, on generated shapes, is shipped")
    if given.clouds:
        patches = cloud_patches(given.clouds)
    else:
        with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
            patches = as_patches(pool.imap(generated, range(given.count)))
    torch.manual_seed(0)
    laplacian = dict.fromkeys(("regularize", "closing"), not given.no_regularizer)
    field = Field(steps=given.size[0], width=given.size[1], **laplacian)
    field = load_field(given.start) if given.start else field
    field = with_new_closing(field) if given.closing else field
    limits = {"seconds": given.seconds, "steps": given.steps, "rate": given.rate}
    train(field, patches, given.output or SHIPPED, **limits)


if __name__ == "__main__":
    main()
