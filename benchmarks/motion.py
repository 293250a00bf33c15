"""Odometry against its peers and at rest, the rolling map, and memory over a long run.

usage: python -m benchmarks.motion [peers] [beams] [fixed] [map] [memory]
"""

import sys
from itertools import cycle, islice

import numpy as np
import torch

import streamgeo as sg
from benchmarks.harness import DATA, own_memory_mb, print_table, timed
from benchmarks.scoring import motion as scoring
from benchmarks.scoring import sets
from streamgeo import geometry, motion, ops, sim

SIZE = 0.15
MEMORY_FRAMES = 10_000


def peers():
    rows = [(*names, *scores.values()) for *names, scores in scoring.odometry(DATA / "real")]
    print_table("Error over ten frames", ["Capture", "Method", "cm", "Degrees", "ms"], rows)


def beams():
    """Thin the drive's 64 beams, which follow one another in each scan's rows."""
    folder = DATA / "real/drives/kitti_ramp"
    frames, truth, rows = (
        sets.lidar_frames(sets.scans(folder)),
        sets.poses(folder / "poses.txt"),
        [],
    )
    for step in 4, 8:
        thinned = [frame.select(_beam_numbers(frame) % step == 0) for frame in frames]
        rows.append((64 // step, *scoring.drift(scoring.ours(thinned), truth).values()))
    print_table("The drive with fewer beams", ["Beams", "cm", "Degrees"], rows)


def _beam_numbers(frame):
    azimuths = torch.atan2(frame.points[:, 1], frame.points[:, 0]) % (2 * np.pi)
    return (azimuths.diff(prepend=azimuths[:1]) < -np.pi).cumsum(dim=0)


def fixed():
    frames = sg.replay(DATA / "sensors/depth/d435_room_fixed").pipe(ops.odometry())
    twists = np.array([motion.se3_log(frame.pose.numpy()) for frame in frames])
    metres, radians = np.linalg.norm(twists.reshape(-1, 2, 3), axis=2).max(axis=0)
    print_table("A fixed D435", ["mm", "Degrees"], [(1000 * metres, np.degrees(radians))])


def rolling_map():
    """Count the voxels in the labelled boxes, from 30 cm up, with and without clearing."""
    folder = DATA / "real/drives/kitti_city"
    frames = sets.through(sets.lidar_frames(sets.scans(folder)), ops.odometry())
    motion.VoxelMap(SIZE)(frames[0])
    voxel_map = motion.VoxelMap(SIZE, radius=np.inf)
    times = [timed(voxel_map, frame)[1] for frame in frames[:-1]]
    cleared = voxel_map(frames[-1])
    piled = geometry.voxel_downsample(torch.cat([motion.to_world(f).points for f in frames]), SIZE)
    tracks = {}
    for at, boxes in sets.boxes(folder).items():
        for track, kind, centre, size, yaw in boxes:
            box = frames[at].pose.numpy() @ motion.se3_exp(np.r_[centre, 0, 0, 0])
            box = box @ motion.se3_exp(np.r_[0, 0, 0, 0, 0, yaw])
            tracks.setdefault((track, kind), []).append((at, box, size))
    rows = []
    for (track, kind), boxes in tracks.items():
        way = np.linalg.norm(boxes[-1][1][:3, 3] - boxes[0][1][:3, 3])
        # The last second is left out, where the thing still stands.
        if earlier := [(box, size) for at, box, size in boxes if at < len(frames) - 10]:
            counts = [_inside(cloud, earlier) for cloud in (piled, cleared)]
            rows.append((f"{kind} {track}", way, *counts))
    title = f"{len(cleared):,} voxels of {SIZE} m, {1000 * np.median(times):.0f} ms a frame"
    print_table(title, ["Track", "Moved, m", "Voxels piled up", "Voxels in the map"], rows)


def _inside(cloud, boxes):
    centres = np.array([box[:3, 3] for box, _ in boxes])
    cloud = geometry.crop(cloud, centres.min(axis=0) - 5, centres.max(axis=0) + 5)
    found = set()
    for box, size in boxes:
        local = geometry.transform(cloud, np.linalg.inv(box))
        found.update(
            geometry.crop(local, np.array([0, 0, 0.3]) - size / 2, size / 2).index.tolist()
        )
    return len(found)


def memory():
    lap = list(sim.drive())
    odometry, voxel_map, rows, lost = motion.Odometry(), motion.VoxelMap(1.0), [], 0
    for count, scan in enumerate(islice(cycle(lap), MEMORY_FRAMES), start=1):
        frame = voxel_map(odometry(scan.replace(sequence=count)))
        lost += frame.odometry.lost
        if count % (MEMORY_FRAMES // 5) == 0:
            rows.append((count, own_memory_mb(), len(frame), lost))
    print_table("Laps of a simulated ring road", ["Frames", "MB", "Voxels", "Lost"], rows)


if __name__ == "__main__":
    jobs = {"peers": peers, "beams": beams, "fixed": fixed, "map": rolling_map, "memory": memory}
    for name in sys.argv[1:] or jobs:
        jobs[name]()
