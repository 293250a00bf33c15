"""The inner problem: the weights from 0 to 1 with which atoms best add up to a function."""

import torch
from torch import Tensor

_ITERATIONS = 16


@torch.no_grad()
def best_weights(atoms: Tensor, functions: Tensor) -> Tensor:
    """Find (B, K, F) x from 0 to 1 that minimise |A x - f|, for (B, N, K) A and (B, N, F) f.

    A primal-dual interior-point method. Unlike projected gradients it takes the same few steps
    when atoms are nearly alike, as all are early in training, and so never waits for a GPU.
    """
    columns = atoms.double()
    gram, wanted = (columns.mT @ columns)[:, None], functions.double().mT @ columns
    scale = gram.amax(dim=(2, 3), keepdim=True) + 1e-300
    gram, wanted = gram / scale, wanted / scale[..., 0]
    x = torch.full_like(wanted, 0.5)
    # The gaps to the lower and the upper bound, and the multiplier of each.
    signs, duals = x.new_tensor([1, -1])[:, None, None, None], x.new_ones(2, *x.shape)
    for _ in range(_ITERATIONS):
        gaps = torch.stack([x, 1 - x])
        pushes = (0.1 * (gaps * duals).mean(dim=(0, 3), keepdim=True) + 1e-13) / gaps
        stiffness = duals / gaps
        slope = wanted - x @ gram[:, 0] + pushes[0] - pushes[1]
        step = torch.linalg.solve_ex(gram + stiffness.sum(dim=0).diag_embed(), slope).result
        changes = pushes - duals - stiffness * signs * step
        worst = torch.minimum(signs * step / gaps, changes / duals).amin(dim=(0, 3))[..., None]
        length = 0.995 / (-worst).clamp(min=0.995)
        x, duals = x + length * step, duals + length * changes
    return x.mT.to(atoms.dtype)
