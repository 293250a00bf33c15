"""Random numbers that follow a seed, which is any whole number from 0."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from streamgeo.core import options

_TORCH_SEEDS = 2**64


def check_seed(seed: int) -> int:
    """Check that `seed` is a whole number from 0, and return it."""
    return options.integer("seed", seed, least=0)


def numpy_generator(seed: int, *stream: int) -> np.random.Generator:
    """Make NumPy's generator for `seed`, or for one numbered `stream` of it."""
    return np.random.default_rng([check_seed(seed), *stream])


def torch_generator(seed: int, step: int | None = None) -> torch.Generator:
    """Make a CPU generator. Each training `step` has its own, so a resumed run draws the same."""
    seed = check_seed(seed) if step is None else check_seed(seed) * 1_000_003 + step + 1
    return torch.Generator().manual_seed(seed % _TORCH_SEEDS)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, on the CPU and on `device`, for the length of a block.

    The caller's random state is restored afterwards.
    """
    gpus = [device.index] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[n] for n in gpus),
        ):
            generator.manual_seed(check_seed(seed) % _TORCH_SEEDS)
        yield
