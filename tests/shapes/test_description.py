import numpy as np
import pytest
import torch
import trimesh

import streamgeo as sg
from streamgeo import shapes, sim, topology
from streamgeo.shapes.surfaces.descriptors import WIDTHS
from streamgeo.shapes.surfaces.surface import Surface
from streamgeo.sim.surfaces import any_turn
from tests.clouds import sheet, sphere
from tests.shapes.flaws import FLAWS, ball, flawed

BODY = sim.figure(4, cells=32).mesh
# A sphere of unit area.
RADIUS = (4 * np.pi) ** -0.5


@pytest.mark.parametrize("shape", [ball(3), sphere(700)], ids=["mesh", "cloud"])
def test_a_sphere_has_its_known_descriptors(shape):
    found = {kind: table.numpy() for kind, table in shapes.descriptors(shape).items()}
    assert {kind: table.shape[1] for kind, table in found.items()} == WIDTHS
    np.testing.assert_allclose(found["heat"], 0, atol=0.06)
    np.testing.assert_allclose(found["wave"][:, :15], np.log(1.02), atol=0.06)
    np.testing.assert_allclose(
        10 * np.sinh(found["curvature"][:, :2]).mean(), 1 / RADIUS, rtol=0.03
    )
    # The median ray leans 45 degrees over the root of 2. Paths along edges are a little long.
    chord = 2 * RADIUS * np.cos(np.pi / 4 / 2**0.5)
    np.testing.assert_allclose(np.exp(found["diameter"][:, 1]), chord, rtol=0.03)
    np.testing.assert_allclose(found["eccentricity"][:, 0], 1.07 * np.pi / 2 * RADIUS, rtol=0.04)
    np.testing.assert_allclose(np.square(found["context"]).sum(axis=1), 1, rtol=0.02)
    # Area is even in height (Archimedes), and the spin image reaches 0.3 down, then fades by 0.1.
    np.testing.assert_allclose(np.square(found["spin"]).sum(axis=1), 0.35 / 2 / RADIUS, rtol=0.05)
    # The ball of radius 0.25 is a cap, whose two wide axes are alike and whose third is thin.
    thin, middle, wide = found["pca"][:, 10:13].mean(axis=0)
    assert 3 * thin < middle and wide < 1.1 * middle
    assert found["topology"].max() < 0.03


def test_the_topology_is_the_signature_at_unit_area():
    area = trimesh.Trimesh(BODY.vertices, BODY.faces, process=False).area
    exact = torch.cat(
        [
            topology.signatures(BODY, length=21) / area**0.5,
            topology.signatures(BODY, length=21, scale_invariant=True),
        ],
        dim=1,
    )
    surface = Surface(BODY)
    found, rows = (
        shapes.descriptors(BODY, "topology")["topology"],
        surface.indices[surface.landmarks],
    )
    torch.testing.assert_close(found[rows], exact[rows], atol=1e-3, rtol=0)
    assert (found - exact).abs().mean() < 0.003


def test_descriptors_ignore_pose_mirrors_units_and_order(device):
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(BODY.vertices)))
    points = BODY.vertices.double()[order] @ torch.from_numpy(any_turn(np.random.default_rng(1)))
    moved = sg.Mesh((1e6 - 500 * points).to(device), order.argsort()[BODY.faces])
    before, after = shapes.descriptors(BODY), shapes.descriptors(moved)
    for kind, table in after.items():
        assert table.device.type == device.type
        assert (table.cpu() - before[kind][order]).abs().mean() < 1e-3, kind


def test_a_clouds_normals_point_outwards_even_on_a_ring():
    cloud = sim.sample_surface(sim.shape("torus"), 3000)
    surface = Surface(cloud.points)
    assert (surface.normals[surface.owners] * cloud.attrs["normals"]).sum(dim=1).min() > 0.5


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_defect_leaves_the_descriptors_finite_and_near(flaw):
    kinds = ["heat", "curvature", "eccentricity"]
    clean, found = shapes.descriptors(BODY, kinds), shapes.descriptors(flawed(BODY, flaw))
    assert all(table.isfinite().all() for table in found.values())
    rows = BODY.faces.flatten() if flaw == "soup" else torch.arange(len(BODY.vertices))
    for kind in kinds:
        assert (found[kind][: len(rows)] - clean[kind][rows]).abs().median() < 0.03, kind


def test_flat_sheets_and_thinned_shapes_are_described():
    assert all(table.isfinite().all() for table in shapes.descriptors(sheet(12)).values())
    curvature = shapes.descriptors(ball(4), "curvature", samples=500)["curvature"][:, :2]
    assert len(curvature) == 2562
    assert 10 * curvature.sinh().mean() == pytest.approx(1 / RADIUS, rel=0.05)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (ball(0), "too little surface"),
        (sg.Frame([]), "too little surface"),
        (sg.Mesh(sphere(99), []), "joined by faces"),
        (sg.Mesh(ball(2).vertices[:, :1] * torch.ones(3), ball(2).faces), "some area"),
        (np.outer(range(99), (1.0, 2, 3)), "line"),
        (sg.Mesh(sphere(900), np.arange(900).reshape(-1, 3)), "disconnected pieces"),
    ],
)
def test_a_shape_without_a_surface_is_refused(shape, message):
    with pytest.raises(sg.InputError, match=message):
        shapes.descriptors(shape)
