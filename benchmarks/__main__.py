"""Run every benchmark behind docs/benchmarks.md: python -m benchmarks FOLDER [NAME ...]

Each one's output goes to a file in the folder. One that has its file is skipped, so a stopped run
goes on from where it was.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA

# These compare times, and so have the machine to themselves.
ALONE = {
    **{name: name for name in ("chain", "geometry", "obstacles", "spectral", "denoising")},
    "scoring": "scoring denoising tables ground objects tracks places odometry",
    "survey": "survey --all",
    "field": "field sparse",
    "odometry": "motion peers",
    "speed": "classification.speed",
    "pyfmaps": "matching speed",
    "interfaces": "interfaces",
    "handing": "handing {data}/real/drives/kitti_city {data}/real/handheld/realsense --frames 45 "
    "--rounds 5",
    **{name: name for name in ("host", "editing", "recordings", "files", "temporal")},
    "shipped": "classification.shipped",
    "overhead": "streams --only overhead",
    "ouster": "streams --only ouster",
}


def small_field(name, options=""):
    """Train a small field from nothing, and score it."""
    model = f"{{folder}}/{name}.safetensors"
    size = "--size 4 64 --count 120 --steps 2500 --seconds 3600"
    return [f"training.field {size} {options} --output {model}", f"field sparse --model {model}"]


# These run side by side, with one thread each. The commands of one entry run in turn.
SIDE_BY_SIDE = {
    "endurance": ["endurance"],
    "aligned": [
        "classification.modelnet {folder}/aligned.safetensors",
        "classification.attack {folder}/aligned.safetensors --targeted",
    ],
    "compact": ["classification.modelnet {folder}/compact.safetensors --architecture compact"],
    "published": [
        f"classification.modelnet {{folder}}/{name}.safetensors --architecture {name} --seconds 100"
        for name in ("pointnet", "dgcnn", "pointnet++")
    ],
    "matching": ["matching accuracy"],
    **{name: [name] for name in ("dictionaries", "huge", "segmentation", "inverse")},
    **{name: [name] for name in ("embedding", "registration", "depth", "flying_pixels", "parts")},
    **{name: [f"classification.{name}"] for name in ("lidar", "novelty", "finetuning", "ablation")},
    "maps": ["motion beams fixed map memory"],
    "field_uses": ["field dense upsampling depth scans"],
    "small_field": small_field("small_field"),
    "no_laplacian": small_field("no_laplacian", "--no-regularizer"),
    "twin": small_field("twin", "--clouds {data}/shapes/denoise/punet_train_10000.npz"),
    "soak": ["streams --only soak"],
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def run(folder, name):
    """Run one benchmark unless its file exists, and tell whether it now does."""
    output, partial_output = folder / f"{name}.txt", folder / f"{name}.partial"
    if output.exists():
        return True
    start, environment = time.perf_counter(), os.environ | ({} if name in ALONE else ONE_THREAD)
    with partial_output.open("w") as file:
        for line in SIDE_BY_SIDE.get(name) or [ALONE[name]]:
            module, *given = (word.format(data=DATA, folder=folder) for word in line.split())
            package = "" if module.startswith("training.") else "benchmarks."
            command = [sys.executable, "-m", package + module, *given]
            if subprocess.run(command, stdout=file, stderr=file, env=environment).returncode:
                print(f"{name} failed: see {partial_output}", flush=True)
                return False
    partial_output.rename(output)
    print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
    return True


def main():
    names = [*ALONE, *SIDE_BY_SIDE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="run side by side")
    given = parser.parse_args()
    if unknown := set(given.names) - set(names):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    given.folder.mkdir(parents=True, exist_ok=True)
    one = partial(run, given.folder)
    passed = [one(name) for name in given.names if name in ALONE]
    with ThreadPoolExecutor(given.jobs) as pool:
        passed += pool.map(one, [name for name in given.names if name in SIDE_BY_SIDE])
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
