"""The obstacle chain's time beside its peers: python -m benchmarks.obstacles [--cpu-time]

Its accuracy is measured by python -m benchmarks.scoring ground objects tracks places.
"""

import argparse
import gc
import time
from functools import partial

import reactivex

import streamgeo as sg
from benchmarks.harness import DATA, print_table
from benchmarks.scoring import lidar, peers, sets
from streamgeo import ops
from streamgeo.objects.evidence import ROAD_USERS

REAL = DATA / "real"
STAGES = {
    "odometry": ops.odometry,
    "remove_ground": ops.remove_ground,
    "split_objects": ops.split_objects,
    "classify": partial(ops.classify, "objects"),
    "track": ops.track,
}


def each_ms(clock, job, inputs, repeats=1):
    """The job's result, and its least milliseconds for each input, after a short run to warm it."""
    job(inputs[:3])
    gc.collect()  # what earlier jobs left
    times = []
    for _ in range(repeats):
        start = clock()
        result = job(inputs)
        times.append(1e3 * (clock() - start) / len(inputs))
    return result, min(times)


def through(*makers):
    return lambda frames: sets.through(frames, *(make() for make in makers))


def let_go(frames):
    sg.run(reactivex.from_iterable(frames).pipe(*(make() for make in STAGES.values())))


def ground(timer):
    for folder in ("ground/kitti", "ground/nuscenes"):
        whole = sets.scans(REAL / folder)
        for name, rows in ((folder, whole), (f"{folder}, 20 cm", list(map(lidar.thinned, whole)))):
            _, peer = timer(peers.patchwork_ground, [row[0] for row in rows], 5)
            _, ours = timer(through(ops.remove_ground), sets.lidar_frames(rows), 5)
            yield name, f"{len(rows[0][0]):,}", ours, peer, peer / ours


def chain(timer, rows):
    frames = sets.lidar_frames(rows)
    _, ours = timer(through(*STAGES.values()), frames)
    _, streamed = timer(let_go, frames)
    for name, make in STAGES.items():
        frames, ms = timer(through(make), frames)
        yield f"  {name}", ms
    yield (
        "  frame.objects, if it is read",
        timer(lambda some: [len(f.objects) for f in some], frames)[1],
    )
    yield "The whole chain", ours
    yield "  if each frame is let go, not kept in a list", streamed
    jobs = {"KISS-ICP": peers.kiss_icp_poses, "Patchwork++": peers.patchwork_ground}
    times = {name: timer(job, [row[0] for row in rows])[1] for name, job in jobs.items()}
    yield from times.items()
    yield "Their sum over the whole chain (target 2)", sum(times.values()) / ours


def phantoms():
    """Count the sightings of all but road users, and those of them that read over 0.5 m/s."""
    for folder in sorted((REAL / "drives").iterdir()):
        frames = through(*STAGES.values())(sets.lidar_frames(sets.scans(folder)))
        moves = [
            bool(velocity.norm() > 0.5)
            for frame in frames
            for answer, velocity in zip(
                frame.object_predictions, frame.object_tracks.velocities, strict=True
            )
            if answer.label not in ROAD_USERS
        ]
        yield folder.name, len(moves), sum(moves), 100 * sum(moves) / len(moves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--frames", type=int, default=70, help="of the drive")
    given = parser.parse_args()
    timer = partial(each_ms, time.process_time if given.cpu_time else time.perf_counter)
    columns = ["scans", "points", "ms", "Patchwork++", "ratio (target 2)"]
    print_table("remove_ground", columns, list(ground(timer)))
    drive = sets.scans(REAL / "drives/kitti_city")[: given.frames]
    print_table("KITTI's city drive", ["", "ms a scan"], list(chain(timer, drive)))
    print_table("Phantom speeds", ["drive", "sightings", "over 0.5 m/s", "%"], list(phantoms()))
