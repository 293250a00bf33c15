import imageio.v3 as iio
import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from benchmarks.parts import carton_errors, parts_of, real_cube_mm
from benchmarks.scoring import depth, sets
from streamgeo import geometry, ops, sim
from streamgeo.sim.surfaces import box, lathe, merge, rod, turn
from tests.clouds import AWKWARD, awkward

SMALL = {"width": 320, "height": 240, "fov": 40, "model": "kinect"}
MUG = lathe([0, 0.04, 0.04, 0.036, 0.036, 0], [0, 0, 0.1, 0.1, 0.006, 0.006], 32)
HANDLE = merge(
    rod((0, *start), (0, *end), 0.006)
    for start, end in [((0.04, 0.08), (0.065, 0.07)), ((0.065, 0.07), (0.065, 0.035))]
)
SCENES = {
    "stacked": ([box((0, 0, 0), (0.2, 0.2, 0.05)), box((0, 0, 0.05), (0.1, 0.08, 0.06))], 2),
    "touching": ([box((0, -0.05, 0), (0.12, 0.1, 0.12)), box((0, 0.04, 0), (0.06, 0.08, 0.06))], 2),
    "hidden in the middle": (
        [box((0.08, 0, 0), (0.06, 0.25, 0.05)), box((-0.02, 0, 0), (0.05, 0.06, 0.2))],
        2,
    ),
    "apart and alike": ([box((0, side, 0), (0.06, 0.08, 0.05)) for side in (-0.07, 0.07)], 2),
    "a mug": ([MUG, HANDLE], 1),
    "a bowl": (
        [
            lathe(
                [0, 0.04, 0.07, 0.08, 0.075, 0.065, 0.04, 0],
                [0, 0, 0.03, 0.07, 0.07, 0.035, 0.012, 0.01],
                32,
            )
        ],
        1,
    ),
    "a bare table": ([], 0),
}


@pytest.mark.parametrize("name", SCENES)
def test_parts_are_counted(name):
    scene, count = SCENES[name]
    assert len(parts_of(scene, **SMALL)[0].objects) == count


def test_stacked_boxes_stand_on_the_table_and_on_each_other():
    frame, to_table = parts_of(SCENES["stacked"][0], **SMALL)
    assert (to_table @ frame.sensor.up)[2] > 0.9999
    plane = np.array(frame.info["plane"])
    heights = [thing.box.corners.numpy() @ plane[:3] + plane[3] for thing in frame.objects]
    np.testing.assert_allclose(
        [(h.min(), h.max()) for h in heights], [(0, 0.05), (0.05, 0.11)], atol=0.005
    )
    labels = geometry.label_image(frame)
    assert labels.shape == (240, 320)
    assert torch.equal((labels == 1).flatten().nonzero()[:, 0], frame.objects[1].index)


@pytest.mark.parametrize(
    ("seed", "tilted"), [(0, False), (1, False), (2, False), (0, True), (2, True)]
)
def test_a_cartons_box_is_within_5_mm_and_3_degrees(seed, tilted):
    millimetres, degrees = carton_errors(seed, tilted=tilted, **SMALL)
    assert millimetres < 5 and degrees < 3


def test_a_far_table_and_a_face_at_a_slant_leave_no_scraps():
    carton = box((0, 0, 0), (0.2, 0.06, 0.19))
    carton = type(carton)(carton.vertices @ turn(1, 0.5).T + (0, 0, 0.05), carton.faces)
    assert len(parts_of([carton], model="kinect", seed=9)[0].objects) == 1


def test_a_leaning_rod_gets_a_leaning_box():
    frame, to_table = parts_of([rod((0, -0.08, 0.01), (0, 0.08, 0.13), 0.015)], **SMALL)
    found = frame.objects[0].box
    assert abs(to_table @ found.rotation[:, 0].numpy() @ (0, 0.8, 0.6)) > 0.99
    assert found.size[1:].max() < 0.04


def test_a_wall_does_not_become_the_floor():
    wall = sim.Scene(box((1.5, 0, -3), (0.1, 6, 6)).mesh(), pose=np.eye(4))
    for sensor in sim.DepthCamera(width=64, height=48, imu=True), sim.Lidar(beams=16, columns=256):
        frame = sensor.scan(wall, sim.look_at((0, 0, 0), (1, 0, -0.2)))
        assert geometry.remove_plane(frame).sensor == frame.sensor


def test_no_table_in_view_is_named():
    wall = sg.from_depth(np.full((48, 64), 1000, "u2"), (50, 50, 32, 24))
    with pytest.raises(sg.InputError, match="no table in view"):
        sg.run(
            reactivex.of(wall).pipe(ops.remove_plane(max_tilt=20), ops.split_objects(touching=True))
        )
    with pytest.raises(sg.InputError, match="gap"):
        ops.split_objects(gap=0.01, touching=True)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_clouds_give_defined_results(name):
    for frame in sg.Frame(awkward(name)), geometry.remove_plane(awkward(name)):
        split = geometry.split_objects(frame, touching=True, min_points=1)
        assert all(thing.box.size.isfinite().all() for thing in split.objects)


def test_real_tables(data):
    folder, scores = data / "real/tables", []
    for path in sorted(folder.glob("???.png"))[::3]:
        frame = sg.from_depth(iio.imread(path), sets.camera_of(folder))
        split = geometry.split_objects(geometry.remove_plane(frame), touching=True)
        truth = iio.imread(path.with_stem(f"{path.stem}_labels")).ravel()[frame.index]
        scores.append(
            depth.table_score(geometry.label_image(split).numpy().ravel()[frame.index], truth)
        )
    right, truths, found = np.sum(scores, axis=0)
    assert 2 * right / (truths + found) > 0.88


def test_a_thinned_frame_gives_the_same_parts(data):
    folder = data / "real/tables"
    frame = sg.from_depth(iio.imread(folder / "000.png"), sets.camera_of(folder))
    for thinned in geometry.voxel_downsample(frame, 0.008), geometry.sample(frame, 20_000):
        assert (
            len(geometry.split_objects(geometry.remove_plane(thinned), touching=True).objects) == 2
        )


def test_a_scrap_does_not_unite_a_real_carton_with_the_wall(data):
    frame = next(iter(sg.replay(data / "sensors/depth/d435_views", device="cpu")))
    labels = geometry.label_image(
        geometry.split_objects(geometry.remove_plane(frame), touching=True)
    )
    assert -1 < labels[30, 240] != labels[220, 240] > -1


def test_the_real_cube(data):
    np.testing.assert_allclose(real_cube_mm(data, 32), 85, atol=6)
