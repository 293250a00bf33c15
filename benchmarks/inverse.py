"""Shape from spectrum. Name some of the parts to run only those.

python -m benchmarks.inverse [surfaces] [planar] [autoencoder] [universal] [matching]
"""

import sys
from functools import partial
from unittest import mock

import numpy as np
import torch
from scipy import linalg
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table, timed
from benchmarks.outlines import CIRCLE, OUTLINES, blob, overlap
from streamgeo import models, shapes, sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.shapes.inverse.descent import descend, smooth_moves
from streamgeo.shapes.outlines import filled
from streamgeo.shapes.surfaces.arrays import links_of
from streamgeo.sim.surfaces import any_turn, waves


def sphere(count):
    z, angles = np.linspace(-1, 1, 2 * count + 1)[1::2], np.arange(count) * np.pi * (3 - 5**0.5)
    points = np.c_[np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z]
    faces = ConvexHull(points).simplices
    return sg.Mesh(
        points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1])
    )


def dense_move(self, points):
    """`Eigenvalues.move` by a dense eigendecomposition."""
    mesh = sg.Mesh(points, self._faces)
    self._factor(mesh)
    scales = self.masses**-0.5
    matrix = scales[:, None] * shapes.laplacian_of(mesh).stiffness.toarray() * scales
    values, vectors = linalg.eigh(matrix, driver="evd")
    self.values, self.vectors = values[: self.k], scales[:, None] * vectors[:, : self.k]
    return self.values


def surfaces():
    start, rows = sphere(1000), []
    targets = {kind: sim.shape(kind, seed=7) for kind in ("blob", "vase", "creature")}
    for name, target in (targets | {"skittle": sim.skittle(seed=7)}).items():
        values = shapes.spectrum(target).values
        for mode in ("surface", "radial"):
            result, seconds = timed(shapes.isospectralize, start, values, mode=mode)
            rows.append((name, mode, 100 * result.error, seconds))
    columns = ["spectrum of", "mode", "mean error, % (1)", "seconds (20)"]
    print_table("A sphere of 1,000 vertices given 30 eigenvalues", columns, rows)

    values = (shapes.spectrum(targets["blob"]).values * 0.4).numpy()
    job = partial(descend, start, values, smooth_moves, steps=15, tolerance=0)
    ours = median_ms(job, repeats=3) / 15
    with mock.patch.object(shapes.Eigenvalues, "move", dense_move):
        dense = median_ms(job, repeats=1) / 15
    print_table("A step, ms", ["warm", "dense", "ratio (10)"], [(ours, dense, dense / ours)])


def planar():
    disc, rows = filled([CIRCLE], 400), []
    for name, outline in (OUTLINES | {f"blob {n}": blob(n) for n in range(10, 15)}).items():
        values = shapes.spectrum(filled([outline], 1000)).values
        result, seconds = timed(shapes.isospectralize, disc, values)
        rows.append((name, overlap(result, outline), 100 * result.error, seconds))
    columns = ["outline", "IoU (0.9)", "mean error, %", "seconds"]
    print_table("From a disc and 30 eigenvalues", columns, rows)


def vertex_error(first, second):
    """The mean squared distance in cm², after the best rigid motion."""
    a, b = (100 * (x.vertices - x.vertices.mean(dim=0)).double().numpy() for x in (first, second))
    return Rotation.align_vectors(a, b)[1] ** 2 / len(a)


def autoencoder():
    rows = []
    for most in (0, 60):
        rng = numpy_generator(1)
        family = [sim.skittle(seed=1000 + n, bend=rng.uniform(0, most)) for n in range(1100)]
        known, unseen = family[:1000], family[1000:]
        model, seconds = timed(models.train_autoencoder, known)
        theirs, spectra = torch.stack([shapes.spectrum(x).values for x in family]).split(1000)
        nearest = torch.cdist(spectra[:, 1:].log(), theirs[:, 1:].log()).argmin(dim=1)
        base = np.mean(list(map(vertex_error, (known[n] for n in nearest), unseen)))
        ours = np.mean(list(map(vertex_error, map(model.from_spectrum, spectra), unseen)))
        clouds = [
            sg.Frame(sim.sample_surface(x, 5000).points.numpy() @ any_turn(rng)) for x in unseen
        ]
        error = (
            (torch.stack(list(map(model.spectrum_of, clouds))) / spectra - 1)[:, 1:].abs().mean()
        )
        took = median_ms(partial(model.spectrum_of, clouds[0]))
        rows.append((f"0 to {most}°", ours, base, ours / base, 100 * float(error), took, seconds))
    columns = ["bent by", "vertex error, cm²", "nearest spectrum's", "ratio (0.33)"]
    columns += ["a cloud's spectrum, % off", "its ms", "training, s"]
    print_table("100 unseen skittles, after training on 1,000", columns, rows)


def universal():
    def skittles(seeds):
        for seed in seeds:
            _, width, height = sim.skittle(seed=seed).vertices.std(dim=0)
            if not 0.245 < width / height < 0.285:
                cloud = sim.sample_surface(sim.skittle(seed=seed, bend=seed % 60), 1000)
                yield cloud, "slim" if width / height < 0.265 else "stout"

    seen = models.Preprocessing(points=256, signature=False, size=False)
    build = models.train_classifier(
        *zip(*skittles(range(200)), strict=True), steps=200, preprocessing=seen
    )
    cases = [
        ("slim or stout", "slim", build, [x for x, y in skittles(range(200, 290)) if y == "slim"])
    ]
    for kind in ("person", "chair"):
        frames = [sim.sample_surface(sim.object_mesh(kind, seed=n), 2000) for n in range(100, 125)]
        cases.append(("objects", kind, models.load("objects"), frames))
    rows, least = [], {"attack": models.Attack(steps=1), "defences": {}}
    for name, kind, model, frames in cases:
        report, seconds = timed(
            models.robustness_report,
            model,
            frames,
            [kind] * len(frames),
            universal=models.Universal(),
            **least,
        )
        trials = report.universal[1:]
        cells = [f"{x.success:.0%} of {len(x.frames)}, moved {x.distortion:.0%}" for x in trials]
        rows.append((name, kind, *cells, seconds))
    columns = [
        "model",
        "class",
        "fitted (90 %)",
        "unseen",
        "shuffled change",
        "seconds in all (120)",
    ]
    print_table("Universal perturbations: the share that is mislabelled", columns, rows)


def matching():
    data, rows = np.load(DATA / "shapes/nonrigid/tosca_remeshed.npz"), []
    pairs = {first.rstrip("0123456789"): (first, second) for first, second in data["test_pairs"]}
    for seed, (kind, names) in enumerate(pairs.items()):
        source, target = (sg.Mesh(data[f"{name}_v"], data[f"{name}_f"]) for name in names)
        # A smooth warp makes the pair far from isometric, and leaves the truth as it is.
        rng, points = (
            numpy_generator(seed),
            target.vertices.numpy() - target.vertices.numpy().mean(axis=0),
        )
        points = (
            points / points.std() * np.exp(0.3 * waves(rng, points / points.std(), 0.5))[:, None]
        )
        target = sg.Mesh(points @ any_turn(rng) * (0.7, 1, 1.4), target.faces)
        lengths = links_of(target)
        lengths.data = np.linalg.norm(
            np.subtract(*target.vertices.numpy()[np.array(lengths.nonzero())]), axis=1
        )
        here, there = (data[f"{name}_vts"][::25] for name in names)
        gaps = dijkstra(lengths, indices=there) / shapes.laplacian_of(target).masses.sum() ** 0.5
        found = [
            shapes.match(x, target)[here] for x in (source, shapes.isospectralize(source, target))
        ]
        rows.append((kind, *(float(gaps[range(len(here)), x].mean()) for x in found)))
    rows.append(("mean", *np.mean([row[1:] for row in rows], axis=0)))
    columns = ["class", "match alone", "after isospectralize"]
    print_table("Geodesic error on warped TOSCA pairs", columns, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (surfaces, planar, autoencoder, universal, matching)}
    for name in sys.argv[1:] or parts:
        parts[name]()
