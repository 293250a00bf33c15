"""The shipped classifiers' speed, and their answers on real and on new simulated scans."""

from collections import Counter

import numpy as np

import streamgeo as sg
from benchmarks.classification.data import lsood
from benchmarks.harness import DATA, median_ms, print_table
from streamgeo import geometry, io, models, topology
from training import objects as object_scans
from training import scenes as scene_scans

SENSORS = DATA / "sensors"
SEQUENCES = {"depth/d435_room_fixed": "room", "lidar/kitti_sequence": "street"}
LSOOD = {"bush": "bush or tree", "car": "car", "pedestrian": "person", "pole": "pole"}


def speed(scenes, objects):
    depth, scan = (sg.read(io.list_files(SENSORS / path)[0]) for path in SEQUENCES)
    for name, frame in [
        ("D435", depth),
        ("D435, 2 cm voxels", geometry.voxel_downsample(depth, 0.02)),
        ("KITTI", scan),
        ("KITTI, a sample", geometry.sample(scan, 2000, method="random")),
    ]:
        signed = topology.with_persistence(frame)
        times = [median_ms(lambda f=f: scenes(f), repeats=101) for f in (signed, frame)]
        yield name, f"{len(frame):,}", times[0], "2", times[1]
    split = geometry.split_objects(geometry.remove_plane(scan))
    name = f"KITTI, {len(split.objects)} objects"
    yield name, f"{len(split):,}", median_ms(lambda: objects(split), repeats=21), "", ""


def real_scenes(scenes):
    for path, label in SEQUENCES.items():
        frames = [sg.read(file) for file in io.list_files(SENSORS / path)]
        for size in (None, 0.02, 0.2):
            shown = [geometry.voxel_downsample(frame, size) if size else frame for frame in frames]
            name = f"{path}, {f'{size} m voxels' if size else 'raw'}"
            yield scored(name, [(scenes.predict(frame).label, label) for frame in shown], "100")


def real_objects(objects):
    frames, names = lsood()
    answers = [objects.predict(frame).label for frame in frames]
    truths = [LSOOD[name] for name in names]
    pairs = list(zip(answers, truths, strict=True))
    yield scored("LSOOD objects", pairs, "80")
    for name, label in LSOOD.items():
        yield scored(f"  {name}", [pair for pair in pairs if pair[1] == label], "")


def simulated(name, model, scans):
    # Training draws from seed 0.
    rng = np.random.default_rng(1)
    pairs = [(model.predict(f).label, k) for k in model.classes * 40 for f in scans(rng, k)]
    return scored(f"simulated {name}", pairs, "")


def scored(name, pairs, target):
    wrong = Counter(answer or "unknown" for answer, truth in pairs if answer != truth)
    mistakes = ", ".join(f"{answer} {count}" for answer, count in wrong.most_common(3))
    return name, len(pairs), 100 - 100 * wrong.total() / len(pairs), target, mistakes


def main():
    scenes, objects = models.load("scenes"), models.load("objects")
    columns = ["input", "points", "ms", "target", "ms with the signature to compute"]
    print_table("classify: time a frame", columns, speed(scenes, objects))
    rows = [*real_scenes(scenes), *real_objects(objects)]
    rows.append(simulated("scenes", scenes, scene_scans.scans))
    rows.append(simulated("objects", objects, object_scans.scans))
    columns = ["input", "clouds", "% right", "target", "commonest wrong answers"]
    print_table("classify: accuracy, with unknown as wrong", columns, rows)


if __name__ == "__main__":
    main()
