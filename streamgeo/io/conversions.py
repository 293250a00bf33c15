"""Frames to NumPy, and graphs from scipy. `sg.Frame` and `Graph.to_scipy` go the other way."""

from typing import Any

import numpy as np
import torch

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame, as_frame
from streamgeo.core.graph import Graph
from streamgeo.io.formats import columns as cols


def to_numpy(frame: Frame) -> cols.Columns:
    """Copy the frame's attributes, by name, and its (N, 3) "points" into NumPy arrays."""
    frame = as_frame(frame)
    tensors = {**frame.attrs, "points": frame.points}
    return {name: cols.to_numpy(values).copy() for name, values in tensors.items()}


def from_scipy(distances: Any) -> Graph:
    """Build a graph from a sparse (N, N) matrix whose row i has the distances to k neighbours."""
    if not hasattr(distances, "tocsr") or distances.shape[0] != distances.shape[1]:
        raise InputError("distances must be a square scipy sparse matrix.")
    matrix = distances.tocsr()
    counts = np.diff(matrix.indptr)
    shape = len(counts), counts.max(initial=0)
    rows = np.repeat(np.arange(len(counts)), counts)
    if (counts != shape[1]).any() or (matrix.indices == rows).any():
        raise InputError("Every row of distances must have the same k entries, off the diagonal.")
    lengths, order = torch.tensor(matrix.data.reshape(shape)).float().sort(stable=True)
    return Graph(torch.tensor(matrix.indices.reshape(shape)).gather(1, order).int(), lengths)
