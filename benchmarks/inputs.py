"""The real frames that the benchmarks run on."""

import numpy as np
import torch

import streamgeo as sg
from benchmarks.harness import DATA

KITTI = DATA / "sensors/lidar/kitti_sequence"
D435 = DATA / "sensors/depth/d435_room_fixed"


def frames_of(path):
    return list(sg.iterate(sg.replay(path, device="cpu")))


def three_frames():
    """Bare points by name, each with the voxel size that suits it."""
    shape = np.load(DATA / "shapes/denoise/punet_test_10000.npz")["points"][0]
    few = torch.from_numpy(np.random.default_rng(0).permutation(shape)[:2000])
    depth, scan = frames_of(D435)[0], frames_of(KITTI)[0]
    return {
        "D435": (depth, 0.02),
        "KITTI": (scan.replace(attrs={}), 0.2),
        "2,000 points": (sg.Frame(few), float(few.std()) / 10),
    }
