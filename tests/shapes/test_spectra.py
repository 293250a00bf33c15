import numpy as np
import pytest
import reactivex
import torch
import trimesh
from scipy import linalg

import streamgeo as sg
from streamgeo import ops, shapes, sim
from streamgeo.shapes.surfaces.defects import check_mesh
from streamgeo.shapes.surfaces.laplacian import face_cotangents
from tests.clouds import sheet, sphere
from tests.shapes.flaws import FLAWS, ball, flawed

DEGREES = np.floor(np.sqrt(np.arange(30)))
SPHERE = DEGREES * (DEGREES + 1)


def through(operator, *frames):
    return list(sg.iterate(reactivex.of(*frames).pipe(operator)))


def test_a_spheres_eigenvalues_come_from_its_mesh_and_from_its_points(device):
    mesh = ball(5)
    np.testing.assert_allclose(shapes.spectrum(mesh).values, SPHERE, rtol=0.01)
    for frame in (sg.Frame(sphere(2000)), sim.sample_surface(mesh, 5000)):
        found = shapes.spectrum(frame.to(device))
        assert found.vectors.device.type == device.type
        np.testing.assert_allclose(found.values.cpu(), SPHERE, rtol=0.03)


def test_a_squares_rim_is_free():
    found = shapes.spectrum(sheet(60, 1 / 60), 6)
    np.testing.assert_allclose(found.values / np.pi**2, [0, 1, 1, 2, 4, 4], rtol=0.05)


def test_the_eigenpairs_are_those_of_a_dense_solver():
    mesh = sim.figure(cells=32).mesh
    stiffness, masses = shapes.laplacian_of(mesh)
    found = shapes.spectrum(mesh, 20)
    values, vectors = found.values.numpy(), found.vectors.numpy()
    expected = linalg.eigh(stiffness.toarray(), np.diag(masses), subset_by_index=(0, 19))[0]
    np.testing.assert_allclose(values, expected, atol=1e-7)
    np.testing.assert_allclose(vectors.T * masses @ vectors, np.eye(20), atol=1e-9)
    np.testing.assert_allclose(stiffness @ vectors, masses[:, None] * vectors * values, atol=1e-7)


def test_an_edges_weight_is_half_its_two_cotangents():
    kite = sg.Mesh([(0, 0, 0), (1, 0, 0), (0.3, 0.8, 0), (0.7, -0.4, 0)], [(0, 1, 2), (1, 0, 3)])
    stiffness, masses = shapes.laplacian_of(kite)
    assert stiffness[0, 1] == pytest.approx(-0.20625)
    np.testing.assert_allclose(3 * masses, [0.6, 0.6, 0.4, 0.2])
    assert torch.autograd.gradcheck(face_cotangents, kite.vertices[kite.faces].requires_grad_())


@pytest.mark.parametrize("as_frame", [False, True])
def test_units_and_place_only_scale_the_values(as_frame):
    mesh = sim.figure(cells=32).mesh
    values = [
        shapes.spectrum(sg.Frame(points) if as_frame else sg.Mesh(points, mesh.faces), 8).values
        for points in (mesh.vertices.double(), mesh.vertices.double() * 1e-3 + 4e4)
    ]
    torch.testing.assert_close(values[1] * 1e-6, values[0], rtol=1e-3, atol=0)


def test_each_piece_has_its_own_copy_of_each_value():
    one = ball(3)
    points = torch.cat([one.vertices + 3 * n for n in range(12)])
    faces = torch.cat([one.faces + len(one.vertices) * n for n in range(12)])
    np.testing.assert_allclose(
        shapes.spectrum(sg.Mesh(points, faces)).values, [0] * 12 + [2] * 18, rtol=1e-3
    )


@pytest.mark.parametrize("flaw", FLAWS[:-1])
def test_a_defect_is_named_and_hardly_changes_the_spectrum(flaw):
    mesh = flawed(ball(3), flaw)
    assert flaw in shapes.mesh_defects(mesh) and not shapes.mesh_defects(ball(3))
    with pytest.raises(sg.InputError, match="wound" if flaw == "misoriented" else flaw):
        check_mesh(mesh, flaw)
    found = shapes.spectrum(mesh, 10)
    assert found.vectors.isfinite().all()
    np.testing.assert_allclose(found.values[flaw == "disconnected" :][:9], SPHERE[:9], rtol=0.02)


def test_repeated_points_count_once():
    once, thrice = (shapes.spectrum(sphere(500).repeat(n, axis=0), 9) for n in (1, 3))
    torch.testing.assert_close(thrice.values, once.values)
    torch.testing.assert_close(thrice.vectors[2::3], once.vectors)


@pytest.mark.parametrize(
    "shape", [ball(0), sg.Mesh(sphere(50), []), np.ones((99, 3)), sg.Frame([])]
)
def test_too_few_points_are_refused(shape):
    with pytest.raises(sg.InputError, match="Lower k"):
        shapes.spectrum(shape)


@pytest.mark.parametrize("index", [-1, 3])
def test_faces_out_of_range_are_refused(index):
    with pytest.raises(sg.InputError, match="Number them from 0"):
        sg.Mesh(np.eye(3), [(0, 1, index)])


def test_the_operator_thins_large_frames_and_passes_small_ones(device):
    line = np.outer(range(50), (1.0, 2, 3))
    frames = [sg.Frame(x).to(device) for x in (sphere(9000), [], np.ones((9, 3)), sphere(5), line)]
    results = through(ops.spectrum(9, samples=1500), *frames)
    np.testing.assert_allclose(results[0].info["spectrum"], SPHERE[:9], rtol=0.03)
    # The first three after the constant span the coordinates, each of squared norm 4 pi / 3.
    lengths = results[0].attrs["eigenvectors"][:, 1:4].square().sum(dim=1)
    np.testing.assert_allclose(lengths.cpu(), 3 / (4 * np.pi), rtol=0.05)
    assert [len(result.info["spectrum"]) for result in results] == [9, 0, 0, 5, 9]
    for result in results:
        vectors = result.attrs["eigenvectors"]
        assert vectors.shape == (len(result), 9) and vectors.isfinite().all()


def test_the_operator_takes_a_model():
    class Counter:
        def spectrum_of(self, frame):
            return torch.arange(4.0) * len(frame)

    (result,) = through(ops.spectrum(3, model=Counter()), sg.Frame(sphere(5)))
    assert result.info["spectrum"] == [0, 5, 10]
    with pytest.raises(sg.InputError, match="spectrum_of"):
        ops.spectrum(model="scenes")


def test_a_soup_of_triangles_has_the_spectrum_and_diagrams_of_its_surface(device):
    mesh = sim.figure(cells=32).mesh
    soup, corners = flawed(mesh, "soup"), mesh.faces.flatten()
    soup = sg.Mesh(soup.vertices.to(device), soup.faces)
    ours, theirs = shapes.spectrum(soup, 5), shapes.spectrum(mesh, 5)
    torch.testing.assert_close(ours.values.cpu(), theirs.values)
    np.testing.assert_allclose(ours.vectors.cpu().abs(), theirs.vectors[corners].abs(), atol=1e-5)
    last, same = len(corners) - 1, int(corners[-1])
    np.testing.assert_allclose(
        sg.topology.diagram(soup, last).cpu(), sg.topology.diagram(mesh, same), atol=1e-5
    )
    for move in (
        lambda: shapes.isospectralize(soup, theirs.values),
        lambda: shapes.edit(soup, [0], [(0, 0, 0)]),
        lambda: shapes.transfer_coating(mesh, soup),
        lambda: shapes.Eigenvalues(soup),
    ):
        with pytest.raises(sg.InputError, match="merge equal vertices"):
            move()


def test_a_path_or_another_librarys_mesh_is_told_the_way_in():
    with pytest.raises(sg.InputError, match="read_mesh"):
        shapes.spectrum("ball.obj")
    with pytest.raises(sg.InputError, match="vertices, faces"):
        shapes.spectrum(trimesh.creation.icosphere(1))
