"""How far a cloud lies from all that a network was trained on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Where the anchors lie that a small class has no examples for.
_FAR = 1e6


class View(nn.Module):
    """One description of clouds, with the Mahalanobis distance to each class in it.

    Args:
        anchors: A class is its mean if this is 1, and otherwise so many of its examples.
        neighbors: The distance is to the last of so many nearest anchors.
    """

    whitening: Tensor
    anchors: Tensor

    def __init__(self, classes: int, width: int, anchors: int = 1, neighbors: int = 1) -> None:
        super().__init__()
        self.neighbors = neighbors
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("anchors", torch.zeros(classes, anchors, width))

    def forward(self, values: Tensor) -> Tensor:
        """Measure (B, classes) distances of (B, width) `values`; about 1 within a class."""
        distances = ((values @ self.whitening)[:, None, None] - self.anchors).norm(dim=3)
        return distances.topk(self.neighbors, dim=2, largest=False).values[..., -1]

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
        self.anchors.fill_(_FAR)
        for anchors, mean, rows in zip(self.anchors, means, members, strict=True):
            anchors[: len(rows)] = (mean[None] if count == 1 else rows[:count]) @ self.whitening
        if count > 1:
            # Examples lie nearer to one another than to their mean.
            scale = self(values).amin(dim=1).median() + 1e-2
            self.whitening /= scale
            self.anchors /= scale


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
