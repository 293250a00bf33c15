"""Segmentation on Labeled PSB, the speed of topological signatures, and the sphere's spectrum.

python -m benchmarks.segmentation [--quick]
"""

import argparse
import time

import numpy as np
import trimesh
from scipy import sparse

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table
from benchmarks.peers import gudhi_diagram
from streamgeo import shapes, sim, topology
from streamgeo.shapes.segmentation.examples import examples_of
from streamgeo.shapes.segmentation.segmenter import face_labels
from streamgeo.shapes.surfaces.cleaning import edge_lengths
from streamgeo.shapes.surfaces.surface import SAMPLES, Surface

# The Rand errors of Carrière et al. without and with their signatures.
SLIDES = {
    "Airplane": (18.7, 9.3),
    "Ant": (9.7, 1.5),
    "Chair": (15.1, 7.3),
    "Hand": (21.1, 12.0),
    "Human": (21.3, 11.3),
    "Plier": (12.3, 9.2),
}
KINDS = ([kind for kind in shapes.DESCRIPTORS if kind != "topology"], shapes.DESCRIPTORS)
SPLITS = [np.random.default_rng(seed).permutation(20) for seed in range(3)]


def psb(name):
    data = np.load(DATA / "shapes" / "psb" / f"{name}.npz")
    meshes = [sg.Mesh(data[f"{n}_v"], data[f"{n}_f"].astype(int)) for n in data["ids"]]
    return meshes, [data[f"{n}_y"] for n in data["ids"]]


def class_scores(name):
    """Rand errors and recognition rates. Each shape is described once, for all splits."""
    meshes, labels = psb(name)
    surfaces, scores = [Surface(mesh) for mesh in meshes], []
    for order in SPLITS:
        given = [meshes[n] for n in order[:5]], [labels[n] for n in order[:5]]
        examples = list(examples_of(*given, SAMPLES, 0))
        models = [shapes.Segmenter(kinds).learn(examples) for kinds in KINDS]
        for n in order[5:]:
            areas = trimesh.triangles.area(meshes[n].vertices[meshes[n].faces].numpy())
            found = [face_labels(model.label(surfaces[n]), meshes[n].faces) for model in models]
            errors = [1 - shapes.rand_index(x, labels[n], areas=areas) for x in found]
            rates = [shapes.recognition_rate(x, labels[n], areas=areas) for x in found]
            # The settings were chosen on the first split's training shapes.
            unseen = np.nan if n in SPLITS[0][:5] else errors[1]
            scores.append([*errors, unseen, 1 - shapes.rand_index(found[1], labels[n]), *rates])
    return 100 * np.nanmean(scores, axis=0)


def accuracy():
    table = np.array([[*class_scores(name), *SLIDES[name]] for name in SLIDES])
    print_table(
        "Labeled PSB, 5 training shapes, 3 splits, % by area. Target: Rand error 8.4, then 4.2",
        [
            "Class",
            "Rand error, no signatures",
            "with signatures",
            "on shapes never tuned on",
            "counting faces",
            "Recognised, no signatures",
            "with signatures",
            "Slides, no signatures",
            "with signatures",
        ],
        zip([*SLIDES, "Mean"], *np.vstack([table, table.mean(axis=0)]).T.tolist(), strict=True),
    )


def speed():
    meshes, labels = psb("Human")
    mesh = meshes[1]
    shapes.Segmenter(samples=300).fit(meshes[2:3], labels[2:3])
    start = time.perf_counter()
    model = shapes.Segmenter().fit(meshes[2:7], labels[2:7])
    fitting = time.perf_counter() - start
    faces, points = mesh.faces.numpy(), mesh.vertices.double().numpy()
    links = sparse.triu(edge_lengths(points, faces.ravel(), np.roll(faces, 1, 1).ravel())).tocsr()
    some = range(0, len(points), 200)
    peer = median_ms(lambda: [gudhi_diagram(links, n) for n in some], repeats=3) / len(some)
    start = time.perf_counter()
    topology.signatures(mesh)
    ours = 1e3 * (time.perf_counter() - start) / len(points)
    print_table(
        f"Speed on {len(points):,} vertices",
        ["Job", "Measured", "Target"],
        [
            ("Fit on five other people, s", fitting, ""),
            ("Segment the mesh, s", median_ms(lambda: model.predict(mesh), repeats=3) / 1e3, "3"),
            (
                "Its bare points, s",
                median_ms(lambda: model.predict(points), repeats=3) / 1e3,
                "3",
            ),
            ("Signatures of all vertices, s", ours * len(points) / 1e3, ""),
            (f"scipy with gudhi, s, from {len(some)} of them", peer * len(points) / 1e3, ""),
            ("Ratio", peer / ours, "20"),
        ],
    )


def sphere():
    degrees = np.floor(np.sqrt(np.arange(1, 30)))
    rows = []
    for level in (4, 5):
        ball = trimesh.creation.icosphere(level)
        mesh = sg.Mesh(ball.vertices, ball.faces)
        random = sim.sample_surface(mesh, len(mesh.vertices)).points
        cases = {"Mesh": mesh, "Its vertices": mesh.vertices, "Random points": random}
        for name, shape in cases.items():
            values = shapes.spectrum(shape).values[1:].numpy()
            errors = 100 * np.abs(values / (degrees * (degrees + 1)) - 1)
            target = 1 if shape is mesh else 3
            rows.append((name, len(random), errors[:24].max(), errors.max(), target))
    columns = ["Shape", "Points", "k = 25", "k = 30", "Target"]
    print_table("The unit sphere: worst error of an eigenvalue, %", columns, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the accuracy on PSB")
    quick = parser.parse_args().quick
    sphere()
    speed()
    if not quick:
        accuracy()
