"""Seeded clouds that trouble geometry code, and brute-force references."""

import numpy as np
import torch


def sphere(n, radius=1.0):
    """Evenly spread points on a sphere."""
    z = 1 - (2 * np.arange(n) + 1) / n
    angle = np.arange(n) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - z * z)
    return radius * np.stack([ring * np.cos(angle), ring * np.sin(angle), z], axis=1)


def sheet(side, spacing=0.01, seed=0):
    """A jittered square grid in the plane z = 0."""
    grid = np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1).reshape(-1, 2)
    grid = grid + np.random.default_rng(seed).uniform(-0.3, 0.3, grid.shape)
    return np.pad(grid * spacing, ((0, 0), (0, 1)))


def noisy(points, deviation, seed=0):
    return points + np.random.default_rng(seed).normal(size=points.shape) * deviation


def awkward(name, n=700):
    random = np.random.default_rng(n)
    points = random.normal(size=(n, 3))
    match name:
        case "lattice":
            points = np.stack(np.unravel_index(np.arange(n), (n // 100 + 1, 10, 10)), axis=1)
        case "duplicates":
            points[n // 2 :] = points[0]
        case "one place":
            points[:] = points[0]
        case "line":
            points = points[:, :1] * [1, 2, 3]
        case "plane":
            points[:, 2] = 0
        case "uneven":
            points *= np.exp(3 * random.normal(size=(n, 1)))
        case "stray":
            points[n // 3] = 1e12
        case "map":
            return torch.tensor(points + np.array([5e5, 4e6, 100]))
        case "two maps":
            points[::2] += 3e6
            return torch.tensor(points)
    return torch.tensor(points, dtype=torch.float32)


AWKWARD = (
    *("blob", "lattice", "duplicates", "one place", "line", "plane"),
    *("uneven", "stray", "map", "two maps"),
)


def distances_between(queries, points):
    """(M, N) float64, by subtraction."""
    return (queries.cpu().double()[:, None] - points.cpu().double()).norm(dim=2)
