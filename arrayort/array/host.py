"""The array module over NumPy. It runs the CPU provider, constant folding and shape arithmetic."""

from collections.abc import Sequence
from math import prod
from types import ModuleType
from typing import Any, cast

import numpy as np

from arrayort.array.checks import check_divisor, check_index_range, check_position, matmul_shape
from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.array.error_function import erf
from arrayort.array.protocol import MODULE_MEMBERS, Array, ArrayModule, DType
from arrayort.array.sizes import size_checked
from arrayort.array.sums import accurate_einsum, accurate_matmul, accurate_scatter_add
from arrayort.interruption import stop_if_terminated
from arrayort.limits import check_size

# Nothing interrupts one call of NumPy, so a large product is made in bands of about this many multiplications.
# Integers have no BLAS.
_BAND_PRODUCTS, _BAND_INTEGER_PRODUCTS = 2**32, 2**26


class NumPyModule:
    """The protocol over NumPy, or over a library with NumPy's names. A subclass may replace any member."""

    def __init__(self, library: ModuleType = np) -> None:
        self._library = library
        # Only the protocol's members, so that an operator that strays from it fails on the CPU too.
        for name in MODULE_MEMBERS:
            if not hasattr(self, name):
                setattr(self, name, size_checked(name, getattr(library, name)))

    def erf(self, x: Array) -> Array:
        return erf(np.asarray(x, accumulator(x.dtype))).astype(x.dtype, copy=False)

    def matmul(self, a: Array, b: Array) -> Array:
        wide = accumulator(a.dtype)
        check_size(shape := matmul_shape(a.shape, b.shape), wide.itemsize)
        left, right = a.astype(wide, copy=False), b.astype(wide, copy=False)
        multiply = accurate_matmul if self._library is np else self._library.matmul
        bands = prod(shape) * a.shape[-1] // (_BAND_PRODUCTS if wide.kind == "f" else _BAND_INTEGER_PRODUCTS)
        if bands < 2 or min(a.ndim, b.ndim) < 2:
            return multiply(left, right).astype(a.dtype, copy=False)
        rows, parts = max(a.shape[-2] // bands, 1), []
        for start in range(0, a.shape[-2], rows):
            stop_if_terminated()
            parts.append(multiply(left[..., start : start + rows, :], right))
        return self._library.concatenate(parts, -2).astype(a.dtype, copy=False)

    def einsum(self, equation: Any, *operands: Any, **options: Any) -> Array:
        are_float32 = all(isinstance(x, np.ndarray) and x.dtype == FLOAT32 for x in operands)
        if self._library is np and isinstance(equation, str) and are_float32 and options.keys() <= {"optimize"}:
            return accurate_einsum(equation, operands, options.get("optimize", False))
        return self._library.einsum(equation, *operands, **options)

    def random_normal(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        check_size(shape, dtype.itemsize)
        return np.random.default_rng(seed).standard_normal(shape, dtype)

    def random_uniform(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        check_size(shape, dtype.itemsize)
        return np.random.default_rng(seed).random(shape, dtype)

    def windows(self, x: Array, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        spans = tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True))
        view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(x.ndim - len(kernel), x.ndim)))
        return view[tuple(slice(None, None, step) for step in (*[1] * (x.ndim - len(kernel)), *strides, *dilations))]

    def check_indices(self, indices: Array, size: int) -> None:
        if indices.size == 1:  # An index into a shape, where two reductions would cost more than the Gather.
            check_index_range(indices.item(), indices.item(), size)
        elif indices.size:
            check_index_range(int(indices.min()), int(indices.max()), size)

    def check_positions(self, name: str, positions: Array, count: int) -> None:
        if positions.size:
            check_position(name, int(positions.min()), count)
            check_position(name, int(positions.max()), count)

    def check_divisor(self, divisor: Array) -> None:
        check_divisor(bool(divisor.all()))

    def scatter_reduce(self, target: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> None:
        if reduction == "add":
            accurate_scatter_add(target, index, updates)
        else:
            ufuncs: dict[str, np.ufunc] = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}
            ufuncs[reduction].at(target, index, updates)

    def to_host(self, x: Array) -> Array:
        return x


HOST = cast(ArrayModule, NumPyModule())
