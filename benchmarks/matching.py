"""Matching on TOSCA's test pairs: geodesic error, what it owes to what, and speed beside pyfmaps.

python -m benchmarks.matching [accuracy] [speed] [--every 1] [--peer-every 24]
"""

import argparse
import os
import time
from functools import lru_cache

import numpy as np
import trimesh
from pyFM.functional import FunctionalMapping
from pyFM.mesh import TriMesh
from scipy.sparse.csgraph import dijkstra

import streamgeo as sg
from benchmarks.harness import DATA, print_table
from streamgeo import models, shapes
from streamgeo.shapes.matching.matcher import SHIPPED
from streamgeo.shapes.matching.refinement import Side
from streamgeo.shapes.surfaces.cleaning import edge_lengths
from streamgeo.shapes.surfaces.surface import Surface

# The authors' figure is on every 25th correspondence too.
STRIDE = 25


class Tosca:
    def __init__(self):
        self.data = dict(np.load(DATA / "shapes" / "nonrigid" / "tosca_remeshed.npz"))
        self.pairs = self.data["test_pairs"].tolist()
        self.surface = lru_cache(24)(lambda name: Surface(self.mesh(name)))
        self.side = lru_cache(48)(lambda name, kinds: Side(self.surface(name), kinds))
        self.distances = lru_cache(24)(self._distances)

    def mesh(self, name):
        return sg.Mesh(self.data[f"{name}_v"], self.data[f"{name}_f"].astype(int))

    def marks(self, name):
        return self.data[f"{name}_vts"][::STRIDE].astype(int)

    def error(self, source, target, rows):
        """The mean distance along the target's edges from the truth, over the root of its area."""
        found = np.asarray(rows)[self.marks(source)]
        return self.distances(target)[np.arange(len(found)), found].mean()

    def _distances(self, name):
        mesh = trimesh.Trimesh(self.data[f"{name}_v"], self.data[f"{name}_f"], process=False)
        links = edge_lengths(mesh.vertices, *mesh.edges.T)
        return dijkstra(links, indices=self.marks(name)) / np.sqrt(mesh.area)


def without_signatures(model):
    """The model with the weights of the last descriptor, which is "topology", cut off."""
    cut = shapes.Matcher(model.descriptors[:-1])
    cut.weights, cut.penalties = model.weights[:, : cut.weights.shape[1]], model.penalties[:-1]
    return cut


def accuracy(tosca, every):
    learned = models.load(SHIPPED)
    matchers = {
        "Default": learned,
        "Without the signatures": without_signatures(learned),
        "Without learned weights": shapes.Matcher(),
    }
    pairs = tosca.pairs[::every]
    errors = np.empty((len(matchers), len(pairs)))
    for column, pair in enumerate(pairs):
        for row, matcher in enumerate(matchers.values()):
            found = matcher.join(*(tosca.side(name, matcher.descriptors) for name in pair))
            errors[row, column] = tosca.error(*pair, found.rows)
    print_table(
        f"TOSCA, {len(pairs)} pairs. Target: mean geodesic error 0.025",
        ["Matcher", "Mean error", "Median pair", "Pairs over 0.1"],
        [
            (name, f"{x.mean():.4f}", f"{np.median(x):.4f}", int((x > 0.1).sum()))
            for name, x in zip(matchers, errors, strict=True)
        ],
    )


def pyfmaps(source, target):
    """Wave kernel descriptors with the orientation term, then ZoomOut from 20 to 100."""
    meshes = [TriMesh(x.vertices.double().numpy(), x.faces.numpy()) for x in (target, source)]
    model = FunctionalMapping(*(mesh.area_normalize() for mesh in meshes))
    model.preprocess(subsample_step=5, k_process=100, k_descr=100)
    model.fit(K=(20, 20), w_orient=1)
    refined = model.zoomout_refine(nit=16, step=5, subsample=1500)
    return model.get_p2p(refined, n_jobs=len(os.sched_getaffinity(0)))


def speed(tosca, every):
    pairs, rows = tosca.pairs[::every], []
    shapes.match(*map(tosca.mesh, pairs[0]))
    for name, method in (("streamgeo", shapes.match), ("pyfmaps with ZoomOut", pyfmaps)):
        start = time.perf_counter()
        found = [method(*map(tosca.mesh, pair)) for pair in pairs]
        seconds = (time.perf_counter() - start) / len(pairs)
        errors = [tosca.error(*pair, x) for pair, x in zip(pairs, found, strict=True)]
        rows.append((name, seconds, np.mean(errors), np.median(errors)))
    print_table(
        f"{len(pairs)} pairs from scratch: {rows[1][1] / rows[0][1]:.1f}x. Target: 3x, no worse",
        ["Library", "Seconds a pair", "Mean error", "Median pair"],
        rows,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed"])
    parser.add_argument("--every", type=int, default=1, help="step through the pairs for accuracy")
    parser.add_argument("--peer-every", type=int, default=24, help="and for speed")
    options, tosca = parser.parse_args(), Tosca()
    steps = {"accuracy": (accuracy, options.every), "speed": (speed, options.peer_every)}
    for part, every in map(steps.__getitem__, options.parts):
        part(tosca, every)
