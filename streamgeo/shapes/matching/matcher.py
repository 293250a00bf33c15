"""Which point of one shape is which point of another pose of it."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from streamgeo.core import disk
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Shape
from streamgeo.core.progress import shown
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import as_tensor
from streamgeo.learning.fitting import fit
from streamgeo.learning.storage import Description, Saved, Weights
from streamgeo.shapes.matching.functional import SIZE, solve_map
from streamgeo.shapes.matching.refinement import MISFITS, Side, candidates
from streamgeo.shapes.matching.rigidity import locally_rigid_map
from streamgeo.shapes.surfaces.cleaning import NoSurfaceError
from streamgeo.shapes.surfaces.descriptors import WIDTHS, check_kinds
from streamgeo.shapes.surfaces.surface import SAMPLES, Surface, check_samples

SHIPPED = Path(__file__).with_name("matcher.safetensors")

_UNLEARNED = torch.tensor([[1e-3], [1e-4], [1e-2]], dtype=torch.float32, device="cpu")
_STEPS, _SHARPNESS = 600, 50
# A match is refused past this distortion, if one shape is this much more open than the other.
_MISFIT, _ONE_SIDED = 0.12, 0.15


class Matcher(Saved):
    """The weight of each descriptor in `match`: all equal, until `fit` learns them.

    Attributes:
        descriptors: The kinds that it uses, by default all of `DESCRIPTORS`.
        weights: (3, C) of each column in the functional map's equations.
        penalties: Of the logarithm of each misfit, in the choice among the refined maps.
    """

    kind = "matcher"

    def __init__(self, descriptors: Collection[str] | None = None) -> None:
        self.descriptors = check_kinds(descriptors)
        self.weights = _UNLEARNED.repeat(1, sum(WIDTHS[kind] for kind in self.descriptors))
        self.penalties = torch.ones(len(MISFITS) + len(self.descriptors))

    def fit(self, pairs: Iterable[tuple[Shape, Shape, Any]]) -> "Matcher":
        """Learn from (source, target, truth), where `truth` is what `match` should return."""
        unlearned = Matcher(self.descriptors)
        equations, choices = [], []
        for pair in shown(pairs, "Describing"):
            if not isinstance(pair, tuple | list) or len(pair) != 3:
                raise InputError("Give pairs as a list, in which each is (source, target, truth).")
            source, target, truth = pair
            first, second = (Side(Surface(x), self.descriptors) for x in (source, target))
            partners = _checked_truth(truth, first.surface, second.surface)
            true_map = first.surface.coefficients(second.vectors[partners, 1 : SIZE + 1])
            equations.append((first.terms, second.terms, true_map[1 : SIZE + 1]))
            found = candidates(first, second, unlearned.weights)
            places = second.vectors[:, :SIZE]
            wanted = places[partners[first.surface.landmarks]]
            misses = [first.masses @ (places[x.partners] - wanted).norm(dim=1) for x in found]
            choices.append((torch.stack([x.misfits for x in found]).log(), torch.stack(misses)))
        if not equations:
            raise InputError("pairs is empty. Give at least one (source, target, truth).")

        def map_loss(weights: Tensor, pair: int) -> Tensor:
            # The smoothed nuclear norm (Corman et al.) forgives a few directions that none can fit.
            first, second, true_map = equations[pair]
            gaps = torch.linalg.svdvals(solve_map(first, second, weights) - true_map)
            return (gaps.square() + 1e-4).sqrt().sum()

        def choice_loss(penalties: Tensor, _: int) -> Tensor:
            # The expected miss, if a candidate were drawn by its penalty.
            fractions = _SHARPNESS * penalties / penalties.sum()
            return torch.stack(
                [(-x @ fractions).softmax(dim=0) @ miss for x, miss in choices]
            ).mean()

        self.weights = _descend(map_loss, unlearned.weights, len(equations), decay=5.0)
        self.penalties = _descend(choice_loss, unlearned.penalties, len(choices), decay=0.05)
        return self

    def join(self, source: Side, target: Side) -> "Match":
        """Match two shapes that were prepared with this matcher's descriptors."""
        # Weights that were learned on other bodies can rule out the right map, so equal ones
        # propose half of the maps.
        equal = _UNLEARNED.expand_as(self.weights)
        others = [] if equal.equal(self.weights) else [equal]
        found = candidates(source, target, self.weights, *others)
        best = min(found, key=lambda one: float(one.misfits.log() @ self.penalties))
        first, second, distortion = source.surface, target.surface, float(best.misfits[0])
        # The normals of a closed surface cancel, and those of one side of it do not.
        openness = [float((x.masses @ x.normals).norm()) for x in (first, second)]
        if distortion > _MISFIT and abs(openness[0] - openness[1]) > _ONE_SIDED:
            name = "source" if openness[0] > openness[1] else "target"
            raise NoSurfaceError(
                f"The {name} is a partial scan, open on one side, and does not fit the other "
                "shape. Merge views until both show the same surface."
            )
        indices = locally_rigid_map(source, target, best.matrix)
        return Match(second.indices[indices][first.owners].to(first.device), distortion)

    def contents(self) -> tuple[Description, Weights]:
        weights = {"weights": self.weights, "penalties": self.penalties}
        return {"descriptors": self.descriptors}, weights

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        matcher = cls(description["descriptors"])
        for name in ("weights", "penalties"):
            if not (weights[name].isfinite() & (weights[name] >= 0)).all():
                raise ValueError(f"its {name} are not all positive")
            getattr(matcher, name).copy_(weights[name])
        return matcher


MatcherLike = Matcher | disk.PathLike | None


class Match(NamedTuple):
    """A point-to-point map between two shapes.

    Attributes:
        rows: (N,) int64 the target's index for each of the source's.
        distortion: The mean change of geodesic distances, over the square root of the area.
    """

    rows: Tensor
    distortion: float


@usual_defaults
class Template:
    """A target that is prepared once, for matching many sources to it."""

    def __init__(self, target: Shape, *, model: MatcherLike = None, samples: int = SAMPLES) -> None:
        self.model = Matcher.opened(SHIPPED if model is None else model)
        self.samples = check_samples(samples)
        self._side = Side(Surface(target, self.samples, "target"), self.model.descriptors)

    def match(self, source: Shape) -> Match:
        """Match `source` to the target."""
        surface = Surface(source, self.samples, "source")
        return self.model.join(Side(surface, self.model.descriptors), self._side)


def match(
    source: Shape, target: Shape, *, model: MatcherLike = None, samples: int = SAMPLES
) -> Tensor:
    """Find the index on `target` of the same place as each point of `source`, as (N,) int64.

    The two are poses of one body, or of like ones, in any position and at any scale. So
    `labels[match(source, target)]` carries the target's labels or colours to the source.

    Args:
        model: A `Matcher` or its path. By default one that learned from generated shapes.
        samples: A shape with more points is thinned to this many first.
    """
    return Template(target, model=model, samples=samples).match(source).rows


def _checked_truth(truth: Any, source: Surface, target: Surface) -> Tensor:
    """(n,) the partner of each point of the source's surface on the target's."""
    indices, count = as_tensor("truth", truth).cpu(), len(target.owners)
    is_whole = indices.shape == source.owners.shape and not indices.is_floating_point()
    if not is_whole or not 0 <= indices.long().min() <= indices.long().max() < count:
        raise InputError(
            f"truth must give each of the source's {len(source.owners)} points an index on the "
            f"target, from 0 to {count - 1}."
        )
    return target.owners[indices.long()[source.indices]]


def _descend(
    loss: Callable[[Tensor, int], Tensor], start: Tensor, count: int, *, decay: float
) -> Tensor:
    """Positive values near `start` that lower the mean of `loss(values, n)` for n under `count`."""
    logs = torch.zeros(start.shape, requires_grad=True)
    steps = min(_STEPS, 20 * count)
    order = numpy_generator(0).permutation(steps) % count
    fit(
        [torch.optim.Adam([logs], 0.06)],
        lambda step: loss(start * logs.exp(), order[step]) + decay * logs.square().mean(),
        steps,
    )
    return start * logs.detach().exp()
