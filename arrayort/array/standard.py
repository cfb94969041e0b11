"""The array module over any library of the Array API standard, version 2024.12 or later.

NumPy decides each result's dtype, and the library only ever meets operands of one type. What the standard lacks is
computed on the host, until a subclass supplies the library's own function.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from math import ceil, inf
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arrayort.array import standard_indexing
from arrayort.array.checks import matmul_shape
from arrayort.array.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT8_TYPES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    INTEGER_TYPES,
    PACKED_BITS,
    SUB_BYTE_INTEGER_TYPES,
    UINT8,
    UINT32,
    UINT64,
    accumulator,
    is_integer,
    limits,
)
from arrayort.array.host import HOST
from arrayort.array.protocol import MODULE_MEMBERS, Array, Axes, DType
from arrayort.array.sizes import size_checked
from arrayort.array.standard_array import StandardArray
from arrayort.errors import Fail
from arrayort.limits import check_size

_COMPLEX_TYPES: set[DType] = {np.dtype("complex64"), np.dtype("complex128")}
_NUMBER_TYPES: set[DType] = {BOOL, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, *INTEGER_TYPES, *_COMPLEX_TYPES}
_ALL_TYPES: set[DType] = {*_NUMBER_TYPES, *FLOAT8_TYPES, *PACKED_BITS, np.dtype("float8_e8m0fnu")}
# Where the library lacks one of these types, a wider type holds the values, and each result is wrapped into range.
_WIDER: dict[DType, DType] = {
    **{dtype: np.dtype("int8") for dtype in SUB_BYTE_INTEGER_TYPES},
    np.dtype("uint16"): INT32,
    UINT32: INT64,
}
# Definitions count positions in these types. Without them the narrower type serves, but no tensor may have them.
_STAND_INS: dict[DType, DType] = {INT64: INT32, UINT64: INT64}

# The standard's names, where they are not NumPy's.
_NAMES = {"absolute": "abs", "invert": "bitwise_invert", "power": "pow", "rint": "round"}
_NAMES |= {f"{side}_shift": f"bitwise_{side}_shift" for side in ("left", "right")}
_NAMES |= {f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")}
_OF_BOOLEANS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}
_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
_COMPARISONS = (*_ORDERINGS, np.equal, np.not_equal)
_MOST_SCALARS = 1024


def namespace_of(library: Any) -> Any:
    """The library's functions under the standard's names. PyTorch and CuPy have them through array-api-compat."""
    sample = library.asarray(0)
    if hasattr(sample, "__array_namespace__"):
        return sample.__array_namespace__()
    try:
        from array_api_compat import array_namespace
    except ImportError:
        raise Fail("this library needs array-api-compat: install arrayort with its extra `array-api`") from None
    return array_namespace(sample)


@cache
def _loop_types(ufunc: np.ufunc, *operands: Any) -> tuple[DType, ...]:
    """The types to which NumPy converts the operands, and then the result's."""
    return ufunc.resolve_dtypes((*operands, None))


def _type_of(operand: Any) -> Any:
    """Python's numbers adapt to the other operand's type."""
    return BOOL if isinstance(operand, bool) else getattr(operand, "dtype", type(operand))


class ArrayApiModule:
    """`device` is one of the library's. `missing_dtypes` are types to avoid though the library names them."""

    # Whether `+=` may write to the library's array. A library whose arrays never change gives a new array anyway.
    writes_in_place = True
    has_own_arrays = True  # They are not NumPy's, even in host memory.
    overrides: Mapping[str, Callable[..., Any]] = {}

    def __init__(self, library: Any, device: Any = None, missing_dtypes: Collection[Any] = ()) -> None:
        self.library, self.device = namespace_of(library), device
        listed = self.library.__array_namespace_info__().dtypes(device=device)
        beyond_standard = [dtype.name for dtype in (FLOAT16, BFLOAT16, *FLOAT8_TYPES)]
        listed = {**listed, **{name: getattr(library, name) for name in beyond_standard if hasattr(library, name)}}
        usable = _ALL_TYPES - set(map(np.dtype, missing_dtypes))
        self._own: dict[DType, Any] = {dtype: listed[dtype.name] for dtype in usable if dtype.name in listed}
        self._numpy_types = {own: dtype for dtype, own in self._own.items()}
        self._widened = {dtype: wide for dtype, wide in _WIDER.items() if dtype not in self._own and wide in self._own}
        self.missing_dtypes = frozenset(_ALL_TYPES - self._own.keys() - self._widened.keys())
        for dtype, other in (self._widened | _STAND_INS).items():
            self._own.setdefault(dtype, self._own[other])
        self._scalars: dict[tuple[DType, str], Any] = {}
        transforms = ("fft", "ifft", "rfft", "irfft")
        self.fft = SimpleNamespace(**{name: partial(self._transformed, name) for name in transforms})
        self.linalg = SimpleNamespace(det=lambda x: x.like(self.library.linalg.det(x.native)))
        for name in MODULE_MEMBERS:
            member: Any = getattr(self, name, None) or partial(self.apply, getattr(np, name))
            setattr(self, name, size_checked(name, member))

    # Between the protocol's arrays and the library's.

    def own_type(self, dtype: DType) -> Any:
        """The library's type that holds `dtype`."""
        if dtype not in self._own:
            raise Fail(f"the device has no arrays of {dtype}")
        return self._own[dtype]

    def wrap(self, native: Any) -> StandardArray:
        """One of the library's arrays, with the dtype that it has there."""
        return StandardArray(self, native, self._numpy_types[native.dtype])

    def holding(self, native: Any, dtype: DType) -> StandardArray:
        """A result that the library has computed, brought into the range of `dtype`."""
        if native.dtype != (own := self.own_type(dtype)):
            native = self.library.astype(native, own)
        if dtype in self._widened:
            lowest, highest = map(int, limits(dtype))
            native = ((native - lowest) & (highest - lowest)) + lowest
        return StandardArray(self, native, dtype)

    def converted(self, x: StandardArray, dtype: DType) -> Any:
        """A new array of the library, in the type that holds `dtype`."""
        native = x.native
        if dtype in self._widened and not is_integer(x.dtype):  # A float may be out of the holding type's range.
            native = self.library.astype(native, self.own_type(INT64))
        return self.library.astype(native, self.own_type(dtype), copy=True)

    def operand(self, x: Any, dtype: DType) -> Any:
        """An array or a number as the library's array of `dtype`. It is only to be read."""
        if isinstance(x, StandardArray):
            return x.native if x.dtype == dtype else x.astype(dtype).native
        if not isinstance(x, int | float | np.generic):
            raise TypeError(f"an operand is an array of xp or a number, not {type(x).__name__}; see xp.asarray")
        if (native := self._scalars.get(key := (dtype, repr(x)))) is None:
            if len(self._scalars) >= _MOST_SCALARS:
                self._scalars.clear()
            native = self._scalars[key] = self.asarray(x, dtype).native
        return native

    def asarray(self, x: Any, dtype: Any = None) -> StandardArray:
        if isinstance(x, StandardArray):
            return x if dtype is None else x.astype(dtype, copy=False)
        values = np.asarray(x, dtype)
        own = self.own_type(values.dtype)
        # Libraries cannot read ml_dtypes' types. The copy is writable and in C order, as some need.
        plain = values.dtype if values.dtype.isbuiltin == 1 else FLOAT32
        passed = self._numpy_types[own] if is_integer(values.dtype) else plain
        native = self.library.asarray(np.array(values, passed, order="C"), device=self.device)
        return StandardArray(self, self.library.astype(native, own, copy=False), values.dtype)

    def to_host(self, x: StandardArray) -> Array:
        native = x.native if x.dtype.isbuiltin == 1 else self.library.astype(x.native, self.own_type(FLOAT32))
        return self.downloaded(native).astype(x.dtype, copy=False)

    # What the standard lacks or leaves open. A subclass may have a better way.

    def downloaded(self, native: Any) -> Array:
        return np.from_dlpack(native, device="cpu")

    def updated(self, native: Any, slices: Any, values: Any) -> Any:
        """`native` with `values` at `slices`."""
        if hasattr(native, "at"):  # JAX's arrays never change.
            return native.at[slices].set(values)
        native[slices] = values
        return native

    def scattered(self, x: StandardArray, at: StandardArray, updates: StandardArray, reduction: str) -> StandardArray:
        """A new vector, with `updates` folded in at the positions `at`. The reduction "none" stores them."""
        values, positions, terms = self.to_host(x).copy(), self.to_host(at), self.to_host(updates)
        if reduction == "none":
            values[positions] = terms
        else:
            HOST.scatter_reduce(values, (positions,), terms, reduction)
        return self.asarray(values)

    def reinterpreted(self, x: StandardArray, dtype: DType) -> StandardArray:
        """The same bits as another type."""
        return self.asarray(np.asarray(self.to_host(x), order="C").view(dtype))

    def erf(self, x: StandardArray) -> StandardArray:
        return self.asarray(HOST.erf(self.to_host(x)))

    def einsum(self, equation: str, *operands: StandardArray, optimize: bool = True) -> StandardArray:
        return self.asarray(HOST.einsum(equation, *map(self.to_host, operands), optimize=optimize))

    def random_normal(self, shape: Sequence[int], dtype: DType, seed: int | None) -> StandardArray:
        return self.asarray(HOST.random_normal(shape, dtype, seed))

    def random_uniform(self, shape: Sequence[int], dtype: DType, seed: int | None) -> StandardArray:
        return self.asarray(HOST.random_uniform(shape, dtype, seed))

    def check_indices(self, indices: StandardArray, size: int) -> None:
        HOST.check_indices(self.to_host(indices), size)

    def check_positions(self, name: str, positions: StandardArray, count: int) -> None:
        HOST.check_positions(name, self.to_host(positions), count)

    def check_divisor(self, divisor: StandardArray) -> None:
        HOST.check_divisor(self.to_host(divisor.all()))

    # Elementwise.

    def apply(self, ufunc: np.ufunc, *operands: Any) -> StandardArray:
        """What NumPy's `ufunc` would give."""
        *types, result = _loop_types(ufunc, *map(_type_of, operands))
        name = ufunc.__name__
        if ufunc in _COMPARISONS and is_integer(types[0]) and int in map(type, operands):
            number, (lowest, highest) = next(x for x in operands if type(x) is int), limits(types[0])
            if not lowest <= number <= highest:  # Every element compares as 0 does.
                shape = next(x.shape for x in operands if type(x) is not int)
                stand_ins: list[Any] = [x if type(x) is int else types[0].type(0) for x in operands]
                return self.full(shape, ufunc(*stand_ins), BOOL)
        if types[0] == BOOL:
            name, types = _OF_BOOLEANS.get(name, name), [UINT8, UINT8] if ufunc in _ORDERINGS else types
        function = getattr(self.library, _NAMES.get(name, name))
        return self.holding(function(*map(self.operand, operands, types)), result)

    def where(self, condition: Any, a: Any, b: Any) -> StandardArray:
        dtype = np.result_type(*[getattr(x, "dtype", x) for x in (a, b)])
        chosen = self.library.where(self.operand(condition, BOOL), self.operand(a, dtype), self.operand(b, dtype))
        return StandardArray(self, chosen, dtype)

    def fmax(self, a: StandardArray, b: Any) -> StandardArray:
        return self.where((a > b) | (b != b), a, b)

    def fmod(self, a: StandardArray, b: StandardArray) -> StandardArray:
        if not is_integer(a.dtype):
            return self.apply(np.copysign, abs(a) % abs(b), a)
        rest = a % b
        return self.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)

    # Creation and movement.

    def arange(self, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> StandardArray:
        start, stop = (0, start) if stop is None else (start, stop)
        if not all(isinstance(number, int) for number in (start, stop, step)):
            return self.asarray(np.arange(start, stop, step, dtype=dtype))
        stop = start + step * max(ceil((stop - start) / step), 0)  # PyTorch refuses a stop before the start.
        counted = self.library.arange(start, stop, step, dtype=self.own_type(INT64), device=self.device)
        return StandardArray(self, counted, INT64).astype(INT64 if dtype is None else dtype, copy=False)

    def full(self, shape: int | Sequence[int], fill_value: Any, dtype: Any) -> StandardArray:
        value = fill_value if isinstance(fill_value, StandardArray) else np.full((), fill_value, dtype)
        return self.broadcast_to(self.asarray(value, dtype), shape if isinstance(shape, Sequence) else (shape,)).copy()

    def zeros(self, shape: int | Sequence[int], dtype: Any) -> StandardArray:
        return self.full(shape, 0, dtype)

    def empty(self, shape: int | Sequence[int], dtype: Any) -> StandardArray:
        sizes, dtype = tuple(shape) if isinstance(shape, Sequence) else (shape,), np.dtype(dtype)
        return StandardArray(self, self.library.empty(sizes, dtype=self.own_type(dtype), device=self.device), dtype)

    def broadcast_to(self, x: StandardArray, shape: Sequence[int]) -> StandardArray:
        return x.like(self.library.broadcast_to(x.native, tuple(shape)))

    def concatenate(self, arrays: Sequence[StandardArray], axis: int = 0) -> StandardArray:
        dtype = np.result_type(*{x.dtype for x in arrays})
        return StandardArray(self, self.library.concat([self.operand(x, dtype) for x in arrays], axis=axis), dtype)

    def stack(self, arrays: Sequence[StandardArray], axis: int = 0) -> StandardArray:
        new_axis = (slice(None),) * normalize_axis_index(axis, arrays[0].ndim + 1) + (None,)
        return self.concatenate([x[new_axis] for x in arrays], axis)

    def flip(self, x: StandardArray, axis: int | Axes) -> StandardArray:
        return x.like(self.library.flip(x.native, axis=axis))

    def take_along_axis(self, x: StandardArray, indices: StandardArray, axis: int) -> StandardArray:
        lines = [self.arange(size)[(..., *[None] * (x.ndim - 1 - at))] for at, size in enumerate(x.shape)]
        lines[axis] = indices
        return x[tuple(lines)]

    def windows(
        self, x: StandardArray, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
    ) -> StandardArray:
        """A copy, since the standard has no strides."""
        lead = x.ndim - len(kernel)
        for done, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True)):
            starts = self.arange(0, x.shape[axis := lead + 2 * done] - (size - 1) * dilation, stride)
            check_size((*x.shape[:axis], starts.size, size, *x.shape[axis + 1 :]), x.dtype.itemsize)
            x = x.take(starts[:, None] + self.arange(0, size * dilation, dilation), axis)
        return x.transpose(*range(lead), *range(lead, x.ndim, 2), *range(lead + 1, x.ndim, 2))

    def scatter_reduce(self, target: StandardArray, index: Any, updates: StandardArray, reduction: str) -> None:
        standard_indexing.scatter(target, index, self.asarray(updates, target.dtype), reduction)

    # Products, searches and transforms.

    def matmul(self, a: StandardArray, b: StandardArray) -> StandardArray:
        check_size(matmul_shape(a.shape, b.shape), (wide := accumulator(a.dtype)).itemsize)
        return self.holding(self.library.matmul(self.operand(a, wide), self.operand(b, wide)), a.dtype)

    def argsort(self, x: StandardArray, axis: int = -1, kind: str = "stable") -> StandardArray:
        numbers = self.operand(x, UINT8 if x.dtype == BOOL else x.dtype)
        return self.holding(self.library.argsort(numbers, axis=axis, stable=True), INT64)

    def searchsorted(self, table: StandardArray, values: StandardArray) -> StandardArray:
        """NaN comes last, as in NumPy. The standard leaves its place open."""
        dtype, is_number = np.result_type(table.dtype, values.dtype), table == table
        ordered = self.where(is_number, table, inf) if table.dtype.kind == "f" else table
        found = self.library.searchsorted(self.operand(ordered, dtype), self.operand(values, dtype))
        return self.where(values == values, self.holding(found, INT64), is_number.sum())

    def _transformed(self, name: str, x: StandardArray, length: int | None = None, axis: int = -1) -> StandardArray:
        numbers = x.native if name == "rfft" else self.operand(x, np.result_type(x.dtype, np.complex64))
        return self.wrap(getattr(self.library.fft, name)(numbers, n=length, axis=axis))
