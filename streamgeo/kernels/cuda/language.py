"""`formulas` as Triton functions, and moving three-vectors in and out of blocks.

Sizes are passed to every kernel unspecialised, so that a new frame size compiles nothing.
"""

from functools import cache
from inspect import isfunction
from types import FunctionType
from typing import Any, TypeAlias

import triton
import triton.language as tl

from streamgeo.kernels import formulas

BLOCK = 128

jit: Any = triton.jit

# Any value in a kernel. Triton evaluates annotations, and accepts only its own names in them.
Block: TypeAlias = tl.tensor


def blocks(count: int, size: int = BLOCK) -> tuple[int]:
    """Compute the launch grid that covers `count` items in blocks of `size`."""
    return (-(-count // size),)


@jit
def _where(condition: Block, yes: Block, no: Block) -> Block:
    return tl.where(condition, yes, no)


@jit
def _at_least(value: Block, least: Block) -> Block:
    return tl.maximum(value, least)


@jit
def _at_most(value: Block, most: Block) -> Block:
    return tl.minimum(value, most)


@jit
def _sqrt(value: Block) -> Block:
    return tl.sqrt(value)


@jit
def _magnitude(value: Block) -> Block:
    return tl.abs(value)


_ON_BLOCKS = {
    formulas.where: _where,
    formulas.at_least: _at_least,
    formulas.at_most: _at_most,
    formulas.sqrt: _sqrt,
    formulas.magnitude: _magnitude,
}


@cache
def on_blocks(formula: Any) -> Any:
    """Compile a formula with Triton, with the formulas and constants that it names."""
    if formula in _ON_BLOCKS:
        return _ON_BLOCKS[formula]
    names = {"__name__": formula.__module__, "tl": tl, "Any": Block}
    for name in formula.__globals__.keys() & set(formula.__code__.co_names):
        value = formula.__globals__[name]
        names[name] = on_blocks(value) if isfunction(value) else tl.constexpr(value)
    return jit(FunctionType(formula.__code__, names))


@jit
def block_places(count: Block, size: tl.constexpr) -> Block:
    """Give this program's indices below `count`. The last repeats, so no access needs a mask."""
    return tl.minimum(tl.program_id(0).to(tl.int64) * size + tl.arange(0, size), count - 1)


@jit
def own_indices(rows: Block, places: Block) -> Block:
    """Look up the point indices `rows[places]`; with no `rows`, they are `places`."""
    if rows is None:
        return places
    else:
        return tl.load(rows + places).to(tl.int64)


@jit
def load3(values: Block, indices: Block) -> Block:
    """Load the three columns of (N, 3) `values` at `indices`."""
    at = values + 3 * indices
    return tl.load(at), tl.load(at + 1), tl.load(at + 2)


@jit
def store3(values: Block, indices: Block, a: Block) -> None:
    """Store the three-vector `a` in (N, 3) `values` at `indices`."""
    for axis in tl.static_range(3):
        tl.store(values + 3 * indices + axis, a[axis])


@jit
def difference(a: Block, b: Block) -> Block:
    """Compute a - b. Subtracting first keeps float64's precision in float32."""
    return (a[0] - b[0]).to(tl.float32), (a[1] - b[1]).to(tl.float32), (a[2] - b[2]).to(tl.float32)


add_outer = on_blocks(formulas.add_outer)
add_scaled = on_blocks(formulas.add_scaled)
align_sign = on_blocks(formulas.align_sign)
dot = on_blocks(formulas.dot)
scaled = on_blocks(formulas.scaled)
unit = on_blocks(formulas.unit)
