import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, models, objects, ops, sim
from streamgeo.core.results import SURROUNDINGS
from streamgeo.geometry.splitting import surroundings as around
from streamgeo.sim.surfaces import box, merge, rod
from tests.objects.streets import scan, showing, thing, through

FINE = sim.Lidar(beams=64, columns=500, elevation=(-24, 3), azimuth=(-45, 45), dropout=0)


def split(frame):
    return geometry.split_objects(objects.remove_ground(frame))


def share(frame, label):
    """The intersection over union of a thing's points and its object's."""
    labels, all_labels = showing(frame, label).attrs["labels"], frame.attrs["labels"]
    return (labels == label).sum() / (
        (all_labels == label).sum() + ((labels != label) & (labels > 0)).sum()
    )


def heading_error(found, heading):
    x, y = found.rotation[:2, 0].tolist()
    return abs((np.degrees(np.arctan2(y, x) - heading) + 90) % 180 - 90)


@pytest.mark.parametrize("voxel", [None, 0.2])
def test_a_person_beside_a_wall_and_cars_in_a_row_come_apart(voxel, device):
    wall, person = box((15, 5.1, 0), (25, 0.2, 4)), thing("person").placed((10, 4.35, 0))
    cars = [thing("car", 1).placed((x, -3, 0)) for x in (8, 13.7)]
    frame = scan(wall, person, *cars, lidar=FINE).to(device)
    frame = split(geometry.voxel_downsample(frame, voxel) if voxel else frame)
    assert min(share(frame, label) for label in (2, 3, 4)) > 0.85


def test_a_car_is_whole_behind_a_post_and_two_people_abreast_are_two():
    car, post = thing("car").placed((16, 0, 0), np.pi / 2), rod((8, 0, 0), (8, 0, 4), 0.1)
    people = [thing("person").placed((9, y, 0)) for y in (4, 4.62)]
    frame = split(scan(car, post, *people, lidar=FINE))
    assert min(share(frame, label) for label in (1, 2, 3, 4)) > 0.8


def test_a_person_is_no_part_of_a_wall_that_is_as_low_as_a_van():
    wall, person = box((10, 5.1, 0), (3.5, 0.2, 2.3)), thing("person").placed((9, 4.3, 0))
    assert share(split(scan(wall, person, lidar=FINE)), 2) > 0.85


def test_the_haze_round_a_roof_rack_is_no_object():
    frame = scan(box((6, 0, 0), (0.2, 4, 2)), lidar=FINE)
    haze = np.random.default_rng(0).uniform((1, 1, -0.7), (1.4, 1.4, -0.4), (30, 3))
    frame = split(sg.Frame(np.vstack([frame.points, haze]), sensor=frame.sensor))
    assert [round(float(one.box.center[0])) for one in frame.objects] == [6]


def test_the_sensors_own_car_is_no_object_but_a_child_beside_it_is():
    own = merge([box((0, 0, 0.3), (4.2, 1.7, 0.75)), box((-0.3, 0, 1), (2, 1.4, 0.5))])
    child = thing("person").scaled(0.7).placed((0, 1.9, 0))
    frame = split(scan(own, child, lidar=sim.Lidar(beams=32, elevation=(-31, 10))))
    assert (frame.attrs["labels"] == 1).sum() > 500
    assert (frame.attrs["object"][frame.attrs["labels"] == 1] == -1).all()
    assert share(frame, 2) > 0.9


def test_ground_that_was_only_marked_is_no_object():
    frame = scan(thing("car").placed((8, 2, 0)))
    [marked] = through([frame], ops.ground(), ops.split_objects())
    assert len(marked) == len(frame)
    assert [one.index.tolist() for one in marked.objects] == [
        one.index.tolist() for one in split(frame).objects
    ]
    assert torch.equal(marked.objects[0].box.center, split(frame).objects[0].box.center)


@pytest.mark.parametrize("heading", [0.3, 1.0, 2.2])
def test_a_box_fits_the_two_faces_seen_and_follows_a_transform(heading):
    frame = split(scan(box((0, 0, 0), (3, 1.5, 1.2)).placed((9, -3, 0), heading), lidar=FINE))
    [one] = frame.objects
    assert heading_error(one.box, heading) < 2
    np.testing.assert_allclose(one.box.size, (3, 1.5, 1.2), atol=0.25)
    np.testing.assert_allclose(one.box.center, (9, -3, -1.2), atol=0.15)
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.random(rng=0).as_matrix() * (1, -1, 1), (4e5, 5e6, 9)]
    for moved in (geometry.transform(frame, matrix).objects[0], geometry.transform(one, matrix)):
        local = (moved.points - moved.box.center) @ moved.box.rotation
        torch.testing.assert_close(local.abs().amax(dim=0), moved.box.size / 2, atol=1e-4, rtol=0)
        assert moved.box.rotation.det() == pytest.approx(1)
    assert frame.with_points(2 * frame.points).objects[0].box is None


@pytest.mark.parametrize(
    ("at", "heading"), [((15, 0, 0), 0), ((10, 5, 0), 0.2), ((14, -4, 0), 1.4)]
)
def test_a_cars_box_is_completed_behind_what_was_seen(at, heading):
    car = thing("car", 2)
    one = showing(models.load("objects")(split(scan(car.placed(at, heading), lidar=FINE))), 1)
    assert one.prediction.label == "car" and heading_error(one.box, heading) < 6
    np.testing.assert_allclose(one.box.center[:2], at[:2], atol=0.45)
    size = np.ptp(car.vertices, axis=0)
    np.testing.assert_allclose(one.box.size[1:], size[1:], rtol=0.1)
    # From right behind, nothing shows of the length, and it can only be a usual one.
    assert one.box.size[0] == (
        pytest.approx(size[0], rel=0.15) if heading else pytest.approx(4.3, abs=0.6)
    )
    assert torch.equal(one.footprint[0], one.box.corners[:4])


def test_the_footprint_of_a_bent_wall_leaves_the_road_free():
    bend = [
        rod((x, 0.06 * (x - 12) ** 2 - 8, 0.5), (x + 1, 0.06 * (x - 11) ** 2 - 8, 0.5), 0.1)
        for x in range(4, 20)
    ]
    walls = merge(part.scaled((1, 1, 5)).placed((0, 0, -2)) for part in bend)
    one = showing(split(scan(walls)), 1)
    assert one.footprint.diff(dim=1).norm(dim=2).min() > 0.049
    corners, points = one.footprint[..., :2], one.points[:, None, None, :2].double()
    sides, offsets = corners.roll(-1, 1) - corners, points - corners
    inside = sides[..., 0] * offsets[..., 1] - sides[..., 1] * offsets[..., 0] > -1e-5
    assert inside.all(dim=2).any(dim=1).all()
    assert sides[:, :2].norm(dim=2).prod(dim=1).sum() < 0.25 * one.box.size[:2].prod()


@pytest.mark.parametrize("heading", [0, np.pi])
def test_surroundings_say_what_hides_an_object(heading):
    sign, screen = box((12, 0, 0.8), (0.1, 2, 0.8)), box((6, 0.8, 0), (0.1, 1, 3))
    found = showing(split(scan(sign, screen, heading=heading)), 1).result(SURROUNDINGS)
    assert found[around.HIDDEN : around.HIDDEN + 2].tolist() == [0, 1]
    assert found[around.CLEARANCE] == pytest.approx(0.85, abs=0.12)
    assert found[around.RANGE] == pytest.approx(12, abs=0.15)


def test_a_real_cars_bonnet_is_no_obstacle(data):
    for path in sorted((data / "real/ground/nuscenes").glob("*.laz"))[::5]:
        frame = sg.geometry.split_objects(sg.objects.remove_ground(sg.read(path, sensor="lidar")))
        assert frame.object_boxes.center[:, :2].norm(dim=1).min() > 2
