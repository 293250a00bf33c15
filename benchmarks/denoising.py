"""Denoising on the PU-Net test set: python -m benchmarks.denoising"""

import time
from functools import partial

import numpy as np

import streamgeo as sg
from benchmarks import peers
from benchmarks.harness import DATA, print_table
from streamgeo.denoise import denoise
from streamgeo.denoise.corruption import add_noise
from streamgeo.denoise.metrics import chamfer, point_to_mesh

LEVELS = (0.01, 0.02, 0.03)
COLUMNS = "method", "points", "CD", "P2S", "ms", "target"
TITLE = "PU-Net test set at 1 / 2 / 3 % noise, x 10,000"


def test_shapes(count):
    """Each clean cloud with its mesh, centred on the cloud's box and scaled to the unit sphere."""
    clouds = np.load(DATA / f"shapes/denoise/punet_test_{count}.npz")
    meshes = np.load(DATA / "shapes/denoise/punet_test_meshes.npz")
    for name, clean in zip(clouds["names"], clouds["points"], strict=True):
        centre = (clean.min(axis=0) + clean.max(axis=0)) / 2
        radius = np.linalg.norm(clean - centre, axis=1).max()
        mesh = sg.Mesh((meshes[f"{name}_v"] - centre) / radius, meshes[f"{name}_f"])
        yield sg.Frame((clean - centre) / radius), mesh


def evaluate(method, count):
    """CD and P2S at each level, as text, and the median time a cloud in milliseconds."""
    table, times = [], []
    for clean, mesh in test_shapes(count):
        table.append([])
        for level in LEVELS:
            frame = add_noise(clean, level, seed=len(times))
            start = time.perf_counter()
            result = method(frame)
            times.append(1e3 * (time.perf_counter() - start))
            table[-1].append((chamfer(result, clean), point_to_mesh(result, mesh)))
    cells = (" / ".join(f"{1e4 * value:.2f}" for value in row) for row in np.mean(table, axis=0).T)
    return *cells, float(np.median(times))


def open3d_mls(frame, k):
    cloud = peers.open3d_cloud(frame.points)
    smooth = cloud.smooth_mls(peers.o3d.geometry.KDTreeSearchParamHybrid(0.1, k))
    return sg.Frame(np.asarray(smooth.points))


def main():
    even = partial(denoise, even=True)
    jobs = [
        ("noisy input", lambda frame: frame, 10_000, ""),
        ("denoise()", denoise, 10_000, "CD 2.48 / 3.97 / 5.61; P2S 0.21 / 0.69 / 1.79"),
        ("denoise()", denoise, 50_000, ""),
        ("denoise(even=True)", even, 10_000, "CD 2.15 / 3.30 / 4.50"),
        ("denoise(even=True)", even, 50_000, ""),
    ]
    jobs += [
        (f"Open3D MLS, {k} neighbours", partial(open3d_mls, k=k), 10_000, "2x even=True's time")
        for k in (30, 60)
    ]
    rows = [(name, count, *evaluate(job, count), target) for name, job, count, target in jobs]
    print_table(TITLE, COLUMNS, rows)


if __name__ == "__main__":
    main()
