from itertools import combinations

import gudhi
import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

import streamgeo as sg
from streamgeo import geometry, graph, sim, topology
from tests.clouds import awkward, noisy, sheet, sphere


def gudhi_diagram(links, source):
    distances = dijkstra(links, directed=False, indices=source)
    tree = gudhi.SimplexTree()
    for edge in zip(*links.tocoo().coords, strict=True):
        if np.isfinite(distances[edge[0]]):
            tree.insert(edge, -distances[list(edge)].min())
    for node in np.flatnonzero(np.isfinite(distances)):
        tree.assign_filtration([node], -distances[node])
    tree.compute_persistence()
    return np.nan_to_num(-tree.persistence_intervals_in_dimension(0)[:, ::-1], neginf=0)


def assert_same_pairs(ours, theirs):
    ours, theirs = (np.array(sorted(np.round(d, 9).tolist())) for d in (ours.cpu().numpy(), theirs))
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("name", ["blob", "lattice", "duplicates", "line", "uneven", "two maps"])
@pytest.mark.parametrize("k", [3, 16])
def test_a_frames_diagram_is_gudhis(device, name, k):
    frame = graph.with_graph(sg.Frame(awkward(name)).to(device), k)
    links = frame.graph.to_scipy(distances=True).astype(float)
    for source in (0, 333):
        assert_same_pairs(topology.diagram(frame, source), gudhi_diagram(links, source))


def test_a_meshs_diagram_is_gudhis():
    mesh = sim.shape("blob", seed=2)
    edges = np.unique(mesh.faces.numpy()[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=0)
    vertices = mesh.vertices.double().numpy()
    lengths = np.linalg.norm(vertices[edges[:, 0]] - vertices[edges[:, 1]], axis=1)
    links = coo_array((lengths, edges.T), shape=(len(vertices),) * 2).tocsr()
    assert_same_pairs(topology.diagram(mesh, 40), gudhi_diagram(links, 40))


def test_three_arms_give_their_lengths_in_metres():
    arms = [
        np.outer(np.arange(1, n + 1) * 0.01, way)
        for n, way in zip((100, 60, 30), np.eye(3), strict=True)
    ]
    frame = graph.with_graph(sg.Frame(np.vstack([np.zeros(3), *arms])), 2)
    np.testing.assert_allclose(topology.diagram(frame, 100), [[0, 1.6], [1, 1.3]], atol=0.02)


def test_signatures_follow_the_definition(device):
    frame = graph.with_graph(sg.Frame(awkward("blob")), 4)
    vectors = topology.signatures(frame.to(device), length=40).cpu()
    for source in (0, 5, 699):
        pairs = combinations(topology.diagram(frame, source).numpy(), 2)
        values = [min(np.abs(p - q).max(), (p[1] - p[0]) / 2, (q[1] - q[0]) / 2) for p, q in pairs]
        np.testing.assert_allclose(vectors[source], sorted(values)[::-1][:40], rtol=1e-6)
    assert torch.equal(topology.signatures(frame, [5, 0], length=40), vectors[[5, 0]])


@pytest.mark.parametrize("source", [-1, 700, 0.5])
def test_a_bad_source_is_named(source):
    with pytest.raises(sg.InputError, match="source"):
        topology.diagram(sg.Frame(awkward("blob")), source)


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.ones((1, 3)), sheet(40), sphere(20_000)])
def test_frame_signatures_are_finite_and_of_one_length(device, points):
    frame = topology.with_persistence(sg.Frame(points).to(device))
    assert frame.signature.shape == (topology.SIGNATURE_LENGTH,)
    assert frame.signature.isfinite().all() and frame.signature.device == frame.device
    assert len(frame.diagrams) == min(len(points), 8)


def test_a_frame_signature_is_in_metres_and_blind_to_density():
    dense = sg.Frame(noisy(sphere(50_000, 2.0), 0.001))
    for frame in (dense, geometry.sample(dense, 3000, method="random")):
        # Half way round the sphere, and a few per cent more along a graph's edges.
        assert topology.with_persistence(frame).signature[0] == pytest.approx(2.1 * np.pi, rel=0.05)
