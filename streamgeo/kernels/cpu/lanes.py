"""Vectors of 16 numbers for numba kernels.

LLVM's auto-vectoriser gives up on gathers, sorting networks and early exits, so the kernels say
what is a vector: one lane a point. LLVM maps these to whatever the processor has (AVX-512, AVX2,
NEON). Arithmetic, comparisons and bit operators work lane by lane, and a scalar operand takes
the dtype of the lanes. The functions here can be called only from compiled code, and those of
`memory` read and write lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from streamgeo.kernels.jit import intrinsic

LANES = 16
INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        bit = lanes.dtype == types.boolean
        element = ir.IntType(1) if bit else manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def emits(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Build an `intrinsic`'s return value from its types and `emit(context, builder, *values)`."""
    return lambda emit: (result(*arguments), lambda c, b, _, values: emit(c, b, *values))


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    """Emit the vector of the elements at `picks` in `first` followed by `second`."""
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector with the scalar `value` in every place."""
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT32(0))
    return shuffle(builder, vector, vector, [0] * count)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    return repeat(builder, context.cast(builder, value, kind, lanes.dtype))


def _common(*kinds: Any) -> Lanes | None:
    lanes = {kind for kind in kinds if isinstance(kind, Lanes)}
    return lanes.pop() if len(lanes) == 1 else None


def call(builder: Any, name: str, *vectors: Any, nan: bool = True) -> Any:
    """Emit a call of LLVM's intrinsic `name`. Without `nan`, it may assume that there is none."""
    kind = vectors[0].type
    result = kind.element if "reduce" in name else kind
    signature = ir.FunctionType(result, [kind] * len(vectors))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, vectors, fastmath=() if nan else ("nnan", "nsz"))


def _define(function: Any, on_floats: Any, on_integers: Any, *, mask: bool = False) -> None:
    """Teach numba a two-argument `function` from emitters of `(builder, left, right)`."""

    @type_callable(function)
    def typing(_: Any) -> Any:
        def typer(left, right):  # type: ignore[no-untyped-def]  # numba refuses annotations here
            lanes = _common(left, right)
            return Lanes(types.boolean) if lanes and mask else lanes

        return typer

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes: Any = _common(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        left, right = (_as_lanes(context, builder, value, kind, lanes) for value, kind in pairs)
        emitter = on_floats if isinstance(lanes.dtype, types.Float) else on_integers
        return emitter(builder, left, right)

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(emit)


def _instruction(name: str, *first: str, **options: Any) -> Any:
    return lambda builder, left, right: getattr(builder, name)(*first, left, right, **options)


def _pick(compare: Any) -> Any:
    return lambda builder, left, right: builder.select(compare(builder, left, right), left, right)


for _name, _float, _integer in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "lshr"),
):
    for _variant in (f"__{_name}__", f"__i{_name}__"):
        _fused = _instruction(_float, flags=["contract"])
        _define(getattr(operator, _variant), _fused, _instruction(_integer))

for _function, _symbol in (
    (operator.lt, "<"),
    (operator.gt, ">"),
    (operator.eq, "=="),
    (operator.ne, "!="),
):
    _compares = _instruction("fcmp_ordered", _symbol), _instruction("icmp_signed", _symbol)
    _define(_function, *_compares, mask=True)
    if _symbol in "<>":
        _define(min if _symbol == "<" else max, *map(_pick, _compares))


def targets_avx512(context: Any) -> bool:
    """Tell whether the registers hold 32 vectors of 16 floats. AVX2's and NEON's hold 8."""
    return "+avx512f" in context.codegen().magic_tuple()[2]


@intrinsic
def has_avx512(_: Any) -> Any:
    """Give `targets_avx512` to a kernel, as a constant."""
    return emits(types.boolean)(lambda c, b: ir.IntType(1)(targets_avx512(c)))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Broadcast the scalar `value` to every lane."""
    lanes = Lanes(value)
    return emits(lanes, value)(lambda c, b, scalar: _as_lanes(c, b, scalar, value, lanes))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Give 0, 1, ... 15 as int32."""
    return emits(Lanes(types.int32))(lambda c, b: ir.VectorType(INT32, LANES)(list(range(LANES))))


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Select `yes` in the lanes where `mask` is set, and `no` in the others."""
    lanes = _common(yes, no) or Lanes(types.float32)
    return emits(lanes, mask, yes, no)(
        lambda c, b, m, y, n: b.select(
            m, _as_lanes(c, b, y, yes, lanes), _as_lanes(c, b, n, no, lanes)
        )
    )


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Test whether `mask` is set in any lane."""
    bits = ir.IntType(LANES)
    return emits(types.boolean, mask)(
        lambda c, b, value: b.icmp_unsigned("!=", b.bitcast(value, bits), bits(0))
    )


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return emits(lanes, lanes)(lambda c, b, value: call(b, "sqrt", value))


@intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    return emits(lanes, lanes)(lambda c, b, value: call(b, "fabs", value))


def _reduction(name: str) -> Any:
    @intrinsic
    def reduce(_: Any, lanes: Any) -> Any:
        is_float = isinstance(lanes.dtype, types.Float)
        full = f"vector.reduce.{'f' if is_float else 's'}{name}"
        return emits(lanes.dtype, lanes)(lambda c, b, value: call(b, full, value, nan=not is_float))

    return reduce


lowest, highest = _reduction("min"), _reduction("max")


@intrinsic
def convert(_: Any, lanes: Any, dtype: Any) -> Any:
    """Convert the numbers to `dtype`, such as np.float32. Floats are cut toward zero."""
    result = Lanes(dtype.dtype)
    floats = tuple(isinstance(kind.dtype, types.Float) for kind in (lanes, result))
    wider = result.dtype.bitwidth > lanes.dtype.bitwidth
    name = {
        (True, True): "fpext" if wider else "fptrunc",
        (False, False): "sext" if wider else "trunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
    }[floats[0], floats[1]]
    return emits(result, lanes, dtype)(
        lambda c, b, value, _: getattr(b, name)(value, c.get_value_type(result))
    )


@intrinsic
def reinterpret(_: Any, lanes: Any, dtype: Any) -> Any:
    """Reinterpret the bits as `dtype`."""
    result = Lanes(dtype.dtype)
    return emits(result, lanes, dtype)(lambda c, b, v, _: b.bitcast(v, c.get_value_type(result)))
