"""How far a cloud lies from all that a network was trained on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class View(nn.Module):
    """One description of clouds, with the Mahalanobis distance to each class in it.

    Args:
        anchors: A class is its mean if this is 1, and otherwise so many of its examples.
    """

    whitening: Tensor
    anchors: Tensor

    def __init__(self, classes: int, width: int, anchors: int = 1) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("anchors", torch.zeros(classes, anchors, width))

    def forward(self, values: Tensor) -> Tensor:
        """Measure (B, classes) distances of (B, width) `values`; about 1 within a class."""
        return ((values @ self.whitening)[:, None, None] - self.anchors).norm(dim=3).amin(dim=2)

    def fit(self, values: Tensor, targets: Tensor) -> None:
        """Learn from shuffled examples of every class."""
        classes, count, _ = self.anchors.shape
        members = [values[targets == number] for number in range(classes)]
        means = torch.stack([rows.mean(dim=0) for rows in members])
        offsets = (values - means[targets]).double()
        variances, axes = torch.linalg.eigh(offsets.T.cov())
        # Directions in which the examples happen not to vary must not count as infinitely strange.
        whitening = axes * (variances.relu() + 0.3 * variances.mean() + 1e-12).rsqrt()
        self.whitening.copy_(whitening / ((offsets @ whitening).norm(dim=1).median() + 1e-3))
        picks = torch.stack([rows[torch.arange(count) % len(rows)] for rows in members])
        self.anchors.copy_((means[:, None] if count == 1 else picks) @ self.whitening)


def novelty(views: Sequence[nn.Module] | nn.ModuleList, descriptions: Sequence[Tensor]) -> Tensor:
    """Compute the (B,) geometric mean of all views' distances, to the nearest class by it."""
    first, *others = (view(values) for view, values in zip(views, descriptions, strict=True))
    for distances in others:
        # The offset keeps a chance match in one view from outweighing the rest.
        first = first * (distances + 0.3)
    return (first.amin(dim=1) + 1e-12) ** (1 / len(views))


def proportions(clouds: Tensor) -> Tensor:
    """Compute (B, 3) log deviations of centred (B, P, 3) clouds: across, along and up."""
    moments = clouds.mT @ clouds / clouds.shape[1]
    xx, yy, zz = moments.diagonal(dim1=1, dim2=2).unbind(dim=1)
    half, split = (xx + yy) / 2, (((xx - yy) / 2) ** 2 + moments[:, 0, 1] ** 2 + 1e-12).sqrt()
    variances = torch.stack([half - split, half + split, zz], dim=1).relu()
    return (variances + 0.003 * variances.sum(dim=1, keepdim=True)).log() / 2
