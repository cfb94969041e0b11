"""Dynamic quantisation, and exact integer products: on bytes where the CPU cannot saturate, and else on int16."""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from arrayort.array.protocol import DType
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.arithmetic import INT16_PAIRS, SMALL_WEIGHT, Arithmetic, byte_arithmetic
from arrayort.eps.cpu.kernels.elementwise import apply, assign, map_into
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.extremes import extremes_with_zero
from arrayort.eps.cpu.kernels.narrowing import as_words, pack_words
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.lowering.matmul import as_matrix, product
from arrayort.eps.cpu.lowering.registry import Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.quantizing import less_zero_point, quantize, saturated
from arrayort.eps.cpu.tensor import Tensor, dense_strides
from arrayort.graph.ir import Node
from arrayort.ops.checks.matmul import check_zero_points, matmul_shape
from arrayort.ops.expression import Expression, Instruction, record
from arrayort.ops.operands import shape_of

_SCALE = record(lambda xp, low, high: xp.where(high == low, 1, (high - low) / 255), FLOAT32, FLOAT32)
_ZERO_POINT = record(lambda xp, low, scale: saturated(UINT8, xp, xp.rint(-low / scale)), FLOAT32, FLOAT32)
_QUANTIZE = record(partial(quantize, UINT8), FLOAT32, FLOAT32, UINT8)
# sums - column sums * zero point, in int32, which the recorder of operators does not compute in.
LESS_ZERO_POINT = Expression(
    (INT32, INT32, UINT8),
    (Instruction("cast", INT32, (2,)), Instruction("multiply", INT32, (1, 3)), Instruction("subtract", INT32, (0, 4))),
    5,
    INT32,
)


@lowers("DynamicQuantizeLinear")
def dynamic_quantize(node: Node) -> Lowering:
    require_dtype(node, [0])

    def emit(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low, high = extremes_with_zero(x)
        scale = apply(_SCALE, (), low, high)
        zero_point = apply(_ZERO_POINT, (), low, scale)
        return apply(_QUANTIZE, x.shape, x, scale, zero_point), scale, zero_point

    return Lowering("quantize", emit)


@cache
def _centring(result: DType, *dtypes: DType) -> Expression:
    return record(lambda xp, x, zero=None: less_zero_point(x, zero).astype(result), *dtypes)


def centred(x: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    inputs = [x] if zero_point is None else [x, zero_point]
    return map_into(x.recorder.empty(x.shape, dtype), _centring(dtype, *[each.dtype for each in inputs]), *inputs)


def _pack_weights(b: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    b = as_matrix(b)
    zero_point = zero_point and zero_point.broadcast_to(b.shape).moveaxis(-1, -2)
    return pack_words(centred(b.moveaxis(-1, -2), zero_point, dtype))


def with_column_sums(panels: Tensor, arithmetic: Arithmetic) -> Tensor:
    """Byte panels in a line, followed by the sum of each column, with which the rows need not be centred."""
    recorder, (count, depth, width) = panels.recorder, panels.shape
    line = recorder.empty((panels.size + count * width,), INT32)
    assign(line[(slice(panels.size),)].reshape(panels.shape), panels)
    ones, sums = as_words(recorder.tensor(np.ones((1, 4 * depth), UINT8))), line[(slice(panels.size, None),)]
    multiply(Rows(ones, 0, 1), panels, sums.reshape((1, 1, count * width)), Epilogue(), arithmetic)
    return line


def panels_and_sums(line: Tensor, words: int, columns: int) -> tuple[Tensor, Tensor]:
    """The parts of what `with_column_sums` gave."""
    target = line.recorder.target
    width = target.tile_for(columns).vectors * target.lanes
    shape = (ceil_div(columns, width), words, width)
    return line.restrided(shape, dense_strides(shape)), line.restrided((columns,), (1,), prod(shape))


class WeightRange(NamedTuple):
    """What is known at load of the centred weights of MatMulInteger or ConvInteger."""

    are_bytes: bool = False  # And they multiply unsigned bytes.
    are_small: bool = False

    @staticmethod
    def of(node: Node, channel_axis: int) -> "WeightRange":
        x, w, zero = node.present_inputs[0], node.present_inputs[1].constant, node.input(3)
        zeros = np.zeros((), INT32) if zero is None else zero.constant
        if x.dtype != UINT8 or w is None or zeros is None or w.ndim < 2 or not w.size:
            return WeightRange()
        if zeros.shape not in ((), (1,), (w.shape[channel_axis],)):
            return WeightRange()
        others = tuple(axis for axis in range(w.ndim) if axis != channel_axis)
        low, high = (w.min(others).astype(INT32) - zeros).min(), (w.max(others).astype(INT32) - zeros).max()
        return WeightRange(bool(low >= -128 and high <= 127), bool(max(-low, high) <= SMALL_WEIGHT))

    def arithmetic(self, x: Tensor) -> Arithmetic | None:
        """None if the operands must be widened."""
        return byte_arithmetic(x.recorder.target, self.are_small) if self.are_bytes else None


@lowers("MatMulInteger")
def matmul_integer(node: Node) -> Lowering:
    require_dtype(node, range(4), [INT8, UINT8])
    known = WeightRange.of(node, 1) if node.present_inputs[1].rank == 2 else WeightRange()

    def pack_weights(b: Tensor, zero_point: Tensor | None) -> Tensor:
        if arithmetic := known.arithmetic(b):
            return with_column_sums(_pack_weights(b, zero_point, INT8), arithmetic)
        return _pack_weights(b, zero_point, INT16)

    def emit(
        a: Tensor,
        b: Tensor,
        a_zero: Tensor | None = None,
        b_zero: Tensor | None = None,
        *,
        packed: Callable[[], Tensor],
    ) -> Unfinished:
        shape = matmul_shape(a.shape, b.shape)
        check_zero_points(a.shape, b.shape, shape_of(a_zero), shape_of(b_zero))
        if a_zero is not None and a_zero.ndim == 1 and a.ndim > 1:
            a_zero = a_zero.reshape((a_zero.size, 1))

        def finish(epilogue: Epilogue) -> Tensor:
            if (arithmetic := known.arithmetic(a)) is None:
                return product(as_words(centred(a, a_zero, INT16)), b.shape, packed(), epilogue, shape, INT16_PAIRS)
            words = as_words(a)
            panels, sums = panels_and_sums(packed(), words.shape[-1], b.shape[1])
            if a_zero is not None:
                epilogue = epilogue.after(LESS_ZERO_POINT, sums, a_zero)
            return product(words, b.shape, panels, epilogue, shape, arithmetic)

        return Unfinished(shape, finish)

    return Lowering("integer product", emit, takes_epilogue=True, weights=(1, 3), pack=pack_weights, variant=known)
