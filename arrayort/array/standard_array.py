"""An array of any library of the Array API standard, with the protocol's members and NumPy's rules for types."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arrayort.array import standard_indexing as indexing
from arrayort.array.dtypes import BOOL, INT64, UINT8, UINT64, accumulator
from arrayort.array.protocol import Axes, DType

if TYPE_CHECKING:
    from arrayort.array.standard import ArrayApiModule


# For two float arrays of one type, the library's own operator gives just what NumPy's does.
_ON_FLOATS: dict[np.ufunc, Any] = {np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul}


def _operator(ufunc: np.ufunc, *, swapped: bool = False) -> Any:
    def method(*operands: Any) -> StandardArray:
        return operands[0].xp.apply(ufunc, *(operands[::-1] if swapped else operands))

    def arithmetic(a: StandardArray, b: Any) -> StandardArray:
        if type(b) is StandardArray and a.dtype == b.dtype and a.dtype.kind == "f":
            return StandardArray(a.xp, _ON_FLOATS[ufunc](a.native, b.native), a.dtype)
        return a.xp.apply(ufunc, a, b)

    return arithmetic if ufunc in _ON_FLOATS and not swapped else method


def _operators(ufunc: np.ufunc, update: Any = None) -> tuple[Any, Any, Any]:
    """Plain, reflected and in place. `update` is Python's operator, where it spares floats a new array."""

    def in_place(self: StandardArray, other: Any) -> StandardArray:
        xp = self.xp
        is_plain = (isinstance(other, StandardArray) and other.dtype == self.dtype) or type(other) in (int, float)
        if update and is_plain and self.dtype.kind == "f" and self.shape and xp.writes_in_place:
            self.native = update(self.native, xp.operand(other, self.dtype))
            return self
        result = xp.apply(ufunc, self, other)
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {list(result.shape)} does not fit into shape {list(self.shape)}")
        if not self.shape:  # NumPy would have had a scalar here, which no other name shares.
            return result.astype(self.dtype, copy=False)
        self.native = xp.operand(result, self.dtype)
        return self

    return _operator(ufunc), _operator(ufunc, swapped=True), in_place


def _numbers(given: tuple[Any, ...]) -> tuple[int, ...]:
    """Methods take a shape or an order either as one argument or as several."""
    return tuple(map(int, given[0] if len(given) == 1 and isinstance(given[0], list | tuple | range) else given))


class StandardArray:
    """`native` is the library's own array. Its type may be wider than `dtype`, which is always NumPy's."""

    __slots__ = ("dtype", "native", "shape", "xp")
    __array_ufunc__ = None  # So that NumPy's scalars leave their operators to this class.
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, xp: ArrayApiModule, native: Any, dtype: DType) -> None:
        self.xp, self.native, self.dtype, self.shape = xp, native, dtype, tuple(native.shape)

    def like(self, native: Any) -> StandardArray:
        """Another of the library's arrays, of this array's dtype."""
        return StandardArray(self.xp, native, self.dtype)

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: prod(self.shape))
    T = property(lambda self: self.transpose())
    real = property(lambda self: self.xp.wrap(self.xp.library.real(self.native)))
    imag = property(lambda self: self.xp.wrap(self.xp.library.imag(self.native)))

    __add__, __radd__, __iadd__ = _operators(np.add, operator.iadd)
    __sub__, __rsub__, __isub__ = _operators(np.subtract, operator.isub)
    __mul__, __rmul__, __imul__ = _operators(np.multiply, operator.imul)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide, operator.itruediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __abs__, __invert__ = map(_operator, (np.negative, np.absolute, np.invert))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[StandardArray]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index: Any) -> StandardArray:
        return indexing.taken(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.assign(self, index, self.xp.asarray(value, self.dtype))

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("NumPy cannot read another library's array; call xp.to_host first")

    def __repr__(self) -> str:
        return f"StandardArray({self.native!r}, {self.dtype})"

    # Values, which wait for the device.

    def tolist(self) -> Any:
        return self.xp.to_host(self).tolist()

    def __bool__(self) -> bool:
        return bool(self.xp.to_host(self))

    def __int__(self) -> int:
        return int(self.xp.to_host(self))

    def __float__(self) -> float:
        return float(self.xp.to_host(self))

    def nonzero(self) -> tuple[StandardArray, ...]:
        found = self.xp.library.nonzero(self.xp.operand(self, BOOL))
        return tuple(self.xp.wrap(positions).astype(INT64, copy=False) for positions in found)

    # Types and movement.

    def astype(self, dtype: Any, *, copy: bool = True) -> StandardArray:
        if (dtype := np.dtype(dtype)) == self.dtype and not copy:
            return self
        return self.xp.holding(self.xp.converted(self, dtype), dtype)

    def copy(self) -> StandardArray:
        return self.astype(self.dtype)

    def view(self, dtype: Any) -> StandardArray:
        return self.xp.reinterpreted(self, np.dtype(dtype))

    def reshape(self, *shape: Any) -> StandardArray:
        return self.like(self.xp.library.reshape(self.native, _numbers(shape)))

    def ravel(self) -> StandardArray:
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> StandardArray:
        order = tuple(axis % self.ndim for axis in _numbers(axes)) or tuple(reversed(range(self.ndim)))
        return self.like(self.xp.library.permute_dims(self.native, order))

    def swapaxes(self, first: int, second: int) -> StandardArray:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def repeat(self, repeats: int, axis: int | None = None) -> StandardArray:
        if axis is None:
            return self.ravel().repeat(repeats, 0)
        axis = normalize_axis_index(axis, self.ndim)
        before, size, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
        spread = self.xp.broadcast_to(self.reshape(*before, size, 1, *after), (*before, size, repeats, *after))
        return spread.copy().reshape(*before, size * repeats, *after)

    def take(self, indices: StandardArray, axis: int | None = None) -> StandardArray:
        if axis is None:
            return self.ravel()[indices]
        return self[(slice(None),) * normalize_axis_index(axis, self.ndim) + (indices,)]

    def clip(self, min: Any = None, max: Any = None) -> StandardArray:
        raised = self.copy() if min is None else self.xp.apply(np.maximum, self, min)
        return raised if max is None else self.xp.apply(np.minimum, raised, max)

    # Reductions.

    def _reduced(self, name: str, axis: int | Axes | None, keepdims: bool, dtype: DType) -> StandardArray:
        """Computed in `dtype`, which is also the result's."""
        axes = tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)
        if not axes:
            return self.astype(dtype)
        is_logical = name in ("all", "any")
        working = BOOL if is_logical else UINT8 if dtype == BOOL else accumulator(dtype)
        total = getattr(self.xp.library, name)(self.xp.operand(self, working), axis=axes, keepdims=bool(keepdims))
        return self.xp.holding(total, dtype)

    def _total_type(self, dtype: Any) -> DType:
        return (
            {"b": INT64, "i": INT64, "u": UINT64}.get(self.dtype.kind, self.dtype) if dtype is None else np.dtype(dtype)
        )

    def sum(self, axis: int | Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("sum", axis, keepdims, self._total_type(dtype))

    def prod(self, axis: int | Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("prod", axis, keepdims, self._total_type(dtype))

    def max(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("max", axis, keepdims, self.dtype)

    def min(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("min", axis, keepdims, self.dtype)

    def all(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("all", axis, keepdims, BOOL)

    def any(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> StandardArray:
        return self._reduced("any", axis, keepdims, BOOL)

    def _searched(self, name: str, axis: int, keepdims: bool) -> StandardArray:
        numbers = self.xp.operand(self, UINT8 if self.dtype == BOOL else self.dtype)
        return self.xp.holding(getattr(self.xp.library, name)(numbers, axis=axis, keepdims=bool(keepdims)), INT64)

    def argmax(self, axis: int, *, keepdims: bool = False) -> StandardArray:
        return self._searched("argmax", axis, keepdims)

    def argmin(self, axis: int, *, keepdims: bool = False) -> StandardArray:
        return self._searched("argmin", axis, keepdims)

    def _running(self, name: str, axis: int | None, dtype: Any) -> StandardArray:
        x, dtype = self.ravel() if axis is None else self, self._total_type(dtype)
        totals = getattr(self.xp.library, name)(self.xp.operand(x, accumulator(dtype)), axis=axis or 0)
        return self.xp.holding(totals, dtype)

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> StandardArray:
        return self._running("cumulative_sum", axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: Any = None) -> StandardArray:
        return self._running("cumulative_prod", axis, dtype)
