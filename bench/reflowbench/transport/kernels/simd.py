"""A register of floats as one value, for the loops that LLVM does not vectorise itself.

These are LLVM's portable vectors, so they compile for any processor. Offsets count elements of a
contiguous array from its start, whatever its shape, and are not checked. No lane may be NaN.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

_CHOSEN = vars(config)["CPU_FEATURES"]  # numba's setting for another processor than this one
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _CHOSEN is None else _CHOSEN) else 8
PANEL = 64 if LANES == 16 else 16
"""Lanes in a wide value: four such values fill half of the registers."""
_INT = ir.IntType(32)
# Callers omit an intrinsic's first argument, which type checkers cannot follow.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array: Any, lanes: Lanes, args: Any) -> Any:
    start = context.make_array(array)(context, builder, args[0]).data
    vector = context.get_value_type(lanes)
    return builder.bitcast(builder.gep(start, [args[1]]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INT, len(order)), order)
    return builder.shuffle_vector(vector, vector, indices)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    # With a comparison and a select, LLVM turns `x = min(x, y)` into a slow masked store.
    name = f"llvm.minnum.v{LANES}{a.type.element.intrinsic_name}"
    signature = ir.FunctionType(a.type, [a.type, a.type])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, [a, b], fastmath=["nnan", "nsz"])


def _operation(result: Any, arguments: tuple[Any, ...], build: Any) -> Any:
    """What `intrinsic` expects, from a function of the IR builder and the arguments."""
    return result(*arguments), lambda context, builder, signature, args: build(builder, *args)


def _loader(count: int) -> Any:
    def load(_: Any, array: Any, offset: Any) -> Any:
        lanes = Lanes(array.dtype, count)

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, lanes, args), align=4)

        return lanes(array, types.intp), build

    return intrinsic(load)


def _splatter(count: int) -> Any:
    def splat(_: Any, value: Any) -> Any:
        """The same value in every lane."""

        def build(builder: Any, value: Any) -> Any:
            empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
            return _shuffle(builder, builder.insert_element(empty, value, _INT(0)), [0] * count)

        return _operation(Lanes(value, count), (value,), build)

    return intrinsic(splat)


load, load_wide = _loader(LANES), _loader(PANEL)
splat, splat_wide = _splatter(LANES), _splatter(PANEL)


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, lanes, args), align=4)

    return types.void(array, types.intp, Lanes(array.dtype, lanes.count)), build


@intrinsic
def lane(_: Any, lanes: Any, index: Any) -> Any:
    return _operation(lanes.dtype, (lanes, types.intp), ir.IRBuilder.extract_element)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _operation(a, (a, a), ir.IRBuilder.fadd)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one rounding where the processor can."""

    def build(builder: Any, a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return _operation(a, (a, a, a), build)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _operation(a, (a, a), _lesser)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, `otherwise` in the rest."""

    def build(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _operation(then, (a, a, then, then), build)


def _across(combine: Any, builder: Any, lanes: Any) -> Any:
    for power in reversed(range(LANES.bit_length() - 1)):
        partners = _shuffle(builder, lanes, [index ^ 2**power for index in range(LANES)])
        lanes = combine(builder, lanes, partners)
    return lanes


@intrinsic
def smallest(_: Any, lanes: Any) -> Any:
    """The least of the lanes, in every lane."""
    return _operation(lanes, (lanes,), partial(_across, _lesser))


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, in every lane."""
    return _operation(lanes, (lanes,), partial(_across, ir.IRBuilder.fadd))


@intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """An integer whose bit k says whether a <= b in lane k."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
        return builder.zext(bits, cgutils.intp_t)

    return _operation(types.intp, (a, a), build)


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit. There must be one."""
    return _operation(
        types.intp, (types.intp,), lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
    )
