"""Working through a large cloud's rows a piece at a time, so that nothing is held twice."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.progress import shown

ROWS = 2**19
# Fewer pieces than this are done before a progress bar could be read.
_WORTH_A_BAR = 5


def slices(count: int, task: str | None = None) -> Iterable[slice]:
    """Cut `count` rows into at least one slice. A long `task` shows its progress."""
    cuts = [slice(start, min(start + ROWS, count)) for start in range(0, max(count, 1), ROWS)]
    return shown(cuts, task) if task and len(cuts) >= _WORTH_A_BAR else cuts


def mapped(function: Callable[[NDArray[Any]], NDArray[Any]], values: NDArray[Any]) -> NDArray[Any]:
    """Apply a `function` of single rows to (N, ...) `values`, with small temporary arrays."""
    parts = ({"": function(values[rows])} for rows in slices(len(values)))
    return gathered(parts, len(values))[""]


def gathered(
    pieces: Iterable[dict[str, NDArray[Any]]],
    count: int,
    groups: Callable[[dict[str, NDArray[Any]]], Iterable[list[str]]] = lambda _: (),
) -> dict[str, NDArray[Any]]:
    """Join one or more pieces of named columns, which a header claims to be `count` rows in all.

    Args:
        groups: Gives the names, among a piece's, that are to be the columns of one array.
    """
    whole: dict[str, NDArray[Any]] = {}
    filled = 0
    for piece in pieces:
        size = len(next(iter(piece.values())))
        if size == count and not filled:
            whole = piece
        elif filled + size <= count:
            whole = whole or _room(piece, count, groups(piece))
            for name, values in piece.items():
                # Half of a LAS point's flags are never set, and so need take no memory.
                if values.itemsize > 1 or values.any():
                    whole[name][filled : filled + size] = values
        filled += size
    if filled != count:
        raise ValueError(f"its header claims {count:,} rows, but it has {filled:,}")
    return whole


def _room(
    piece: dict[str, NDArray[Any]], count: int, groups: Iterable[list[str]]
) -> dict[str, NDArray[Any]]:
    """Set aside `count` rows like those of `piece`. The system gives memory only as they fill."""
    types = {name: (part.dtype.newbyteorder("="), part.shape[1:]) for name, part in piece.items()}
    shared: dict[str, NDArray[Any]] = {}
    for names in groups:
        if {types[name] for name in names} == {(dtype := types[names[0]][0], ())}:
            shared |= zip(names, np.zeros((count, len(names)), dtype).T, strict=True)
    return {
        name: shared[name] if name in shared else np.zeros((count, *shape), dtype)
        for name, (dtype, shape) in types.items()
    }
