"""Moving lanes between arrays and registers. The functions here are for compiled code alone."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamgeo.kernels.cpu.lanes import INT32, LANES, Lanes, emits, repeat, shuffle
from streamgeo.kernels.jit import inline, intrinsic

_GROUPS_IN_FEW_RINGS = 400
# How many vectors ahead a pass through an array asks for what it will read or write.
_LEAD = 18
# For each byte, the places of its set bits, and then those of the others.
_SET_BITS = bytes(i for byte in range(256) for i in sorted(range(8), key=lambda i: ~byte >> i & 1))


def _join(builder: Any, first: Any, second: Any) -> Any:
    return shuffle(builder, first, second, range(2 * first.type.count))


def vector_at(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int) -> Any:
    """Emit a pointer to `width` elements from element `offset` of a C-contiguous array."""
    assert kind.layout == "C"
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def load_from(_: Any, array: Any, first: Any) -> Any:
    """Read 16 elements of a flattened array, from element `first` on."""

    @emits(Lanes(array.dtype), array, types.intp)
    def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
        return builder.load(vector_at(context, builder, array, data, at, LANES), align=1)

    return emit


@intrinsic
def store_from(_: Any, array: Any, first: Any, lanes: Any) -> Any:
    """Write 16 elements of a flattened array, from element `first` on."""

    @emits(types.none, array, types.intp, Lanes(array.dtype))
    def emit(context: Any, builder: Any, data: Any, at: Any, value: Any) -> Any:
        builder.store(value, vector_at(context, builder, array, data, at, LANES), align=1)

    return emit


@inline
def load(array: Any, row: int) -> Any:
    """Read row `row` of an array seen as (-1, 16)."""
    return load_from(array, np.intp(row) * LANES)


@inline
def store(array: Any, row: int, lanes: Any) -> None:
    """Write row `row` of an array seen as (-1, 16)."""
    store_from(array, np.intp(row) * LANES, lanes)


@inline
def load3(array: Any, row: int) -> Any:
    """Read the three-vector of lanes in row `row` of an array seen as (-1, 3, 16)."""
    return load(array, 3 * row), load(array, 3 * row + 1), load(array, 3 * row + 2)


@inline
def store3(array: Any, row: int, vector: Any) -> None:
    """Write what `load3` reads."""
    for axis, lanes in enumerate(vector):
        store(array, 3 * row + axis, lanes)


@inline
def aligned_rows(count: int, dtype: Any) -> Any:
    """Allocate (count, 16) numbers on a cache line's boundary, so that no vector spans two."""
    memory = np.empty((count + 1) * LANES, dtype)
    first = (-np.int64(memory.ctypes.data) & 63) // memory.itemsize
    return memory[first : first + count * LANES].reshape(count, LANES)


@intrinsic
def append_where(_: Any, array: Any, count: Any, first: Any, mask: Any) -> Any:
    """Put `first` plus the number of each lane that `mask` sets after `count` other int32s.

    Gives the new count. The array needs room for all 16.
    """

    @emits(types.intp, array, types.intp, types.int32, mask)
    def emit(context: Any, b: Any, data: Any, at: Any, base: Any, kept: Any) -> Any:
        table = context.insert_const_bytes(b.module, _SET_BITS)
        table = b.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        bits, numbers = b.zext(b.bitcast(kept, ir.IntType(LANES)), at.type), ir.VectorType(INT32, 8)
        for lane in (0, 8):
            byte = b.and_(b.lshr(bits, at.type(lane)), at.type(255))
            lanes = b.zext(b.load(b.gep(table, [byte]), align=1), numbers)
            found = b.add(lanes, repeat(b, b.add(base, INT32(lane)), 8))
            b.store(found, vector_at(context, b, array, data, at, 8), align=1)
            at = b.add(at, b.ctpop(byte))
        return at

    return emit


def _prefetch(builder: Any, address: Any, vectors_ahead: int = 0) -> None:
    address = builder.bitcast(builder.gep(address, [INT32(vectors_ahead)]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, INT32(0), INT32(3), INT32(1)])


@intrinsic
def prefetch(_: Any, array: Any, first: Any) -> Any:
    """Start to bring element `first` of a flattened array into the cache; any number is safe."""
    return emits(types.none, array, types.intp)(
        lambda c, b, data, at: _prefetch(b, vector_at(c, b, array, data, at, 1))
    )


@inline
def prefetch_neighbors(values: Any, group: int) -> None:
    """Prefetch the rows of (N, 3) `values` that a scan's points will soon have as neighbours.

    In ring order those lie a few rings ahead. In any other order this does no harm.
    """
    for part in range(3):
        prefetch(values, (3 * (group + _GROUPS_IN_FEW_RINGS) + part) * LANES)


def _masked(builder: Any, address: Any, mask: Any, values: Any = None) -> Any:
    """Read the vector at `address`, or write `values` there, touching only what `mask` sets."""
    vector = address.type.pointee
    element = vector.element.intrinsic_name
    if values is None:
        name, result, given = "load", vector, [address, INT32(1), mask, vector(None)]
    else:
        name, result, given = "store", ir.VoidType(), [values, address, INT32(1), mask]
    signature = ir.FunctionType(result, [value.type for value in given])
    name = f"llvm.masked.{name}.v{vector.count}{element}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), given)


def _each_part(context: Any, b: Any, kind: Any, array: Any, group: Any, values: Any) -> list[Any]:
    """Read each 16 elements of a group's rows, or write `values` there, as far as the array goes.

    Only the last group takes masks, which are slow without AVX-512.
    """
    starts = range(0, (3 if kind.ndim == 2 else 1) * LANES, LANES)
    first = b.mul(group, group.type(starts.stop))
    left = b.sub(context.make_array(kind)(context, b, array).nitems, first)
    addresses = [
        vector_at(context, b, kind, array, b.add(first, first.type(at)), LANES) for at in starts
    ]
    found = [cgutils.alloca_once(b, address.type.pointee) for address in addresses]
    with b.if_else(b.icmp_signed("<", left, left.type(starts.stop)), likely=False) as (last, whole):
        with last:
            numbers, limit = ir.VectorType(INT32, LANES), repeat(b, b.trunc(left, INT32))
            for part, at in enumerate(starts):
                mask = b.icmp_signed("<", numbers([*range(at, at + LANES)]), limit)
                if values:
                    _masked(b, addresses[part], mask, values[part])
                else:
                    b.store(_masked(b, addresses[part], mask), found[part])
        with whole:
            for part, address in enumerate(addresses):
                _prefetch(b, address, _LEAD)
                if values:
                    b.store(values[part], address, align=1)
                else:
                    b.store(b.load(address, align=1), found[part])
    return [b.load(part) for part in found]


def _pick_from_three(builder: Any, vectors: Any, picks: Any) -> Any:
    first, second, third = vectors
    return shuffle(builder, _join(builder, first, second), _join(builder, third, third), picks)


def _value_type(array: Any) -> Any:
    return types.UniTuple(Lanes(array.dtype), 3) if array.ndim == 2 else Lanes(array.dtype)


@intrinsic
def load_group(_: Any, array: Any, group: Any) -> Any:
    """Read the `group`th 16 numbers of an (N,) array, or vectors of an (N, 3); 0 past its end."""

    @emits(_value_type(array), array, types.intp)
    def emit(context: Any, b: Any, data: Any, at: Any) -> Any:
        parts = _each_part(context, b, array, data, at, None)
        if array.ndim == 1:
            return parts[0]
        columns = [_pick_from_three(b, parts, range(axis, 3 * LANES, 3)) for axis in range(3)]
        return context.make_tuple(b, _value_type(array), columns)

    return emit


@intrinsic
def store_group(_: Any, array: Any, group: Any, values: Any) -> Any:
    """Write what `load_group` reads, as far as the array goes."""

    @emits(types.none, array, types.intp, _value_type(array))
    def emit(context: Any, b: Any, data: Any, at: Any, given: Any) -> Any:
        parts = [given]
        if array.ndim == 2:
            columns, picks = cgutils.unpack_tuple(b, given), range(3 * LANES)
            runs = (picks[first : first + LANES] for first in picks[::LANES])
            parts = [
                _pick_from_three(b, columns, (i // 3 + i % 3 * LANES for i in r)) for r in runs
            ]
        _each_part(context, b, array, data, at, parts)

    return emit


def _transpose_quarters(builder: Any, rows: Any) -> list[Any]:
    """Emit the 4x4 transpose of four vectors within each of their quarters."""

    def weave(first: Any, second: Any, picks: tuple[int, ...]) -> Any:
        return shuffle(builder, first, second, [p + q for q in (0, 4, 8, 12) for p in picks])

    columns = []
    for picks in ((0, 16, 1, 17), (2, 18, 3, 19)):
        upper, lower = weave(rows[0], rows[1], picks), weave(rows[2], rows[3], picks)
        columns += [weave(upper, lower, p) for p in ((0, 1, 16, 17), (2, 3, 18, 19))]
    return columns


@intrinsic
def transpose(_: Any, array: Any, row: Any) -> Any:
    """Transpose in place the 16 rows from `row` on of an array seen as (-1, 16)."""

    @emits(types.none, array, types.intp)
    def emit(context: Any, b: Any, data: Any, at: Any) -> Any:
        offsets = (b.mul(b.add(at, at.type(i)), at.type(LANES)) for i in range(LANES))
        addresses = [vector_at(context, b, array, data, offset, LANES) for offset in offsets]
        rows = [b.load(address, align=1) for address in addresses]
        # Whole halves and quarters change places first, which is cheap or free on any processor.
        for size in (8, 4):
            picks = [i + (LANES - size if i & size else 0) for i in range(LANES)]
            for i in (i for i in range(LANES) if not i & size):
                pair = rows[i], rows[i + size]
                rows[i] = shuffle(b, *pair, picks)
                rows[i + size] = shuffle(b, *pair, [pick + size for pick in picks])
        rows = [row for i in range(0, LANES, 4) for row in _transpose_quarters(b, rows[i : i + 4])]
        for address, values in zip(addresses, rows, strict=True):
            b.store(values, address, align=1)

    return emit


def _row(context: Any, builder: Any, kind: Any, table: Any, at: Any, lane: int) -> Any:
    data = context.make_array(kind)(context, builder, table).data
    first = builder.gep(data, [builder.mul(at, at.type(LANES))])
    return builder.sext(builder.load(builder.gep(first, [INT32(lane)])), at.type)


@intrinsic
def gather(_: Any, values: Any, table: Any, row: Any) -> Any:
    """Gather `values[table[row]]` for (N,) values and a (-1, 16) table of indices."""
    result = Lanes(values.dtype)

    @emits(result, values, table, types.intp)
    def emit(context: Any, builder: Any, data: Any, numbers: Any, at: Any) -> Any:
        data = context.make_array(values)(context, builder, data).data
        vector = context.get_value_type(result)(None)
        for lane in range(LANES):
            number = _row(context, builder, table, numbers, at, lane)
            value = builder.load(builder.gep(data, [number]))
            vector = builder.insert_element(vector, value, INT32(lane))
        return vector

    return emit


@intrinsic
def gather3_each(_: Any, arrays: Any, table: Any, row: Any) -> Any:
    """Gather the three columns of `values[table[row]]`, for each of a tuple of (N, 3) arrays.

    Whole rows are loaded and transposed, which beats the processor's gather instruction. The
    arrays take turns, so that an index is soon done with and need not leave its register.
    """
    result = types.BaseTuple.from_types([_value_type(array) for array in arrays])
    three = ir.VectorType(ir.IntType(1), 4)([1, 1, 1, 0])

    @emits(result, arrays, table, types.intp)
    def emit(context: Any, b: Any, given: Any, numbers: Any, at: Any) -> Any:
        sources = list(zip(arrays, cgutils.unpack_tuple(b, given), strict=True))

        def joined(lanes: range) -> list[Any]:
            if len(lanes) > 1:
                halves = joined(lanes[: len(lanes) // 2]), joined(lanes[len(lanes) // 2 :])
                return [_join(b, *pair) for pair in zip(*halves, strict=True)]
            first = b.mul(_row(context, b, table, numbers, at, lanes[0]), at.type(3))
            return [_masked(b, vector_at(context, b, *one, first, 4), three) for one in sources]

        quarters = zip(*(joined(range(lane, LANES, 4)) for lane in range(4)), strict=True)
        vectors = [
            context.make_tuple(b, kind, _transpose_quarters(b, rows)[:3])
            for kind, rows in zip(result, quarters, strict=True)
        ]
        return context.make_tuple(b, result, vectors)

    return emit


@inline
def gather3(values: Any, table: Any, row: int) -> Any:
    """Gather the three columns of `values[table[row]]`, for (N, 3) values."""
    return gather3_each((values,), table, row)[0]


@intrinsic
def scatter(_: Any, values: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Scatter: `values[table[row], column] = lanes`, for (N, C) values."""

    @emits(types.none, values, table, types.intp, types.intp, Lanes(values.dtype))
    def emit(context: Any, builder: Any, data: Any, numbers: Any, at: Any, to: Any, v: Any) -> Any:
        array = context.make_array(values)(context, builder, data)
        width = builder.extract_value(array.shape, 1)
        for lane in range(LANES):
            number = _row(context, builder, table, numbers, at, lane)
            address = builder.gep(array.data, [builder.add(builder.mul(number, width), to)])
            builder.store(builder.extract_element(v, INT32(lane)), address)

    return emit
