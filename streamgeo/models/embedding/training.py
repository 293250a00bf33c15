"""Training an embedding on trajectories."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.seeds import check_seed, seeded, torch_generator
from streamgeo.learning.fitting import check_limits, fit
from streamgeo.learning.muon import optimizers_for
from streamgeo.learning.preparation import Witness
from streamgeo.models.embedding.model import OBJECTIVES, Embedding
from streamgeo.models.embedding.places import SIGNATURES
from streamgeo.models.embedding.transitions import Transitions

_RATE, _PAIRS = 4e-3, 512
# Of the penalty in Wu's loss. A function whose eigenvalue is over twice this would vanish.
_PENALTY = 1.0
_FIRST_BARRIER, _BARRIER_RATE, _DUAL_RATE = 1.0, 0.01, 0.04
# Functions learned beyond those wanted, since the last are the slowest to part from the next.
_SPARE = 3
_JITTER = 1.5
_MIN_MEASURED = 2**15


def train_embedding(
    trajectories: Any,
    *,
    dimensions: int = 8,
    objective: str = "allo",
    signature: str = "ranges",
    discount: float = 0.9,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> Embedding:
    """Learn the lowest eigenfunctions of the Laplacian of the moves along `trajectories`.

    Args:
        trajectories: One or several, each frames in order (a recording, say) or (T, F) states.
        dimensions: How many, after the constant one.
        objective: "allo" (Gomez, Bowling and Machado) gives the eigenfunctions themselves, and
            "drawing" (Wu, Tucker and Nachum) some rotation of them.
        signature: The state of a frame: "ranges", or its "persistence" signature.
        discount: Pairs n steps apart are drawn with odds discount^n.
        steps: Batches of pairs; by default 2,000.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
    """
    dimensions = options.integer("dimensions", dimensions, most=64)
    options.choice("objective", objective, OBJECTIVES)
    discount = options.number("discount", discount, least=0, most=0.999)
    steps, limit = check_limits(steps, seconds)
    seed = check_seed(seed)
    describe = SIGNATURES[options.choice("signature", signature, ("ranges", "persistence"))]
    witness = Witness()
    moves = Transitions(trajectories, lambda frame: describe(witness(frame)))
    if len(moves.states) <= dimensions or len(moves.starts) < 4 * dimensions:
        raise InputError(
            f"The trajectories are too short to learn {dimensions} dimensions from: that needs "
            f"{4 * dimensions} moves and {dimensions + 1} different states, and they have "
            f"{len(moves.starts)} and {len(moves.states)}. Give longer ones, or lower dimensions."
        )
    outputs = min(dimensions + _SPARE * (objective == "allo"), len(moves.states) - 1)
    with seeded(seed):
        sizes = moves.states.shape[1], dimensions, outputs
        model = Embedding(*sizes, objective, signature if moves.of_frames else None)
    model.chain = witness.chain
    spread, model.centre = torch.std_mean(moves.states, dim=0)
    # A signature's entries share a unit, and the rare ones must not be blown up.
    spread = spread.square().sum().sqrt().expand_as(spread) / 4 if moves.of_frames else spread / 3
    model.scale = spread.where(spread > 1e-9 * model.centre.abs(), 1.0)
    inputs, generator = model.standardized(moves.states), torch_generator(seed)

    def values_at(times: Tensor, discount: float) -> Tensor:
        """Give (2, B, n) outputs at `times` and some steps later."""
        # Where states recur, the network sees each once however large the batch.
        indices, places = moves.pairs(times, discount, generator).unique(return_inverse=True)
        seen = inputs[indices]
        if moves.of_frames:
            # Another pass sees a place a little differently, as it differs from its neighbours.
            here, there = inputs[moves.pairs(moves.drawn(len(indices), generator), 0.0, generator)]
            seen = seen + _JITTER * torch.randn(len(indices), 1, generator=generator) * (
                there - here
            )
        return model.outputs(seen).index_select(0, places.flatten()).view(2, len(times), -1)

    optimizers = optimizers_for(model, _RATE)
    penalty = _allo(outputs + 1, optimizers) if objective == "allo" else _drawing
    pairs = _PAIRS * (8 if len(inputs) <= _PAIRS else 1)

    def loss(_: int) -> Tensor:
        values = values_at(moves.drawn(pairs, generator), discount)
        # Two halves that are independent, so that the product of their errors has no bias.
        halves = values.view(2, 2, pairs // 2, -1).transpose(0, 1).flatten(1, 2)
        return (values[0] - values[1]).square().sum() / (2 * pairs) + penalty(halves)

    fit(optimizers, loss, steps or 2000, seconds=limit, clip=5.0)
    with torch.no_grad():
        # Every move once, or many times if there are few.
        times = moves.starts.repeat(1 + _MIN_MEASURED // len(moves.starts))
        # Single steps measure best, but between frames they show little except the noise.
        reach = discount if moves.of_frames else 0.0
        _settle(model, (values_at(part, reach) for part in times.split(_MIN_MEASURED)))
    return model.requires_grad_(False)


def _drawing(halves: Tensor) -> Tensor:
    """Wu's penalty on (2, B, n) values that are not orthonormal."""
    errors = halves.mT @ halves / halves.shape[1] - torch.eye(halves.shape[2])
    return _PENALTY * (errors[0] * errors[1]).sum()


def _allo(count: int, optimizers: list[torch.optim.Optimizer]) -> Callable[[Tensor], Tensor]:
    """The augmented Lagrangian's terms. The ascent of their weights is added to `optimizers`."""
    duals = torch.zeros(count, count, requires_grad=True)
    barrier = torch.tensor(_FIRST_BARRIER, requires_grad=True)
    groups = [{"params": [duals], "lr": _DUAL_RATE}, {"params": [barrier], "lr": _BARRIER_RATE}]
    optimizers.append(torch.optim.SGD(groups, maximize=True))

    def penalty(halves: Tensor) -> Tensor:
        # Each function gives way to those before it and not to later ones, which orders them.
        errors = (halves.mT @ halves.detach() / halves.shape[1] - torch.eye(count)).tril()
        return (duals * errors.mean(dim=0)).sum() + barrier * (errors[0] * errors[1]).sum()

    return penalty


def _settle(model: Embedding, batches: Iterable[Tensor]) -> None:
    """Measure the functions on many pairs, and after ALLO undo what mixing is left among them."""
    gram, energy = torch.zeros(2, len(model.mixing), len(model.mixing), dtype=torch.float64)
    for first, second in (batch.double() for batch in batches):
        gram += first.T @ first + second.T @ second
        energy += (first - second).T @ (first - second)
    # The first function is 1, so the sum of its squares is the count.
    gram, energy = gram / gram[0, 0], energy / gram[0, 0]
    wanted = len(model.eigenvalues) + 1
    model.converged = bool((torch.linalg.eigvalsh(gram[:wanted, :wanted]) - 1).abs().max() < 0.6)
    weights, axes = torch.linalg.eigh(gram)
    mixing = model.mixing.double()
    if model.objective == "allo" and weights[0] > 1e-9:
        # Rayleigh-Ritz. Close eigenvalues would take gradient descent very long to tell apart.
        whitening = axes * weights.rsqrt()
        turn = torch.linalg.eigh(whitening.T @ energy @ whitening).eigenvectors
        mixing = whitening @ turn @ mixing
    model.mixing = mixing.float()
    changes, squares = ((mixing.T @ form @ mixing).diag() for form in (energy, gram))
    model.eigenvalues = (changes / squares).float()
