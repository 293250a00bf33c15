import numpy as np
import pytest
import torch
from scipy.optimize import minimize

import streamgeo as sg
from streamgeo import graph
from streamgeo.graph.metric import FLOOR, fit_metric
from tests.clouds import AWKWARD, awkward, noisy, sheet


def folded(seed=0):
    points = sheet(50, seed=seed)
    points[:, 2] = np.maximum(points[:, 0] - 0.4, 0)
    return sg.Frame(noisy(points, 0.001, seed), {"intensity": points[:, 1] > 0.25})


@pytest.mark.parametrize("name", AWKWARD)
def test_positive_definite_with_a_fixed_trace(device, name):
    frame = graph.learn_metric(sg.Frame(awkward(name)).to(device))
    assert torch.linalg.eigvalsh(frame.metric).min() > 0.99 * FLOOR
    assert frame.metric.trace().item() == pytest.approx(6, rel=1e-4)
    assert ((frame.graph.weights >= 0) & (frame.graph.weights <= 1)).all()


def test_it_beats_the_identity_on_real_scans(data):
    for path in ("lidar/kitti_sequence", "depth/d435_room_fixed"):
        frame = graph.learn_metric(next(sg.iterate(sg.replay(data / "sensors" / path))))
        values = torch.linalg.eigvalsh(frame.metric)
        assert values[-1] > 2 * values[0]
        assert graph.regularizer(frame) < 0.9 * graph.regularizer(frame, torch.eye(6))


def test_the_optimum_is_that_of_a_general_solver():
    random = np.random.default_rng(0)
    differences = random.normal(size=(2000, 6)) @ random.normal(size=(6, 6)) * 0.15
    variation = (differences[:, :3] ** 2).sum(axis=1)

    def cost(metric):
        return (variation * np.exp(-((differences @ metric) * differences).sum(axis=1))).sum()

    def feasible(numbers):
        root = numbers.reshape(6, 6) * np.kron(np.eye(2), np.ones((3, 3)))
        return FLOOR * np.eye(6) + root @ root.T * 6 * (1 - FLOOR) / (root**2).sum()

    best = minimize(lambda numbers: cost(feasible(numbers)), np.eye(6).ravel()).fun
    ours = fit_metric(torch.tensor(differences).float(), torch.tensor(variation).float())
    assert best * 0.9999 < cost(ours.numpy()) < best * 1.01 < cost(np.eye(6))


def test_weights_follow_the_formula():
    frame = graph.learn_metric(folded())
    points, normals, near = frame.points, frame.attrs["normals"], frame.graph.indices[7]
    signs = (normals[near] @ normals[7]).sign()[:, None]
    offsets = (points[near] - points[7]).float() / frame.graph.distances[7, -1]
    steps = torch.cat([offsets, 2 * (normals[near] * signs - normals[7])], dim=1)
    torch.testing.assert_close(
        frame.graph.weights[7], (-(steps @ frame.metric @ steps.T).diag()).exp()
    )


def test_an_attribute_cuts_the_edges_across_its_border():
    frame = graph.learn_metric(folded(), attrs=["intensity"])
    side = frame.attrs["intensity"]
    crossing = side[frame.graph.indices] != side[:, None]
    assert frame.metric.shape == (7, 7)
    assert frame.graph.weights[crossing].mean() < 0.2 * frame.graph.weights[~crossing].mean()
    with pytest.raises(sg.InputError, match=r"no attribute 'colors'.*intensity"):
        graph.learn_metric(frame, attrs=["colors"])


def test_units_and_place_do_not_matter():
    frame = folded()
    elsewhere = sg.Frame(frame.points * 1000 + torch.tensor([4e6, -5e6, 1e5]))
    metrics = [graph.learn_metric(one).metric for one in (frame, elsewhere)]
    torch.testing.assert_close(*metrics, rtol=0, atol=1e-4)


def test_a_warm_start_does_as_well_as_a_cold_one():
    warm = graph.learn_metric(folded(1), start=graph.learn_metric(folded(0)).metric)
    assert graph.regularizer(warm) < 1.01 * graph.regularizer(graph.learn_metric(folded(1)))
