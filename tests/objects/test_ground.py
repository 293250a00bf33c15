import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import geometry, objects, ops, sim
from streamgeo.kernels.cpu import terrain as cells
from streamgeo.sim.surfaces import box, merge
from tests.objects.streets import scan, terrain, thing, through

TERRAINS = {
    "flat": lambda x, y: 0 * x,
    "ramp": lambda x, y: 0.15 * x,
    "hill ahead": lambda x, y: 0.12 * np.maximum(x - 8, 0),
    "falling away": lambda x, y: -0.06 * np.maximum(x - 4, 0),
    "rolling": lambda x, y: 0.5 * np.sin(x / 7) * np.cos(y / 9),
    "banks": lambda x, y: 0.3 * np.clip(np.abs(y) - 8, 0, 6),
}


def street(height=TERRAINS["flat"], **options):
    places = [("car", 7, 3), ("car", 15, -3), ("person", -6, 2), ("truck", -14, -4)]
    things = [thing(kind).placed((x, y, 0)) for kind, x, y in places]
    for vertices, _ in things:
        vertices[:, 2] += height(*vertices.T[:2])
    return scan(*things, ground=terrain(height), **options)


def check(frame, least=0.97):
    found, is_ground = objects.with_ground(frame).attrs["ground"], frame.attrs["labels"] == 0
    assert found[is_ground].float().mean() > least
    assert found[~is_ground].float().mean() < 0.04


@pytest.mark.parametrize("name", TERRAINS)
def test_heights_follow_the_terrain(name, device):
    frame = street(TERRAINS[name]).to(device)
    check(frame)
    x, y, z = frame.points.cpu().numpy().T
    errors = objects.with_ground(frame).attrs["height"].cpu() - torch.from_numpy(
        z + 1.8 - TERRAINS[name](x, y)
    )
    assert errors.abs().quantile(0.95) < 0.1


@pytest.mark.parametrize(("beams", "mount", "voxel"), [(16, 0.5, 0), (16, 3.0, 0), (64, 1.8, 0.2)])
def test_no_setting_depends_on_the_sensor(beams, mount, voxel):
    frame = street(eye=(0, 0, mount), lidar=sim.Lidar(beams=beams, columns=900, max_range=50))
    check(geometry.voxel_downsample(frame, voxel) if voxel else frame, 0.95)


def test_a_kerb_is_ground_and_a_roof_is_not():
    cars = [
        box((x, y, 0.3), (4.4, 1.8, 1.1)) for x in range(6, 24, 5) for y in np.arange(-8, 1, 2.2)
    ]
    road = merge([terrain(), box((0, 8, 0), (100, 8, 0.14))])
    frame = objects.with_ground(scan(*cars, ground=road, eye=(0, 0, 2.6)))
    ground, labels, (_, y, z) = frame.attrs["ground"], frame.attrs["labels"], frame.points.T
    assert not ground[(labels > 0) & (z > -2)].any()
    assert ground[(labels == 0) & (y > 3)].float().mean() > 0.995


def test_reflections_below_the_road_make_no_crater():
    frame = street()
    car = frame.points[frame.attrs["labels"] == 1]
    mirrored = car * torch.tensor([1, 1, -1]) - torch.tensor([0, 0, 3.6])
    beyond = frame.points[frame.attrs["labels"] == 0][::150] * 1.8
    found = objects.with_ground(
        sg.Frame(torch.cat([frame.points, mirrored, beyond]), sensor=frame.sensor)
    )
    errors = found.attrs["height"][: len(frame)] - frame.points[:, 2] - 1.8
    assert errors.abs().quantile(0.99) < 0.1
    assert found.attrs["ground"][len(frame) :].float().mean() > 0.9


@pytest.mark.parametrize("sensor", [sim.Lidar(columns=512), sim.DepthCamera(width=160, height=120)])
def test_indoors_a_low_box_and_a_table_stand_on_the_floor(sensor):
    walls = box((0, 0, -0.01), (9, 7, 2.6))
    things = box((2.5, 0.6, 0), (0.5, 0.5, 0.15)), thing("table").placed((3, -1, 0))
    frame = objects.with_ground(scan(*things, walls, eye=(0, 0, 0.9), lidar=sensor))
    ground, labels = frame.attrs["ground"], frame.attrs["labels"]
    above = frame.attrs["true_points"] @ torch.tensor(frame.sensor.up).float() + 0.9
    plan = frame.points - above[:, None] * torch.tensor(frame.sensor.up).float()
    is_open = torch.cdist(plan, plan[labels > 0][::3]).amin(dim=1) > 0.3
    assert ground[is_open].float().mean() > 0.99
    assert (above[labels == 1] > 0.13).any() and not ground[above > 0.13].any()


@pytest.mark.parametrize("angles", [(180, 0), (50, 20)])
def test_up_says_how_the_sensor_is_turned_even_on_a_map(angles):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xy", angles, degrees=True).as_matrix()
    matrix[:3, 3] = 4e5, 5e6, 100
    moved = geometry.transform(street(), matrix)
    check(moved)
    check(moved.replace(sensor=sg.Sensor(up=moved.sensor.up)))


def test_a_tilt_that_is_not_declared_is_found():
    frame, turn = street(), Rotation.from_euler("y", 15, degrees=True).as_matrix()
    check(frame.with_points(frame.points.numpy() @ turn.astype(np.float32)))


@pytest.mark.parametrize("seen", [box((6, 0, 0), (0.2, 12, 4)), thing("car").placed((6, 0, 0))])
def test_with_no_ground_in_view_everything_stays(seen):
    frame = scan(seen)
    frame = frame.select(frame.attrs["labels"] > 0)
    rest, empty = through([frame, frame.select([])], ops.remove_ground())
    assert len(rest) > 0.95 * len(frame) and len(empty) == 0
    assert rest.attrs["height"].isfinite().all() and "height" in empty.attrs


def test_removing_uses_the_ground_that_the_frame_has():
    [marked], [rest] = (through([street()], step()) for step in (ops.ground, ops.remove_ground))
    assert torch.equal(rest.index, marked.index[~marked.attrs["ground"]])
    assert objects.remove_ground(rest) is rest


def test_the_smoothing_is_near_the_exact_solution():
    rng = np.random.default_rng(0)
    x, y = np.mgrid[:37, :22]
    heights, known = np.float32(np.sin(x / 9) + y / 30), rng.random(x.shape) < 0.3
    paths = [sparse.csgraph.laplacian(sparse.eye(n, k=1) + sparse.eye(n, k=-1)) for n in (22, 37)]
    system = sparse.diags(known.ravel() * 1.0) + 0.1 * sparse.kronsum(*paths)
    exact = spsolve(system.tocsc(), (known * heights).ravel())
    assert np.abs(cells.smooth(heights, known, 0.1).ravel() - exact).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "least", "most"), [("kitti", 0.983, 0.019), ("nuscenes", 0.956, 0.024)]
)
def test_real_ground_is_found_as_well_as_by_patchwork_with_half_the_loss(data, name, least, most):
    frames = [
        sg.read(path, sensor="lidar")
        for path in sorted((data / "real/ground" / name).glob("*.laz"))
    ]
    labels = torch.cat([frame.attrs["user_data"] for frame in frames])
    found = torch.cat([objects.with_ground(f).attrs["ground"] for f in frames]) & (labels > 0)
    assert 2 * (found & (labels == 1)).sum() / (found.sum() + (labels == 1).sum()) > least
    assert found[labels == 2].float().mean() < most
