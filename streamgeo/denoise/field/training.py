"""Training and fine-tuning the field."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import torch
from torch import Generator, Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import check_seed, seeded, torch_generator
from streamgeo.denoise.field import examples
from streamgeo.denoise.field.examples import PATCH, Patches, varied
from streamgeo.denoise.field.files import FieldLike, load_field
from streamgeo.denoise.field.inference import MIN_POINTS, denoise_field
from streamgeo.denoise.field.network import Field, K
from streamgeo.denoise.spatial.prior import denoise_graph
from streamgeo.kernels.devices import DeviceLike, bf16_autocast, by_device, resolve_device
from streamgeo.kernels.patches import patch_neighbors
from streamgeo.learning.fitting import check_limits, fit
from streamgeo.learning.muon import Muon, size_factor

# Past this many patches, 400 MB, a random fraction of them is kept.
_MAX_PATCHES = 4096


def train_field(
    *,
    clean: Iterable[Frame] | None = None,
    noisy: Iterable[Frame] | None = None,
    start: FieldLike = None,
    scratch: bool = False,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    device: DeviceLike = "auto",
) -> Field:
    """Fine-tune the shipped field, or the one given as `start`, or train one from `scratch`.

    Args:
        clean: Alone, clouds that get Gaussian noise of up to 3.4 % of their radius. With `noisy`,
            a reference for each of those, in the same coordinates, with any number of points.
        noisy: Alone, scans that have no reference. What `start`, or from scratch the graph
            denoiser, makes of them stands in for one.
        settings: From scratch, the size of the network: its `steps` and `width`.
        steps: Batches of 2 patches of 2,048 points on a CPU, and 16 on a GPU. By default 300.
        seconds: Train for this long instead, or until `steps` if that is given and comes first.
    """
    steps, limit = check_limits(steps, seconds)
    seed, device = check_seed(seed), resolve_device(device)
    if scratch and start is not None:
        raise InputError("start and scratch=True contradict each other. Give one of them.")
    if settings and not scratch:
        raise InputError("A trained field keeps its size. Pass scratch=True, or no settings.")
    for name in settings or {}:
        options.choice("A setting", name, ("steps", "width", "regularize", "closing"))
    teacher = None if scratch else load_field(start)
    generator = torch_generator(seed)
    patches = _kept(_patches(clean, noisy, teacher, generator), generator)
    losses: list[Tensor] = []
    with seeded(seed, device):
        field = (Field(**settings or {}) if teacher is None else copy.deepcopy(teacher)).to(device)
        steps = fit_field(
            field,
            patches.to(device),
            steps or 300,
            seconds=limit,
            batch=by_device(device, cpu=2, cuda=16),
            rate=4e-3 if scratch else 3e-4,
            after_step=lambda _, loss: losses.append(loss),
        )
    last = float(torch.stack(losses[-1 - steps // 10 :]).mean())
    field.report = {"patches": len(patches.points), "steps": steps, "loss": last}
    return field.cpu()


def _patches(
    clean: Iterable[Frame] | None,
    noisy: Iterable[Frame] | None,
    teacher: Field | None,
    generator: Generator,
) -> Iterator[Patches]:
    given = [
        [frames] if isinstance(frames, Frame) else frames
        for frames in (noisy, clean)
        if frames is not None
    ]
    for frames in zip_longest(*given):
        if len(frames) == 2 and any(frame is None for frame in frames):
            raise InputError("noisy and clean differ in length. Give one reference for each frame.")
        for frame in frames:
            if not isinstance(frame, Frame):
                raise InputError(
                    f"Training takes frames, not {type(frame).__name__}. Use sg.Frame(points)."
                )
        if min(map(len, frames)) < MIN_POINTS:
            continue
        frame, count = frames[0], min(4 + len(frames[0]) // 500, 64)
        if noisy is None:
            yield examples.of_clean(frame, count, generator)
        elif clean is None:
            guess = denoise_graph(frame) if teacher is None else denoise_field(frame, model=teacher)
            yield examples.of_guess(frame, guess.points, count, generator)
        else:
            yield examples.of_reference(frame, frames[1].to(frame.device), count, generator)


def _kept(parts: Iterable[Patches], generator: Generator) -> Patches:
    """Keep all the patches, or a uniform reservoir sample if there are too many."""
    kept: list[Patches] = []
    for seen, part in enumerate(
        patches.take(row) for patches in parts for row in torch.arange(len(patches.points))[:, None]
    ):
        place = (
            seen if seen < _MAX_PATCHES else int(torch.randint(seen + 1, (), generator=generator))
        )
        if place < _MAX_PATCHES:
            kept[place : place + 1] = [part.to(torch.device("cpu"))]
    if not kept:
        raise InputError(
            f"Nothing to train on: give clean or noisy frames of {MIN_POINTS} points or more."
        )
    return examples.joined(kept)


def fit_field(
    field: Field,
    patches: Patches,
    steps: int,
    *,
    batch: int,
    rate: float,
    seconds: float = math.inf,
    after_step: Callable[[int, Tensor], None] | None = None,
) -> int:
    """Train the weights that are not frozen, on the patches' device; return the steps taken."""
    device = patches.points.device
    weights = {name: weight for name, weight in field.named_parameters() if weight.requires_grad}
    inner = {
        name: weight
        for name, weight in weights.items()
        if "blocks" in name and name.endswith("weight")
    }
    others = [weight for name, weight in weights.items() if name not in inner]
    factor = size_factor([field.settings["width"]])
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(others, rate / 2, (0.9, 0.98), weight_decay=0.0, fused=True)
    ]
    if inner:
        optimizers.append(Muon([*inner.values()], lr=rate / factor, weight_decay=0.03 * factor))

    def loss(_: int) -> Tensor:
        indices = torch.randint(len(patches.points), (batch,), device=device)
        return _loss(field, varied(patches.take(indices)))

    return fit(optimizers, loss, steps, seconds=seconds, clip=1.0, after_step=after_step)


def _loss(field: Field, patches: Patches) -> Tensor:
    points, rays, added, targets, normals, _ = patches
    starts = (
        PATCH * torch.arange(len(points), dtype=torch.int32, device=points.device)[:, None, None]
    )

    def nearest(among: Tensor, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
        indices, distances = patch_neighbors(among.detach(), k, queries.detach())
        return (indices + starts).flatten(0, 1), distances.flatten(0, 1)

    def search(at: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        return nearest(at.view_as(points)[:, : PATCH // stride], K, at.view_as(points))

    def pick(values: Tensor, subset: Tensor) -> Tensor:
        return values.flatten(0, 1).index_select(0, subset[:, 0]).view_as(values)

    with bf16_autocast(points.device, on_gpu=True):
        moves = field(points.flatten(0, 1), rays.flatten(0, 1), added.flatten(), search)
    units = moves.units.view(-1, PATCH, 1).clamp(min=1e-4)

    def error(offsets: Tensor) -> Tensor:
        # Squared, but for outliers.
        return 2 * (offsets.square().sum(dim=2) / 2).log1p().mean(dim=1)

    # A scan can reach its own truth, so the logarithm makes one with little noise count as much as
    # one with a lot. On other patches it would reward merging the faces of a plate on the chance
    # that they are one.
    paired = ~normals.flatten(1).any(dim=1)
    total = points.new_zeros(())
    for number, move in enumerate(moves.path, start=1 - len(moves.path)):
        at = points + move.view_as(points)
        there, here = nearest(targets, 1, at)[0], nearest(at, 1, targets)[0]
        misses, gaps = (at - pick(targets, there)) / units, pick(at, here) - targets
        chamfer = error(misses) + error(gaps / pick(units, here))
        cost = torch.where(paired, (chamfer + 0.01).log(), 6 * chamfer)
        total = total + cost.mean() * (0.2 / 0.6**number if number else 1)
    # The Chamfer distance is mostly along the surface, and would hardly notice a blunted edge.
    heights = (misses * pick(normals, there)).sum(dim=2, keepdim=True)
    total = total + 0.08 * (error(heights) + 2e-3).log().mean()

    there = nearest(targets, 1, points)[0]
    wanted = _plane_moves(points, rays, pick(targets, there), pick(normals, there))
    wanted = torch.where(paired[:, None, None], targets - points, wanted)
    return (
        total + 0.15 * (error((moves.direct.view_as(points) - wanted) / units) + 1e-4).log().mean()
    )


def _plane_moves(points: Tensor, rays: Tensor, targets: Tensor, normals: Tensor) -> Tensor:
    """Compute moves onto the planes through `targets`, along the rays if there are any."""
    heights = ((targets - points) * normals).sum(dim=-1, keepdim=True)
    cosines = (rays * normals).sum(dim=-1, keepdim=True)
    along = rays * cosines / cosines.square().clamp(min=0.05)
    return heights * torch.where(rays.any(dim=-1, keepdim=True), along, normals)
