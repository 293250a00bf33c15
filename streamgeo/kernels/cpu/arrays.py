"""Memory for the kernels' results."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

_DTYPES = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.int32: np.int32,
    torch.int64: np.int64,
}


def empty(shape: int | tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
    """`torch.empty` on NumPy's allocator, whose huge pages make first writes cheaper."""
    return torch.from_numpy(np.empty(shape, _DTYPES[dtype]))


def index_array(rows: Tensor | None) -> Array:
    """`rows` as int32, with an empty array for None, so that one compiled kernel serves both."""
    return np.empty(0, np.int32) if rows is None else rows.int().contiguous().numpy()
