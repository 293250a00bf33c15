import numpy as np
import pytest
import reactivex
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import ops, shapes, sim
from streamgeo.shapes.surfaces.arrays import coordinates_of, links_of
from streamgeo.shapes.surfaces.rings import nearest_rotations
from streamgeo.sim import surfaces

HEIGHTS = np.linspace(-4, 4, 25)
TUBE = sg.Mesh(*surfaces.lathe(0.7 + 0.05 * np.sin(3 * HEIGHTS), HEIGHTS, 12))
REST = coordinates_of(TUBE)
ENDS = np.flatnonzero(np.abs(REST[:, 2]) > 3.5)


def strain(before, after):
    tails, heads = links_of(before).nonzero()
    old, new = (
        np.linalg.norm(x[tails] - x[heads], axis=1) for x in map(coordinates_of, (before, after))
    )
    return np.abs(new / old - 1).mean()


def bent(points, degrees, axis=0):
    return np.where(points[:, 2:] > 0, points @ surfaces.turn(axis, np.radians(degrees)).T, points)


def test_the_linear_solve_is_the_papers_least_squares():
    mesh = sg.Mesh(*surfaces.ball((0, 0, 0), (1, 1.3, 2), sides=8))
    rest, count = coordinates_of(mesh), len(mesh.vertices)
    system = np.zeros((count, 3, count, 3))
    for i, row in enumerate(links_of(mesh).toarray()):
        ring = [i, *np.flatnonzero(row)]
        blocks = [
            [[x, 0, z, -y, 1, 0, 0], [y, -z, 0, x, 0, 1, 0], [z, y, -x, 0, 0, 0, 1]]
            for x, y, z in [rest[i] - rest[ring[1:]].mean(axis=0), *rest[ring]]
        ]
        fitted = np.array(blocks[0])[:, :4] @ np.linalg.pinv(np.concatenate(blocks[1:]))[:4]
        for place, j in enumerate(ring):
            weight = 1 if j == i else -1 / row.sum()
            system[i, :, j] = fitted[:, 3 * place : 3 * place + 3] - weight * np.eye(3)
    # A stretch along a principal axis has no rotation in it.
    held = np.abs(rest[:, 2]) > 1.5
    targets, columns = rest[held] * (1, 1, 1.2), held.repeat(3)
    system = system.reshape(3 * count, -1)
    expected = np.linalg.lstsq(system[:, ~columns], -system[:, columns] @ targets.ravel())[0]
    result = shapes.edit(mesh, held, targets, steps=0)
    np.testing.assert_allclose(result.vertices[~held].ravel(), expected, atol=1e-6)


@given(st.integers(0, 1000), st.sampled_from([0.5, 1, 3]), st.sampled_from([0, 3]))
def test_a_common_motion_of_the_handles_moves_the_whole_shape(seed, scale, steps):
    rng = np.random.default_rng(seed)
    moved = scale * REST @ surfaces.any_turn(rng) + rng.normal(0, 1e3, 3)
    handles = rng.choice(len(REST), rng.integers(4, 30), replace=False)
    result = shapes.edit(TUBE, handles, moved[handles], steps=steps)
    np.testing.assert_allclose(result.vertices, moved, atol=1e-6)


@pytest.mark.parametrize("handles", [[7], [7, 200]])
def test_one_or_two_handles_translate_it_without_turning(handles, device):
    mesh = sg.Mesh(TUBE.vertices.float().to(device), TUBE.faces)
    result = shapes.edit(mesh, handles, REST[handles] + (1, 2, 3)).vertices
    assert (result.dtype, result.device.type) == (torch.float32, device.type)
    np.testing.assert_allclose(result.cpu(), REST + np.array([1, 2, 3]), atol=5e-5)


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("shape", [TUBE, sim.sample_surface(TUBE, 600, even=True)])
def test_bending_or_twisting_by_30_degrees_keeps_lengths(shape, axis):
    points = coordinates_of(shape)
    handles = np.abs(points[:, 2]) > 3.5
    result = shapes.edit(shape, handles, bent(points[handles], 30, axis))
    assert type(result) is type(shape) and strain(shape, result) < 0.02
    np.testing.assert_allclose(
        coordinates_of(result)[handles], bent(points[handles], 30, axis), atol=1e-6
    )


def test_steps_mend_a_large_rotation():
    linear, refined = (shapes.edit(TUBE, ENDS, bent(REST[ENDS], 90), steps=n) for n in (0, 30))
    assert strain(TUBE, refined) < 0.05 < 0.1 < strain(TUBE, linear)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_an_editors_drag_is_a_fresh_edit(noise):
    editor = shapes.Editor(TUBE, ENDS)
    editor.drag(bent(REST[ENDS], -70))
    targets = bent(REST[ENDS], 40) + np.random.default_rng(0).normal(0, noise, (len(ENDS), 3))
    expected = shapes.edit(TUBE, ENDS, targets).vertices
    torch.testing.assert_close(editor.drag(targets).vertices, expected, atol=1e-5, rtol=0)


def test_only_the_region_moves_and_a_lone_handle_makes_no_spike():
    region, tip = REST[:, 2] > 0, len(REST) - 1
    result = shapes.edit(TUBE, [tip], REST[[tip]] + (1, 0, 1), region=region).vertices.numpy()
    assert (result[~region] == REST[~region]).all()
    assert np.linalg.norm(result[tip] - result[tip - 13 : tip - 1].mean(axis=0)) < 0.1


def test_rotations_are_the_nearest_even_for_flat_and_mirrored_rings():
    rng = np.random.default_rng(0)
    left, right = (Rotation.random(300, random_state=rng).as_matrix() for _ in range(2))
    values = np.sort(rng.random((300, 3)))[:, ::-1] * np.tile(
        [(1, 1, 1), (1, 1, 0), (1, 1, -0.9)], (100, 1)
    )
    np.testing.assert_allclose(
        nearest_rotations(left * values[:, None] @ right), left @ right, atol=1e-5
    )


def test_a_stream_of_handles_drives_a_template_and_a_lost_marker_stays():
    editor, first = shapes.Editor(TUBE, ENDS), bent(REST[ENDS], 20)
    hidden = np.where(np.arange(len(ENDS))[:, None] < 5, np.nan, first)
    frames = reactivex.of(sg.Frame(first), sg.Frame(hidden, sequence=9), sg.Frame([]))
    results = list(sg.iterate(frames.pipe(ops.animate(editor))))
    assert [frame.sequence for frame in results] == [0, 9, 0]
    assert all(torch.equal(frame.points, editor.drag(first).vertices) for frame in results)
    with pytest.raises(sg.InputError, match="50 handles"):
        sg.run(reactivex.of(sg.Frame(REST)).pipe(ops.animate(editor)))


PAIR = sg.Mesh(*surfaces.merge([surfaces.box((0, 0, 0), 1), surfaces.box((3, 0, 0), 1)]))


def test_other_components_and_unused_vertices_need_no_handle_outside_the_region():
    mesh = sg.Mesh(np.r_[PAIR.vertices, [(9, 9, 9)]], PAIR.faces)
    result = shapes.edit(mesh, [0], mesh.vertices[:1] + 1, region=range(8))
    np.testing.assert_allclose(
        (result.vertices - mesh.vertices)[:, 0], [1] * 8 + [0] * 9, atol=1e-6
    )


@pytest.mark.parametrize(
    ("handles", "targets", "message"),
    [
        ([0], [(0, 0, 0)], "component that holds point 8 has no handle"),
        ([0, 16], np.zeros((2, 3)), "16, which is out of range"),
        ([0, -1], np.zeros((2, 3)), "-1, which is out of range"),
        ([0, 8, 8], np.zeros((3, 3)), "8 more than once"),
        ([0.5, 8], np.zeros((2, 3)), "point indices"),
        ([], [], "empty"),
        ([0, 8], np.zeros((3, 3)), "3 targets for 2 handles"),
        ([0, 8], np.full((2, 3), np.nan), "NaN"),
    ],
)
def test_bad_handles_are_named(handles, targets, message):
    with pytest.raises(sg.InputError, match=message):
        shapes.edit(PAIR, handles, targets)
