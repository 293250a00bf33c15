"""Moving lanes between arrays and registers. The functions here are for compiled code alone."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamgeo.kernels.cpu.lanes import INT32, LANES, Lanes, emits, shuffle
from streamgeo.kernels.jit import inline, intrinsic

_GROUPS_IN_FEW_RINGS = 400
# How many vectors ahead a pass through an array asks for what it will read or write.
_LEAD = 18


def _join(builder: Any, first: Any, second: Any) -> Any:
    return shuffle(builder, first, second, range(2 * first.type.count))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int) -> Any:
    """A pointer to `width` elements from element `offset` of a C-contiguous array."""
    assert kind.layout == "C"
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def load_from(_: Any, array: Any, first: Any) -> Any:
    """Read 16 elements of a flattened array, from element `first` on."""

    @emits(Lanes(array.dtype), array, types.intp)
    def emit(context: Any, builder: Any, data: Any, at: Any) -> Any:
        return builder.load(_address(context, builder, array, data, at, LANES), align=1)

    return emit


@intrinsic
def store_from(_: Any, array: Any, first: Any, lanes: Any) -> Any:
    """Write 16 elements of a flattened array, from element `first` on."""

    @emits(types.none, array, types.intp, Lanes(array.dtype))
    def emit(context: Any, builder: Any, data: Any, at: Any, value: Any) -> Any:
        builder.store(value, _address(context, builder, array, data, at, LANES), align=1)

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
def append_where(_: Any, array: Any, count: Any, numbers: Any, mask: Any) -> Any:
    """Put the int32 `numbers` that `mask` sets after `count` others, and give the new count.

    The array needs room for all 16.
    """

    @emits(types.intp, array, types.intp, Lanes(types.int32), mask)
    def emit(context: Any, b: Any, data: Any, at: Any, values: Any, kept: Any) -> Any:
        signature = ir.FunctionType(values.type, [values.type, kept.type, values.type])
        name = f"llvm.experimental.vector.compress.v{LANES}i32"
        compress = cgutils.get_or_insert_function(b.module, signature, name)
        packed = b.call(compress, [values, kept, values.type(ir.Undefined)])
        b.store(packed, _address(context, b, array, data, at, LANES), align=1)
        return b.add(at, b.zext(b.ctpop(b.bitcast(kept, ir.IntType(LANES))), at.type))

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
        lambda c, b, data, at: _prefetch(b, _address(c, b, array, data, at, 1))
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


def _run(context: Any, builder: Any, kind: Any, array: Any, group: Any) -> list[tuple[Any, Any]]:
    """Give the address of each 16 elements in a group's rows, and a mask of those in the array.

    Under one mask of 48, LLVM would put the bits together one by one.
    """
    parts, size = (
        3 if kind.ndim == 2 else 1,
        context.make_array(kind)(context, builder, array).nitems,
    )
    numbers, first = ir.VectorType(INT32, LANES), builder.mul(group, group.type(parts * LANES))
    left, most = builder.sub(size, first), first.type(parts * LANES)
    left = builder.trunc(builder.select(builder.icmp_signed("<", left, most), left, most), INT32)
    limit = builder.insert_element(numbers(None), left, INT32(0))
    limit = shuffle(builder, limit, limit, [0] * LANES)
    run = []
    for at in range(0, parts * LANES, LANES):
        address = _address(context, builder, kind, array, builder.add(first, first.type(at)), LANES)
        _prefetch(builder, address, _LEAD)
        run.append((address, builder.icmp_signed("<", numbers([*range(at, at + LANES)]), limit)))
    return run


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
        parts = [_masked(b, *part) for part in _run(context, b, array, data, at)]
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
        for number, part in enumerate(_run(context, b, array, data, at)):
            picks = (i // 3 + i % 3 * LANES for i in range(number * LANES, (number + 1) * LANES))
            is_flat = array.ndim == 1
            run = given if is_flat else _pick_from_three(b, cgutils.unpack_tuple(b, given), picks)
            _masked(b, *part, run)

    return emit


@intrinsic
def transpose(_: Any, array: Any, row: Any) -> Any:
    """Transpose in place the 16 rows from `row` on of an array seen as (-1, 16)."""

    @emits(types.none, array, types.intp)
    def emit(context: Any, b: Any, data: Any, at: Any) -> Any:
        offsets = (b.mul(b.add(at, at.type(i)), at.type(LANES)) for i in range(LANES))
        addresses = [_address(context, b, array, data, offset, LANES) for offset in offsets]
        rows, half = [b.load(address, align=1) for address in addresses], LANES // 2
        halves = [[h + i // 2 + i % 2 * LANES for i in range(LANES)] for h in (0, half)]
        # Four perfect shuffles turn the 8 bits of an element's place by 4.
        for _ in range(4):
            rows = [shuffle(b, rows[i], rows[i + half], h) for i in range(half) for h in halves]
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
            return [_masked(b, _address(context, b, *one, first, 4), three) for one in sources]

        def weave(first: Any, second: Any, picks: tuple[int, ...]) -> Any:
            return shuffle(b, first, second, [p + q for q in (0, 4, 8, 12) for p in picks])

        # A 4x4 transpose within each quarter of the vector.
        vectors = []
        quarters = zip(*(joined(range(lane, LANES, 4)) for lane in range(4)), strict=True)
        for kind, r in zip(result, quarters, strict=True):
            columns = []
            for picks in ((0, 16, 1, 17), (2, 18, 3, 19)):
                upper, lower = weave(r[0], r[1], picks), weave(r[2], r[3], picks)
                columns += [weave(upper, lower, p) for p in ((0, 1, 16, 17), (2, 3, 18, 19))]
            vectors.append(context.make_tuple(b, kind, columns[:3]))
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
