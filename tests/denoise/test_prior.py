from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import geometry, graph, sim
from streamgeo.denoise import denoise
from streamgeo.denoise.spatial.prior import denoise_graph
from streamgeo.denoise.spatial.settings import SETTINGS
from tests.clouds import noisy, sheet, sphere


def denoised(points, **fields):
    return denoise(sg.Frame(points, **fields)).points.numpy()


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("deviation", [0.002, 0.01, 0.04, 0.07])
def test_a_sphere_gets_smoother_and_no_smaller(device, deviation):
    frame = denoise(sg.Frame(noisy(sphere(10_000), deviation)).to(device))
    errors = frame.points.norm(dim=1).cpu().numpy() - 1
    assert rms(errors) < 0.45 * deviation
    assert abs(errors.mean()) < 0.1 * deviation
    assert frame.info["noise"] == pytest.approx(deviation, rel=0.5)


@pytest.mark.parametrize("kind", ["sphere", "box", "torus", "creature"])
def test_clean_shapes_are_left_nearly_alone(kind):
    frame = graph.with_graph(sim.sample_surface(sim.shape(kind, seed=5), 10_000, even=True))
    moved = (denoise(frame).points - frame.points).norm(dim=1)
    assert moved.mean() < 0.02 * frame.graph.distances[:, 0].mean()


def test_noise_is_estimated_locally():
    points = sheet(100)
    loud = points[:, 0] > 0.5
    heights = denoised(noisy(points, np.where(loud, 0.01, 0.0005)[:, None]))[:, 2]
    assert rms(heights[points[:, 0] > 0.55]) < 0.004
    assert rms(heights[points[:, 0] < 0.4]) < 0.0003


def test_a_crease_is_not_rounded_off():
    flat = sheet(80) - np.array([0.4, 0, 0])
    points = np.where(flat[:, :1] > 0, flat, -flat[:, ::-1] * [1, -1, 1])
    near = np.abs(flat[:, 0]) < 0.02

    def error(cloud):
        x, z = cloud[near, 0], cloud[near, 2]
        return rms(np.minimum(np.hypot(np.minimum(x, 0), z), np.hypot(x, np.minimum(z, 0))))

    rough = noisy(points, 0.003)
    assert error(denoised(rough)) < 0.75 * error(rough)


def test_points_keep_their_order_and_attributes():
    frame = geometry.with_normals(sg.Frame(noisy(sphere(5000), 0.01), {"labels": np.arange(5000)}))
    result = denoise(frame)
    assert result.attrs["labels"].tolist() == result.index.tolist() == list(range(5000))
    assert (result.points - frame.points).norm(dim=1).max() < 0.05
    cosines = [-(one.attrs["normals"] * frame.points).sum(dim=1).mean() for one in (frame, result)]
    assert cosines[1] > cosines[0]
    assert "normals" not in denoise(frame.points).attrs
    assert result.graph is None and result.metric is not None


def test_units_and_place_do_not_matter():
    points, shift = noisy(sphere(5000), 0.03), np.array([4e6, -5e6, 1e5])
    elsewhere = (denoised(points * 1000 + shift) - shift) / 1000
    assert np.quantile(np.abs(elsewhere - denoised(points)), 0.999) < 1e-5


@pytest.mark.parametrize("k", [3, 16, 50])
def test_a_graph_built_before_changes_nothing(k):
    frame = sg.Frame(noisy(sphere(3000), 0.04))
    assert torch.equal(denoise(graph.with_graph(frame, k)).points, denoise(frame).points)


def test_a_metric_on_an_attribute_keeps_a_step_that_noise_hides():
    points = sheet(80)
    raised = points[:, 0] > 0.4
    points[raised, 2] = 0.006
    frame = sg.Frame(noisy(points, [0, 0, 0.003]), {"intensity": raised})
    near = np.abs(points[:, 0] - 0.4) < 0.015
    guided = denoise(graph.learn_metric(frame, attrs=["intensity"]))
    errors = [rms((one.points.numpy() - points)[near]) for one in (guided, denoise(frame))]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("beams", [16, 64])
def test_lidar_error_falls_even_within_single_rings(device, beams):
    scan = sim.Lidar(beams=beams).scan(sim.scene("street", seed=7), truth=True).to(device)
    errors = [(one.points - one.attrs["true_points"]).norm(dim=1) for one in (scan, denoise(scan))]
    assert errors[1].mean() < 0.7 * errors[0].mean()
    assert errors[1].max() < 0.15


@pytest.mark.parametrize("kind", ["lidar", "unknown"])
def test_a_sparse_pole_is_not_pulled_to_the_wall_behind_it(kind):
    y, z = (a.ravel() for a in np.meshgrid(np.arange(-3, 3, 0.04), np.arange(-2, 2, 0.35)))
    pole = np.abs(y) < 0.02
    points = noisy(np.stack([np.where(pole, 9.7, 10), y, z], axis=1), [0.01, 0, 0])
    result = denoised(points, sensor=sg.Sensor(kind=kind))
    assert np.abs(result[pole, 0] - 9.7).max() < 0.04
    assert np.abs(result[~pole, 0] - 10).max() < 0.04


def test_a_real_scan_moves_by_centimetres_and_its_road_gets_smoother(data):
    scan = sg.read(data / "sensors/lidar/kitti_sequence/000000.bin")
    result = denoise(scan)
    assert (result.points - scan.points).norm(dim=1).max() < 0.2
    road = geometry.crop(scan, (8, -1, -2.5), (11, 1, -1.2)).index
    # Along a beam, since the beams' own offsets are no noise that a point's neighbours show.
    rows = torch.isin(scan.index, road).nonzero()[:, 0]
    bends = (one.points.norm(dim=1).diff(n=2)[rows].abs() for one in (scan, result))
    before, after = (bend.median() for bend in bends)
    assert after < 0.6 * before


@pytest.mark.parametrize("deviation", [0, 0.002])
def test_the_faces_of_a_thin_plate_stay_apart(deviation):
    faces = [sheet(60, seed=seed) + np.array([0, 0, z]) for seed, z in enumerate((-0.006, 0.006))]
    heights = np.abs(denoised(noisy(np.vstack(faces), deviation))[:, 2])
    assert rms(heights - 0.006) <= max(deviation, 0.0005)


def test_even_spacing_keeps_the_surface_and_its_rim(device):
    points = np.pad(np.random.default_rng(0).random((5000, 2)), ((0, 0), (0, 1)))
    frame = sg.Frame(noisy(points, [0, 0, 0.002])).to(device)
    result = denoise(frame, even=True)
    before, after = (graph.knn_graph(one.points, 1).distances for one in (frame, result))
    assert after.std() / after.mean() < 0.5 * before.std() / before.mean()
    assert rms(result.points[:, 2].cpu().numpy()) < 0.001
    assert (result.points[:, :2] - 0.5).abs().max() < 0.515


def test_noise_of_several_spacings_is_smoothed_at_a_coarse_scale(device):
    frame = sg.Frame(noisy(sphere(40_000), 0.04)).to(device)
    errors = denoise(frame).points.norm(dim=1).cpu().numpy() - 1
    fine = denoise_graph(frame, settings=replace(SETTINGS, coarse_roughness=1))
    assert rms(errors) < 0.85 * rms(fine.points.norm(dim=1).cpu().numpy() - 1)
    assert abs(errors.mean()) < 0.1 * 0.04


def assert_widths_are_kept(scan, things, even=False):
    """Across the ray exactly, and over the ground to a tenth."""
    result = denoise(scan, even=even)
    assert len(things) >= 3
    for thing in things:
        before, after = (
            one.points[torch.isin(one.index, thing.index), :2] for one in (scan, result)
        )
        assert 0.9 < (after.var(dim=0).sum() / before.var(dim=0).sum()).sqrt() < 1.1
        if scan.sensor.kind == "lidar" and not even:
            assert torch.cosine_similarity(before.double(), after.double()).min() > 1 - 1e-10


@pytest.mark.parametrize("beams", [32, 64])
def test_simulated_poles_and_people_keep_their_width(beams):
    scan = sim.Lidar(beams=beams).scan(sim.scene("street", seed=3), truth=True)
    kinds = torch.tensor([sim.LABELS.index(name) for name in ("pole", "person")])
    thin = scan.select(torch.isin(scan.attrs["labels"], kinds))
    assert_widths_are_kept(scan, geometry.split_objects(thin, gap=1, min_points=12).objects)


@pytest.mark.parametrize("sensor", ["lidar", "unknown"])
def test_real_poles_and_people_keep_their_width(data, sensor):
    scan = sg.read(data / "sensors/lidar/kitti_sequence/000001.bin", sensor=sensor)
    things = geometry.split_objects(geometry.remove_plane(scan)).objects
    sizes = [thing.bounds.diff(dim=0)[0] for thing in things]
    thin = [
        thing for thing, size in zip(things, sizes, strict=True) if size[:2].max() < 1 < size[2]
    ]
    assert_widths_are_kept(scan, thin)
    assert_widths_are_kept(scan, thin, even=True)


def test_every_setting_does_something():
    scan = sim.Lidar(beams=32, columns=512).scan(sim.scene("street", seed=3))
    ball = sphere(3000)
    patchy, dense = (
        noisy(ball, np.where(ball[:, :1] > 0.5, 0.07, 0.01)),
        noisy(sphere(18_000), 0.07),
    )
    frames = [graph.learn_metric(frame) for frame in (scan, patchy, dense)]
    usual = [denoise_graph(frame).points for frame in frames]
    for name, value in asdict(SETTINGS).items():
        changed = replace(SETTINGS, **{name: value * (0.1 if name == "swamped_fraction" else 0.7)})
        found = (denoise_graph(frame, settings=changed).points for frame in frames)
        assert any((a - b).abs().max() > 1e-4 for a, b in zip(found, usual, strict=True)), name


def test_a_handful_of_corners_is_a_shape_and_not_noise():
    corners = np.stack(np.meshgrid(*[[0.0, 1]] * 3), axis=-1).reshape(-1, 3)
    cubes = np.vstack([corners + np.array([2.5 * n, 0, 0]) for n in range(6)])
    assert np.abs(denoise(cubes).points.numpy() - cubes).max() < 0.01


def test_planes_shared_with_the_normals_are_neither_changed_nor_outdated():
    frame = geometry.with_normals(noisy(sphere(2000), 0.06))
    normals = frame.attrs["normals"].clone()
    denoise(frame)
    assert frame.attrs["normals"].equal(normals)
    turned = geometry.transform(frame, np.eye(4)[[1, 2, 0, 3]])
    found = geometry.with_normals(turned).attrs["normals"]
    assert (found * normals[:, [1, 2, 0]]).sum(dim=1).abs().median() > 0.999
