"""Fit the graph prior's settings, and show how much each one matters.

python -m training.prior [NAME...]     about three minutes a sweep on one core

It prints values for `streamgeo/denoise/spatial/settings.py`, and sees only generated shapes and
simulated scans. `pole_breadth` and `across_walls` give up some error to keep the width of poles,
which it does not score, so they are fitted only if named. Check any change on PU-Net's training
clouds, which have finer detail: a lower `wide_roughness` gains here and loses 2 % there. A higher
`widest_roughness` saves time, but doubles the error of the noisiest dense shapes. A higher `gap`
and `plate_flatness` gain about 1 % here, and are left at the values that spare thin parts.
"""

import sys
from dataclasses import asdict, replace

import numpy as np

import streamgeo as sg
from streamgeo import graph, sim
from streamgeo.denoise.corruption import add_noise
from streamgeo.denoise.metrics import point_to_mesh
from streamgeo.denoise.spatial.noise import estimate_noise
from streamgeo.denoise.spatial.prior import denoise_graph
from streamgeo.denoise.spatial.settings import SETTINGS
from training.field_shapes import mesh_of

STEP, MIN_GAIN, SWEEPS = 1.2, 0.004, 3
# Twice the edges must bring 16 % less squared error.
WORK = 0.25
FOR_POLES = "pole_breadth", "across_walls"
# Points on the whole shape, and noise as a fraction of its radius.
CONDITIONS = [(count, level) for count in (10_000, 50_000) for level in (0, 0.01, 0.02, 0.03)]


def shape_case(rng, count, level):
    """Make a noisy shape, and its error. A dense one is cut to a cap, to save time."""
    mesh = mesh_of(rng)
    clean = sim.sample_surface(mesh, count, even=count <= 10_000)
    heights = clean.points @ clean.points.new_tensor(rng.normal(size=3))
    cap = sg.Frame(clean.points[heights.argsort()[:30_000].sort().values].float())
    # The floor lets a clean shape count by its damage, on the scale of the least noise.
    return add_noise(cap, level), lambda found: point_to_mesh(found.points[::8], mesh) + 5e-6


def scan_case(kind, beams, seed):
    """Make a simulated scan, and its error."""
    scan = sim.Lidar(beams=beams).scan(sim.scene(kind, seed=seed), seed=seed, truth=True)
    truth = scan.attrs["true_points"]
    return scan, lambda found: float((found.points - truth).square().sum(dim=1).mean())


def patchy_case(rng, fraction):
    """Make a shape that has three times the noise over a `fraction` of its points."""
    frame, error = shape_case(rng, 10_000, 0.007)
    is_loud = frame.points[:, :1] < frame.points[:, 0].quantile(fraction)
    return frame.with_points(
        add_noise(frame, 0.02, seed=1).points.where(is_loud, frame.points)
    ), error


def make_cases():
    rng = np.random.default_rng(0)
    cases = [shape_case(rng, *condition) for condition in CONDITIONS * 3]
    cases += [patchy_case(rng, fraction) for fraction in (0.2, 0.35)]
    cases += [scan_case(*scan) for scan in (("street", 16, 1), ("street", 64, 2), ("room", 32, 3))]
    return [(graph.learn_metric(frame), error) for frame, error in cases]


def loss(cases, settings):
    """Average the logarithms of the squared errors and the work, so every case counts alike."""
    terms = []
    for frame, error in cases:
        edges = sum(
            near.numel() for near, _ in estimate_noise(frame, frame.graph, settings).neighborhoods
        )
        terms.append(np.log(error(denoise_graph(frame, settings=settings))) + WORK * np.log(edges))
    return np.mean(terms)


def main():
    cases, settings = make_cases(), SETTINGS
    best = loss(cases, settings)
    for _ in range(SWEEPS):
        before = settings
        for name in sys.argv[1:] or [name for name in asdict(settings) if name not in FOR_POLES]:
            value = getattr(settings, name)
            trials = [replace(settings, **{name: round(value * f, 3)}) for f in (1 / STEP, STEP)]
            changes = [loss(cases, trial) - best for trial in trials]
            print(
                f"{name} = {value}: {changes[0]:+.2%} if lower, {changes[1]:+.2%} if higher",
                flush=True,
            )
            if min(changes) < -MIN_GAIN:
                settings, best = trials[np.argmin(changes)], best + min(changes)
        if settings == before:
            break
    print(settings)


if __name__ == "__main__":
    main()
