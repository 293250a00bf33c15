"""Training the autoencoder on a family of meshes or clouds."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.mesh import Mesh, Shape, as_shape, points_of
from streamgeo.core.progress import shown
from streamgeo.core.seeds import seeded, torch_generator
from streamgeo.learning.fitting import check_limits, fit
from streamgeo.learning.muon import optimizers_for
from streamgeo.models.autoencoder.model import Autoencoder
from streamgeo.models.autoencoder.views import even_sample, normalised, rotated_to
from streamgeo.shapes.surfaces.spectra import spectrum

_BATCH, _RATE, _SAMPLES, _MIN_SHAPES = 32, 4e-3, 6, 8
# Fractions by which a spectrum is varied: each value alone, and the last against the first, as
# another meshing does. A cloud's points are jittered by up to the third fraction of its size.
_NOISE, _TILT, _JITTER = 0.004, 0.03, 0.015


def train_autoencoder(
    shapes: Iterable[Shape],
    *,
    k: int = 30,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> Autoencoder:
    """Learn a family of `shapes` together with their first `k` eigenvalues.

    Meshes that all have the same faces are learned vertex by vertex. Clouds and other meshes are
    learned as point sets, and have to lie the same way.

    Args:
        steps: Batches of 32 shapes; by default 2,000.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
    """
    k = options.integer("k", k, least=3, most=200)
    steps, limit = check_limits(steps, seconds)
    generator = torch_generator(seed)
    family = [as_shape(shape) for shape in shapes] if isinstance(shapes, Iterable) else []
    if len(family) < _MIN_SHAPES:
        raise InputError(f"shapes must be a list of {_MIN_SHAPES} or more. Hundreds do better.")
    logs = (
        torch.stack([spectrum(x, k).values[1:].cpu() for x in shown(family, "Solving")])
        .log()
        .float()
    )
    if not (whole := logs[:, 0].isfinite()).all():
        raise InputError(
            f"shapes[{whole.int().argmin()}] is in disconnected pieces. Remove its outliers."
        )
    samples = torch.stack(
        [torch.stack([even_sample(x, generator) for _ in range(_SAMPLES)]) for x in family]
    )
    faces = _shared_faces(family)
    points = (
        torch.stack([points_of(x).cpu().double() for x in family]) if len(faces) else samples[:, 0]
    )
    units, log_sizes = normalised(points)

    with seeded(seed):
        model = Autoencoder(k, units.shape[1], len(faces))
    units = rotated_to(units[0], units) if len(faces) else units
    model.faces, model.template = faces, units.mean(dim=0) if len(faces) else units[0].clone()
    spread, model.log_mean = torch.std_mean(logs + 2 * log_sizes, dim=0)
    moves = (
        (units - model.template).square().mean()
        if len(faces)
        else _chamfer(units[:64], units[:64].roll(1, 0))
    )
    model.spreads = torch.stack([moves.sqrt(), spread.mean()]).clamp(min=1e-3)
    distance = mse_loss if len(faces) else _chamfer

    def loss(_: int) -> Tensor:
        indices = torch.randint(len(family), (_BATCH,), generator=generator)
        clouds = samples[indices, torch.randint(_SAMPLES, (_BATCH,), generator=generator)]
        jitter = (
            _JITTER * log_sizes[indices, None].exp() * torch.rand(_BATCH, 1, 1, generator=generator)
        )
        noise = _NOISE * torch.randn(_BATCH, k - 1, generator=generator)
        noise += _TILT * torch.randn(_BATCH, 1, generator=generator) * torch.linspace(0, 1, k - 1)
        codes = [
            model.spectrum_codes(logs[indices] + noise),
            model.cloud_codes(clouds + jitter * torch.randn(clouds.shape, generator=generator)),
            *([model.vertex_codes(points[indices])] if len(faces) else []),
        ]
        # Each encoder's code has to give back the shape, its spectrum and its size.
        every, again = torch.cat(codes), indices.repeat(len(codes))
        value = distance(model.unit_shapes(every), units[again]) / model.spreads[0] ** 2
        errors = mse_loss(model.log_values(every), logs[again]) + mse_loss(
            every[:, -1:], log_sizes[again]
        )
        ties = sum(mse_loss(code, codes[-1].detach()) for code in codes[:-1])
        return value + errors / model.spreads[1] ** 2 + 0.1 * ties

    fit(optimizers_for(model, _RATE), loss, steps or 2000, seconds=limit, clip=1.0)
    return model.requires_grad_(False)


def _shared_faces(family: list[Any]) -> Tensor:
    """The (F, 3) faces that all the shapes have, or none."""
    first = family[0]
    shared = all(
        isinstance(x, Mesh)
        and len(x.vertices) == len(first.vertices)
        and x.faces.cpu().equal(first.faces.cpu())
        for x in family
    )
    return first.faces.cpu() if shared else torch.empty(0, 3, dtype=torch.int64)


def _chamfer(clouds: Tensor, others: Tensor) -> Tensor:
    """The mean squared gap to the nearest point of the other, from each of two (B, P, 3) sides."""
    gaps = torch.cdist(clouds.detach(), others)
    there = others.take_along_dim(gaps.min(dim=2).indices[..., None], dim=1)
    back = clouds.take_along_dim(gaps.min(dim=1).indices[..., None], dim=1)
    return mse_loss(clouds, there) + mse_loss(back, others)
