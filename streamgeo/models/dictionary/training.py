"""Training a dictionary."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Generator, Tensor

from streamgeo.core import disk, options
from streamgeo.core.mesh import Shape
from streamgeo.core.seeds import check_seed, seeded, torch_generator
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.learning.checkpoints import Checkpoint
from streamgeo.learning.fitting import check_limits, fit, refresh_batch_norms
from streamgeo.learning.muon import optimizers_for
from streamgeo.learning.preparation import Witness
from streamgeo.models.classifier.augmentation import Augmentation
from streamgeo.models.dictionary.model import MODES, Dictionary
from streamgeo.models.dictionary.network import MAX_ATOMS, POINTS, AtomNetwork, activated
from streamgeo.models.dictionary.probes import Probes, gather
from streamgeo.models.dictionary.twins import twin_groups
from streamgeo.models.dictionary.weights import best_weights

_BATCH, RATE = 8, 8e-3
# Random unions of a shape's functions that are fitted at each step.
_UNIONS = 8
# The penalty starts below zero and grows over so many steps. So all atoms stay alive until small
# parts have found one.
_RAMP = 400

Cost = Callable[[Tensor, Tensor, Generator, int], Tensor]
"""From (B, POINTS, K) logits, the (B, POINTS, M) functions there, and the step, to a loss."""


def train_dictionary(
    shapes: Iterable[Shape],
    functions: Iterable[Any],
    *,
    mode: str = "parts",
    atoms: int | None = None,
    penalty: float | None = None,
    aligned: bool = False,
    steps: int | None = None,
    seconds: float | None = None,
    checkpoint: disk.PathLike | None = None,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Dictionary:
    """Train a model for `ops.segment` or `ops.keypoints`, from marks that need not agree.

    Args:
        shapes: Frames of N points, or meshes of N faces. Read once.
        functions: For each shape, in the mode "parts": (N,) integer part numbers, negative for
            none, or (N,) or (N, M) values from 0 to 1. In the mode "keypoints": (M, 3) places in
            any order; rows of NaN are skipped.
        atoms: The most that there may be, before twins are merged. By default half as many again
            as any shape has functions, and at least 10.
        penalty: Weight of the l2,1 norm, which drives spare atoms to zero.
        aligned: Whether all shapes face one way, in use too. If not, any heading is learned.
        steps: Batches of 8 shapes; by default 1,000.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
        checkpoint: A file for the run's state. The same call resumes from it.
    """
    mode = options.choice("mode", mode, MODES)
    aligned = options.flag("aligned", aligned)
    penalty = 0.04 * (mode == "parts") if penalty is None else penalty
    penalty = options.number("penalty", penalty, least=0)
    steps, limit = check_limits(steps, seconds)
    steps = steps or 1000
    if atoms is not None:
        atoms = options.integer("atoms", atoms, least=2, most=MAX_ATOMS)
    seed, device = check_seed(seed), resolve_device(device)
    witness = Witness()
    probes = gather(witness.each(shapes), functions, mode)
    if atoms is None:
        atoms = min(max(10, 3 * probes.functions.shape[2] // 2), MAX_ATOMS)
    with seeded(seed):
        network = AtomNetwork(atoms=atoms).to(device)

    def cost(logits: Tensor, functions: Tensor, generator: Generator, step: int) -> Tensor:
        weight = penalty * min(1.5 * step / _RAMP - 0.5, 1)
        return span_loss(activated(logits, mode), _unions(functions, mode, generator), weight)

    run = (*probes, mode, atoms, penalty, aligned, steps, limit, seed)
    saved = None if checkpoint is None else Checkpoint(checkpoint, network, *run)
    loss = batch_loss(network, probes, cost, aligned=aligned, seed=seed)
    taken = fit(optimizers_for(network, RATE), loss, steps, seconds=limit, checkpoint=saved)
    refresh_batch_norms(network, loss, taken)
    groups = twin_groups(network.eval(), probes, mode)
    report = {"steps": taken, "trained_on": len(probes.clouds)}
    model = Dictionary(network.cpu(), mode, groups, report)
    model.chain = witness.chain
    return model


def span_loss(atoms: Tensor, functions: Tensor, penalty: float) -> Tensor:
    """Measure how far (B, N, F) `functions` lie from the span of (B, N, K) `atoms`, plus a norm.

    The weights are held fixed, which leaves the gradient of the minimum as it is. Both terms are
    relative to the atoms' mean sum, so that neither depends on N.
    """
    unit = atoms.detach().sum(dim=2).mean()
    misses = (atoms @ best_weights(atoms, functions) - functions) / unit
    norms = (atoms.square().mean(dim=1) + 1e-12).sqrt() / unit
    return misses.square().mean() + penalty * norms.sum(dim=1).mean()


def batch_loss(
    network: AtomNetwork, probes: Probes, cost: Cost, *, aligned: bool, seed: int
) -> Callable[[int], Tensor]:
    """Make a loss for `fit`: the `cost` on a batch of freshly augmented and sampled shapes."""
    device, (count, size, _) = next(network.parameters()).device, probes.clouds.shape
    numbers = torch.arange(_BATCH, dtype=torch.int32).repeat_interleave(size)
    # A mirror would swap left and right.
    augmentation = Augmentation(mirror=False)

    def loss(step: int) -> Tensor:
        generator = torch_generator(seed, step)
        picks = torch.randint(count, (_BATCH, 1), generator=generator)
        order = torch.randperm(size, generator=generator)
        maps = augmentation.maps(_BATCH, generator, turn=0 if aligned else 2)[0]
        points = (probes.clouds[picks, order] @ maps).flatten(0, 1)
        indices = grouped_farthest_points(points, numbers, _BATCH, POINTS, size)[0]
        functions = probes.functions[picks, order[indices % size]]
        return cost(network(points[indices].to(device)), functions.to(device), generator, step)

    return loss


def _unions(functions: Tensor, mode: str, generator: Generator) -> Tensor:
    """(B, N, _UNIONS) sums of random subsets of (B, N, M) `functions`."""
    chosen = torch.rand(len(functions), functions.shape[2], _UNIONS, generator=generator) < 0.5
    if mode == "keypoints":
        functions = functions / (functions.sum(dim=1, keepdim=True) + 1e-20)
    return (functions @ chosen.to(functions)).clamp(max=1)
