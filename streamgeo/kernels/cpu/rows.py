"""Reading the surroundings of a row of a grid, with no test for the border."""

import numpy as np

from streamgeo.kernels.cpu.arrays import Array
from streamgeo.kernels.cpu.lanes import LANES, splat
from streamgeo.kernels.cpu.memory import load_from, store_from
from streamgeo.kernels.jit import inline, serial

# Zeros to either side of a row. No step may be longer.
MARGIN = LANES


@inline
def empty_band(channels: int, width: int) -> Array:
    """Make room for three rows of each channel."""
    return np.zeros((3, channels, width + 2 * MARGIN), np.float32)


@serial
def fill_band(band: Array, first: int, grid: Array, row: int, step: int) -> None:
    """Copy rows `row` and `step` above and below of (C, H, W) `grid` to channels from `first`."""
    channels, height, width = grid.shape
    for line in range(3):
        y = row + (line - 1) * step
        for channel in range(channels):
            source = (channel * height + y) * width
            target = (line * band.shape[1] + first + channel) * band.shape[2] + MARGIN
            for x in range(0, width, LANES):
                lanes = load_from(grid, source + x) if 0 <= y < height else splat(np.float32(0))
                store_from(band, target + x, lanes)
