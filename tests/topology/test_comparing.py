from itertools import combinations

import gudhi
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import streamgeo as sg
from streamgeo import sim, topology

BODY = sim.figure(4, cells=32).mesh
SEEDS = st.integers(0, 10_000)


def longest_edge_change(first, second):
    def lengths(mesh):
        corners = mesh.vertices.double()[mesh.faces]
        return (corners - corners.roll(1, dims=1)).norm(dim=2)

    return float((lengths(second) / lengths(first) - 1).abs().max())


@given(SEEDS, st.integers(0, 30), st.integers(0, 30), st.booleans())
def test_bottleneck_is_gudhis(seed, m, n, tied):
    rng = np.random.default_rng(seed)
    first, second = (np.sort(rng.uniform(0, 8, (size, 2))) for size in (m, n))
    if tied:
        first, second = first.round(), second.round()
    expected = gudhi.bottleneck_distance(first, second, 0)
    assert topology.bottleneck(first, second) == pytest.approx(expected, abs=1e-12)


@given(SEEDS, st.floats(1e-5, 3e-3))
def test_signatures_move_by_at_most_twice_the_bottleneck_distance(seed, noise):
    rng = np.random.default_rng(seed)
    moved = sg.Mesh(BODY.vertices.numpy() + rng.normal(0, noise, BODY.vertices.shape), BODY.faces)
    source = int(rng.integers(len(BODY.vertices)))
    before, after = (topology.diagram(mesh, source) for mesh in (BODY, moved))
    distance = topology.bottleneck(before, after)
    # No path changes by a larger share than its edges, and no diagram by more than its function.
    assert 0 < distance <= longest_edge_change(BODY, moved) * float(before[0, 1])
    change = topology.signatures(BODY, [source]) - topology.signatures(moved, [source])
    assert change.abs().max() <= 2 * distance + 1e-6


def test_the_factor_two_is_needed():
    def star(*arms):
        """Paths that fork from a stem at these births, and end at these deaths."""
        rows = [(0.0, 0), (40, 0)]
        faces, last = [], 0
        for birth, death in arms:
            rows += [(birth, 0), (birth, death - birth)]
            fork = len(rows) - 2
            faces += [(last, fork, fork), (fork, fork + 1, fork + 1)]
            last = fork
        return sg.Mesh(np.pad(rows, ((0, 0), (0, 1))), [*faces, (last, 1, 1)])

    first, second = star((1, 11), (2, 12)), star((0.9, 10.9), (2.1, 12.1))
    distance = topology.bottleneck(topology.diagram(first, 0), topology.diagram(second, 0))
    change = topology.signatures(first, [0]) - topology.signatures(second, [0])
    assert (distance, float(change.abs().max())) == pytest.approx((0.1, 0.2), abs=1e-5)


@pytest.mark.parametrize("as_frame", [False, True])
def test_the_scale_invariant_form_is_the_signature_of_the_logarithm(device, as_frame):
    def scaled(factor):
        points = (BODY.vertices.double() * factor).to(device)
        return sg.Frame(points) if as_frame else sg.Mesh(points, BODY.faces)

    found = topology.signatures(scaled(1), scale_invariant=True)
    assert found.shape == (len(BODY.vertices), 16) and found.device.type == device.type
    large = topology.signatures(scaled(1024), scale_invariant=True)
    torch.testing.assert_close(large, found, atol=1e-5, rtol=0)
    pairs = topology.diagram(scaled(1), 7).cpu().numpy()
    logs = np.log(pairs.clip(min=pairs.max() / 1000))
    values = [
        min(np.abs(p - q).max(), np.ptp(p) / 2, np.ptp(q) / 2) for p, q in combinations(logs, 2)
    ]
    np.testing.assert_allclose(found[7].cpu(), sorted(values + [0] * 16)[::-1][:16], atol=1e-6)


def test_a_lone_point_has_a_scale_invariant_signature_of_zeros():
    for points in (np.zeros((1, 3)), np.ones((5, 3))):
        assert topology.signatures(points, scale_invariant=True).eq(0).all()


def test_mds_keeps_distances_that_a_line_can_hold():
    along = np.random.default_rng(0).normal(size=(900, 1))
    signatures = along * [1, 3, -2]
    places = topology.mds(signatures, dimensions=2)
    np.testing.assert_allclose(cdist(places, places), 3 * cdist(along, along), atol=1e-4)
    assert topology.mds(np.ones((4, 3))).eq(0).all()
    assert topology.mds(np.ones((0, 3))).shape == (0, 3)


def test_labels_come_from_the_nearest_in_the_maximum_norm():
    known, labels = [[1, 1], [1.2, 0], [0, 1.3]], [7, 9, 9]
    assert topology.transfer_labels(known, labels, [[0, 0]]).tolist() == [7]
    assert topology.transfer_labels(known, labels, [[0, 0]], k=3).tolist() == [9]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: topology.bottleneck([[0, np.inf]], []), "infinity"),
        (lambda: topology.bottleneck([[2, 1]], []), "death before its birth"),
        (lambda: topology.bottleneck([[0, 1, 2]], []), "shape"),
        (lambda: topology.transfer_labels([[0, 1]], [1, 2], [[0, 1]]), "one value for each"),
        (lambda: topology.transfer_labels([[0, 1]], [1], [[0, 1, 2]]), "shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sg.InputError, match=message):
        call()
