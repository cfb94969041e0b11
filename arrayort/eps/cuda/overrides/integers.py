"""Exact products and convolutions of bytes, and the quantisation that leads to them."""

from collections.abc import Iterable
from math import prod
from typing import Any

from arrayort.array.checks import matmul_shape
from arrayort.array.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula, reading
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.symbols import least
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import THREADS, Divisor, ceil_div
from arrayort.eps.cuda.overrides.convolution import MOST_RANK, batch_parts, channels_last, is_depthwise, unfolded
from arrayort.eps.cuda.overrides.operands import dense, formula_of, stretched
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.eps.cuda.walks import by_matrix, walk
from arrayort.ops.checks.windows import Windows
from arrayort.ops.quantization import dynamic_quantize
from arrayort.ops.quantized_products import integer_convolution, integer_product

_BYTES = (INT8, UINT8)
_TILE = {"ROWS": 32, "COLUMNS": 64}
_RESULTS_OF_A_THREAD = 16
_RANGE_SHARE, _MOST_RANGES = 4 * THREADS, 1024


def _signed(x: LazyArray) -> LazyArray:
    """The kernel multiplies signed bytes. Unsigned ones are lowered by 128, as are their zero points."""
    return x if x.dtype == INT8 else (x.astype(INT16) - 128).astype(INT8)


def _signed_zero(xp: LazyModule, zero_point: LazyArray | None, dtype: DType) -> LazyArray:
    return _signed(xp.zeros((), dtype) if zero_point is None else zero_point).astype(INT32)


def _multiply(
    left: Formula, right: Formula, zeros: Iterable[Formula], epilogue: Formula, out: Tensor, **bundles: Iterable[int]
) -> None:
    """`left` is [..., rows, depth] and `right` [..., columns, depth]. `bundles` sort the result's axes."""
    (*batch, rows, depth), columns = left.shape, right.shape[-2]
    left_zero, right_zero = (walk(stretched(zero, out.shape), None, **bundles) for zero in zeros)
    row_tiles, column_tiles = ceil_div(rows, _TILE["ROWS"]), ceil_div(columns, _TILE["COLUMNS"])
    threads = prod(_TILE.values()) // _RESULTS_OF_A_THREAD
    out.recorder.launch(
        *("integer_product", prod(batch) * row_tiles * column_tiles, (threads, 1), _TILE),
        left=by_matrix(left),
        right=by_matrix(right),
        left_zero=left_zero,
        right_zero=right_zero,
        y=walk(epilogue, out, **bundles),
        rows=rows,
        columns=columns,
        depth=depth,
        row_tiles=Divisor(row_tiles),
        column_tiles=Divisor(column_tiles),
    )


@overrides(integer_product)
def _integer_product(
    xp: LazyModule, a: LazyArray, b: LazyArray, a_zero: LazyArray | None, b_zero: LazyArray | None
) -> Any:
    if a.dtype not in _BYTES or b.dtype not in _BYTES or not b.size:
        return NotImplemented
    shape = matmul_shape(a.shape, b.shape)
    lead = 0 if b.ndim == 2 else len(shape) - 2  # Stacks that share one matrix are one tall matrix.
    rows = a.tensor().reshape((prod(a.shape[:-1]), a.shape[-1])) if b.ndim == 2 else a.tensor()
    operands = formula_of(_signed(xp.from_tensor(rows))), reading(dense(_signed(b).mT))
    left, right = (stretched(x, (*shape[:lead], *x.shape[-2:])) for x in operands)
    zeros = [formula_of(_signed_zero(xp, zero, x.dtype)) for zero, x in ((a_zero, a), (b_zero, b))]

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(shape, epilogue.dtype)
        _multiply(left, right, zeros, epilogue, out, batch=range(lead), rows=range(lead, len(shape) - 1), columns=[-1])
        return out

    return xp.deferred("integer product", shape, INT32, finish)


@overrides(integer_convolution)
def _integer_convolution(
    xp: LazyModule,
    image: LazyArray,
    w: LazyArray,
    x_zero: LazyArray | None,
    w_zero: LazyArray | None,
    windows: Windows,
    groups: int,
) -> Any:
    """Depthwise filters are left to the definition, whose floats hold their short sums exactly."""
    if (
        image.dtype not in _BYTES
        or w.dtype not in _BYTES
        or image.ndim > MOST_RANK
        or not w.size
        or is_depthwise(w, groups)
    ):
        return NotImplemented
    x, rank, per_group, ones = image.tensor(), image.ndim, len(w) // groups, (1,) * (image.ndim - 2)
    filters = dense(_signed(w).transpose(channels_last(rank))).reshape((groups, per_group, prod(w.shape[1:])))
    by_filter = _signed_zero(xp, w_zero, w.dtype)
    by_filter = by_filter.reshape(groups, per_group, *ones) if by_filter.size > 1 else by_filter.reshape(())
    zeros = [formula_of(_signed_zero(xp, x_zero, x.dtype)), formula_of(by_filter)]
    padding = None if x_zero is None else x_zero.tensor()

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(epilogue.shape, epilogue.dtype, channels_last(rank))
        for first, images in batch_parts(x, windows):
            patches = xp.from_tensor(unfolded(x.part(0, first, images), windows, groups, True, padding))
            shape = (images, groups, per_group, *windows.output)
            formula, part = epilogue.part(0, first, images).reshape(shape), out.part(0, first, images).reshape(shape)
            bundles = {"batch": [1], "rows": [0, *range(3, rank + 1)], "columns": [2]}
            _multiply(formula_of(_signed(patches)), reading(filters), zeros, formula, part, **bundles)
        return out

    return xp.deferred("integer convolution", (x.shape[0], len(w), *windows.output), INT32, finish)


@overrides(dynamic_quantize)
def _dynamic_quantize(xp: LazyModule, x: LazyArray) -> Any:
    if x.dtype != FLOAT32 or not x.size:
        return NotImplemented
    xp.used("quantisation")
    recorder, values = xp.recorder, x.tensor()
    order, blocks = values.memory_order, least(ceil_div(x.size, _RANGE_SHARE), _MOST_RANGES)
    steps, scale, zero_point = recorder.empty(x.shape, UINT8, order), recorder.empty(()), recorder.empty((), UINT8)
    common = {"ranges": recorder.empty((blocks, 2)), "count": x.size}
    recorder.launch("find_range", blocks, (THREADS, 1), {}, x=walk(reading(values), all=order), **common)
    to_steps = walk(reading(values), steps, all=order)
    recorder.launch("quantize", blocks, (THREADS, 1), {}, x=to_steps, scale=scale, zero_point=zero_point, **common)
    return tuple(map(xp.from_tensor, (steps, scale, zero_point)))
