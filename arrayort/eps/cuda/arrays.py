"""The array-module protocol over CuPy."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from arrayort.array.dtypes import BFLOAT16, FLOAT_TYPES, INT64, is_integer
from arrayort.array.protocol import Array, DType
from arrayort.eps import Node, NumPyModule
from arrayort.eps.cuda.blas import Blas
from arrayort.eps.cuda.faults import Faults, Refusal, refuse_index
from arrayort.eps.cuda.memory import Memory
from arrayort.eps.cuda.scatter import scatter_reduce
from arrayort.errors import Fail
from arrayort.ops.checks.arguments import check_divisor, refusing_as
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.indices import check_position
from arrayort.ops.precision import widen

# For more arrays than this, CuPy's `concatenate` uploads a table of pointers, which a graph cannot do.
_MOST_JOINED = 8


def refuse_element_index(index: int, size: int) -> None:
    """GatherElements has an exception class of its own."""
    with refusing_as(Fail):
        refuse_index(index, size)


class CuPyModule(NumPyModule):
    """For one node, which its deferred checks name."""

    def __init__(self, cupy: Any, memory: Memory, blas: Blas, faults: Faults, node: Node | None) -> None:
        super().__init__(cupy)
        self._cupy, self._memory, self._blas, self._faults = cupy, memory, blas, faults
        self._label = node.label if node else "a kernel"
        self._refuse_index = refuse_element_index if node and node.op_type == "GatherElements" else refuse_index

    def asarray(self, x: Any, dtype: DType | None = None) -> Array:
        if isinstance(x, self._cupy.ndarray):
            return x if dtype is None else x.astype(dtype, copy=False)
        return self._memory.upload(np.asarray(x, dtype))

    def to_host(self, x: Array) -> Array:
        return self._cupy.asnumpy(x)

    def concatenate(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        while len(arrays) > _MOST_JOINED:
            starts = range(0, len(arrays), _MOST_JOINED)
            arrays = [self._cupy.concatenate(arrays[start : start + _MOST_JOINED], axis) for start in starts]
        return self._cupy.concatenate(arrays, axis)

    def stack(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        new_axis = (slice(None),) * checked_axis(axis, arrays[0].ndim + 1) + (None,)
        return self.concatenate([x[new_axis] for x in arrays], axis)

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
        self._check_range(indices, -size, size, self._refuse_index)

    def check_positions(self, name: str, positions: Array, count: int) -> None:
        self._check_range(positions, 0, count, partial(check_position, name), name)

    def check_divisor(self, divisor: Array) -> None:
        self._faults.note(self._faults.site(self._label, _refuse_divisor), ~divisor.all(), 0, 0)

    def _check_range(self, indices: Array, low: int, size: int, refusal: Refusal, key: str | None = None) -> None:
        """CuPy wraps a bad index into range, so the run can go on. Only an empty axis leaves it nowhere to go."""
        if indices.size == 0:
            return
        wide = indices.astype(INT64, copy=False)
        lowest, highest = wide.min(), wide.max()
        worst = self._cupy.where(lowest < low, lowest, highest)
        if size == 0:
            refusal(int(worst), size)
        self._faults.note(self._faults.site(self._label, refusal, key), (worst < low) | (worst >= size), worst, size)


def _refuse_divisor(divisor: int, size: int) -> None:
    check_divisor(divisor != 0)
