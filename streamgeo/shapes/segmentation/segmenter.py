"""Labelling a shape's parts: a classifier on each point's descriptors, then a graph cut."""

from collections.abc import Collection, Iterable
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.core.seeds import check_seed, seeded
from streamgeo.graph.cuts import expand_labels
from streamgeo.learning.fitting import fit
from streamgeo.learning.layers import perceptron
from streamgeo.learning.preparation import Prepared, Witness
from streamgeo.learning.storage import Description, Saved, Weights, assembled
from streamgeo.shapes.segmentation.examples import Example, examples_of
from streamgeo.shapes.surfaces.cleaning import NoSurfaceError
from streamgeo.shapes.surfaces.descriptors import WIDTHS, check_kinds, describe, standardized
from streamgeo.shapes.surfaces.surface import SAMPLES, Surface, check_samples

_BATCH = 256


class Segmenter(Saved, Prepared):
    """Learns the parts of one kind of shape from a few labelled ones.

    Args:
        descriptors: The kinds that it looks at, by default all of `DESCRIPTORS`.
        smoothness: The price of a boundary as long as the root of the area, beside the mean of
            -log(probability). It is less in a crease. With 0 each point is labelled on its own.
        samples: A shape with more points is thinned to this many first.
    Attributes:
        classes: The labels that it has learned, ascending.
    """

    kind = "segmenter"

    def __init__(
        self,
        descriptors: Collection[str] | None = None,
        *,
        smoothness: float = 0.12,
        samples: int = SAMPLES,
        seed: int = 0,
    ) -> None:
        self.descriptors, self.samples = check_kinds(descriptors), check_samples(samples)
        self.smoothness = options.number("smoothness", smoothness, least=0)
        self.seed = check_seed(seed)
        self.classes: list[int] = []
        self._classifiers = nn.ModuleList()

    def fit(self, shapes: Iterable[Shape], labels: Iterable[Any]) -> "Segmenter":
        """Learn from `shapes`, with a whole number for each face of a mesh or point of a frame.

        A negative label means unknown.
        """
        witness = Witness()
        self.learn(examples_of(witness.each(shapes), labels, self.samples, self.seed))
        self.chain = witness.chain
        return self

    def learn(self, examples: Iterable[Example]) -> "Segmenter":
        """Fit to prepared examples, which several segmenters may share."""
        drawn = [(self._features(x.surface)[:, x.indices], x.labels) for x in examples]
        tables, labels = zip(*drawn, strict=True)
        classes, answers = torch.cat(labels).unique(return_inverse=True)
        with seeded(self.seed):
            classifiers = [
                _PartClassifier(x.shape[1], len(classes)).learn(x, answers)
                for x in torch.cat(tables, 1)
            ]
        self.classes, self._classifiers = classes.tolist(), nn.ModuleList(classifiers)
        return self

    def predict(self, shape: Shape) -> Tensor:
        """Predict an int64 label for each face of a mesh, or each point of a frame.

        A frame with too little surface, such as an empty one, gets -1 throughout.
        """
        self._check_fitted()
        self.check_preparation(shape)
        shape = as_shape(shape)
        try:
            surface = Surface(shape, self.samples)
        except NoSurfaceError:
            if isinstance(shape, Mesh):
                raise
            return torch.full((len(shape),), -1, device=shape.device)
        labels = self.label(surface)
        return face_labels(labels, shape.faces) if isinstance(shape, Mesh) else labels

    @torch.no_grad()
    def label(self, surface: Surface) -> Tensor:
        """Predict (N,) labels for the points of the shape that `surface` was made of."""
        views = zip(self._classifiers, self._features(surface), strict=True)
        probabilities = torch.stack(
            [classifier(table).softmax(dim=1) for classifier, table in views]
        ).mean(dim=0)
        costs = -probabilities.clamp(min=1e-6).log() * surface.masses[:, None]
        tails, heads, lengths = _boundaries(surface)
        found = expand_labels(costs.double().numpy(), tails, heads, self.smoothness * lengths)
        return torch.tensor(self.classes)[found][surface.owners].to(surface.device)

    def contents(self) -> tuple[Description, Weights]:
        self._check_fitted()
        names = "descriptors", "smoothness", "samples", "seed"
        settings = {name: getattr(self, name) for name in names}
        return {"settings": settings, "classes": self.classes}, self._classifiers.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        model = cls(**description["settings"])
        model.classes = [options.integer("A class", x, least=0) for x in description["classes"]]
        sizes = sum(WIDTHS[kind] for kind in model.descriptors), len(model.classes)
        model._classifiers = assembled(
            lambda: nn.ModuleList(_PartClassifier(*sizes) for _ in range(2)), weights
        )
        return model

    def _features(self, surface: Surface) -> Tensor:
        """(2, n, C) the descriptors as they are, and beside those of the rest of the shape."""
        table = describe(surface, self.descriptors)
        return torch.stack([table, standardized(table, surface.masses)])

    def _check_fitted(self) -> None:
        if not self.classes:
            raise InputError("This Segmenter has learned nothing. Call fit(shapes, labels) first.")


def face_labels(labels: Tensor, faces: Tensor) -> Tensor:
    """Give each of (F, 3) `faces` the commonest of the (V,) `labels` at its corners."""
    first, second, third = labels[faces].unbind(dim=1)
    return second.where(second == third, first)


class _PartClassifier(nn.Module):
    """From (n, C) descriptors to the (n, L) logits of the parts."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.layers = perceptron(width, 96, 64, classes, activation=nn.ReLU)

    def forward(self, table: Tensor) -> Tensor:
        return self.layers(((table - self.mean) / self.scale).clamp(-5, 5))

    def learn(self, table: Tensor, answers: Tensor) -> "_PartClassifier":
        spreads = table.std(dim=0, correction=0)
        self.mean.copy_(table.mean(dim=0))
        self.scale.copy_(spreads + 0.01 * spreads.mean() + 1e-6)
        table = (table - self.mean) / self.scale

        def loss(_: int) -> Tensor:
            # A few shapes agree in much by chance, so no one descriptor may be trusted.
            indices = torch.randint(len(table), (_BATCH,))
            rows = table.index_select(0, indices)
            # This is dropout, of which torch's own takes a fifth of the step.
            blurred = rows * (torch.rand_like(rows) > 0.2) / 0.8
            logits = self.layers(blurred + 0.3 * torch.randn_like(blurred))
            return nn.functional.cross_entropy(logits, answers[indices], label_smoothing=0.02)

        optimizer = torch.optim.AdamW(self.parameters(), 5e-3, weight_decay=0.1, fused=True)
        fit([optimizer], loss, min(200 + len(table) // 200, 4000))
        return self


def _boundaries(surface: Surface) -> tuple[Any, Any, Any]:
    """Each edge's ends, and the length of a boundary across it, which counts less in a crease."""
    edges = sparse.triu(surface.stiffness, 1)
    tails, heads = edges.coords
    points, lesser = surface.points.numpy(), describe(surface, ["curvature"])[:, 1].numpy()
    walls = (-edges.data).clip(0.1, 2) * np.linalg.norm(points[tails] - points[heads], axis=1)
    return tails, heads, walls * np.exp(0.75 * (lesser[tails] + lesser[heads]).clip(max=0))
