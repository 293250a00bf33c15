import numpy as np
import pytest
import reactivex
import torch
from scipy.linalg import subspace_angles

import streamgeo as sg
from streamgeo import models, ops, sim
from streamgeo.models.embedding.places import range_signature
from streamgeo.models.embedding.transitions import Transitions

# On a corridor of 12 cells with reflecting ends, the eigenvectors are cosines.
CELLS = np.arange(12.0)[:, None]
MODES = np.cos(np.pi * (CELLS + 0.5) / 12 * np.arange(1, 4))


def corridor_walks(count=3000):
    rng = np.random.default_rng(0)
    unfolded = (rng.integers(24, size=(count, 1)) + rng.choice([-1, 1], (count, 20)).cumsum(1)) % 24
    return np.minimum(unfolded, 23 - unfolded)[..., None]


@pytest.fixture(scope="module")
def corridor():
    return models.train_embedding(corridor_walks(), dimensions=3, steps=400)


def test_allo_gives_the_eigenvectors_and_eigenvalues(corridor):
    cosines = torch.cosine_similarity(corridor.functions(CELLS), torch.tensor(MODES), dim=0)
    assert corridor.converged and cosines.abs().min() > 0.99
    expected = 1 - np.cos(np.pi * np.arange(1, 4) / 12)
    np.testing.assert_allclose(corridor.eigenvalues, expected, rtol=0.15)
    assert ((corridor(CELLS) - corridor(CELLS[0])).norm(dim=1).diff() > -0.1).all()


def test_graph_drawing_gives_their_span():
    model = models.train_embedding(corridor_walks(), dimensions=3, objective="drawing", steps=200)
    assert model.converged and subspace_angles(model(CELLS), MODES).max() < 0.2


def test_a_run_that_is_too_short_says_so():
    assert not models.train_embedding(corridor_walks(50), dimensions=3, steps=1).converged


def test_pairs_stay_in_their_trajectory_and_lags_are_geometric():
    moves = Transitions([np.arange(1000)[:, None], [[-2], [-1]], [[5000]]], range_signature)
    chance = torch.Generator().manual_seed(0)
    first, second = moves.states[moves.pairs(moves.starts.repeat(20), 0.75, chance), 0]
    assert (second[first < 0] == -1).all() and (second > first).all() and second.max() == 999
    assert (second - first).mean() == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("form", [np.array, torch.tensor, lambda x: x.tolist(), iter, list])
def test_one_trajectory_or_several_in_any_container(form):
    walks = np.arange(24.0).reshape(2, 6, 2)
    assert len(Transitions(form(walks), range_signature).starts) == 10
    assert len(Transitions(form(walks[0]), range_signature).starts) == 5


def test_a_maze_has_walls_and_walks_keep_to_them():
    maze = sim.Maze("four rooms")
    walks = maze.walks(200, 30)
    assert len(maze.cells) == 104 and maze.free[tuple(walks.T)].all()
    assert np.abs(np.diff(walks, axis=1)).sum(axis=2).max() == 1


def test_places_are_recognised_on_another_lap(tmp_path, device):
    first, second = list(sim.drive(80)), list(sim.drive(20, lap=1))
    model = models.train_embedding(iter(first), steps=150)
    model.save(tmp_path / "route")
    frames = reactivex.of(*(frame.to(device) for frame in second), sg.Frame([]))
    *found, empty = [
        f.info["embedding"] for f in sg.iterate(frames.pipe(ops.embed(tmp_path / "route")))
    ]
    assert empty is None and found[0] == pytest.approx(model(second[0]).tolist(), abs=1e-3)
    nearest = torch.cdist(torch.tensor(found), torch.stack([model(f) for f in first])).argmin(dim=1)
    there, here = (np.array([frame.info["position"] for frame in lap]) for lap in (first, second))
    assert (np.linalg.norm(there[nearest] - here, axis=1) < 6).mean() >= 0.6


def test_the_signature_ignores_heading_and_map_coordinates():
    frame = next(sim.drive(1))
    pose = sim.look_at((5e5, 4e6, 0), (5e5 + 1, 4e6 + 2, 0))
    moved = range_signature(sg.geometry.transform(frame, pose))
    torch.testing.assert_close(moved, range_signature(frame), atol=2e-3, rtol=0)


def test_a_frames_own_signature_can_be_the_state():
    frames = [sg.Frame([[0, 0, 0]]).replace(signature=torch.tensor([t, 1.0])) for t in range(40)]
    model = models.train_embedding(frames, dimensions=1, signature="persistence", steps=60)
    assert abs(np.corrcoef([float(model(frame)) for frame in frames], range(40))[0, 1]) > 0.95


@pytest.mark.parametrize(
    ("trajectories", "message"),
    [
        ([], "too short"),
        (np.zeros((50, 1, 2)), "too short.*none has two"),
        (np.arange(10)[:, None], "too short.*32 moves"),
        (np.zeros((100, 2)), "9 different states"),
        ([np.zeros((5, 2)), np.zeros((5, 3))], "same length"),
        (np.full((50, 2), np.nan), "NaN"),
        (np.arange(100), r"\(T, F\)"),
        ("drive.zarr", "sg.Recording"),
    ],
)
def test_bad_trajectories_are_named(trajectories, message):
    with pytest.raises(sg.InputError, match=message):
        models.train_embedding(trajectories)


def test_the_wrong_states_or_model_are_named(corridor):
    with pytest.raises(sg.InputError, match="length 1"):
        corridor(np.zeros((4, 2)))
    with pytest.raises(sg.InputError, match="trained on arrays"):
        ops.embed(corridor)
    with pytest.raises(sg.InputError, match="Classifier"):
        ops.embed("scenes")
