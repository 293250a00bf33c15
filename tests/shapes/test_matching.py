import numpy as np
import pytest
import reactivex
import torch
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import models, ops, shapes, sim
from streamgeo.shapes.matching.functional import SIZE, solve_map, terms_of
from streamgeo.shapes.matching.refinement import Side, point_map
from streamgeo.shapes.matching.rigidity import locally_rigid_map
from streamgeo.shapes.surfaces.descriptors import describe
from streamgeo.shapes.surfaces.surface import Surface
from streamgeo.sim.surfaces import any_turn
from tests.shapes.flaws import ball, flawed

FIRST, SECOND = (sim.figure(4, pose=pose, cells=36) for pose in (0, 1))


@pytest.fixture(scope="module")
def template():
    return shapes.Template(SECOND.mesh)


def miss(rows, rest=FIRST.rest):
    """Metres between the places at rest, on a body 1.3 m long whose vertices are 5 cm apart."""
    return float((SECOND.rest[rows[: len(rest)].cpu()] - rest).norm(dim=1).mean())


def test_a_moved_and_shuffled_copy_is_matched_exactly(device):
    mesh, rng = FIRST.mesh, np.random.default_rng(0)
    order = torch.from_numpy(rng.permutation(len(mesh.vertices)))
    points = 30 * mesh.vertices.double()[order] @ torch.from_numpy(any_turn(rng)) + 1e5
    rows = shapes.match(sg.Mesh(points.to(device), order.argsort()[mesh.faces]), mesh)
    assert rows.device.type == device.type and (rows.cpu() == order).float().mean() > 0.99


def test_left_is_told_from_right(template):
    found = template.match(FIRST.mesh)
    assert miss(found.rows) < 0.04 and 0 < found.distortion < 0.06
    mirror = torch.tensor([-1, 1, 1])
    mirrored = sg.Mesh(FIRST.mesh.vertices * mirror, FIRST.mesh.faces)
    assert miss(template.match(mirrored).rows, FIRST.rest * mirror) < 0.04


def test_rigid_parts_sharpen_a_blurred_map():
    first, second = (Side(Surface(x.mesh), ["wave"]) for x in (FIRST, SECOND))
    truth = KDTree(SECOND.rest).query(FIRST.rest[first.surface.indices])[1]
    blurred = first.surface.coefficients(second.vectors[second.surface.owners[truth]])[:20, :20]
    everything = (torch.arange(len(x.surface)) for x in (first, second))
    before, after = (
        miss(second.surface.indices[rows][first.surface.owners])
        for rows in (
            point_map(first, second, blurred, *everything),
            locally_rigid_map(first, second, blurred),
        )
    )
    assert after < 0.9 * before


def test_the_orientation_term_chooses_between_a_map_and_its_mirror_image():
    first, second = Surface(FIRST.mesh), Surface(SECOND.mesh)
    source, target = (terms_of(x, describe(x, shapes.DESCRIPTORS)) for x in (first, second))
    here, there = (x.eigenpairs[1][x.owners, 1 : SIZE + 1] for x in (first, second))
    for sign in (1, -1):
        operators = source.operators * torch.tensor([1, sign])[:, None, None, None]
        matrix = solve_map(source._replace(operators=operators), target, shapes.Matcher().weights)
        rows, mirror = torch.cdist(here, there @ matrix.T).argmin(dim=1), torch.tensor([sign, 1, 1])
        assert miss(rows, FIRST.rest * mirror) < 0.7 * miss(
            rows, FIRST.rest * mirror * torch.tensor([-1, 1, 1])
        )


@pytest.mark.parametrize("flaw", ["non-manifold", "disconnected", "zero-area", "misoriented"])
def test_a_defect_does_not_spoil_the_match(template, flaw):
    assert miss(template.match(flawed(FIRST.mesh, flaw)).rows) < 0.05


def test_the_operator_carries_attributes_and_passes_what_it_cannot_match(device):
    frame = sim.sample_surface(FIRST.mesh, 1500, even=True)
    side = frame.select(frame.attrs["normals"][:, 0] > 0)
    labels = (SECOND.rest[:, 0] > 0).long()
    operator = ops.match(SECOND.mesh, carry={"labels": labels, "rest": SECOND.rest})
    frames = (x.to(device) for x in (frame, side, sg.Frame([])))
    whole, half, empty = (x.to("cpu") for x in sg.iterate(reactivex.of(*frames).pipe(operator)))
    assert (
        miss(whole.attrs["match"], FIRST.rest[KDTree(FIRST.mesh.vertices).query(frame.points)[1]])
        < 0.05
    )
    assert whole.attrs["labels"].equal(labels[whole.attrs["match"]])
    assert half.info["distortion"] is empty.info["distortion"] is None
    assert half.attrs["match"].eq(-1).all() and half.attrs["labels"].eq(-1).all()
    assert empty.attrs["rest"].shape == (0, 3)
    with pytest.raises(sg.InputError, match="source is a partial scan"):
        shapes.match(side, SECOND.mesh)


def test_learned_weights_bring_the_map_nearer_and_are_saved(tmp_path):
    truth, kinds = KDTree(SECOND.rest).query(FIRST.rest)[1], ["wave", "topology"]
    learned = shapes.Matcher(kinds).fit([(FIRST.mesh, SECOND.mesh, truth)])
    first, second = Surface(FIRST.mesh), Surface(SECOND.mesh)
    pulled = second.eigenpairs[1][second.owners[truth][first.indices], 1 : SIZE + 1]
    terms = [terms_of(x, describe(x, kinds)) for x in (first, second)]
    before, after = (
        (solve_map(*terms, x.weights) - first.coefficients(pulled)[1 : SIZE + 1]).norm()
        for x in (shapes.Matcher(kinds), learned)
    )
    assert after < 0.97 * before
    learned.save(tmp_path / "mine.safetensors")
    again = models.load(tmp_path / "mine.safetensors")
    assert again.weights.equal(learned.weights) and again.penalties.equal(learned.penalties)


@pytest.mark.parametrize(
    ("source", "target", "most"),
    # From the learned weights' maps alone, the last pair is out by several times its bound.
    [("wolf0", "wolf1", 0.015), ("david13", "david1", 0.015), ("michael18", "michael8", 0.025)],
)
def test_real_poses_are_matched_with_no_limb_twisted(data, source, target, most):
    tosca = np.load(data / "shapes" / "nonrigid" / "tosca_remeshed.npz")
    first, second = (sg.Mesh(tosca[f"{n}_v"], tosca[f"{n}_f"]) for n in (source, target))
    found = second.vertices[shapes.match(first, second)][tosca[f"{source}_vts"].astype(int)]
    gaps = (found - second.vertices[tosca[f"{target}_vts"].astype(int)]).norm(dim=1)
    assert gaps.mean() < most * shapes.laplacian_of(second).masses.sum() ** 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shapes.match(FIRST.mesh, ball(0)), "target has too little surface"),
        (lambda: shapes.match(FIRST.mesh, FIRST.mesh, model=3), "Matcher"),
        (lambda: ops.match(FIRST.mesh, carry={"labels": [1, 2]}), "one row for each"),
        (lambda: shapes.Matcher().fit([]), "empty"),
        (lambda: shapes.Matcher().fit([(ball(1), ball(1))]), "each is"),
        (lambda: shapes.Matcher().fit((ball(1), ball(1), [0] * 42)), "each is"),
        (lambda: shapes.Matcher("heat").fit([(ball(1), ball(1), [99] * 42)]), "truth"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()


@pytest.mark.parametrize("name", ["body.obj", "body.stl"])
def test_a_template_file_keeps_its_faces(name, tmp_path):
    sg.write_mesh(path := tmp_path / name, SECOND.mesh)
    frames = reactivex.of(sim.sample_surface(FIRST.mesh, 500, even=True))
    (ours,), (theirs,) = (sg.iterate(frames.pipe(ops.match(x))) for x in (path, sg.read_mesh(path)))
    assert ours.attrs["match"].equal(theirs.attrs["match"]) and ours.attrs["match"].min() >= 0
