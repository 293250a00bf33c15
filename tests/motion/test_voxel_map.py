import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import motion, ops, sim
from streamgeo.motion.poses import with_pose
from tests.motion import paths
from tests.motion.paths import CAMERA, IN_ROOM, IN_TOWN, LIDAR, OPTICAL, scans, steady


def posed(scene, path, sensor=LIDAR):
    axes = OPTICAL if sensor is CAMERA else np.eye(4)
    return list(map(with_pose, scans(scene, path, sensor), path @ axes))


def mapped(frames, size, **options):
    return list(map(motion.VoxelMap(size, **options), frames))


def cells(points, size):
    return set(map(tuple, np.floor(np.asarray(points, float) / size).astype(int).tolist()))


def test_each_voxel_is_the_mean_of_its_sightings(device):
    rng = np.random.default_rng(0)
    centres = np.array(sorted(cells(rng.uniform(2, 9, (300, 3)), 0.5))) * 0.5 + 0.25
    noise = rng.uniform(-0.2, 0.2, (3, *centres.shape))
    shifts = np.array([[5e5, 5e6, 0]]) + np.c_[0:3, 0:3, 0:3] / 10
    frames = []
    for at, shift in enumerate(shifts):
        pose = np.eye(4)
        pose[:3, 3] = shift
        attrs = {"labels": np.full(len(centres), at, np.uint16), "time": noise[at, :, 0]}
        frame = sg.Frame(np.float32(centres + noise[at] + shifts[0] - shift), attrs, sequence=at)
        frames.append(with_pose(frame.to(device), pose))
    first, _, last = mapped(frames, 0.5)
    np.testing.assert_allclose(
        last.points.cpu().numpy() - shifts[0], centres + noise.mean(0), atol=1e-5
    )
    np.testing.assert_allclose(
        first.points.cpu().numpy() - shifts[0], centres + noise[0], atol=1e-5
    )
    found = {name: set(values.tolist()) for name, values in last.attrs.items()}
    assert found == {"labels": {2}, "hits": {3}}
    assert torch.equal(last.pose, torch.eye(4).double()) and last.sequence == 2
    np.testing.assert_allclose(last.sensor.viewpoint, shifts[2])


@pytest.mark.parametrize("sensor", [LIDAR, sim.Lidar(beams=16, columns=900, elevation=(-15, 15))])
def test_a_cyclist_leaves_no_trail_and_the_street_stays(sensor, tmp_path):
    def scene(at):
        return paths.boxes(*paths.town_boxes(), ((10 + 0.6 * at, -6, 0), (1.6, 0.5, 1.5)))

    frames = posed(scene, steady(IN_TOWN, (0.3, 0, 0, 0, 0, 0), 16), sensor)
    sg.write(tmp_path / "map.ply", mapped(frames, 0.2, radius=np.inf)[-1])
    kept = cells(sg.read(tmp_path / "map.ply").points, 0.2)
    seen = cells(torch.cat([motion.to_world(frame).points for frame in frames]), 0.2)
    trail = {(x, y, z) for x, y, z in seen if 40 < x < 75 and -33 < y < -27 and z > 2}
    street = {(x, y, z) for x, y, z in seen if not -35 < y < -25}
    assert len(trail) > 100 and len(trail & kept) < 0.05 * len(trail)
    assert len(street & kept) > 0.99 * len(street)


def test_a_car_that_follows_and_hides_its_trail_leaves_none():
    def scene(at):
        return paths.boxes(*paths.town_boxes(), ((at - 9, 0, 0), (3, 2, 2.5)))

    last = mapped(posed(scene, steady(IN_TOWN, (1, 0, 0, 0, 0, 0), 20)), 0.2)[-1]
    # Higher up, earlier rays went to the sky and showed nothing.
    trail = sg.geometry.crop(last, (2, -1.5, 0.4), (11, 1.5, 1))
    car = sg.geometry.crop(last, (11.3, -1.5, 0.5), (11.7, 1.5, 2))
    assert len(trail) == 0 and len(car) > 50


def test_a_camera_clears_what_was_taken_away():
    thing = (1.8, -0.3, 0.5), (0.3, 0.3, 0.5)
    scenes = 4 * [paths.boxes(*paths.room_boxes(), thing)] + 3 * [paths.room()]
    maps = mapped(posed(scenes.__getitem__, steady(IN_ROOM, np.zeros(6), 7), CAMERA), 0.04)
    counts = [len(sg.geometry.crop(one, (1.6, -0.5, 0.4), (2, -0.1, 1.1))) for one in maps]
    assert counts[3] > 100 and counts[-1] == 0


def test_the_map_keeps_to_its_bounds():
    frames = posed(paths.town(), steady(IN_TOWN, (8, 0, 0, 0, 0, 0), 4))
    whole = mapped(frames, 0.5, radius=np.inf)[-1]
    ranges = (whole.points - torch.tensor([24, 0, 1.8])).norm(dim=1).sort().values
    near, few = mapped(frames, 0.5, radius=15)[-1], mapped(frames, 0.5, max_points=1000)[-1]
    assert 14.5 < (near.points - torch.tensor([24, 0, 1.8])).norm(dim=1).max() <= 15.001
    assert len(few) == 1000 < len(whole)
    assert (few.points - torch.tensor([24, 0, 1.8])).norm(dim=1).max() < ranges[2000]


def test_lost_frames_stay_out_and_a_restart_begins_anew():
    town = scans(paths.town(), steady(IN_TOWN, (1, 0, 0, 0, 0, 0), 3))
    room = scans(paths.room(), steady(IN_ROOM, np.zeros(6), 4))
    maps = mapped(map(motion.Odometry(), [sg.Frame([]), *town, *room]), 0.3)
    assert len(maps[0]) == 0 < len(maps[6]) <= len(maps[7]) < len(maps[1])
    assert torch.equal(maps[3].points, maps[5].points)


def test_mistakes_are_named():
    with pytest.raises(sg.InputError, match=r"ops.odometry\(\) or ops.poses"):
        motion.VoxelMap(0.1)(sg.Frame([[1, 2, 3]]))
    for name, value in {"size": 0, "radius": -1, "max_points": 0.5, "attrs": 3}.items():
        with pytest.raises(sg.InputError, match=name):
            ops.accumulate(**{"size": 1, name: value})
