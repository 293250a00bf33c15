"""Universal spectral perturbations (Rampini and others, 2021), to test one's own classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.learning.fitting import fit
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.robustness.attack import errors_of, logits_of, radius_of
from streamgeo.shapes.inverse.derivatives import Eigenvalues
from streamgeo.shapes.inverse.descent import descend

# Of the classifier's loss beside the spectra's, and how it is steered for each cloud on the way.
_FIRST_WEIGHT, _STEERING = 1e-4, 1.1
_RATE, _CARRYING_STEPS = 0.004, 20
# Of the squared distance that points move, in radii.
_DISPLACEMENT_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class Universal:
    """A search for one change of spectrum that alters the answers for several clouds.

    Attributes:
        fitted: How many clouds it is fitted on.
        values: How many eigenvalues after the 0 it changes.
        basis: A cloud moves by sums of this many of its own lowest eigenvectors, so smoothly.
        steps: Of Adam.
    """

    fitted: int = 5
    values: int = 60
    basis: int = 20
    steps: int = 200

    def __post_init__(self) -> None:
        vars(self).update(
            fitted=options.integer("fitted", self.fitted),
            values=options.integer("values", self.values, most=200),
            basis=options.integer("basis", self.basis, most=200),
            steps=options.integer("steps", self.steps),
        )

    def fit(
        self, model: Classifier, clouds: Sequence[Tensor], truths: Tensor
    ) -> tuple[Tensor, list[tuple[Tensor, float]]]:
        """Find the change; also return each (N, 3) cloud deformed, with its mean relative error.

        Of all steps it keeps the one that fools the most, and of those the one that agrees best.
        """
        spectra, bases = zip(*map(self._modes, clouds), strict=True)
        before = torch.stack([torch.tensor(each.values[1 : self.values + 1]) for each in spectra])
        # A cloud in several pieces has further zeros, which no fraction changes.
        live, sizes = (before > 0).double(), [len(cloud) for cloud in clouds]
        radii = [radius_of(cloud) for cloud in clouds]
        amounts = torch.zeros(len(clouds), self.basis + 3, 3, requires_grad=True)
        weights, cycle = (
            torch.full((len(clouds),), _FIRST_WEIGHT),
            torch.arange(model.preprocessing.points),
        )
        found: list[Any] = []

        def loss(_: int) -> Tensor:
            parts = zip(clouds, radii, bases, amounts, strict=True)
            moved = [
                cloud + radius * (basis @ amount).to(cloud)
                for cloud, radius, basis, amount in parts
            ]
            after = torch.stack([of(cloud.cpu()) for of, cloud in zip(spectra, moved, strict=True)])
            ratios = after[:, 1 : self.values + 1] / before.where(before > 0, 1) - 1
            # Whatever the clouds do, the best common change is the mean of theirs.
            change = (live * ratios).sum(dim=0) / live.sum(dim=0).clamp(min=1)
            gaps = live * (ratios - change)
            batch = torch.stack([cloud[cycle % len(cloud)] for cloud in moved])
            errors, won = errors_of(
                model, logits_of(model, batch, sizes), truths.to(batch.device), None
            )
            weights.mul_(torch.where(won.cpu(), 1 / _STEERING, _STEERING)).clamp_(1e-6, 10)
            misses = (gaps / (1 + change)).detach().abs().mean(dim=1)
            rank = -int(won.sum()), float(misses.mean())
            if not found or rank < found[0]:
                results = [cloud.detach() for cloud in moved]
                found[:] = rank, change.detach(), list(zip(results, misses.tolist(), strict=True))
            restraint = _DISPLACEMENT_WEIGHT * amounts.square().sum()
            return gaps.square().mean(dim=1).sum() + weights @ errors.cpu() + restraint

        fit([torch.optim.Adam([amounts], _RATE)], loss, self.steps)
        return found[1], found[2]

    def carry(self, cloud: Tensor, change: Tensor) -> tuple[Tensor, float]:
        """Deform an (N, 3) cloud to the `change`; also return the mean relative error left."""
        spectrum, basis = self._modes(cloud)
        target = spectrum.values[: self.values + 1].copy()
        target[1:] *= 1 + change.numpy()
        target.sort()
        modes = basis.double().numpy()
        points, error, _ = descend(
            Frame(cloud.cpu()),
            target,
            lambda _, gradients: modes @ (modes.T @ gradients.reshape(len(modes), -1)),
            steps=_CARRYING_STEPS,
            tolerance=0.1 * float(change.abs().mean()),
        )
        return torch.from_numpy(points).to(cloud), error

    def _modes(self, cloud: Tensor) -> tuple[Eigenvalues, Tensor]:
        """The cloud's eigenvalues, and (N, basis + 3) smooth functions on it, of RMS about 1."""
        count = max(self.values, self.basis) + 1
        if len(cloud) < 2 * count:
            raise InputError(
                f"The model sees {len(cloud)} points of a frame, too few for {count - 1} "
                f"eigenvalues. Give Universal values and basis under {len(cloud) // 2}."
            )
        spectrum = Eigenvalues(cloud.cpu(), count, tolerance=1e-3)
        vectors = spectrum.vectors[:, 1 : self.basis + 1] * spectrum.masses.sum() ** 0.5
        # With the coordinates themselves, plain stretching is exact.
        linear = (cloud - cloud.mean(dim=0)) / cloud.var(dim=0).mean().sqrt()
        return spectrum, torch.cat([torch.from_numpy(vectors).float(), linear.cpu()], dim=1)
