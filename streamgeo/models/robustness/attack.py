"""The graph spectral domain attack (Hu, Liu and Hu, 2022), as a test of one's own classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from streamgeo import graph
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.graph import WeightedGraph
from streamgeo.core.seeds import torch_generator
from streamgeo.models.classifier.augmentation import resampled
from streamgeo.models.classifier.model import Classifier
from streamgeo.models.robustness.distortion import Distortion
from streamgeo.topology.pooling import geodesic_signature

# The paper's graph has ten neighbours, and counts the point itself.
_NEIGHBORS = 9
# Of the distortion in the loss. It starts high, so that the search comes from small changes.
_FIRST_WEIGHT, _STEERING = 5000.0, 1.2
# In logits. An answer that wins by less might be undone by rounding.
_MARGIN = 0.02


@dataclass(frozen=True, kw_only=True)
class Attack:
    """A search for the least change that alters an answer. Lengths are in radii of the cloud.

    Attributes:
        steps: Of Adam. More find smaller changes.
        rate: Adam's first step, which falls to zero.
        domain: "spectral" moves the graph Fourier coefficients, and "coordinates" the points.
        band: The part of the spectrum that may change, as fractions from the lowest frequency.
        bound: If given, no coefficient changes by more than this fraction of itself.
    """

    steps: int = 120
    rate: float = 0.003
    domain: str = "spectral"
    band: tuple[float, float] = (0.0, 1.0)
    bound: float | None = None

    def __post_init__(self) -> None:
        options.integer("steps", self.steps)
        options.positive("rate", self.rate)
        options.choice("domain", self.domain, ("spectral", "coordinates"))
        low, high = options.array("band", self.band, (2,)).tolist()
        if not 0 <= low < high <= 1:
            raise InputError(f"band must be two rising fractions from 0 to 1, not {self.band!r}.")
        if self.bound is not None:
            options.positive("bound", self.bound)
        if self.domain != "spectral" and (high - low < 1 or self.bound is not None):
            raise InputError('band and bound limit frequencies, so they need domain="spectral".')

    @torch.enable_grad()
    def run(
        self,
        model: Classifier,
        clouds: Sequence[Tensor],
        bases: Sequence[Tensor],
        truths: Tensor,
        targets: Tensor | None,
        retries: int = 2,
    ) -> list[Tensor]:
        """Find the least distorted success for each cloud, or else the last try.

        Args:
            clouds: (N, 3) each, as the model sees them but without repeats.
            bases: The `basis_of` each.
            truths: (B,) their class numbers.
            targets: (B,) the classes to reach; by default any other.
            retries: For the clouds not yet fooled, each with steps three times as long.
        """
        # Shorter clouds repeat their points, which then move together.
        sizes, points = [len(cloud) for cloud in clouds], model.preprocessing.points
        cycles = [torch.arange(points) % size for size in sizes]
        start = torch.stack([cloud[cycle] for cloud, cycle in zip(clouds, cycles, strict=True)])
        radii = torch.stack([radius_of(cloud) for cloud in clouds]).view(-1, 1, 1)
        vectors, limits = start.new_zeros(len(clouds), points, points), torch.zeros_like(start)
        for n, (cloud, basis) in enumerate(zip(clouds, bases, strict=True)):
            if self.domain == "coordinates":
                basis = torch.eye(len(cloud), device=cloud.device)
            vectors[n, :, : len(cloud)], band = basis[cycles[n]], band_slice(self.band, len(cloud))
            allowed = self.bound * (basis.T @ cloud / radii[n]).abs()[band] if self.bound else 1e9
            limits[n, band] = allowed
        distortion = Distortion(start / radii)

        best, least = start.clone(), start.new_full((len(clouds),), torch.inf)
        weights = torch.full_like(least, _FIRST_WEIGHT)
        change = 1e-3 * torch.randn(start.shape, generator=torch_generator(0))
        change = change.to(start.device).requires_grad_()
        optimizer = torch.optim.Adam([change])
        for step in range(self.steps):
            change.data.clamp_(-limits, limits)
            shifts = vectors @ change
            moved = start + radii * shifts
            errors, won = errors_of(model, logits_of(model, moved, sizes), truths, targets)
            lengths = shifts.detach().norm(dim=(1, 2))
            better = won & (lengths < least)
            least = torch.where(better, lengths, least)
            best = torch.where((better | least.isinf())[:, None, None], moved.detach(), best)
            # The paper restarts ten times to search for this weight. Here it is steered on the way.
            weights = (weights * torch.where(won, _STEERING, 1 / _STEERING)).clamp(1e-2, 1e7)
            loss = (errors + weights * distortion(shifts)).sum()
            change.grad = torch.autograd.grad(loss, change)[0].nan_to_num_(0.0, 0.0, 0.0)
            optimizer.param_groups[0]["lr"] = self.rate * (1 - step / self.steps)
            optimizer.step()

        results = [cloud[:size] for cloud, size in zip(best, sizes, strict=True)]
        if retries and (left := least.isinf().nonzero()[:, 0].tolist()):
            again = replace(self, rate=3 * self.rate).run(
                model,
                [clouds[n] for n in left],
                [bases[n] for n in left],
                truths[left],
                None if targets is None else targets[left],
                retries - 1,
            )
            for n, cloud in zip(left, again, strict=True):
                results[n] = cloud
        return results


def basis_of(cloud: Tensor) -> Tensor:
    """Compute (N, N) eigenvectors, lowest first, of D - A on the unweighted k-NN graph."""
    near = graph.knn_graph(cloud, _NEIGHBORS)
    own = torch.arange(len(cloud), device=cloud.device)[:, None, None]
    # A Laplacian averages an edge's two directions, so one that has only one counts double.
    weights = 2.0 - (near.indices[near.indices] == own).any(dim=2).float()
    union = WeightedGraph(near.indices, near.distances, weights)
    return graph.fourier_basis(union, len(cloud)).vectors.float()


def radius_of(cloud: Tensor) -> Tensor:
    """Measure the greatest distance of (N, 3) points from their mean."""
    return (cloud - cloud.mean(dim=0)).norm(dim=1).max()


def band_slice(band: tuple[float, float], count: int) -> slice:
    """Convert a `band`, in fractions of the spectrum, to a slice of `count` frequencies."""
    return slice(round(band[0] * count), round(band[1] * count))


def logits_of(model: Classifier, clouds: Tensor, sizes: list[int]) -> Tensor:
    """Compute (B, C) logits of (B, P, 3) `clouds`, each preprocessed afresh as a frame."""
    settings = model.preprocessing
    signatures = clouds.new_zeros(len(clouds), settings.side_length)
    if settings.signature:
        frames = (Frame(cloud[:size]) for cloud, size in zip(clouds, sizes, strict=True))
        found = [geodesic_signature(frame, settings.signature_version) for frame in frames]
        signatures[:, : settings.signature_length] = torch.stack(found)
    logits = model.logits(resampled(clouds, clouds.shape[1]), signatures)
    if not logits.requires_grad:
        raise InputError(
            "No gradient leads from the module's logits to its points, so the search has nothing "
            "to follow. Take no_grad, detach and NumPy out of its forward."
        )
    return logits


def errors_of(
    model: Classifier, logits: Tensor, truths: Tensor, targets: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Compute the (B,) cross-entropy to a wrong class, and whether that class is predicted."""
    if targets is None:
        known = logits[:, : len(model.classes) or None].detach()
        targets = known.scatter(1, truths[:, None], -torch.inf).argmax(dim=1)
    lowered = logits.detach() - _MARGIN * torch.eye(logits.shape[1]).to(logits)[targets]
    confidences, answers = lowered.softmax(dim=1).max(dim=1)
    won = (answers == targets) & (confidences > model.min_confidence)
    return cross_entropy(logits, targets, reduction="none"), won
