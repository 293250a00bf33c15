import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import streamgeo as sg
from streamgeo import graph
from tests.clouds import awkward, sheet


def test_distances_are_in_metres():
    assert graph.knn_graph([[0, 0, 0], [2, 0, 0]]).distances.tolist() == [[2], [2]]


def test_copies_of_one_point_have_k_neighbours_and_finite_weights(device):
    found = graph.knn_graph(torch.ones(50, 3, device=device), 5)
    assert found.indices.shape == (50, 5)
    assert (found.indices.cpu() != torch.arange(50)[:, None]).all()
    assert (found.weights == 1).all()


def test_an_edge_across_a_gap_has_no_weight():
    found = graph.knn_graph(np.vstack([[0.1, 0.1, 0.5], sheet(20)]))
    assert found.weights[0].max() < 1e-20 and found.weights[1:, 0].min() > 0.5


def test_a_narrower_graph_is_cut_from_the_one_at_hand():
    frame = sg.Frame(awkward("blob"))
    cut = graph.with_graph(graph.with_graph(frame, 30), 7).graph
    assert torch.equal(cut.indices, graph.with_graph(frame, 7).graph.indices)


def test_to_scipy():
    found = graph.knn_graph([[0, 0, 0], [1, 0, 0], [3, 0, 0]], 1)
    assert found.to_scipy(distances=True).toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 2, 0]]
    both_ways = found.to_scipy(distances=True, symmetric=True)
    assert both_ways.toarray().tolist() == [[0, 1, 0], [1, 0, 2], [0, 2, 0]]
    np.testing.assert_array_equal(found.to_scipy().data, found.weights.flatten())


@pytest.mark.parametrize("path", ["lidar/kitti_sequence", "depth/d435_room_fixed"])
def test_real_frames_match_scipy(data, device, path):
    points = next(sg.iterate(sg.replay(data / "sensors" / path, device=device))).points
    expected = KDTree(points.cpu()).query(points.cpu()[::7], 17)[0][:, 1:]
    np.testing.assert_allclose(graph.knn_graph(points).distances[::7].cpu(), expected, rtol=1e-5)
