"""A small two-layer network, applied to every cell of a grid."""

import torch
from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def perceptron(inputs: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Map (I, ...) `inputs` to (O, ...) through a hidden layer with ReLU.

    The numba form needs a multiple of 16 cells, and of 8 for both H and O.

    Args:
        first, second: (I + 1, H) and (H + 1, O) weights, each with its bias in the last row.
    """
    hidden = torch.addmm(first[-1:].T, first[:-1].T, inputs.flatten(1)).relu_()
    return torch.addmm(second[-1:].T, second[:-1].T, hidden).unflatten(1, inputs.shape[1:])
