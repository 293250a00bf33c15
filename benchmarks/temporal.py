"""Denoising across frames: python -m benchmarks.temporal [PICTURE.png]"""

import itertools
import sys

import numpy as np

from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import D435, frames_of
from streamgeo import sim
from streamgeo.denoise.temporal.denoiser import TemporalDenoiser
from tests.denoise.streams import depth_images, drive, error_ratio, static_error


def frame_ms(stream):
    denoiser, turns = TemporalDenoiser(), itertools.cycle(stream + stream[-2:0:-1])
    denoiser(*next(turns))
    return median_ms(lambda: denoiser(*next(turns)), repeats=15)


def draw(raw, clean, path):
    """A trail would show as a shape beside the arm in the lower row."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 3, figsize=(16, 9), layout="constrained")
    for (top, bottom), number in zip(axes.T, (12, 20, 28), strict=True):
        top.set_title(f"frame {number}, denoised, mm")
        figure.colorbar(top.imshow(clean[number], vmin=1400, vmax=2600))
        bottom.set_title("denoised less raw, mm")
        figure.colorbar(bottom.imshow(clean[number] - raw[number], vmin=-60, vmax=60, cmap="RdBu"))
    figure.savefig(path, dpi=90)


def main():
    frames = frames_of(D435)
    raw, clean = depth_images(frames), depth_images(map(TemporalDenoiser(), frames))
    rows = [
        ("D435, raw error, mm", static_error(raw, raw), ""),
        ("D435, denoised error, mm", static_error(clean, raw), "3.2"),
        ("D435, mean shift, mm", float(np.nanmean((clean - raw)[10:, 300:])), "within 0.5"),
        ("D435, frames a second", 1e3 / frame_ms([(frame,) for frame in frames]), "30"),
    ]
    for name, sensor, scene, step in (
        ("camera at 0.6 m/s", sim.DepthCamera(), "room", 0.02),
        ("LiDAR at 5 m/s", sim.Lidar(beams=128), "street", 0.5),
    ):
        stream = drive(sensor, sim.scene(scene, seed=7), step=step)
        given, poses = zip(*stream, strict=True)
        for told, inputs in (("with", (given, poses)), ("without", (given,))):
            ratio = error_ratio(list(map(TemporalDenoiser(), *inputs))[6:], given[6:])
            rows.append((f"Simulated {name}, {told} poses, error over raw", ratio, "1"))
        rows.append((f"Simulated {name}, with poses, frames a second", 1e3 / frame_ms(stream), ""))
    print_table("denoise_temporal", ("measure", "value", "target"), rows)
    if len(sys.argv) > 1:
        draw(raw, clean, sys.argv[1])


if __name__ == "__main__":
    main()
