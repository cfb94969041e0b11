"""The array-module protocol over CuPy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import numpy as np

from arrayort.array.checks import ERROR_CLASS, check_divisor, check_index_range, check_position, refusing_as
from arrayort.array.dtypes import BFLOAT16, FLOAT_TYPES, INT64, is_integer
from arrayort.array.protocol import Array, DType
from arrayort.eps import NumPyModule
from arrayort.eps.cuda.blas import Blas
from arrayort.eps.cuda.faults import Faults
from arrayort.eps.cuda.memory import Memory
from arrayort.eps.cuda.scatter import scatter_reduce
from arrayort.errors import blaming
from arrayort.ops.precision import widen


class CuPyModule(NumPyModule):
    """For one node, whose label its deferred checks give."""

    def __init__(self, cupy: Any, memory: Memory, blas: Blas, faults: Faults, label: str) -> None:
        super().__init__(cupy)
        self._cupy, self._memory, self._blas, self._faults, self._label = cupy, memory, blas, faults, label
        self.overrides: Mapping[Any, Callable[..., Any]] = {}

    def asarray(self, x: Any, dtype: DType | None = None) -> Array:
        if isinstance(x, self._cupy.ndarray):
            return x if dtype is None else x.astype(dtype, copy=False)
        return self._memory.upload(np.asarray(x, dtype))

    def to_host(self, x: Array) -> Array:
        return self._cupy.asnumpy(x)

    def where(self, condition: Array, a: Any, b: Any) -> Array:
        """CuPy's gives float32 for bfloat16."""
        y = self._cupy.where(condition, a, b)
        return y.astype(BFLOAT16) if {x.dtype for x in (a, b) if hasattr(x, "dtype")} == {BFLOAT16} else y

    def erf(self, x: Array) -> Array:
        return import_module("cupyx.scipy.special").erf(widen(x)).astype(x.dtype, copy=False)

    def fmod(self, a: Array, b: Array) -> Array:
        """CuPy's takes integers through float64, which has too few digits."""
        if not is_integer(a.dtype) or a.itemsize < INT64.itemsize:
            return self._cupy.fmod(a, b)
        rest = a % b
        return self._cupy.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)

    def remainder(self, a: Array, b: Array) -> Array:
        """For floats CuPy's is `a - floor(a / b) * b`, which loses digits, infinities and the sign of zero."""
        if is_integer(a.dtype):
            return a % b
        where, rest = self.where, self._cupy.fmod(a, b)
        return where(rest == 0, self._cupy.copysign(rest, b), where((rest < 0) != (b < 0), rest + b, rest))

    def matmul(self, a: Array, b: Array) -> Array:
        return self._blas.matmul(a, b) if a.dtype in FLOAT_TYPES else self._cupy.matmul(a, b)

    # Drawn on the host, so that a seed gives what it gives on the CPU.
    def random_normal(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        return self.asarray(super().random_normal(shape, dtype, seed))

    def random_uniform(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        return self.asarray(super().random_uniform(shape, dtype, seed))

    def windows(self, x: Array, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        """CuPy's `sliding_window_view` waits for the GPU."""
        lead, shape, steps, taps = x.ndim - len(kernel), list(x.shape), list(x.strides), []
        for axis, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True), lead):
            shape[axis] = max((shape[axis] - (size - 1) * dilation - 1) // stride + 1, 0)
            taps.append(steps[axis] * dilation)
            steps[axis] *= stride
        return self._cupy.lib.stride_tricks.as_strided(x, (*shape, *kernel), (*steps, *taps))

    def scatter_reduce(self, target: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> None:
        scatter_reduce(self._cupy, target, index, updates, reduction)

    def check_indices(self, indices: Array, size: int) -> None:
        self._check_range(indices, -size, size, lambda index: check_index_range(index, index, size))

    def check_positions(self, name: str, positions: Array, count: int) -> None:
        self._check_range(positions, 0, count, lambda position: check_position(name, position, count))

    def check_divisor(self, divisor: Array) -> None:
        self._note(~divisor.all(), 0, lambda _: check_divisor(False))

    def _check_range(self, indices: Array, low: int, size: int, refusal: Callable[[int], None]) -> None:
        """CuPy wraps a bad index into range, so the run can go on. Only an empty axis leaves it nowhere to go."""
        if indices.size == 0:
            return
        wide = indices.astype(INT64, copy=False)
        lowest, highest = wide.min(), wide.max()
        worst = self._cupy.where(lowest < low, lowest, highest)
        if size == 0:
            refusal(int(worst))
        self._note((worst < low) | (worst >= size), worst, refusal)

    def _note(self, is_bad: Any, value: Any, refusal: Callable[[int], None]) -> None:
        label, error_class = self._label, ERROR_CLASS.get()

        def refuse(refused: int) -> None:
            with blaming(label), refusing_as(error_class) if error_class else nullcontext():
                refusal(refused)

        self._faults.note(is_bad, value, refuse)
