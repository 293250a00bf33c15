"""Labelling a shape's parts: a classifier on each point's descriptors, then a graph cut."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse
from scipy.spatial.transform import Rotation
from scipy.special import expit
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.core.tensors import as_tensor
from streamgeo.graph.cuts import expand_labels
from streamgeo.models.fitting import fit, seeded, shown
from streamgeo.models.storage import write_model
from streamgeo.shapes.cleaning import NoSurfaceError
from streamgeo.shapes.description import WIDTHS, check_kinds, describe, standardized
from streamgeo.shapes.surface import SAMPLES, Surface, check_samples

MAX_CLASSES = 256
_VARIANT_POINTS, _DRAWN, _BATCH = 3000, 1000, 256
# Short lists of shapes are filled up with deformed copies to about this many.
_EXAMPLES = 40


class Segmenter:
    """Learns the parts of one kind of shape from a few labelled ones.

    Args:
        descriptors: The kinds that it looks at, by default all of `DESCRIPTORS`.
        smoothness: The price of a boundary as long as the root of the area, beside the mean of
            -log(probability). It is less in a crease. With 0 each point is labelled on its own.
        samples: A shape with more points is thinned to this many first.
    Attributes:
        classes: The labels that it has learned, ascending.
    """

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
        self.seed = options.integer("seed", seed, least=0, most=2**63 - 1)
        self.classes: list[int] = []
        self._judges = nn.ModuleList()

    def fit(self, shapes: Sequence[Shape], labels: Iterable[Any]) -> "Segmenter":
        """Learn from `shapes`, with a whole number for each face of a mesh or point of a frame.

        A negative label means unknown.
        """
        if not isinstance(shapes, Iterable) or not isinstance(labels, Iterable):
            raise InputError("Give a list of shapes and a list of their labels, even for one.")
        shapes, labels = list(shapes), list(labels)
        if not shapes or len(shapes) != len(labels):
            raise InputError(
                f"There are {len(shapes)} shapes and {len(labels)} arrays of labels. Give one "
                "array for each shape, and at least one shape."
            )
        shapes = [as_shape(shape, f"shapes[{at}]") for at, shape in enumerate(shapes)]
        labels = [
            _point_labels(*pair, at) for at, pair in enumerate(zip(shapes, labels, strict=True))
        ]
        classes = torch.cat(labels).unique()
        classes = classes[classes >= 0]
        if not 0 < len(classes) <= MAX_CLASSES:
            raise InputError(f"labels has {len(classes)} parts. Give from 1 to {MAX_CLASSES}.")

        rng, tables, answers = np.random.default_rng(self.seed), [], []
        copies = min(7, _EXAMPLES // len(shapes))
        with seeded(self.seed):
            for at in shown(range(len(shapes)), "Describing", len(shapes)):
                for surface in _variants(shapes[at], self.samples, copies, rng, f"shapes[{at}]"):
                    rows = _drawn(surface.masses, labels[at][surface.rows])
                    tables.append(self._features(surface)[:, rows])
                    answers.append(torch.searchsorted(classes, labels[at][surface.rows[rows]]))
            wanted = torch.cat(answers)
            judges = [
                _Judge(x.shape[1], len(classes)).learn(x, wanted) for x in torch.cat(tables, 1)
            ]
        self.classes, self._judges = classes.tolist(), nn.ModuleList(judges)
        return self

    def predict(self, shape: Shape) -> Tensor:
        """An int64 label for each face of a mesh, or each point of a frame.

        A frame with too little surface, such as an empty one, gets -1 throughout.
        """
        self._check_fitted()
        shape = as_shape(shape)
        try:
            surface = Surface(shape, self.samples)
        except NoSurfaceError:
            if isinstance(shape, Mesh):
                raise
            return torch.full((len(shape),), -1, device=shape.device)
        with torch.no_grad():
            views = zip(self._judges, self._features(surface), strict=True)
            chances = torch.stack([judge(table).softmax(dim=1) for judge, table in views]).mean(0)
        costs = -chances.clamp(min=1e-6).log() * surface.masses[:, None]
        tails, heads, lengths = _boundaries(surface)
        found = expand_labels(costs.double().numpy(), tails, heads, self.smoothness * lengths)
        labels = torch.tensor(self.classes)[found][surface.owners].to(surface.device)
        if isinstance(shape, Frame):
            return labels
        first, second, third = labels[shape.faces].unbind(dim=1)
        return second.where(second == third, first)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write one safetensors file that `models.load` reads."""
        self._check_fitted()
        settings = {
            name: getattr(self, name) for name in ("descriptors", "smoothness", "samples", "seed")
        }
        model = {"kind": "segmenter", "settings": settings, "classes": self.classes}
        write_model(path, model, self._judges.state_dict(), overwrite=overwrite)

    def _features(self, surface: Surface) -> Tensor:
        """(2, n, C) the descriptors as they are, and beside those of the rest of the shape."""
        table = describe(surface, self.descriptors)
        return torch.stack([table, standardized(table, surface.masses)])

    def _check_fitted(self) -> None:
        if not self.classes:
            raise InputError("This Segmenter has learned nothing. Call fit(shapes, labels) first.")


def rebuilt(model: dict[str, Any], weights: dict[str, Tensor]) -> Segmenter:
    segmenter = Segmenter(**model["settings"])
    segmenter.classes = [options.integer("A class", x, least=0) for x in model["classes"]]
    width = sum(WIDTHS[kind] for kind in segmenter.descriptors)
    with torch.device("meta"):
        segmenter._judges.extend(_Judge(width, len(segmenter.classes)) for _ in range(2))
    segmenter._judges.load_state_dict(weights, assign=True)
    return segmenter


class _Judge(nn.Module):
    """From (n, C) descriptors to the (n, L) logits of the parts."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.layers = nn.Sequential(
            nn.Linear(width, 96), nn.ReLU(), nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, classes)
        )

    def forward(self, table: Tensor) -> Tensor:
        return self.layers(((table - self.mean) / self.scale).clamp(-5, 5))

    def learn(self, table: Tensor, answers: Tensor) -> "_Judge":
        self.mean, self.scale = table.mean(dim=0), table.std(dim=0, correction=0)
        self.scale += 0.01 * self.scale.mean() + 1e-6
        table = (table - self.mean) / self.scale

        def loss(_: int) -> Tensor:
            # A few shapes agree in much by chance, so no one descriptor may be trusted.
            rows = torch.randint(len(table), (_BATCH,))
            blurred = nn.functional.dropout(table[rows], 0.2)
            logits = self.layers(blurred + 0.3 * torch.randn_like(blurred))
            return nn.functional.cross_entropy(logits, answers[rows], label_smoothing=0.02)

        optimizer = torch.optim.AdamW(self.parameters(), 5e-3, weight_decay=0.1, fused=True)
        fit([optimizer], loss, min(200 + len(table) // 200, 4000))
        return self


def _point_labels(shape: Mesh | Frame, labels: Any, at: int) -> Tensor:
    """(N,) labels of the points. A vertex has that of one of its faces, or -1 if it has none."""
    labels = as_tensor(f"labels[{at}]", labels).cpu()
    count, what = (len(shape.faces), "faces") if isinstance(shape, Mesh) else (len(shape), "points")
    if labels.shape != (count,) or labels.is_floating_point() or labels.is_complex():
        raise InputError(
            f"labels[{at}] must be a whole number for each of its shape's {count:,} {what}, not "
            f"{labels.dtype} of shape {tuple(labels.shape)}."
        )
    if not isinstance(shape, Mesh):
        return labels.long()
    found = np.full(len(shape.vertices), -1)
    found[shape.faces.cpu().numpy()] = labels.long().numpy()[:, None]
    return torch.from_numpy(found)


def _variants(
    shape: Mesh | Frame, samples: int, copies: int, rng: Generator, name: str
) -> Iterator[Surface]:
    """The shape, then stretched and bent copies. Some are bare points, so that scans are known."""
    surface = Surface(shape, samples, name)
    yield surface
    for copy in range(copies):
        points = surface.points.double().numpy()
        points = Rotation.random(None, rng).apply(points / np.abs(points).max())
        points *= rng.lognormal(0, 0.2, 3)
        for _ in range(2):
            (across, axis, _), pivot = Rotation.random(None, rng).as_matrix(), rng.choice(points)
            angles = 0.3 * expit((points - pivot) @ across / 0.2)
            points = pivot + Rotation.from_rotvec(angles[:, None] * axis).apply(points - pivot)
        is_mesh = isinstance(shape, Mesh) and copy % 3 < 2
        variant = Surface(
            Mesh(points, surface.faces) if is_mesh else points, min(samples, _VARIANT_POINTS), name
        )
        variant.rows = surface.rows[variant.rows]
        yield variant


def _drawn(masses: Tensor, labels: Tensor) -> Tensor:
    """Rows of labelled points, by area, except that a small part gets more than its share."""
    parts = labels.unique(return_inverse=True)[1]
    chances = masses / torch.bincount(parts, masses)[parts].sqrt() * (labels >= 0)
    return torch.multinomial(chances, _DRAWN, replacement=True) if chances.any() else parts[:0]


def _boundaries(surface: Surface) -> tuple[Any, Any, Any]:
    """Each edge's ends, and the length of a boundary across it, which counts less in a crease."""
    edges = sparse.triu(surface.stiffness, 1)
    tails, heads = edges.coords
    points, lesser = surface.points.numpy(), describe(surface, ["curvature"])[:, 1].numpy()
    walls = (-edges.data).clip(0.1, 2) * np.linalg.norm(points[tails] - points[heads], axis=1)
    return tails, heads, walls * np.exp(0.75 * (lesser[tails] + lesser[heads]).clip(max=0))
