"""What the field trains on: patches of points, each with the surface that it should reach."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from streamgeo import kernels
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.denoise.field.inference import sensor_rays
from streamgeo.denoise.field.upsampling import fill_gaps

PATCH = 2048
# The most noise that is added to a clean cloud: a fraction of its radius, and in spacings.
_NOISE_FRACTION, _NOISE_SPACINGS = 0.034, 5.0


class Patches(NamedTuple):
    """B patches of P points in random order, each about its own centre and of about unit size.

    Attributes:
        points, rays, added: (B, P, 3), (B, P, 3) and (B, P), for `Field.forward`.
        targets: (B, P, 3) on the surface.
        normals: (B, P, 3) of the targets. Zeros mean that each target is its own point's truth.
        noise: (B,) the greatest deviation of the noise to add in training.
    """

    points: Tensor
    rays: Tensor
    added: Tensor
    targets: Tensor
    normals: Tensor
    noise: Tensor

    def take(self, indices: Tensor) -> "Patches":
        """Select the patches at (M,) `indices`."""
        return Patches(*(part[indices] for part in self))

    def to(self, device: torch.device) -> "Patches":
        """Move the patches to `device`."""
        return Patches(*(part.to(device) for part in self))


def joined(parts: Iterable[Patches]) -> Patches:
    """Concatenate batches of patches."""
    return Patches(*map(torch.cat, zip(*parts, strict=True)))


def of_clean(
    clean: Frame, count: int, generator: Generator, *, start: Tensor | None = None
) -> Patches:
    """Cut patches that get noise in training. `start` is another (N, 3) sample of the surface."""
    low, high = clean.bounds
    radius = float((clean.points - (low + high) / 2).norm(dim=1).max())
    spacing = float(kernels.nearest_neighbors(clean.points, 3)[1][:, -1].median())
    noise = min(_NOISE_FRACTION * radius, _NOISE_SPACINGS * spacing)
    frame = Frame(clean.points if start is None else start)
    return _cut(frame, clean.points, normals_of(clean), count, generator, noise=noise)


def of_sparse(clean: Frame, sparse: Tensor, count: int, generator: Generator) -> Patches:
    """Cut patches that teach upsampling from the (M, 3) points `sparse` to the `clean` cloud."""
    frame = Frame(fill_gaps(sparse, len(clean)))
    return _cut(frame, clean.points, normals_of(clean), count, generator, own=len(sparse))


def of_pair(noisy: Frame, truth: Tensor, count: int, generator: Generator) -> Patches:
    """Cut patches of a frame whose every point has its (N, 3) `truth`."""
    return _cut(noisy, truth, None, count, generator)


def of_reference(noisy: Frame, reference: Frame, count: int, generator: Generator) -> Patches:
    """Cut patches of a frame whose surface `reference` samples, with any number of points."""
    indices, gaps = kernels.nearest_neighbors(reference.points, 4, noisy.points)
    spacings = (
        kernels.nearest_neighbors(one.points, 16)[1][:, -1].median() for one in (noisy, reference)
    )
    if gaps[:, 0].median() > 2 * max(spacings):
        raise InputError(
            f"A noisy frame lies {gaps[:, 0].median():.3g} m from its clean reference. Give the "
            "two in the same order, and in the same coordinates."
        )
    # Only the part of the reference that the frame saw is a target, and no denser than the frame.
    indices = indices.unique()
    indices = indices[kernels.farthest_points(reference.points[indices], len(noisy))]
    indices = indices[torch.arange(len(noisy), device=indices.device) % len(indices)]
    return _cut(noisy, reference.points[indices], normals_of(reference)[indices], count, generator)


def of_guess(noisy: Frame, guess: Tensor, count: int, generator: Generator) -> Patches:
    """Cut patches of a frame whose truth is unknown, from an (N, 3) `guess` at it.

    Each point's error is flipped at random (the wild bootstrap). That makes new noisy clouds, with
    the frame's own kind of noise, whose truth is the guess.
    """
    patches = of_pair(noisy, guess, count, generator)
    flipped = torch.rand(count, PATCH, 1, generator=generator).to(noisy.device) < 0.5
    mirrored = 2 * patches.targets - patches.points
    return patches._replace(points=torch.where(flipped, mirrored, patches.points))


def normals_of(clean: Frame) -> Tensor:
    """Return the frame's (N, 3) unit normals, estimated if it has none."""
    if "normals" in clean.attrs:
        return torch.nn.functional.normalize(clean.attrs["normals"].float().nan_to_num(), dim=1)
    indices = kernels.nearest_neighbors(clean.points, 6)[0]
    return kernels.fit_planes(clean.points, indices, (0.0, 0.0, 0.0)).normals


def _cut(
    frame: Frame,
    targets: Tensor,
    normals: Tensor | None,
    count: int,
    generator: Generator,
    *,
    noise: float = 0.0,
    own: int | None = None,
) -> Patches:
    """Cut `count` patches about random points. The first `own` were not added by upsampling."""
    points, rays, size = frame.points, sensor_rays(frame), min(PATCH, len(frame))
    places = torch.arange(PATCH, device=frame.device)
    # A cloud smaller than a patch fills it with copies, far enough apart not to meet.
    shifts = 6.0 * (places // size)[:, None] * points.new_tensor([1, 0, 0]).float()
    patches = []
    for row in torch.randint(len(frame), (count,), generator=generator).tolist():
        order = torch.randperm(PATCH, generator=generator).to(frame.device)
        reach, indices = (points - points[row]).norm(dim=1).topk(size, largest=False)
        aims = (
            indices
            if normals is None
            else (targets - points[row]).norm(dim=1).topk(size, largest=False).indices
        )
        indices, aims, scale = indices[order % size], aims[order % size], reach[-1].clamp(min=1e-30)
        patch = Patches(
            ((points[indices] - points[row]) / scale).float() + shifts[order],
            rays[indices],
            (indices >= (own or len(frame))).float(),
            ((targets[aims] - points[row]) / scale).float() + shifts[order],
            0 * rays[indices] if normals is None else normals[aims],
            (noise / scale).float(),
        )
        patches.append(patch)
    return Patches(*map(torch.stack, zip(*patches, strict=True)))


def varied(patches: Patches) -> Patches:
    """Rotate, mirror and add noise to the patches, by torch's generator for their device."""
    points = patches.points

    def uniform(*shape: int) -> Tensor:
        return torch.rand(len(points), *shape, device=points.device)

    # Most patches get noise of any level, some little, and some none, which teaches restraint.
    kind, levels = uniform(1, 1), uniform(1, 1)
    levels = torch.where(kind < 0.15, 0.25 * levels * (kind > 0.07), 0.2 + 0.8 * levels)
    noise = torch.randn_like(points)
    noise = noise * torch.where(uniform(1, 1) < 0.08, uniform(1, 3), 1.0)
    outliers = uniform(PATCH, 1) < (uniform(1, 1) - 0.92)
    noise = noise * levels * patches.noise[:, None, None]
    points = (
        points
        + noise
        + 0.3 * torch.randn_like(points) * outliers * (patches.noise > 0)[:, None, None]
    )

    x, y = torch.randn(2, len(points), 3, device=points.device)
    x = torch.nn.functional.normalize(x, dim=1)
    y = torch.nn.functional.normalize(torch.linalg.cross(x, y), dim=1)
    turns = torch.stack(
        [x, y, torch.linalg.cross(x, y) * torch.where(uniform(1) < 0.5, 1, -1)], dim=1
    )
    return patches._replace(
        points=points @ turns,
        rays=patches.rays @ turns,
        targets=patches.targets @ turns,
        normals=patches.normals @ turns,
    )
