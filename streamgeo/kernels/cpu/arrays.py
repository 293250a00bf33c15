"""Memory for the kernels' results."""

import numpy as np
import torch
from torch import Tensor

from streamgeo.core.tensors import Array as Array

_DTYPES = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.int32: np.int32,
    torch.int64: np.int64,
}

# glibc gives freed memory back to the system past twice the largest block that it has seen freed,
# up to this size. Having seen this one, it keeps a frame's worth, which the next frame then writes
# without page faults. The block itself is never touched.
np.empty(31 * 2**20, np.uint8)


def empty(shape: int | tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
    """Do `torch.empty` on NumPy's allocator, whose huge pages make first writes cheaper."""
    return torch.from_numpy(np.empty(shape, _DTYPES[dtype]))


def index_array(rows: Tensor | None) -> Array:
    """Convert indices to int32, and None to an empty array, so one compiled kernel serves both."""
    return np.empty(0, np.int32) if rows is None else rows.int().contiguous().numpy()
