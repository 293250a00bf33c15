"""The primitives over a batch of small clouds, a cloud to a thread."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.kernels.cpu.arrays import Array, empty
from streamgeo.kernels.jit import parallel

# On fewer, setting up oneDNN for a new shape takes longer than it saves.
_MANY_ROWS = 512


def topk_smallest(scores: Tensor, k: int) -> Tensor:
    columns = empty((*scores.shape[:2], k), torch.int64)
    _least_columns(len(scores), 1, scores.contiguous(), columns)
    return columns


@parallel
def _least_columns(start: int, stop: int, scores: Array, columns: Array) -> None:
    k = columns.shape[2]
    least = np.empty(k, np.float32)
    for cloud in range(start, stop):
        for query in range(scores.shape[1]):
            row, found = scores[cloud, query], columns[cloud, query]
            least[:], found[:] = np.inf, 0
            for column in range(len(row)):
                if row[column] < least[k - 1]:
                    rank = k - 1
                    while rank and row[column] < least[rank - 1]:
                        least[rank], found[rank] = least[rank - 1], found[rank - 1]
                        rank -= 1
                    least[rank], found[rank] = row[column], column


def argmax_in_batch(values: Tensor, rows: Tensor) -> Tensor:
    winners = empty((*rows.shape[:2], values.shape[2]), torch.int64)
    _greatest_rows(len(values), 1, values, rows, winners)
    return winners


@parallel
def _greatest_rows(start: int, stop: int, values: Array, rows: Array, winners: Array) -> None:
    greatest, found = np.empty(values.shape[2], np.float32), np.empty(values.shape[2], np.int32)
    for cloud in range(start, stop):
        for node in range(rows.shape[1]):
            greatest[:], found[:] = -np.inf, rows[cloud, node, 0]
            for row in rows[cloud, node]:
                theirs = values[cloud, row]
                for channel in range(len(theirs)):
                    wins = theirs[channel] > greatest[channel]
                    found[channel] = np.int32(row) if wins else found[channel]
                    greatest[channel] = theirs[channel] if wins else greatest[channel]
            for channel in range(len(found)):
                winners[cloud, node, channel] = found[channel]


def linear_relu(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if len(values) < _MANY_ROWS or not torch.backends.mkldnn.is_available():
        return torch.addmm(bias, values, weight.T).relu_()
    # The fused oneDNN product that torch.compile uses. It is twice as fast as MKL on AMD's cores.
    return torch.ops.mkldnn._linear_pointwise(values.contiguous(), weight, bias, "relu", [], "")


def linear(values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if len(values) < _MANY_ROWS or not torch.backends.mkldnn.is_available():
        return torch.nn.functional.linear(values, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(values.contiguous(), weight, bias, "none", [], "")
