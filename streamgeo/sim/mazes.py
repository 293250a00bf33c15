"""Grid mazes and random walks in them, on which Laplacian embeddings can be checked exactly."""

import numpy as np

from streamgeo.core import options
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array

# Drawn without their outer walls. The first three follow Wu, Tucker and Nachum's in kind and size.
_PLANS = {
    "one room": " ".join(["............."] * 13),
    "two rooms": " ".join(["............."] * 6 + ["######.######"] + ["............."] * 6),
    "hard maze": """
        ...#.......#.
        ...#.......#.
        ...#..###..#.
        ...#..#....#.
        ......#......
        ......#......
        ####..#####..
        ......#......
        ......#......
        ..#####..####
        ......#......
        ......#......
        ......#......
    """,
    "four rooms": """
        .....#.....
        .....#.....
        ...........
        .....#.....
        .....#.....
        #.####.....
        .....###.##
        .....#.....
        .....#.....
        ...........
        .....#.....
    """,
}


class Maze:
    """The maze "one room", "two rooms", "four rooms" or "hard maze".

    Attributes:
        free: (H, W) whether each square can be entered.
        cells: (S, 2) row and column of those that can.
        moves: (S, 4) the cell reached by going up, down, left or right; itself if a wall is there.
    """

    def __init__(self, kind: str = "four rooms") -> None:
        plan = _PLANS[options.choice("kind", kind, _PLANS)]
        self.free = np.array([list(row) for row in plan.split()]) == "."
        self.cells = np.argwhere(self.free)
        own = np.arange(len(self.cells))
        numbers = np.full(np.add(self.free.shape, 1), -1)
        numbers[tuple(self.cells.T)] = own
        reached = numbers[
            tuple((self.cells + np.array([[(-1, 0)], [(1, 0)], [(0, -1)], [(0, 1)]])).T)
        ]
        self.moves = np.where(reached < 0, own[:, None], reached)

    def walks(self, count: int, steps: int, *, seed: int = 0) -> Array:
        """Draw (count, steps, 2) places on random walks, each from a random cell."""
        rng, count = numpy_generator(seed), options.integer("count", count)
        visits = [rng.integers(len(self.cells), size=count)]
        for _ in range(options.integer("steps", steps) - 1):
            visits.append(self.moves[visits[-1], rng.integers(4, size=count)])
        return self.cells[np.stack(visits, axis=1)]
