"""Laplacian embeddings: exact eigenvectors, place recognition, and reward shaping."""

import time

import numpy as np
import torch
from scipy.linalg import subspace_angles

from benchmarks.harness import median_ms, print_table
from examples.reward_shaping import World, learn
from streamgeo import models, sim
from streamgeo.models.embedding.places import SIGNATURES

DIMENSIONS = 10


def eigenvectors():
    for kind in ("four rooms", "hard maze"):
        maze = sim.Maze(kind)
        walk = np.eye(len(maze.cells))[maze.moves].mean(axis=1)
        exact = np.linalg.eigh(-walk)[1][:, 1 : DIMENSIONS + 1]
        walks, start = maze.walks(20_000, 50, seed=1), time.perf_counter()
        found = models.train_embedding(walks, dimensions=DIMENSIONS, seed=1).functions(maze.cells)
        seconds = time.perf_counter() - start
        cosine = torch.cosine_similarity(found, torch.tensor(exact), dim=0).abs().mean()
        drawing = models.train_embedding(walks, dimensions=DIMENSIONS, objective="drawing")
        span = np.cos(subspace_angles(drawing(maze.cells), exact)).mean()
        yield kind, f"{cosine:.4f}", seconds, f"{span:.4f}"


def places():
    laps = [list(sim.drive(lap=lap, seed=1)) for lap in (0, 1)]
    there, here = (torch.tensor([frame.info["position"] for frame in lap]) for lap in laps)
    angles = torch.cosine_similarity(here[:, None, :2], there[:, :2], dim=2).clamp(-1, 1).acos()
    for name in ("ranges", "persistence"):
        model = models.train_embedding(laps[0], signature=name)
        for kind, describe in {"alone": SIGNATURES[name], "embedded": model}.items():
            known, seen = (torch.stack([describe(frame) for frame in lap]) for lap in laps)
            distances = torch.cdist(seen, known)
            errors = (there[distances.argmin(dim=1)] - here).norm(dim=1)
            agreement = np.corrcoef(distances.flatten(), angles.flatten())[0, 1]
            took = median_ms(lambda describe=describe: describe(laps[1][0]))
            yield f"{name}, {kind}", float((errors < 5).float().mean()), agreement, took


def shaping():
    torch.manual_seed(0)
    tasks = [
        ("one room", False, 8_000),
        ("two rooms", False, 12_000),
        ("hard maze", False, 30_000),
        ("two rooms", True, 12_000),
    ]
    for kind, continuous, steps in tasks:
        world = World(kind, continuous)
        checks, shares = learn(world, world.distance_to_goal(steps=2000), runs=5, steps=steps)
        needed = torch.tensor(checks).where(shares >= 0.9, steps).amin(dim=2).float().mean(dim=1)
        solved = " and ".join(map(str, (shares >= 0.9).any(dim=2).sum(dim=1).tolist()))
        name = f"{kind}, {'DDPG' if continuous else 'DQN'}"
        yield name, *needed.tolist(), float(needed[1] / needed[0]), f"{solved} in {steps:,}"


if __name__ == "__main__":
    columns = ["grid", "ALLO: mean cosine (0.98)", "seconds (120)", "drawing: cosine of the span"]
    print_table(f"{DIMENSIONS} eigenvectors, with targets in brackets", columns, eigenvectors())
    columns = ["signature", "placed within 5 m", "correlation with route distance", "ms a frame"]
    print_table("A second lap of 251 m, after training on the first", columns, places())
    columns = ["task", "sparse", "shaped", "ratio (0.5)", "runs that got there"]
    print_table("Mean steps of 5 runs until 90 % of starts reach the goal", columns, shaping())
