import numpy as np
import pytest
import reactivex
import torch
from scipy.optimize import minimize

import streamgeo as sg
from streamgeo import graph, ops
from streamgeo.graph.gershgorin import fit_signed_metric
from streamgeo.graph.metric import FLOOR, SOLVERS, fit_metric
from tests.clouds import AWKWARD, awkward, noisy, sheet

BLOCKS = slice(0, 3), slice(3, 6), slice(6, None)


def cost(metric, differences, variation):
    return (variation * np.exp(-(differences @ metric * differences).sum(axis=1))).sum()


def convex_optimum(differences, variation):
    """SLSQP on the blocks' entries, adding the linear cut v' M v >= FLOOR wherever that fails."""
    size = differences.shape[1]
    i, j = np.nonzero(np.triu(np.equal.outer(*[np.minimum(np.arange(size) // 3, 2)] * 2)))

    def products(vectors):
        return vectors[:, i] * vectors[:, j] * np.where(i == j, 1, 2)

    def objective(entries):
        terms = variation / variation.mean() * np.exp(-edges @ entries)
        return terms.mean(), -terms @ edges / len(terms)

    edges, cuts, entries = products(differences), np.eye(size), np.eye(size)[i, j]
    limits = [
        {"type": "eq", "fun": lambda x: x[i == j].sum() - size},
        {"type": "ineq", "fun": lambda x: products(cuts) @ x - FLOOR},
    ]
    for _ in range(100):
        entries = minimize(objective, entries, jac=True, constraints=limits, tol=1e-10).x
        metric = np.zeros((size, size))
        metric[i, j] = metric[j, i] = entries
        values, vectors = np.linalg.eigh(metric)
        if values[0] > FLOOR - 1e-4:
            return metric
        cuts = np.vstack([cuts, vectors.T[values < FLOOR]])
    raise AssertionError("The reference solver did not converge.")


def is_balanced(metric):
    """Some two-colouring makes entries negative within a colour and positive across."""
    signs = 1 - 2 * (np.arange(2 ** len(metric))[:, None] >> np.arange(len(metric)) & 1)
    return (np.triu(signs[:, :, None] * signs[:, None] * metric, 1) < 1e-6).all(axis=(1, 2)).any()


@pytest.mark.parametrize("seed", range(5))
def test_both_solvers_against_a_general_convex_one(device, seed):
    random, size = np.random.default_rng(seed), 6 + seed
    differences = random.normal(size=(2000, size)) @ random.normal(size=(size, size)) * 0.15
    problem = differences, (differences[:, :3] ** 2).sum(axis=1)
    given = [torch.tensor(values, dtype=torch.float32, device=device) for values in problem]
    signed = fit_signed_metric(*given, None, BLOCKS, FLOOR).cpu().numpy()
    best, plain = cost(convex_optimum(*problem), *problem), cost(np.eye(size), *problem)
    assert 0.999 < cost(fit_metric(*given).cpu().numpy(), *problem) / best < 1.01
    # Keeping to balanced metrics costs some of what there is to gain.
    assert -0.01 < (cost(signed, *problem) - best) / (plain - best) < 0.35
    assert is_balanced(signed)


@pytest.mark.parametrize("normal", [(1, 1, 1), (1, -2, 0.5), (0, 1, -1)])
def test_alignment_reaches_an_optimum_that_is_balanced(normal):
    random, normal = np.random.default_rng(0), normal / np.linalg.norm(normal)
    differences = random.normal(size=(2000, 6)) * (0.5, 0.4, 0.6, 0.05, 0.05, 0.05)
    differences[:, :3] -= 0.9 * np.outer(differences[:, :3] @ normal, normal)
    problem = differences, (differences[:, :3] ** 2).sum(axis=1)
    signed = fit_signed_metric(*map(torch.tensor, problem), None, BLOCKS, FLOOR).numpy()
    assert cost(signed, *problem) == pytest.approx(cost(convex_optimum(*problem), *problem), 2e-3)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", [*AWKWARD, 0, 1, 5])
def test_any_cloud_and_signal_give_a_valid_metric(device, name, solver):
    frame = sg.Frame(awkward(name) if isinstance(name, str) else awkward("blob")[:name]).to(device)
    for signal in (None, frame.points[:, 0], torch.full((len(frame),), torch.nan)):
        metric = graph.learn_metric(frame, signal=signal, solver=solver).metric
        assert torch.linalg.eigvalsh(metric).min() > 0.99 * FLOOR
        assert metric.trace().item() == pytest.approx(6, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tenth_of_a_signal_shows_which_feature_explains_it(device, solver):
    useful, useless = noisy(np.zeros((2, 3600)), 1)
    seen = np.where(np.random.default_rng(1).random(3600) < 0.1, useful > 0, np.nan)
    frame = sg.Frame(sheet(60), {"useless": useless, "useful": useful, "seen": seen}).to(device)
    learning = ops.learn_metric(attrs=["useless", "useful"], signal="seen", solver=solver)
    for result in sg.iterate(reactivex.of(frame, frame).pipe(learning)):
        assert result.metric.diag().argmax() == 7
        whole = [graph.regularizer(result, m, signal=useful > 0) for m in (None, torch.eye(8))]
        assert whole[0] < 0.8 * whole[1]


def test_the_regularizer_is_the_laplacians_quadratic_form(device):
    frame = sg.Frame(sheet(20)).to(device)
    signal = torch.tensor(noisy(np.zeros((400, 2)), 1), device=device)
    for weighed in (frame, graph.learn_metric(frame)):
        expected = float((signal * (graph.Laplacian(weighed) @ signal)).sum())
        assert graph.regularizer(weighed, signal=signal) == pytest.approx(expected, rel=1e-5)


def test_bad_options_are_named():
    with pytest.raises(sg.InputError, match="gershgorin"):
        ops.learn_metric(solver="newton")
    with pytest.raises(sg.InputError, match="25 rows"):
        graph.learn_metric(sg.Frame(sheet(5)), signal=[1, 2])
