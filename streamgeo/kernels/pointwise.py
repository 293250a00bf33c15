"""A formula applied to every point in one pass."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive

Formula = Callable[..., tuple[Any, ...]]


def pointwise(formula: Formula) -> Callable[..., tuple[Tensor, ...]]:
    """Turn a function in the language of `kernels.formulas` into one on tensors.

    Arguments and results are float32: (N,) for a number, (N, 3) for a vector. An argument after
    the first may also be one number for all points, as a float or a tensor without dimensions.
    """

    @wraps(formula)
    def run(first: Tensor, *others: Tensor | float) -> tuple[Tensor, ...]:
        inputs = tuple(
            value.float().contiguous() if isinstance(value, Tensor) else float(value)
            for value in (first, *others)
        )
        return apply(inputs[0], formula, inputs)

    return run


@primitive
def apply(first: Any, formula: Formula, inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """Evaluate `formula` on the `inputs` of `pointwise`; `first` selects the device."""
    results = formula(*(x.unbind(dim=1) if rank_of(x) == 2 else x for x in inputs))
    return tuple(torch.stack(x, dim=1) if isinstance(x, tuple) else x for x in results)


def rank_of(value: Tensor | float) -> int:
    """Count a tensor's dimensions; -1 for a float."""
    return value.ndim if isinstance(value, Tensor) else -1


@cache
def result_shapes(formula: Formula, ranks: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """Find each result's shape per point, () or (3,), for arguments with these `rank_of`."""
    one = torch.ones(1)
    results = formula(*((one, one, one) if rank == 2 else one for rank in ranks))
    return tuple((3,) if isinstance(result, tuple) else () for result in results)
