"""The changes that training makes to its examples, so that the model learns to overlook them."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Generator, Tensor

from streamgeo import graph
from streamgeo.core import options
from streamgeo.kernels.sampling import grouped_farthest_points
from streamgeo.models.classifier import context
from streamgeo.models.classifier.examples import Examples
from streamgeo.models.spectral import batch_graph

_BANDS = 4
_WAVE_NUMBERS = torch.linspace(1, 5, 8)


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random changes to training clouds, besides resampling and rotation about the up axis.

    Attributes:
        stretch: Deviation of the scale along each axis. Lower it if classes differ only in size.
        tilt: Deviation of the shear between axes, in radians.
        mirror: Turn it off to tell a left-hand part from a right-hand one.
        noise: Largest deviation of the noise on a cloud, as a fraction of its RMS radius.
        warp: Largest deviation of smooth dents and bulges, likewise. They stand in for the shapes
            that the examples lack.
        spectral: Deviation of the gain on each band of graph frequencies but the lowest.
        mix: Fraction of the clouds that swap a part with another, label included. It keeps a long
            run from learning its examples by heart.
    """

    stretch: float = 0.08
    tilt: float = 0.03
    mirror: bool = True
    noise: float = 0.0
    warp: float = 0.0
    spectral: float = 0.0
    mix: float = 0.0

    def __post_init__(self) -> None:
        options.flag("mirror", self.mirror)
        for name in ("stretch", "tilt", "noise", "warp", "spectral", "mix"):
            options.number(name, vars(self)[name], least=0, most=1)

    def varied(
        self, examples: Examples, generator: Generator, *, turn: int, surroundings: bool = False
    ) -> Examples:
        """Augment the examples, rotating them in the first `turn` axes: 0, 2 or 3.

        With `surroundings`, those are the last columns of the signatures.
        """
        clouds, signatures, targets = examples
        count, points, _ = clouds.shape
        normal = partial(torch.randn, count, generator=generator)
        clouds = clouds[:, torch.randperm(points, generator=generator)]
        if self.spectral:
            clouds = clouds + self.spectral * (_details(clouds) * normal(1, 3, _BANDS - 1)).sum(3)
        radii = clouds.square().sum(dim=2, keepdim=True).mean(dim=1, keepdim=True).sqrt()
        if self.warp:
            levels = self.warp * torch.rand(count, 1, 1, generator=generator)
            phases = clouds / (radii + 1e-12) @ (normal(3, 8) * _WAVE_NUMBERS) + 7 * normal(1, 8)
            clouds = clouds + levels * radii * (phases.sin() @ normal(8, 3)) / 2
        if self.noise:
            levels = self.noise * torch.rand(count, 1, 1, generator=generator)
            clouds = clouds + levels * radii * normal(points, 3)
        maps, scales = self.maps(count, generator, turn=turn)
        # A signature jumps when a gap opens or closes, so the network must not depend on it alone.
        present = torch.rand(count, 1, generator=generator) > 0.3
        varied = signatures * scales * present
        if surroundings:
            around = signatures[:, -context.WIDTH :]
            varied[:, -context.WIDTH :] = context.partly_forgotten(around, generator)
        return Examples(clouds @ maps, varied, targets)

    def maps(self, count: int, generator: Generator, *, turn: int) -> tuple[Tensor, Tensor]:
        """Draw (count, 3, 3) linear maps for row vectors, and the (count, 1) scale of each."""
        normal = partial(torch.randn, count, generator=generator)
        logs = self.stretch * normal(3)
        maps = logs.exp().diag_embed() + self.tilt * normal(3, 3) * (1 - torch.eye(3))
        if self.mirror:
            maps[:, 0] *= normal(1).sign()
        if turn:
            axes, upper = torch.linalg.qr(normal(turn, turn))
            axes = axes * upper.diagonal(dim1=1, dim2=2).sign()[:, None]
            axes[:, 0] *= axes.det()[:, None]
            maps[..., :turn] = maps[..., :turn] @ axes
        return maps, logs.mean(dim=1, keepdim=True).exp()

    def mixed(self, clouds: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """Swap a ball of points in from the previous cloud; also return its (B, 1) fraction."""
        count, points, _ = clouds.shape
        if not self.mix:
            return clouds, torch.zeros(count, 1)
        chances, fractions = torch.rand(2, count, 1, generator=generator)
        fractions = fractions / 2 * (chances < self.mix)
        inside = torch.arange(points) < (fractions * points).floor()
        own, other = (
            each.take_along_dim((each - clouds[:, :1]).norm(dim=2).argsort()[..., None], dim=1)
            for each in (clouds, clouds.roll(1, 0))
        )
        order = torch.randperm(points, generator=generator)
        return torch.where(inside[..., None], other, own)[:, order], fractions


def resampled(clouds: Tensor, points: int) -> Tensor:
    """Take centred (B, `points`, 3) farthest-point samples of (B, N, 3) `clouds`."""
    count, size, _ = clouds.shape
    numbers = torch.arange(count, dtype=torch.int32, device=clouds.device).repeat_interleave(size)
    flat = clouds.flatten(0, 1)
    indices, _ = grouped_farthest_points(flat.detach(), numbers, count, points, size)
    samples = flat.index_select(0, indices.flatten()).view(count, points, 3)
    return samples - samples.mean(dim=1, keepdim=True)


def _details(clouds: Tensor) -> Tensor:
    """(B, P, 3, bands): what each band of frequencies above the lowest adds to the coordinates."""
    laplacian = graph.Laplacian(batch_graph(clouds), "random_walk")
    bank = graph.wavelets(_BANDS, top=0.5)
    bands = graph.filter_signal(laplacian, clouds.flatten(0, 1), bank, order=20)
    return bands.unflatten(0, clouds.shape[:2])[..., 1:]
