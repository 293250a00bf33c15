"""An object's label, from all the answers along its track and from how it moves."""

from collections.abc import Sequence

import numpy as np
import torch

from streamgeo.core.obstacles import VEHICLES
from streamgeo.core.prediction import Prediction
from streamgeo.core.tensors import Array

# The labels of things that never move by themselves.
FIXTURES = ("pole", "bush or tree", "wall")
ROAD_USERS = (*VEHICLES, "person")
# Metres a second: a walk, past which a person is less likely than a cyclist; and a fast ride.
_WALK, _RIDE = 2.5, 13.0


def votes_of(answers: Sequence[Prediction]) -> Array:
    """Turn M answers into (M, C + 1) votes that sum to 1, of which the last are for unknown."""
    chances = torch.stack([answer.probabilities for answer in answers]).double().numpy()
    known = np.array([[0.3 if answer.label is None else 1.0] for answer in answers])
    return np.hstack([chances * known, 1 - known])


def weighed_by_motion(
    votes: Array, classes: Sequence[str], speeds: Array, moving: Array, resting: Array
) -> Array:
    """Weigh (M, C + 1) `votes` by (M,) `speeds`, and how sure it is that each moves or rests."""
    votes = votes.copy()
    for column, name in enumerate(classes):
        if name in FIXTURES:
            # It was misread, which says little about what it is instead.
            votes[:, -1] += 0.5 * moving * votes[:, column]
            votes[:, column] *= 1 - moving
        elif name in ("person", "cyclist"):
            # They do stand still, but far less often than the posts and shrubs that resemble them.
            too_fast = moving * (speeds / (_WALK if name == "person" else _RIDE) - 1).clip(0)
            votes[:, column] *= (1 - 0.7 * resting) / (1 + 200 * too_fast**2)
    votes[:, -1] *= 1 - 0.7 * moving
    return votes / (votes.sum(axis=1, keepdims=True) + 1e-12)


def predictions_of(
    votes: Array, classes: tuple[str, ...], novelties: Sequence[float | None]
) -> list[Prediction]:
    """Make answers of (M, C + 1) `votes`: unknown unless a class has over half."""
    known = votes[:, :-1] + 1e-12
    best = np.where(known.max(axis=1) > 0.5, known.argmax(axis=1), -1).tolist()
    chances = torch.from_numpy(known / known.sum(axis=1, keepdims=True)).float().unbind()
    names, rows = (*classes, None), zip(best, chances, novelties, strict=True)
    return [Prediction(names[n], row, classes, novelty) for n, row, novelty in rows]
