"""Reading the sets, and passing them through streamgeo."""

import csv
import json
import time

import imageio.v3 as iio
import laspy
import numpy as np
import reactivex

import streamgeo as sg


def scans(folder):
    """For each scan: (N, 3) points, (N,) intensity from 0 to 1, and (N,) labels."""
    files = map(laspy.read, sorted(folder.glob("*.laz")))
    return [
        (las.xyz.astype("f4"), (las.intensity / 100).astype("f4"), np.array(las.user_data))
        for las in files
    ]


def lidar_frames(rows):
    sensor = sg.Sensor(kind="lidar")
    return [
        sg.Frame(
            points,
            {"intensity": intensity},
            sensor=sensor,
            sequence=at,
            timestamp_ns=at * 10**8,
            clock="unix",
        )
        for at, (points, intensity, _) in enumerate(rows)
    ]


def camera_of(folder):
    matrix = json.loads((folder / "intrinsics.json").read_text())["intrinsic_matrix"]
    return matrix[0], matrix[4], matrix[6], matrix[7]


def depth_frames(depths, camera):
    intrinsics = sg.Intrinsics(
        width=640, height=480, **dict(zip(("fx", "fy", "cx", "cy"), camera, strict=True))
    )
    return [
        sg.from_depth(np.rint(depth * 1000).astype("u2"), intrinsics, sequence=at)
        for at, depth in enumerate(depths)
    ]


def depths(folder):
    return [iio.imread(path) / 1000 for path in sorted(folder.glob("???.png"))]


def poses(path):
    rows = np.loadtxt(path).reshape(-1, 3, 4)
    return np.concatenate([rows, np.tile([0, 0, 0, 1], (len(rows), 1, 1))], 1)


def boxes(folder):
    """For each scan's number, its boxes: track, kind, centre, size, yaw."""
    found = {}
    with open(folder / "boxes.csv") as file:
        for scan, track, kind, *numbers in list(csv.reader(file))[1:]:
            numbers = np.array(numbers, float)
            found.setdefault(int(scan), []).append(
                (int(track), kind, numbers[:3], numbers[3:6], numbers[6])
            )
    return found


def through(frames, *operators):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*operators)))


def timed(job, inputs):
    """The job's result, and its milliseconds for each input, after a short run to warm it."""
    job(inputs[:3])
    start = time.perf_counter()
    return job(inputs), 1000 * (time.perf_counter() - start) / len(inputs)
