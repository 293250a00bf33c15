"""The Muon optimizer (Jordan et al., 2024), for many small matrices.

torch's own takes them one at a time, which on a card takes longer than the field's whole step.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _DECAY = 0.95, 0.03
# A polynomial that sends every singular value towards 1.
_A, _B, _C = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonal matrix nearest to each weight's momentum."""

    def __init__(self, weights: list[Any], rate: float) -> None:
        shapes = dict.fromkeys(weight.shape for weight in weights)
        groups = [{"params": [w for w in weights if w.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": rate, "momentum": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            gradients = torch.stack([weight.grad for weight in group["params"]]).nan_to_num_(
                0, 0, 0
            )
            group["momentum"] = gradients + _MOMENTUM * group["momentum"]
            steps = _orthogonal(gradients + _MOMENTUM * group["momentum"])
            torch._foreach_mul_(group["params"], 1 - group["lr"] * _DECAY)
            torch._foreach_add_(group["params"], steps.unbind(), alpha=-group["lr"])


def _orthogonal(matrices: Tensor) -> Tensor:
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        square = matrices @ matrices.mT
        factor = torch.baddbmm(square, square, square, beta=_B, alpha=_C)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=_A)
    return matrices
