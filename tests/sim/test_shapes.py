import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import sim


@pytest.mark.parametrize("kind", sim.SHAPES)
def test_shapes_are_seeded_closed_wound_outwards_and_fit_the_unit_ball(kind):
    mesh = sim.shape(kind, seed=3)
    assert torch.equal(mesh.vertices, sim.shape(kind, seed=3).vertices)
    assert mesh.vertices.norm(dim=1).max() == pytest.approx(1)
    peer = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    closed = set(map(tuple, peer.edges)) == set(map(tuple, peer.edges[:, ::-1]))
    assert closed == (kind != "sheet")
    assert kind == "sheet" or peer.volume > 0


def test_contouring_keeps_the_edges_and_corners_of_a_turned_cube():
    from streamgeo.sim.solids import contour
    from streamgeo.sim.surfaces import any_turn

    axes = any_turn(np.random.default_rng(0))
    cube = trimesh.Trimesh(*contour(lambda points: np.abs(points @ axes).max(axis=1) - 0.5))
    assert cube.volume == pytest.approx(1, abs=0.002)
    assert cube.area == pytest.approx(6, rel=0.01)


def test_samples_lie_on_the_surface_with_its_normals():
    frame = sim.sample_surface(sim.shape("sphere"), 4000)
    assert len(frame) == 4000
    np.testing.assert_allclose(frame.points.norm(dim=1), 1, atol=0.001)
    assert (frame.points * frame.attrs["normals"]).sum(dim=1).min() > 0.998
    # Archimedes: on a sphere, height is uniform. This mesh's faces crowd at the poles.
    assert (frame.points[:, 2].abs() > 0.8).float().mean() == pytest.approx(0.2, abs=0.02)


def test_even_samples_leave_neither_clumps_nor_gaps():
    mesh, n = sim.shape("sphere"), 2000
    tree = KDTree(sim.sample_surface(mesh, n, even=True).points)
    hexagonal = np.sqrt(8 * np.pi / (np.sqrt(3) * n))
    assert tree.n == n
    assert tree.query(tree.data, k=[2])[0].min() > 0.55 * hexagonal
    assert tree.query(mesh.vertices)[0].max() < 1.2 * hexagonal
    assert len(sim.sample_surface(mesh, 1, even=True)) == 1


@pytest.mark.parametrize(
    ("kind", "low", "high"), [("person", 0.9, 2.2), ("car", 1.3, 2.1), ("chair", 0.6, 1.2)]
)
def test_objects_stand_on_the_ground_at_their_real_height(kind, low, high):
    for seed in range(20):
        heights = sim.object_mesh(kind, seed=seed).vertices[:, 2]
        assert abs(heights.min()) < 0.05
        assert low < heights.max() < high


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sim.shape("teapot"), "kind must be one of"),
        (lambda: sim.object_mesh("horse"), "kind must be one of"),
        (lambda: sim.shape(seed=-1), "seed"),
        (lambda: sim.sample_surface(sim.shape("box"), 0), "n must"),
        (lambda: sim.sample_surface(sg.Mesh(np.zeros((3, 3)), [[0, 1, 2]]), 5), "no area"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
