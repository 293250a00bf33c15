"""Tell corridor, doorway and open space apart with a LiDAR and a depth camera, and log the drive.

    python examples/mobile_robot.py [PICTURE] [--lidar ouster://HOST --camera realsense://]

The classifier learns from simulated buildings, or with --scans from a folder of LiDAR recordings
for each class. For a real robot, set the two mounts and the body's box below.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import reactivex
from reactivex import operators

import streamgeo as sg
from streamgeo import models, ops, sim
from streamgeo.sim import surfaces

CLASSES = ("corridor", "doorway", "open space")
LIDAR_TO_ROBOT = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0.8], [0, 0, 0, 1]])
CAMERA_TO_ROBOT = np.array([[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 0.5], [0, 0, 0, 1]])

# What is near tells the place, and the robot's own body tells nothing.
SURROUNDINGS = reactivex.compose(
    ops.transform(LIDAR_TO_ROBOT, coordinate_frame="robot"),
    ops.crop((-0.3, -0.3, 0), (0.3, 0.3, 1), invert=True),
    ops.crop(max_range=3.5),
    ops.voxel_downsample(0.08),
)
LIDAR, CAMERA = sim.Lidar(beams=32, columns=256), sim.DepthCamera(width=160, height=120)


def simulated_building(seed):
    """Build a corridor along x, which at x = 0 opens through a door into a hall."""
    width, door = np.random.default_rng(seed).uniform((1.6, 0.9), (2.6, 1.2))
    parts = [surfaces.box((0, 0, z), (40, 20, 0.1)) for z in (-0.1, 2.7)]
    for side in (-1, 1):
        parts.append(surfaces.box((-10, side * width / 2, 0), (20, 0.1, 2.7)))
        parts.append(surfaces.box((0, side * (5 + door / 2), 0), (0.2, 10, 2.7)))
    return sim.Scene(surfaces.merge(parts).mesh())


def scan_at(sensor, building, x, seed, **fields):
    ahead, height = (0, 0.8) if sensor is LIDAR else (0.2, 0.5)
    pose = sim.look_at((x + ahead, 0, height), (x + 9, 0, height))
    label = CLASSES[np.searchsorted((-1.5, 1.5), x)]
    return sensor.scan(building, pose, seed=seed, label=label, **fields)


def record_simulated(path, sensor, building, places, rate=10):
    with sg.io.RecordingWriter(path) as writer:
        for number, x in enumerate(places):
            time = {"timestamp_ns": number * 10**9 // rate, "clock": "simulation"}
            writer.write(scan_at(sensor, building, x, number, sequence=number, **time))
    return path


def drive(lidar, camera, model, log, count):
    """Run both branches. Live, the slow branch skips scans and the log skips none."""
    scans, depth = sg.open_stream(lidar, record=log), sg.open_stream(camera)
    # Two sensors' own clocks have nothing in common, but their times of arrival do.
    by = "arrival" if isinstance(scans, sg.stream.LiveStream) else "timestamp"
    near = depth.pipe(ops.crop(max_range=3.5), ops.voxel_downsample(0.04))
    fused = reactivex.compose(
        ops.synchronize(near, by=by, extrinsics=[CAMERA_TO_ROBOT], merge=True), ops.persistence()
    )
    results = scans.pipe(
        operators.take(count),
        SURROUNDINGS,
        ops.fan_out(reactivex.compose(ops.classify(model), ops.stabilize(3)), fused),
        ops.measure(print),
    )
    return sg.iterate(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", default="mobile_robot.png")
    parser.add_argument("--lidar", "--source", help="a sensor's URL, a capture or a recording")
    parser.add_argument("--camera", help="likewise; both are simulated by default")
    parser.add_argument("--scans", help="a folder of LiDAR recordings for each class")
    parser.add_argument("--log", help="a recording to keep every scan of the LiDAR in")
    parser.add_argument("--frames", type=int, default=100, help="scans to stop after")
    parser.add_argument("--steps", type=int, default=150, help="batches to train on")
    given = parser.parse_args()
    if bool(given.lidar) != bool(given.camera):
        parser.error("give both --lidar and --camera, or neither")

    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        scans = given.scans or [
            record_simulated(
                folder / f"{seed}.zarr", LIDAR, simulated_building(seed), rng.uniform(-6, 6, 20)
            )
            for seed in range(8)
        ]
        model = models.train_classifier(*sg.read_labelled(scans, SURROUNDINGS), steps=given.steps)
        print(model.summary(), end="\n\n")

        unseen, route = simulated_building(100), np.linspace(-6, 6, 41)
        lidar = given.lidar or record_simulated(folder / "lidar.zarr", LIDAR, unseen, route)
        camera = given.camera or record_simulated(folder / "camera.zarr", CAMERA, unseen, route)
        answers, fused = [], None
        for frame in drive(lidar, camera, model, given.log, given.frames):
            if frame.info["branch"] == 0:
                answers.append((frame.sequence, frame.prediction.label or "unknown", frame.label))
            elif fused is None or frame.sequence <= 18:
                fused = frame

    sequences, labels, truths = zip(*answers, strict=True)
    figure, (timeline, cloud, diagram) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    timeline.step(sequences, labels, where="mid", label="answer")
    if None not in truths:
        print(f"\n{np.mean(np.array(labels) == truths):.0%} of {len(labels)} scans right")
        timeline.plot(sequences, truths, "k.", label="truth")
    timeline.set(xlabel="scan", title="Where the robot is")
    timeline.legend()
    if fused is not None:
        title = f"Scan {fused.sequence}: LiDAR and camera"
        sg.viewer.plot_frame(fused, color="source", title=title, azimuth=35, ax=cloud)
        sg.viewer.plot_diagram(fused, ax=diagram).set_title("Its persistence diagrams")
    figure.savefig(given.picture)


if __name__ == "__main__":
    main()
