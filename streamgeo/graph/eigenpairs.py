"""The lowest eigenpairs of a sparse Laplacian, in float64 on the CPU."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh

from streamgeo.core.errors import InputError
from streamgeo.core.seeds import numpy_generator
from streamgeo.core.tensors import Array
from streamgeo.graph.solvers import factorize

MAX_ENTRIES = 2**28
# Lanczos finds the copies of a repeated eigenvalue late, so it looks a little past those wanted.
_SPARE = 4


def lowest_eigenpairs(matrix: Any, count: int, masses: Array | None = None) -> tuple[Array, Array]:
    """Solve K v = value M v for the `count` lowest pairs of a sparse (N, N) Laplacian K.

    Args:
        masses: (N,) positive diagonal of M; by default ones.
    Returns:
        (count,) values ascending from 0, and (N, count) vectors that are orthonormal under M.
    """
    size = matrix.shape[0]
    if size * (size if _is_dense(size, count) else count) > MAX_ENTRIES:
        raise InputError(
            f"{count:,} eigenvectors of {size:,} points are past the limit of {MAX_ENTRIES:,} "
            "numbers. Ask for fewer, or thin the points."
        )
    masses = np.ones(size) if masses is None else masses
    scales = sparse.diags_array(masses**-0.5)
    matrix = sparse.csr_array(scales @ matrix @ scales)
    matrix.eliminate_zeros()
    # Each piece has a zero of its own, and Lanczos would miss most of many. Larger ones go first.
    labels = connected_components(matrix, directed=False)[1]
    largest = np.argsort(-np.bincount(labels, masses), kind="stable")[:count]
    pieces = [np.flatnonzero(labels == label) for label in largest]
    solved = [_lowest(matrix[indices][:, indices], count - len(pieces) + 1) for indices in pieces]
    found = [(piece, at) for piece, (values, _) in enumerate(solved) for at in range(len(values))]
    values = np.concatenate([np.r_[0, values[1:].clip(min=0)] for values, _ in solved] or [[]])
    order = values.argsort(kind="stable")[:count]
    vectors = np.zeros((count, size))
    for vector, place in zip(vectors, order, strict=True):
        piece, at = found[place]
        vector[pieces[piece]] = solved[piece][1][:, at]
    return values[order], np.ascontiguousarray(scales @ vectors.T)


def _is_dense(size: int, count: int) -> bool:
    return size <= max(6 * count, 200)


def _lowest(matrix: Any, count: int) -> tuple[Array, Array]:
    """Lanczos on the inverse, for which the lowest eigenvalues are the best separated."""
    size = matrix.shape[0]
    if _is_dense(size, count):
        values, vectors = linalg.eigh(matrix.toarray(), driver="evd")
        return values[:count], vectors[:, :count]
    # On a surface, this is somewhat under the first eigenvalue after zero.
    shift = 0.1 * np.median(matrix.diagonal()) / size
    inverse = LinearOperator(
        matrix.shape, factorize(matrix / shift + sparse.eye_array(size)), dtype=float
    )
    start = numpy_generator(0).normal(size=size)
    values, vectors = eigsh(inverse, count + _SPARE, v0=start, tol=1e-12)
    order = values.argsort()[::-1][:count]
    return shift * (1 / values[order] - 1), vectors[:, order]
