"""Denoising on the PU-Net test set: python -m benchmarks.denoising"""

import time

import numpy as np
import point_cloud_utils as pcu
from scipy.spatial import KDTree

import streamgeo as sg
from benchmarks.harness import DATA, print_table
from streamgeo.denoise import denoise

LEVELS = (0.01, 0.02, 0.03)


def test_shapes(count):
    """Each clean cloud with its mesh, centred on the cloud's box and scaled to the unit sphere."""
    clouds = np.load(DATA / f"shapes/denoise/punet_test_{count}.npz")
    meshes = np.load(DATA / "shapes/denoise/punet_test_meshes.npz")
    for name, clean in zip(clouds["names"], clouds["points"], strict=True):
        centre = (clean.min(axis=0) + clean.max(axis=0)) / 2
        radius = np.linalg.norm(clean - centre, axis=1).max()
        yield (
            (clean - centre) / radius,
            (meshes[f"{name}_v"] - centre) / radius,
            meshes[f"{name}_f"],
        )


def scores(points, clean, vertices, faces):
    """Chamfer distance and mean squared distance to the mesh, times 10,000."""
    chamfer = sum(
        np.mean(KDTree(a).query(b)[0] ** 2) for a, b in ((points, clean), (clean, points))
    )
    to_mesh = pcu.closest_points_on_mesh(points, np.ascontiguousarray(vertices), faces)[0]
    return 1e4 * chamfer, 1e4 * np.mean(to_mesh**2)


def evaluate(method, count):
    """CD and P2S at each level, as text, and the median time a cloud in milliseconds."""
    random, table, times = np.random.default_rng(0), [], []
    for shape in test_shapes(count):
        table.append([])
        for level in LEVELS:
            frame = sg.Frame(shape[0] + random.normal(0, level, shape[0].shape).astype(np.float32))
            start = time.perf_counter()
            points = method(frame).points.numpy()
            times.append(1e3 * (time.perf_counter() - start))
            table[-1].append(scores(points, *shape))
    cells = (" / ".join(f"{value:.2f}" for value in row) for row in np.mean(table, axis=0).T)
    return *cells, float(np.median(times))


def main():
    rows = [
        ("noisy input", 10_000, *evaluate(lambda frame: frame, 10_000), ""),
        ("denoise()", 10_000, *evaluate(denoise, 10_000), "2.48 / 3.97 / 5.61; 0.21 / 0.69 / 1.79"),
        ("denoise()", 50_000, *evaluate(denoise, 50_000), ""),
    ]
    columns = "method", "points", "CD", "P2S", "ms", "target CD; P2S"
    print_table("PU-Net test set at 1 / 2 / 3 % noise, x 10,000", columns, rows)


if __name__ == "__main__":
    main()
