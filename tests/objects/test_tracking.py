import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import geometry, objects, ops, sim
from streamgeo.objects import tracking
from streamgeo.sim.surfaces import box
from tests.objects.streets import scan, showing, thing, through

CLOUD = np.random.default_rng(0).uniform((-0.2, -0.2, 0), (0.2, 0.2, 1.6), (60, 3))
CLASSES = ("person", "cyclist", "pole")


def posts(places, number, chances=None, *, pose=True, timed=True):
    """Frame `number` of a stream at 10 Hz, with a post at each (x, y)."""
    points = np.reshape([CLOUD + np.array([x, y, 0]) for x, y in places], (-1, 3))
    time = number * 10**8 if timed else None
    frame = sg.Frame(
        points, {"object": np.arange(len(points)) // 60}, sequence=number, timestamp_ns=time
    )
    if chances is not None:
        answer = sg.Prediction(CLASSES[np.argmax(chances)], torch.tensor(chances), CLASSES)
        frame = frame.replace(object_predictions=(answer,) * len(places))
    return frame.replace(pose=torch.eye(4).double() if pose else None)


def ids(frames, **options):
    return [[one.track.id for one in f.objects] for f in through(frames, ops.track(**options))]


@pytest.fixture(scope="module")
def drive():
    """A turning sensor passes a parked car, follows another, and sees someone go behind a kiosk."""
    frames = []
    for n in range(24):
        t, heading = n / 10, 0.02 * n
        things = [
            thing("car", 1).placed((13, -4, 0)),
            thing("car", 2).placed((12 + 7 * t, 0, 0)),
            thing("person").placed((22, 8 - 1.4 * t, 0), -np.pi / 2),
            box((17, 5, 0), (0.8, 0.8, 2.5)),
        ]
        eye, lidar = (
            (4 * t, 0, 1.8),
            sim.Lidar(beams=40, columns=700, elevation=(-16, 3), azimuth=(-90, 60)),
        )
        frame = scan(
            *things,
            eye=eye,
            heading=heading,
            lidar=lidar,
            seed=n,
            sequence=n,
            timestamp_ns=n * 10**8,
        )
        pose = sim.look_at(eye, np.add(eye, (np.cos(heading), np.sin(heading), 0)))
        frames.append(frame.replace(pose=torch.from_numpy(pose)))
    return through(
        frames, ops.remove_ground(), ops.split_objects(), ops.classify("objects"), ops.track()
    )


@pytest.mark.parametrize(
    ("number", "label", "velocity"),
    [(1, "car", (0, 0)), (2, "car", (7, 0)), (3, "person", (0, -1.4))],
)
def test_ids_last_and_velocities_are_against_the_world(drive, number, label, velocity):
    seen = [showing(frame, number) for frame in drive]
    seen = [one for one in seen if (one.attrs["labels"] == number).float().mean() > 0.5]
    assert number != 3 or 10 < len(seen) < len(drive) - 1  # The kiosk does hide the person.
    assert len({one.track.id for one in seen}) == 1
    assert seen[-1].track.age == seen[-1].sequence - seen[0].sequence
    assert {(one.prediction.label, one.track.against) for one in seen[4:]} == {(label, "world")}
    found = np.array([(one.pose[:3, :3] @ one.track.velocity)[:2] for one in seen[4:]])
    assert np.linalg.norm(found - velocity, axis=1).mean() < 0.3


def test_a_cars_size_firms_up(drive):
    lengths = np.array([float(showing(frame, 1).box.size[0]) for frame in drive])
    assert np.abs(np.diff(lengths[12:])).max() < 0.1
    assert lengths[-1] == pytest.approx(np.ptp(thing("car", 1).vertices[:, 0]), abs=0.3)


def test_boxes_and_tracks_are_saved_and_turn_with_the_frame(drive, tmp_path):
    through(drive[-1:], ops.record(tmp_path / "a.zarr"), ops.save_results(tmp_path / "a.jsonl"))
    row, first = json.loads((tmp_path / "a.jsonl").read_text()), drive[-1].objects[0]
    assert row == sg.io.result(sg.Recording(tmp_path / "a.zarr")[0])
    assert row["objects"][0]["box"]["rotation"] == first.box.rotation.tolist()
    assert row["objects"][0]["track"]["id"] == first.track.id and "object_boxes" not in row
    assert row["objects"][0]["footprint"] == first.footprint.tolist()
    world = showing(geometry.transform(drive[-1], drive[-1].pose), 2)
    np.testing.assert_allclose(world.track.velocity, (7, 0, 0), atol=0.4)


def test_objects_keep_what_is_known_of_them_through_a_crop_and_into_the_world(drive):
    frame = drive[-1]
    [world] = through([frame], ops.crop(low=(0, -90, -9), high=(12, 90, 9)), ops.to_world())
    before = {one.track.id: one for one in frame.objects}
    assert 2 <= len(world.objects) < len(before)
    for one in world.objects:
        was = before[one.track.id]
        assert one.prediction is was.prediction and torch.equal(one.box.size, was.box.size)
        center = frame.pose[:3, :3] @ was.box.center + frame.pose[:3, 3]
        torch.testing.assert_close(one.box.center, center)
    assert [one.track for one in sg.viewer.obstacles_of(world)] == [
        one.track.id for one in world.objects
    ]
    assert geometry.transform(frame, np.diag([2, 2, 2, 1])).objects[0].prediction is None


@pytest.mark.parametrize("kept", [[1], [-1], []])
def test_a_frame_that_was_cropped_after_splitting_is_labelled_and_tracked(drive, kept):
    frame = geometry.split_objects(drive[-1].with_attrs(height=drive[-1].attrs["height"]))
    frame = frame.select(np.isin(frame.attrs["object"], kept))
    done = through([frame] * 2, ops.classify("objects"), ops.track())[-1]
    assert [(one.track.age, one.prediction.label) for one in done.objects] == [
        (1, drive[-1].objects[1].prediction.label)
    ] * (kept == [1])


@pytest.mark.parametrize("labelled", [True, False])
def test_a_wall_seen_through_a_gap_stands_still_and_a_crate_that_slides_does_not(labelled):
    screens = [box((5, y, 0), (0.2, 5, 3)) for y in (-2.75, 2.75)]
    lidar, frames = sim.Lidar(beams=24, columns=600, elevation=(-16, 3), azimuth=(-90, 90)), []
    for n in range(12):
        eye, crate = (0, 0.1 * n - 0.6, 1.8), box((2 + 0.1 * n, 9, 0), (0.9, 0.9, 1))
        frame = scan(box((14, 0, 0), (0.2, 30, 3)), crate, *screens, eye=eye, lidar=lidar, seed=n)
        pose = torch.from_numpy(sim.look_at(eye, np.add(eye, (1, 0, 0))))
        frames.append(frame.replace(pose=pose, sequence=n))
    chain = ops.remove_ground(), ops.split_objects(), *[ops.classify("objects")] * labelled
    frames = through(frames, *chain, ops.track())
    patches = [showing(frame, 1) for frame in frames]
    assert len({one.track.id for one in patches}) == 1
    assert abs(patches[-1].box.center[1] - patches[0].box.center[1]) > 2
    assert not any(one.track.velocity.any() for one in patches)
    np.testing.assert_allclose(showing(frames[-1], 2).track.velocity, (1, 0, 0), atol=0.2)


def test_a_guessed_pose_moves_nothing_and_a_new_map_begins_new_tracks():
    zeros = torch.zeros(6).double()
    good = sg.OdometryStatus(
        lost=False, still=False, overlap=1, blind=zeros[None][:0], velocity=zeros, restarts=0
    )
    frames = []
    for n in range(12):
        pose, is_lost = torch.eye(4).double(), n in (5, 6)
        pose[0, 3] = 0.3 * (n - 4) * is_lost
        status = replace(good, lost=is_lost, restarts=int(n >= 10))
        frames.append(posts([(9, 0), (0, 5 + 0.2 * n)], n).replace(pose=pose, odometry=status))
    assert ids(frames) == [[0, 1]] * 10 + [[2, 3]] * 2
    for frame in through(frames, ops.track())[4:10]:
        np.testing.assert_allclose(frame.object_tracks.velocities, [(0, 0, 0), (0, 2, 0)], atol=0.1)


@pytest.mark.parametrize(
    ("speed", "chances", "label"),
    [
        (0.0, [0.6, 0.0, 0.4], "pole"),
        (0.0, [0.95, 0.0, 0.05], "person"),
        (1.3, [0.4, 0.0, 0.6], "person"),
        (1.3, [0.0, 0.0, 1.0], None),
        (6.0, [0.7, 0.3, 0.0], "cyclist"),
    ],
)
def test_motion_is_evidence(speed, chances, label):
    frames = [posts([(9, speed * n / 10)], n, chances) for n in range(12)]
    [one] = through(frames, ops.track())[-1].objects
    assert one.prediction.label == label
    np.testing.assert_allclose(one.track.velocity, (0, speed, 0), atol=0.15)


def test_one_wrong_answer_does_not_change_a_label():
    frames = [posts([(9, 0)], n, [0.0, 0, 1] if n == 5 else [1.0, 0, 0]) for n in range(7)]
    assert {f.objects[0].prediction.label for f in through(frames, ops.track())} == {"person"}


@pytest.mark.parametrize("timed", [True, False])
def test_without_poses_the_track_says_so_and_drops_count_as_time(timed, device):
    numbers = [0, 1, 2, 3, 6, 7]
    frames = [posts([(9 - 0.5 * n, 2)], n, pose=False, timed=timed).to(device) for n in numbers]
    track = through(frames, ops.track())[-1].objects[0].track
    assert (track.id, track.age, track.against) == (0, 5, "sensor")
    np.testing.assert_allclose(track.velocity, (-5, 0, 0), atol=0.1)


def test_gaps_empty_frames_and_time_that_stands_or_goes_back():
    here = [(9, 0)]
    assert ids([posts(here, 0), posts([], 1), posts(here, 8)]) == [[0], [], [0]]
    assert ids([posts(here, 0), posts(here, 50), posts(here, 3)]) == [[0], [1], [2]]
    assert ids([posts(here, 0), posts([], 1), posts(here, 2)], patience=0) == [[0], [], [1]]
    for timed in (True, False):
        last = through([posts(here, 0, timed=timed)] * 5, ops.track())[-1].objects[0].track
        assert last.id == 0 and last.velocity.norm() < 1e-9


def test_two_that_pass_each_other_keep_their_ids():
    frames = [posts([(9, 0.3 * n - 3), (9.7, 3 - 0.3 * n)][:: (-1) ** n], n) for n in range(20)]
    assert ids(frames) == [[0, 1], [1, 0]] * 10


def test_tracks_are_bounded(monkeypatch):
    monkeypatch.setattr(tracking, "MAX_TRACKS", 8)
    tracker = objects.Tracker(patience=3600)
    for n in range(6):
        frame = tracker(posts([(1e5 * n, 3 * k) for k in range(5 + n)], n))
        assert len(tracker._table.ids) <= 8
    assert [one.track is None for one in frame.objects] == [False] * 8 + [True] * 2


def test_bad_input_is_named():
    with pytest.raises(sg.InputError, match="split_objects"):
        through([sg.Frame(CLOUD)], ops.track())
    with pytest.raises(sg.InputError, match="patience"):
        ops.track(patience=-1)
