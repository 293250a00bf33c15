"""A plain network for vectors, and its optimizers."""

from itertools import pairwise

import torch
from torch import nn
from torch.optim import Optimizer

from streamgeo.models.muon import Muon


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers from each of `widths` to the next, with SiLU between them."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def optimizers_for(module: nn.Module, rate: float) -> list[Optimizer]:
    """Muon for the square matrices, which are the hidden ones, and Adam for the rest."""
    weights = list(module.parameters())
    hidden = [w for w in weights if w.ndim == 2 and w.shape[0] == w.shape[1]]
    others = [w for w in weights if not any(w is matrix for matrix in hidden)]
    return [Muon(hidden, lr=rate, weight_decay=0), torch.optim.Adam(others, rate, fused=True)]
