"""LiDAR: the ground, the objects on it, their tracks, and places."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from benchmarks.scoring import peers, sets
from streamgeo import ops

GROUND, MOBILE = 1, 2
KINDS = ("car", "person", "cyclist")


def thinned(row, size=0.2):
    rows = np.sort(np.unique(np.floor(row[0] / size), axis=0, return_index=True)[1])
    return tuple(column[rows] for column in row)


def ground(root):
    """`lost` is the share of the points on vehicles and people that is taken for ground."""

    def ours(frames):
        kept = sets.through(frames, ops.remove_ground())
        return [
            ~np.isin(np.arange(len(frame)), np.asarray(rest.index))
            for frame, rest in zip(frames, kept, strict=True)
        ]

    for folder in sorted((root / "ground").iterdir()):
        whole = sets.scans(folder)
        for case, rows in (
            (folder.name, whole),
            (f"{folder.name}, 20 cm", list(map(thinned, whole))),
        ):
            labels = np.concatenate([row[2] for row in rows])
            jobs = (
                ("Patchwork++", peers.patchwork_ground, [row[0] for row in rows]),
                ("streamgeo", ours, sets.lidar_frames(rows)),
            )
            for name, job, inputs in jobs:
                masks, ms = sets.timed(job, inputs)
                found, truth = np.concatenate(masks) & (labels > 0), labels == GROUND
                f1 = 2 * (found & truth).sum() / (found.sum() + truth.sum())
                yield case, name, {"F1": f1, "lost": found[labels == MOBILE].mean(), "ms": ms}


def in_view(point):
    """Whether a place is where people labelled everything: before the camera, within 40 m."""
    return 3 < point[0] < 40 and abs(point[1]) < 0.75 * point[0]


def within(points, centre, size, yaw, margin=0.0):
    """(N, D) offsets from the box's faces along its first D axes; inside, all are negative."""
    turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    axes = points.shape[1]
    return abs((points - centre[:axes]) @ turn[:axes, :axes]) - size[:axes] / 2 - margin


def overlap(box, centre, size, yaw):
    """The IoU of the two boxes seen from above."""
    grid = centre[:2] + np.mgrid[-8:8:0.05, -8:8:0.05].reshape(2, -1).T
    along = np.asarray(box.rotation, float)[:, 0]
    mine = (
        np.asarray(box.center, float),
        np.asarray(box.size, float),
        np.arctan2(along[1], along[0]),
    )
    both = ((within(grid, *mine) < 0) & (within(grid, centre, size, yaw) < 0)).all(
        1
    ).sum() * 0.05**2
    return both / (mine[1][:2].prod() + size[:2].prod() - both)


def sightings(points, things, boxes):
    """Each box in view that has 30 points, with the object that shares half of their union, if any;
    and the objects in view that lie mostly outside every box."""
    pairs, boxed = [], np.zeros(len(points), bool)
    for box in boxes:
        _, kind, centre, size, yaw = box
        inside = (within(points, centre, size, yaw, 0.15) < 0).all(1)
        boxed |= inside
        body = inside & (points[:, 2] > centre[2] - size[2] / 2 + 0.2)
        if kind in KINDS and body.sum() >= 30 and in_view(centre):
            rows = [np.asarray(thing.index) for thing in things]
            shares = [body[own].sum() / (body.sum() + (~inside[own]).sum()) for own in rows]
            pairs.append(
                (box, things[int(np.argmax(shares))] if shares and max(shares) >= 0.5 else None)
            )
    return pairs, [
        t
        for t in things
        if in_view(np.asarray(t.points).mean(0)) and boxed[np.asarray(t.index)].mean() < 0.5
    ]


def judged(folder, *chain):
    rows, boxes = sets.scans(folder), sets.boxes(folder)
    results, ms = sets.timed(
        lambda some: sets.through(some, *(make() for make in chain)), sets.lidar_frames(rows)
    )
    seen = [
        sightings(row[0], result.objects, boxes.get(at, []))
        for at, (row, result) in enumerate(zip(rows, results, strict=True))
    ]
    pairs = [pair for found, _ in seen for pair in found]
    truths = Counter(box[1] for box, _ in pairs)
    right = Counter(box[1] for box, thing in pairs if thing and thing.prediction.label == box[1])
    called = Counter(
        thing.prediction.label
        for thing in [t for _, t in pairs if t] + [t for _, rest in seen for t in rest]
    )
    scores = {
        f"{kind} F1": 2 * right[kind] / (truths[kind] + called[kind])
        for kind in KINDS
        if truths[kind]
    }
    scores["whole"] = np.mean([thing is not None for _, thing in pairs])
    scores["car box IoU"] = np.mean(
        [overlap(thing.box, *box[2:]) for box, thing in pairs if thing and box[1] == "car"]
    )
    return seen, scores | {"ms": ms}


def finding():
    return ops.remove_ground, ops.split_objects, lambda: ops.classify("objects")


def objects(root):
    """`whole` is the share of labelled things that come out as one object, whatever its label."""
    for folder in sorted((root / "streets").iterdir()):
        yield folder.name, "streamgeo", judged(folder, *finding())[1]


def tracks(root):
    """`same id` is the share of sightings that carry their own track's one id."""
    for folder in sorted(path.parent for path in root.glob("drives/*/boxes.csv")):
        seen, scores = judged(folder, ops.odometry, *finding(), ops.track)
        poses = sets.poses(folder / "estimated_poses.txt")
        places = {
            (at, box[0]): (poses[at] @ [*box[2], 1])[:3]
            for at, boxes in sets.boxes(folder).items()
            for box in boxes
        }
        ids, speeds = Counter(), []
        for at, (pairs, _) in enumerate(seen):
            for (track, *_), thing in pairs:
                if thing and thing.track:
                    ids[track, int(thing.track.id)] += 1
                    if (at - 3, track) in places and (at + 3, track) in places:
                        truth = (
                            (places[at + 3, track] - places[at - 3, track])
                            / 0.6
                            @ poses[at][:3, :3]
                        )
                        speeds.append(
                            np.linalg.norm((np.asarray(thing.track.velocity, float) - truth)[:2])
                        )
        table = np.array(
            [
                [ids[track, own] for own in {own for _, own in ids}]
                for track in {track for track, _ in ids}
            ]
        )
        same = table[linear_sum_assignment(-table)].sum() / sum(len(pairs) for pairs, _ in seen)
        yield folder.name, "streamgeo", {"same id": same, "velocity m/s": np.mean(speeds)} | scores


def places(root):
    """The share of scans whose nearest signature, among every sixth scan, is that of a neighbour.
    Each query is turned about the vertical and has its rows shuffled."""
    rng, keys, queries = np.random.default_rng(0), [], []
    for drive, folder in enumerate(sorted((root / "drives").iterdir())):
        for at, row in enumerate(sets.scans(folder)):
            if at % 6 == 0:
                keys.append((1000 * drive + at, row))
            elif at % 6 in (2, 3, 4):
                turn, order = (
                    Rotation.from_euler("z", rng.uniform(0, 7)).as_matrix().astype("f4"),
                    rng.permutation(len(row[0])),
                )
                queries.append(
                    (1000 * drive + at, (row[0][order] @ turn, row[1][order], row[2][order]))
                )
    numbers, rows = map(list, zip(*keys, *queries, strict=True))

    def ours(frames):
        return [
            np.asarray(frame.signature)
            for frame in sets.through(frames, ops.persistence(of="height"))
        ]

    def rings(scans):
        return list(map(peers.ring_key, scans))

    for name, job, inputs in (
        ("Scan Context's ring key", rings, [row[0] for row in rows]),
        ("streamgeo", ours, sets.lidar_frames(rows)),
    ):
        vectors, ms = sets.timed(job, inputs)
        nearest = np.take(numbers, cdist(vectors[len(keys) :], vectors[: len(keys)]).argmin(1))
        yield "drives", name, {"found": np.mean(abs(nearest - numbers[len(keys) :]) < 6), "ms": ms}
