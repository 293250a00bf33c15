"""A multi-scale, second-order graph prior on inverse depth.

The nodes are facets, one for each block of 4 x 4 pixels. Each round of diffusion merges a facet
with its neighbours at a longer step, which gives ever lower low-pass versions of the surface that
stop at its edges and creases. Their differences are the graph's wavelet bands, and each band is
kept as far as it is shape and not noise. Small networks set each node's metric and gains, from how
its misfits compare with the camera's noise spectrum. They only weigh planes fitted to the data.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.facets import BLOCK, Facets, blend_facets, diffuse_facets
from streamgeo.kernels.perceptron import perceptron
from streamgeo.learning.storage import Description, Saved, Weights, assembled

# Each round's step in blocks. Together they reach 64 pixels.
STEPS = (1, 1, 2, 4, 8)

_STATE, _HIDDEN, _CONTROLS = 8, 32, 8
# The part of a node's state that is averaged over its surface, such as the local noise level.
_SHARED = 4
_DESCRIPTION, _EVIDENCE = 17, 4


class Restored(NamedTuple):
    """In 1 / metres.

    Attributes:
        blocks: (16, ..., H, W) the pixels.
        planes: (3, ..., H, W) each block's value at its centre, and slopes for a pixel.
        noise: (..., H, W) the mean absolute error that each block had.
    """

    blocks: Tensor
    planes: Tensor
    noise: Tensor


class _Level(NamedTuple):
    """A low-pass version of the surface. `planes` and `evidence` are in units of the noise."""

    facets: Tensor
    planes: Tensor
    state: Tensor
    evidence: Tensor


class _Rule(nn.Module):
    """The same small network for every node."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(inputs + 1, _HIDDEN) * 0.6 / inputs**0.5)
        self.second = nn.Parameter(torch.randn(_HIDDEN + 1, outputs) * 0.2 / _HIDDEN**0.5)

    def forward(self, *inputs: Tensor) -> Tensor:
        return _form(self, perceptron)(torch.cat(inputs), self.first, self.second)


class DepthPrior(nn.Module, Saved):
    """In training mode it passes gradients, and takes a batch axis before H and W."""

    kind = "depth prior"

    def __init__(self) -> None:
        super().__init__()
        inputs = _STATE + _SHARED + _EVIDENCE
        self.start = _Rule(_DESCRIPTION, _STATE)
        self.metrics = nn.ModuleList(_Rule(inputs, _CONTROLS + _STATE) for _ in (*STEPS, 1))
        self.gains, self.blending = _Rule(inputs, 2 * _CONTROLS), _Rule(inputs, _CONTROLS)

    def contents(self) -> tuple[Description, Weights]:
        return {}, self.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        return assembled(cls, weights).requires_grad_(False).eval()

    def forward(
        self,
        blocks: Tensor,
        windows: Sequence[Tensor],
        spectrum: Tensor,
        focal: Tensor | float,
        *,
        guides: Tensor | None = None,
        pixels: list[int] | None = None,
    ) -> Restored:
        """Restore (16, ..., H, W) `blocks` of inverse depth, given their facets in `windows`.

        Args:
            spectrum: (4, ..., 1, 1) the noise in each size of window.
            focal: The camera's focal length in pixels.
            guides: (G, ..., H, W) whose squared differences add to the edges' costs.
            pixels: For training: which of each block's 16 the `blocks` hold.
        """
        unit, fill = spectrum[2], Facets(*windows[0]).fill
        state = self.start(_describe(windows, spectrum, focal))
        evidence = fill.new_zeros(_SHARED + _EVIDENCE, *fill.shape)
        levels = [_Level(windows[0], _planes(windows[0]) / unit, state, evidence)]
        for step, rule in zip(STEPS, self.metrics, strict=False):
            levels.append(self._diffuse(levels[-1], step, rule, unit, guides))
        shrunk = self._shrink_bands(levels, unit)
        # The gains differ from node to node, which would show as ripples.
        smooth = self._diffuse(shrunk, 1, self.metrics[-1], unit, guides)

        weight, cost, keep, noise = _positive(self.blending(smooth.state, smooth.evidence)[:4])
        rules = torch.stack([weight * (fill > 0), cost * (0.02 / unit**2), keep * 0.003])
        planes = smooth.planes * unit
        blended = _form(self, blend_facets)(blocks, planes, rules, *filter(None, [pixels]))
        return Restored(blended, planes, noise * unit)

    def _diffuse(
        self, level: _Level, step: int, rule: nn.Module, unit: Tensor, guides: Tensor | None
    ) -> _Level:
        """Merge the facets along edges of `step` blocks, under each node's own metric."""
        controls, features, change = rule(level.state, level.evidence).split([5, 3, _STATE])
        state, squared = level.state + change, unit**2
        costs = 0.05 / squared, 0.1 * step**2 / squared, 0.01 / squared
        metric = _positive(controls) * torch.stack([*costs, unit * 0 + 1, unit * 0 + 0.1])
        if guides is not None:
            features = torch.cat([features, guides])
        facets, totals, shared = _form(self, diffuse_facets)(
            level.facets, step, metric, features, state[:_SHARED]
        )
        planes = _planes(facets) / unit
        lift, turn_x, turn_y = (planes - level.planes).square()
        misfit, support = Facets(*facets).misfit / squared, totals / (metric[3] + metric[4])
        evidence = torch.stack([misfit, 4 * lift, (8 * step) ** 2 * (turn_x + turn_y), support])
        return _Level(facets, planes, state, torch.cat([shared, _log(evidence)]))

    def _shrink_bands(self, levels: list[_Level], unit: Tensor) -> _Level:
        """Add to the smoothest level each band above it, times the node's gain for that band."""
        last = levels[-1]
        # Gains a little outside 0 to 1 make up for the way that planes cut into a curved surface.
        gains = (2 * self.gains(last.state, last.evidence)[: 2 * len(STEPS)] - 0.7).sigmoid()
        gains = (1.6 * gains - 0.3).unflatten(0, (len(STEPS), 2))[:, [0, 1, 1]]
        planes = last.planes
        for gain, finer, coarser in zip(gains, levels, levels[1:], strict=False):
            planes = planes.addcmul(gain, finer.planes - coarser.planes)
        fill = Facets(*last.facets).fill
        zero = torch.zeros_like(fill)
        spread = zero + BLOCK**2 / 2
        facets = torch.stack([fill, zero, zero, *(planes * unit), zero, spread, zero, spread])
        return last._replace(facets=facets, planes=planes)


def _describe(windows: Sequence[Tensor], spectrum: Tensor, focal: Tensor | float) -> Tensor:
    """Give each node's (17, ..., H, W) numbers, none of which depends on the unit of length."""
    unit, own = spectrum[2], Facets(*windows[0])
    planes = torch.stack([_planes(window) for window in windows]) / unit
    bands = planes[:-1] - planes[1:]
    turns = bands[:, 1].square() + bands[:, 2].square()
    energies = [
        *(Facets(*w).misfit / noise**2 for w, noise in zip(windows, spectrum, strict=True)),
        *(turn * (8 << scale) ** 2 for scale, turn in enumerate(turns)),
        (planes[1, 1].square() + planes[1, 2].square()) * BLOCK**2,
        # How fine a pixel is beside the noise: far off, a small blob would be a wild shape.
        (own.value / (unit * focal) * 4).square(),
        (own.value / own.value.sum((-2, -1), True) * (own.fill > 0).sum((-2, -1), True)).square(),
    ]
    lifts = bands[:, 0] * (1 + bands[:, 0].square()).rsqrt()
    shape = (0.8 * (spectrum / unit).log()[[0, 1, 3]]).expand_as(lifts)
    return torch.cat([own.fill[None], _log(torch.stack(energies).nan_to_num_()), lifts, shape])


def _planes(facets: Tensor) -> Tensor:
    """Give (3, ..., H, W) each facet's value at its block's centre, and its slopes."""
    _, x, y, value, slope_x, slope_y, *_ = facets
    return torch.stack([value - slope_x * x - slope_y * y, slope_x, slope_y])


def _log(energy: Tensor) -> Tensor:
    return (energy + 0.01).log_() * 0.25


def _positive(controls: Tensor) -> Tensor:
    return (2 * controls).clamp(-12, 8).exp_()


def _form(module: nn.Module, primitive: Callable[..., Any]) -> Callable[..., Any]:
    return torch_form(primitive) if module.training else primitive
