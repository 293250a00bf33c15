"""Laplacian editing: exactness, lengths, and a drag beside Open3D's as-rigid-as-possible."""

from functools import partial

import numpy as np
import open3d as o3d

import streamgeo as sg
from benchmarks.harness import median_ms, print_table, timed
from streamgeo import shapes
from streamgeo.shapes.surfaces.arrays import links_of
from streamgeo.sim import surfaces


def tube(rings, sides):
    heights = np.linspace(-4, 4, rings)
    return sg.Mesh(*surfaces.lathe(0.7 + 0.05 * np.sin(8 * heights), heights, sides))


def bent(points, axis=0):
    return np.where(points[:, 2:] > 0, points @ surfaces.turn(axis, np.radians(30)).T, points)


def strain(mesh, moved):
    tails, heads = links_of(mesh).nonzero()
    old, new = (
        np.linalg.norm(x[tails] - x[heads], axis=1)
        for x in (mesh.vertices.numpy(), np.asarray(moved))
    )
    return 100 * float(np.abs(new / old - 1).mean())


def peer(mesh, handles, targets, iterations):
    vectors = o3d.utility
    shape = o3d.geometry.TriangleMesh(
        vectors.Vector3dVector(mesh.vertices.numpy()), vectors.Vector3iVector(mesh.faces.numpy())
    )
    given = vectors.IntVector(handles.tolist()), vectors.Vector3dVector(targets)
    return lambda: shape.deform_as_rigid_as_possible(*given, max_iter=iterations).vertices


def main():
    mesh = tube(140, 72)
    rest = mesh.vertices.numpy()
    ends = np.flatnonzero(np.abs(rest[:, 2]) > 3.6)
    editor, setup = timed(shapes.Editor, mesh, ends)
    shift = np.array([3.0, -2, 5])
    moved = editor.drag(rest[ends] + shift).vertices.numpy()
    turned = rest[ends] @ surfaces.turn(0, np.radians(30)).T
    rows = [
        ("translation: error / size", np.abs(moved - rest - shift).max() / 8, "1e-5"),
        ("all handles turned 30°: edge error, %", strain(mesh, editor.drag(turned).vertices), "2"),
        ("one end bent 30°", strain(mesh, editor.drag(bent(rest[ends])).vertices), "2"),
        ("one end twisted 30°", strain(mesh, editor.drag(bent(rest[ends], 2)).vertices), "2"),
        ("building the editor, s", setup, ""),
    ]
    print_table(f"A ribbed tube of {len(rest):,} vertices", ["", "measured", "target"], rows)

    rng, small = np.random.default_rng(0), tube(44, 23)
    few = rng.choice(len(rest), 20, replace=False)
    small_ends = np.flatnonzero(small.vertices[:, 2].abs() > 3.6)
    cases = {
        "10k, both ends": (mesh, ends, bent(rest[ends])),
        "10k, 20 points": (mesh, few, bent(rest[few])),
        "10k, ends moved unevenly": (mesh, ends, bent(rest[ends]) + 0.02 * np.sin(3 * rest[ends])),
        "1k, both ends": (small, small_ends, bent(small.vertices.numpy()[small_ends])),
    }
    rows = []
    for name, (shape, handles, targets) in cases.items():
        drag = partial((editor if handles is ends else shapes.Editor(shape, handles)).drag, targets)
        row = [name, ours := median_ms(drag), strain(shape, drag().vertices)]
        for iterations in (3, 50):
            job = peer(shape, handles, targets, iterations)
            row += [median_ms(job, repeats=1) / ours, strain(shape, job())]
        rows.append(row)
    columns = ["handles", "drag, ms (15)", "edge error, %"]
    columns += ["x Open3D, 3 rounds (10)", "its error", "x Open3D, 50 rounds (10)", "its error"]
    print_table("A drag, with targets in brackets", columns, rows)


if __name__ == "__main__":
    main()
