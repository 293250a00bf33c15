"""usage: python -m benchmarks.scoring JOB... [--data FOLDER]"""

import argparse
from pathlib import Path

from benchmarks.harness import DATA
from benchmarks.scoring import depth, lidar, motion

JOBS = {
    job.__name__: job
    for job in (
        depth.denoising,
        depth.tables,
        motion.odometry,
        lidar.ground,
        lidar.objects,
        lidar.tracks,
        lidar.places,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoring")
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--data", type=Path, default=DATA / "real")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        for case, method, scores in JOBS[job](arguments.data):
            print(
                f"{job:10}{case:18}{method:24}",
                "  ".join(f"{k} {v:.3f}" for k, v in scores.items()),
                flush=True,
            )
