"""A formula applied to a block of points at a time."""

from typing import Any

import triton.language as tl
from torch import Tensor

from streamgeo.kernels.cuda.language import (
    BLOCK,
    Block,
    block_places,
    blocks,
    jit,
    load3,
    on_blocks,
    store3,
)
from streamgeo.kernels.pointwise import Formula, rank_of, result_shapes


def apply(first: Tensor, formula: Formula, inputs: tuple[Any, ...]) -> tuple[Tensor, ...]:
    count, ranks = first.shape[0], tuple(map(rank_of, inputs))
    results = tuple(first.new_empty((count, *shape)) for shape in result_shapes(formula, ranks))
    # Two bits a rank, since constants reach a kernel most simply as plain numbers.
    ranks_in = sum((rank + 1) << 2 * place for place, rank in enumerate(ranks))
    vectors_out = sum((result.ndim - 1) << place for place, result in enumerate(results))
    _apply[blocks(count)](inputs, results, count, on_blocks(formula), ranks_in, vectors_out, BLOCK)
    return results


@jit(do_not_specialize=["count"])
def _apply(
    inputs: Block,
    results: Block,
    count: Block,
    formula: tl.constexpr,
    ranks_in: tl.constexpr,
    vectors_out: tl.constexpr,
    size: tl.constexpr,
) -> None:
    places = block_places(count, size)
    values: Block = ()
    for place in tl.static_range(len(inputs)):
        if (ranks_in >> 2 * place) % 4 == 3:
            values += (load3(inputs[place], places),)
        elif (ranks_in >> 2 * place) % 4 == 2:
            values += (tl.load(inputs[place] + places),)
        elif (ranks_in >> 2 * place) % 4 == 1:
            values += (tl.load(inputs[place]),)
        else:
            values += (inputs[place],)
    found = formula(*values)
    for place in tl.static_range(len(results)):
        if (vectors_out >> place) % 2:
            store3(results[place], places, found[place])
        else:
            tl.store(results[place] + places, found[place])
