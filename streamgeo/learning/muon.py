"""Muon (Jordan and others, 2024): momentum whose singular values are all brought near 1.

torch.optim.Muon always works in bfloat16, which most CPUs only emulate, and takes the matrices
one at a time. On one thread without native bfloat16 its step measured 8 to 11 times as slow:
89 against 11 ms for the classifier, and 605 against 53 ms for the field.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from streamgeo.kernels.devices import bf16_autocast

_MOMENTUM = 0.95
# Of the odd polynomial that, applied five times, takes nearly all of (0, 1] to about 1.
_A, _B, _C = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    """An optimizer for hidden layers' matrices, with steps as large as AdamW's at the same `lr`."""

    def __init__(self, matrices: Sequence[Tensor], *, lr: float, weight_decay: float) -> None:
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        groups = [{"params": [m for m in matrices if m.shape == shape]} for shape in shapes]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices]).nan_to_num_(0, 0, 0)
            mean = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            mean.lerp_(gradients, 1 - _MOMENTUM)
            directions = _orthogonal(gradients.lerp(mean, _MOMENTUM)).float().unbind()
            kept, size = 1 - rate * group["weight_decay"], rate * size_factor(mean.shape[1:])
            for matrix, direction in zip(matrices, directions, strict=True):
                matrix.mul_(kept).sub_(direction, alpha=size)


def optimizers_for(network: torch.nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Create muon for the hidden layers, and AdamW for the rest."""
    linears = [part for part in network.modules() if isinstance(part, torch.nn.Linear)]
    # A hidden layer lacks a bias if a normalisation follows it, and then its weights need decay.
    # A plain perceptron has no such layer, and its hidden ones are the square ones.
    normalised = [layer.weight for layer in linears if layer.bias is None]
    hidden = normalised or [x.weight for x in linears if x.in_features == x.out_features]
    others = [weight for weight in network.parameters() if not any(weight is h for h in hidden)]
    return [
        Muon(hidden, lr=rate, weight_decay=0.2 if normalised else 0),
        torch.optim.AdamW(others, rate, weight_decay=0.05 if normalised else 0, fused=True),
    ]


def size_factor(shape: Sequence[int]) -> float:
    """Return the factor that makes an orthogonal step's entries as large as AdamW's."""
    return 0.2 * max(shape) ** 0.5


def _orthogonal(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with bf16_autocast(matrices.device):
        for _ in range(5):
            gram = matrices @ matrices.mT
            matrices = matrices.baddbmm(
                gram.baddbmm(gram, gram, beta=_B, alpha=_C), matrices, beta=_A
            )
    return matrices
