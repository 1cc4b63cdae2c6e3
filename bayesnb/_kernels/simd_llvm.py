"""The LLVM intrinsics behind `simd`. They can be called only from compiled code.

LLVM does not vectorize the kernels' short, strided or branching loops, so this type emits vector
instructions explicitly; LLVM lowers them to those of the target processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from bayesnb._kernels import LANE_COUNT

_LLVM_FLOATS = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_LLVM_INTEGERS = ir.VectorType(ir.IntType(64), LANE_COUNT)
_LLVM_MASK = ir.VectorType(ir.IntType(1), LANE_COUNT)
_Implementation = tuple[Any, Callable[..., Any]]
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic  # Callers omit `typing_context`.


class _SimdType(types.Type):
    pass


_VECTOR_TYPE, _MASK_TYPE = _SimdType("simd_vector"), _SimdType("simd_mask")


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, simd_type: _SimdType) -> None:
        llvm_type = _LLVM_MASK if simd_type == _MASK_TYPE else _LLVM_FLOATS
        super().__init__(manager, simd_type, llvm_type)


def _broadcast_scalar(builder: Any, scalar: Any) -> Any:
    undefined = ir.VectorType(scalar.type, LANE_COUNT)(ir.Undefined)
    vector = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
    return builder.shuffle_vector(vector, undefined, zero_indices)


def _call_function(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def _make_code_generator(emit_code: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of LLVM vectors into a Numba code generator that broadcasts scalars."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if isinstance(value_type, _SimdType)
            else _broadcast_scalar(builder, context.cast(builder, value, value_type, types.float64))
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return emit_code(builder, *vectors)

    return generate_code


def _register_operator(
    operation: Any, result_type: _SimdType, emit_code: Callable[..., Any]
) -> None:
    @type_callable(operation)
    def _(context: Any) -> Callable[..., Any]:
        def infer_type(left, right):  # type: ignore[no-untyped-def]
            is_simd = isinstance(left, _SimdType) or isinstance(right, _SimdType)
            return result_type if is_simd else None

        return infer_type

    for pair in (_SimdType, _SimdType), (_SimdType, types.Number), (types.Number, _SimdType):
        lower_builtin(operation, *pair)(_make_code_generator(emit_code))


def _make_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _operation in getattr(operator, _name), getattr(operator, "i" + _name):
        _register_operator(_operation, _VECTOR_TYPE, _make_arithmetic_emitter(_instruction))
_register_operator(operator.lt, _MASK_TYPE, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_register_operator(operator.gt, _MASK_TYPE, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_register_operator(operator.eq, _MASK_TYPE, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_register_operator(operator.ne, _MASK_TYPE, lambda builder, a, b: builder.fcmp_ordered("!=", a, b))
_register_operator(operator.and_, _MASK_TYPE, lambda builder, a, b: builder.and_(a, b))


@intrinsic
def full(typing_context: Any, value: Any) -> _Implementation:
    """Return a vector with `value` in every lane."""
    return _VECTOR_TYPE(value), _make_code_generator(lambda builder, vector: vector)


@intrinsic
def where(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> _Implementation:
    """Select each lane from `if_true` or `if_false` according to `mask`."""
    generate_code = _make_code_generator(lambda builder, *operands: builder.select(*operands))
    return _VECTOR_TYPE(mask, if_true, if_false), generate_code


@intrinsic
def any_lane(typing_context: Any, mask: Any) -> _Implementation:
    """Return whether any lane of `mask` is true."""

    def emit_code(builder: Any, flags: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(flags, ir.IntType(LANE_COUNT)))

    return types.boolean(mask), _make_code_generator(emit_code)


@intrinsic
def sqrt(typing_context: Any, x: Any) -> _Implementation:
    """Return the square root of each lane."""

    def emit_code(builder: Any, vector: Any) -> Any:
        return _call_function(builder, f"llvm.sqrt.v{LANE_COUNT}f64", _LLVM_FLOATS, vector)

    return _VECTOR_TYPE(x), _make_code_generator(emit_code)


@intrinsic
def extract_exponent(typing_context: Any, x: Any) -> _Implementation:
    """Return floor(log2(x)), for positive x that is not subnormal."""

    def emit_code(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, _LLVM_INTEGERS)
        biased_exponent = builder.lshr(bits, _LLVM_INTEGERS([52] * LANE_COUNT))
        # Few processors convert vectors of int64 to float64. The mantissa of 2**52 has unit 1.
        offset_bits = builder.bitcast(_LLVM_FLOATS([2.0**52] * LANE_COUNT), _LLVM_INTEGERS)
        shifted = builder.bitcast(builder.or_(biased_exponent, offset_bits), _LLVM_FLOATS)
        return builder.fsub(shifted, _LLVM_FLOATS([2.0**52 + 1023] * LANE_COUNT))

    return _VECTOR_TYPE(x), _make_code_generator(emit_code)


@intrinsic
def compute_power_of_two(typing_context: Any, n: Any) -> _Implementation:
    """Return 2**n, for integer n from -1022 to 1023."""

    def emit_code(builder: Any, vector: Any) -> Any:
        # Adding 2**52 leaves the biased exponent in the low bits.
        shifted = builder.fadd(vector, _LLVM_FLOATS([2.0**52 + 1023] * LANE_COUNT))
        biased_exponent = builder.bitcast(shifted, _LLVM_INTEGERS)
        bits = builder.shl(biased_exponent, _LLVM_INTEGERS([52] * LANE_COUNT))
        return builder.bitcast(bits, _LLVM_FLOATS)

    return _VECTOR_TYPE(n), _make_code_generator(emit_code)


class _RowSlice:
    """The addresses of array[row, start : start + LANE_COUNT], clipped to the end of the row."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder, array_type = builder, signature.args[0]
        array = context.make_array(array_type)(context, builder, arguments[0])
        row, start = (
            context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)
        )
        self.pointer = cgutils.get_item_pointer(context, builder, array_type, array, [row, start])
        self.vector_type = ir.VectorType(context.get_data_type(array_type.dtype), LANE_COUNT)
        item_size = row.type(array_type.dtype.bitwidth // 8)
        self.is_c_order = array_type.layout == "C"
        self.stride = item_size if self.is_c_order else builder.extract_value(array.strides, 1)
        self.remaining_count = builder.sub(builder.extract_value(array.shape, 1), start)
        self.is_full = builder.icmp_signed(">=", self.remaining_count, row.type(LANE_COUNT))
        self.is_contiguous = builder.icmp_signed("==", self.stride, item_size)

    def build_bounds_mask(self) -> Any:
        remaining_counts = _broadcast_scalar(self.builder, self.remaining_count)
        return self.builder.icmp_signed(
            "<", _LLVM_INTEGERS(list(range(LANE_COUNT))), remaining_counts
        )

    def get_address(self, lane_index: Any) -> Any:
        offset = self.builder.mul(lane_index, self.stride)
        return cgutils.pointer_add(self.builder, self.pointer, offset)

    def load_vector(self, is_partial: bool) -> Any:
        if self.is_c_order:  # LLVM would remove the other branch, but that lengthens compilation.
            return self._load_contiguous(is_partial)
        builder = self.builder
        result = cgutils.alloca_once(builder, self.vector_type)
        with builder.if_else(self.is_contiguous) as (if_contiguous, if_strided):
            with if_contiguous:
                builder.store(self._load_contiguous(is_partial), result)
            with if_strided:
                builder.store(self._gather_lanes(is_partial), result)
        return builder.load(result)

    def _load_contiguous(self, is_partial: bool) -> Any:
        pointer = self.builder.bitcast(self.pointer, self.vector_type.as_pointer())
        if not is_partial:
            return self.builder.load(pointer, align=1)
        name = f"llvm.masked.load.v{LANE_COUNT}{self.vector_type.element.intrinsic_name}.p0"
        alignment, zeros = ir.IntType(32)(1), self.vector_type(None)
        arguments = pointer, alignment, self.build_bounds_mask(), zeros
        return _call_function(self.builder, name, self.vector_type, *arguments)

    def _gather_lanes(self, is_partial: bool) -> Any:
        builder, vector = self.builder, self.vector_type(ir.Undefined)
        for index in map(self.remaining_count.type, range(LANE_COUNT)):
            is_in_bounds = builder.icmp_signed("<", index, self.remaining_count)
            source = builder.select(is_in_bounds, index, index.type(0)) if is_partial else index
            element = builder.load(self.get_address(source), align=1)
            vector = builder.insert_element(vector, element, index)
        return vector


@intrinsic
def load(typing_context: Any, array: Any, row: Any, start: Any) -> _Implementation:
    """Return array[row, start : start + LANE_COUNT] as float64, padded with NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row_slice = _RowSlice(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, _LLVM_FLOATS)

        def load_floats(is_partial: bool) -> Any:
            vector = row_slice.load_vector(is_partial)
            if array.dtype in types.integer_domain:
                convert = builder.sitofp if array.dtype.signed else builder.uitofp
                return convert(vector, _LLVM_FLOATS)
            return vector if array.dtype == types.float64 else builder.fpext(vector, _LLVM_FLOATS)

        with builder.if_else(row_slice.is_full, likely=True) as (if_full, if_partial):
            with if_full:
                builder.store(load_floats(is_partial=False), result)
            with if_partial:
                padding = _LLVM_FLOATS([float("nan")] * LANE_COUNT)
                vector = load_floats(is_partial=True)
                builder.store(
                    builder.select(row_slice.build_bounds_mask(), vector, padding), result
                )
        return builder.load(result)

    return _VECTOR_TYPE(array, row, start), generate_code


@intrinsic
def store(
    typing_context: Any, array: Any, row: Any, start: Any, value: Any
) -> _Implementation | None:
    """Write array[row, start : start + LANE_COUNT] of a float64 or int32 array, within bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row_slice, vector = _RowSlice(context, builder, signature, arguments), arguments[3]
        if array.dtype == types.int32:
            vector = builder.fptosi(vector, row_slice.vector_type)
        is_vector_store = builder.and_(row_slice.is_full, row_slice.is_contiguous)
        with builder.if_else(is_vector_store) as (if_vector, if_scalar):
            with if_vector:
                pointer = builder.bitcast(row_slice.pointer, row_slice.vector_type.as_pointer())
                builder.store(vector, pointer, align=1)
            with if_scalar:
                stack_copy = cgutils.alloca_once_value(builder, vector)
                scalars = builder.bitcast(stack_copy, row_slice.vector_type.element.as_pointer())
                remaining_count = row_slice.remaining_count
                lane_count = remaining_count.type(LANE_COUNT)
                store_count = builder.select(row_slice.is_full, lane_count, remaining_count)
                with cgutils.for_range(builder, store_count) as loop:
                    scalar = builder.load(builder.gep(scalars, [loop.index]))
                    builder.store(scalar, row_slice.get_address(loop.index))
        return context.get_dummy_value()

    is_supported = array.dtype in (types.float64, types.int32)
    return (types.none(array, row, start, value), generate_code) if is_supported else None


@intrinsic
def prefetch(typing_context: Any, array: Any, row: Any, start: Any) -> _Implementation:
    """Prefetch array[row, start] into the L2 cache. The indices may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _RowSlice(context, builder, signature, arguments).pointer
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        is_write, locality, is_data = map(ir.IntType(32), (0, 2, 1))
        operands = address, is_write, locality, is_data
        _call_function(builder, "llvm.prefetch.p0", ir.VoidType(), *operands)
        return context.get_dummy_value()

    return types.none(array, row, start), generate_code
