import numpy as np
import pytest
import torch
import trimesh
from scipy import stats
from scipy.spatial.distance import cdist, directed_hausdorff

import streamgeo as sg
from streamgeo import sim
from streamgeo.denoise.corruption import add_noise, add_outliers, add_range_noise
from streamgeo.denoise.metrics import chamfer, hausdorff, normal_error, point_to_mesh
from streamgeo.kernels.triangles import signed_distances
from tests.clouds import sheet, sphere


@pytest.mark.parametrize("shift", [0, 4e6])
def test_chamfer_and_hausdorff_match_all_pairs(device, shift):
    a, b = np.split(np.random.default_rng(0).normal(size=(700, 3)) + shift, [300])
    squared, frame = cdist(a, b, "sqeuclidean"), sg.Frame(a).to(device)
    assert chamfer(frame, b) == pytest.approx(squared.min(0).mean() + squared.min(1).mean(), 1e-5)
    farthest = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
    assert hausdorff(frame, b) == hausdorff(b, frame) == pytest.approx(farthest, 1e-5)


@pytest.mark.parametrize("form", [signed_distances, signed_distances.__wrapped__])
@pytest.mark.parametrize("faces", [1, 2, 5, 150])
def test_distances_to_triangles_match_trimesh(device, form, faces):
    random = np.random.default_rng(faces)
    corners = random.normal(size=(faces, 1, 3)) + 0.4 * random.normal(size=(faces, 3, 3))
    points = random.normal(size=(100, 3))
    pairs = np.tile(corners, (100, 1, 1)), np.repeat(points, faces, axis=0)
    expected = ((trimesh.triangles.closest_point(*pairs) - pairs[1]) ** 2).sum(1).reshape(100, -1)
    found = form(torch.tensor(points, device=device), torch.tensor(corners, device=device))
    np.testing.assert_allclose(found.square().cpu(), expected.min(axis=1), rtol=1e-8)


def test_faces_without_area_count_as_their_edges(device):
    mesh = sg.Mesh([(0, 0, 0), (1, 0, 0), (2, 0, 0), (9, 9, 9)], [(0, 1, 2), (3, 3, 3)])
    cloud = sg.Frame([(0.5, 3, 0), (9, 9, 10)]).to(device)
    assert point_to_mesh(cloud, mesh) == pytest.approx((9 + 1) / 2)


def test_noise_on_a_mesh_is_found_as_its_variance():
    mesh = sim.shape("sphere")
    noisy = add_noise(sim.sample_surface(mesh, 20_000), 0.01)
    assert point_to_mesh(noisy, mesh) == pytest.approx(1e-4, rel=0.04)


def test_normal_error_is_the_tilt_whichever_way_normals_face():
    flat, angle = sheet(20), np.radians(25)
    tilted = np.outer(np.resize([1, -3], 400), [np.sin(angle), 0, np.cos(angle)])
    assert normal_error(sg.Frame(flat, {"normals": tilted}), flat) == pytest.approx(25, abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chamfer(np.empty((0, 3)), sphere(9)), "cloud has no points"),
        (lambda: hausdorff(sphere(9), [[0, 0, np.nan]]), "reference holds NaN"),
        (lambda: point_to_mesh(sphere(9), sphere(9)), "sg.Mesh"),
        (
            lambda: normal_error(sg.Frame(sphere(9), {"normals": np.zeros((9, 3))}), sphere(9)),
            "zero",
        ),
        (lambda: add_noise(sphere(9), -1), "deviation"),
        (lambda: add_noise(sphere(9), 1, kind="pink"), "kind must be one of"),
        (lambda: add_outliers(sphere(9), 5), "share"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        ("gaussian", stats.norm(0, 2)),
        ("laplace", stats.laplace(0, 2**0.5)),
        ("uniform", stats.uniform(-(12**0.5), 2 * 12**0.5)),
    ],
)
def test_noise_follows_its_law_and_its_seed(device, kind, law):
    frame = sg.Frame(np.zeros((3000, 3))).to(device)
    noise = add_noise(frame, 2, kind=kind, seed=1).points.cpu()
    assert stats.kstest(noise.flatten(), law.cdf).pvalue > 0.01
    assert noise.equal(add_noise(np.zeros((3000, 3)), 2, kind=kind, seed=1).points)
    assert not noise.equal(add_noise(frame, 2, kind=kind, seed=2).points.cpu())


def test_range_noise_lies_along_rays_and_grows(device):
    frame = sg.Frame(sphere(5000, radius=3)).to(device)
    errors = add_range_noise(frame, 0.001, power=2).points - frame.points
    assert torch.linalg.cross(errors, frame.points).abs().max() < 1e-7
    assert errors.square().sum(dim=1).mean().sqrt().item() == pytest.approx(0.009, rel=0.05)


def test_outliers_are_marked_and_leave_even_a_plane(device):
    frame = sg.Frame(sheet(30)).to(device)
    result = add_outliers(frame, 0.1)
    assert result.attrs["outlier"].sum() == 90
    assert result.attrs["outlier"].equal(result.points[:, 2] != 0)
    assert len(add_outliers(np.empty((0, 3)), 0.5)) == 0
