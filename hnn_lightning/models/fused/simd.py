"""A numba type for 16 floats in vector registers.

LLVM does not keep a short array in registers by itself, and that costs the kernels most of their
speed. It lowers this type to whatever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16  # float32 lanes in a row; the paper's attribute width

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FASTMATH_FLAGS = ("contract", "reassoc")


class RowType(types.Type):
    """The numba type of a row of WIDTH float32 lanes, which has +, - and *."""

    def __init__(self) -> None:
        super().__init__(name="Row")


ROW = RowType()


@register_model(RowType)
class RowModel(models.PrimitiveModel):
    """The data model that makes a row one LLVM vector."""

    def __init__(self, manager: Any, row_type: RowType) -> None:
        super().__init__(manager, row_type, _VECTOR)


def _is_table(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


def _get_row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [index])


def _broadcast_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments as vectors: rows are unchanged, and scalars fill every lane."""

    vectors = []
    for value, value_type in zip(arguments, signature.args, strict=True):
        if value_type == ROW:
            vectors.append(value)
            continue
        scalar = context.cast(builder, value, value_type, types.float32)
        first_lane = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
        zero_indices = ir.VectorType(ir.IntType(32), WIDTH)(None)
        vectors.append(builder.shuffle_vector(first_lane, first_lane, zero_indices))
    return vectors


@intrinsic
def load_row(_: Any, table: Any, index: Any) -> Any:
    """Return row `index` of a C-ordered float32 array of WIDTH columns. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_row_address(context, builder, signature, arguments)
        return builder.load(address, align=4, typ=_VECTOR)

    return (ROW(table, index), generate_code) if _is_table(table) else None


@intrinsic
def store_row(_: Any, table: Any, index: Any, row: Any) -> Any:
    """Write `row` to `table[index]`. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _get_row_address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=4)

    return (types.void(table, index, ROW), generate_code) if _is_table(table) else None


@intrinsic
def add_to_row(_: Any, table: Any, index: Any, row: Any) -> Any:
    """Add `row` to `table[index]`, not atomically. Bounds are not checked."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _get_row_address(context, builder, signature, arguments)
        previous = builder.load(address, align=4, typ=_VECTOR)
        builder.store(builder.fadd(previous, arguments[2], flags=_FASTMATH_FLAGS), address, align=4)

    return (types.void(table, index, ROW), generate_code) if _is_table(table) else None


@intrinsic
def make_zero_row(_: Any) -> Any:
    """Return a row of zeros."""
    return ROW(), lambda *_: _VECTOR(None)


@intrinsic
def select_positive(_: Any, condition: Any, row: Any) -> Any:
    """Return `row` in the lanes where `condition` is above 0 or NaN, and 0 in the others.

    NaN is propagated so that it reaches the loss.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positive = builder.fcmp_unordered(">", arguments[0], _VECTOR(None))
        return builder.select(positive, arguments[1], _VECTOR(None))

    return ROW(ROW, ROW), generate_code


@intrinsic
def sum_lanes(_: Any, row: Any) -> Any:
    """Return the sum of the lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        reduce = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce, [ir.FloatType()(-0.0), arguments[0]], fastmath=_FASTMATH_FLAGS)

    return types.float32(ROW), generate_code


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Overload `operation` with an LLVM `instruction`, where either operand is a row."""

    @intrinsic
    def apply_lanewise(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vectors = _broadcast_arguments(context, builder, signature, arguments)
            return getattr(builder, instruction)(*vectors, flags=_FASTMATH_FLAGS)

        return ROW(left, right), generate_code

    # numba compares this signature with the lambda's, so it cannot have annotations.
    @overload(operation)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply_lanewise(left, right)) if ROW in (left, right) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
