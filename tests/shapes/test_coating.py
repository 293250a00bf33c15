import numpy as np
import pytest

import streamgeo as sg
from streamgeo import shapes, sim
from streamgeo.core.seeds import numpy_generator
from streamgeo.shapes.surfaces.domains import interpolation
from streamgeo.sim import surfaces


def sheet(count, height=lambda x, y: 0 * x):
    x, y = np.meshgrid(*[np.linspace(-1, 1, count)] * 2)
    return sg.Mesh(*surfaces.sheet(np.stack([x, y, height(x, y)], axis=-1)))


def ribs(x, _):
    return 0.01 * np.cos(7 * np.pi * x)


def grooves(_, y):
    return 0.01 * np.cos(6 * np.pi * y)


def assert_heights(points, expected, tolerance=0.003):
    x, y, z = np.asarray(points).T
    assert np.abs(z - expected(x, y))[np.maximum(abs(x), abs(y)) < 0.7].max() < tolerance


@pytest.mark.parametrize("cloud", [False, True])
def test_a_coating_passes_to_another_connectivity_without_the_shape_under_it(cloud):
    source = sheet(70, lambda x, y: ribs(x, y) + 0.05 * y * y)
    target = sim.sample_surface(sheet(2), 2500, even=True) if cloud else sheet(45)
    result = shapes.transfer_coating(source, target)
    assert_heights(result.points if cloud else result.vertices, ribs)


def test_a_coating_turns_and_scales_with_the_surface():
    source, flat, turn = sheet(60, ribs), sheet(45), surfaces.any_turn(numpy_generator(0))
    target = sg.Mesh(100 * flat.vertices.numpy() @ turn + 5e5, flat.faces)
    result = shapes.transfer_coating(
        source, target, domain=(source.vertices[:, :2], flat.vertices[:, :2])
    )
    assert_heights((result.vertices.numpy() - 5e5) @ turn.T / 100, ribs)


def test_mixing_fades_one_detail_into_the_other():
    target = sheet(45, grooves)
    result = shapes.mix_details(sheet(60, ribs), target, weights=0.25)
    assert_heights(result.vertices, lambda x, y: 0.25 * ribs(x, y) + 0.75 * grooves(x, y))
    right = target.vertices[:, 0] > 0
    result = shapes.mix_details(sheet(60, ribs), target, weights=right)
    assert (result.vertices[~right] == target.vertices[~right]).all()


def test_flattening_folds_no_triangle_and_interpolation_is_exact_for_planes():
    mesh = sheet(15, lambda x, y: np.exp(-5 * (x * x + y * y)))
    places = shapes.flatten(mesh).numpy()
    corners = places[mesh.faces]
    assert (np.linalg.det(corners[:, 1:] - corners[:, :1]) > 0).all()
    assert np.linalg.norm(places, axis=1).max() == pytest.approx(1)
    queries = np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2))
    np.testing.assert_allclose(interpolation(places, queries) @ places, queries, atol=1e-3)


@pytest.mark.parametrize("turn", [0, 100])
def test_a_transplant_is_watertight_and_keeps_both_shapes(turn):
    ball = sg.Mesh(*surfaces.ball((0, 0, 0), 1.0, sides=40))
    horn = sheet(21, lambda x, y: 1.5 * np.exp(-12 * (x * x + y * y)))
    result = shapes.transplant(ball, ball.vertices[:, 0] > 0.85, horn, turn=turn)
    assert shapes.mesh_defects(result) == {}
    radii = result.vertices.norm(dim=1)
    assert (radii[: -21 * 21] - 1).abs().max() < 0.01
    edge = horn.vertices[:, :2].abs().amax(dim=1) == 1

    def slenderness(points, up):
        return float((points[:, up].max() - points[edge, up].mean()) / points[edge].std(0).norm())

    merge_duplicate_vertices = slenderness(result.vertices[-21 * 21 :], 0)
    assert merge_duplicate_vertices == pytest.approx(slenderness(horn.vertices, 2), rel=0.15)


BALL = sg.Mesh(*surfaces.ball((0, 0, 0), 1.0, sides=16))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shapes.flatten(BALL), "one boundary, and it has 0"),
        (lambda: shapes.transplant(BALL, [0], sheet(4)), "no whole face"),
        (lambda: shapes.transplant(BALL, BALL.vertices[:, 2].abs() < 0.6, sheet(4)), "region.*2"),
        (lambda: shapes.transfer_coating(BALL, BALL, weights=[1, 2]), "weights must have shape"),
        (lambda: shapes.transfer_coating(BALL, BALL, domain=BALL.vertices), "pair"),
        (lambda: shapes.mix_details(sg.Frame([]), BALL), "source has no area"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
