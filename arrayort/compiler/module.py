"""The array module of lazy arrays. A definition that runs on it leaves terms, and computes nothing."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, FLOAT64, INT32, INT64
from arrayort.array.overwriting import for_overwriting
from arrayort.array.protocol import Array, DType
from arrayort.compiler import checks, maps, products, reductions, stores
from arrayort.compiler.formula import Formula
from arrayort.compiler.fusion import epilogue_of, fused
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.symbols import array_of, greatest
from arrayort.compiler.tensor import POSITIONS, Tensor
from arrayort.compiler.terms import Deferred, Known, Leaf, Term, broadcast
from arrayort.compiler.trace import Trace
from arrayort.compiler.untraceable import Untraceable
from arrayort.compiler.views import View
from arrayort.compiler.weights import WeightUses
from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.ranking import best_positions

# NumPy's functions that are also methods. Custom operators use them, though the protocol does not have them.
_METHODS = (
    *("all", "any", "argmax", "argmin", "argsort", "clip", "copy", "cumprod", "cumsum", "max", "mean", "min", "prod"),
    *("ravel", "repeat", "reshape", "squeeze", "std", "sum", "swapaxes", "take", "transpose", "var"),
)
_SYNONYMS = {"absolute": "abs", "true_divide": "divide", "mod": "remainder", "pow": "power"}
_SWAPPED = {"greater": "less", "greater_equal": "less_equal"}
_SCATTERS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}
# If an element gets more float32 updates than this on average, they are added in float64.
_LONGEST_SCATTERED_CHAIN = 64


def _shape(given: Any) -> Shape:
    shape = tuple(given) if isinstance(given, Sequence) else (given,)
    if any(size < 0 for size in shape):
        raise Fail(f"the shape {list(shape)} has a negative value")
    return shape


class LazyModule:
    def __init__(self, trace: Trace, overrides: Mapping[Any, Callable[..., Any]], weights: WeightUses) -> None:
        self.trace, self.overrides, self._weights = trace, overrides, weights
        self.recorder: Any = trace.recorder  # The provider's subclass of Recorder, which its overrides rely on.
        self.must_be_exact = False  # The node's result feeds a comparison, a rounding or a cast.

    def __getattr__(self, name: str) -> Any:
        name = _SYNONYMS.get(name, name)
        if name in maps.UNARY or name in maps.BINARY:
            return partial(self.apply, name)
        if name in _SWAPPED:
            return lambda a, b: self.apply(_SWAPPED[name], b, a)
        if name in _METHODS:
            return lambda x, *arguments, **keywords: getattr(self.asarray(x), name)(*arguments, **keywords)
        found = getattr(np, name, self)
        if found is None or isinstance(found, float | type):  # Such as `pi` and `float32`.
            return found
        raise Untraceable(f"no kernel does `xp.{name}`")

    def operand(self, x: Any) -> maps.Operand:
        if isinstance(x, LazyArray):
            return x.term
        return x if isinstance(x, int | float) and not isinstance(x, np.generic) else self.asarray(x).term

    def apply(self, function: str, *operands: Any) -> LazyArray:
        return LazyArray(self, maps.apply(self.trace, function, *map(self.operand, operands)))

    def erf(self, x: LazyArray) -> LazyArray:
        return LazyArray(self, maps.erf(self.trace, self.asarray(x).term))

    def where(self, condition: Any, a: Any, b: Any) -> LazyArray:
        return LazyArray(self, maps.where(self.trace, *map(self.operand, (condition, a, b))))

    def square(self, x: LazyArray) -> LazyArray:
        return x * x

    # Creation.

    def asarray(self, x: Any, dtype: Any = None) -> LazyArray:
        if isinstance(x, LazyArray):
            return x if dtype is None else x.astype(dtype, copy=False)
        with np.errstate(all="ignore"):
            return LazyArray(self, self.trace.constant(array_of(x, dtype)))

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> LazyArray:
        value = self.asarray(fill_value)
        if dtype is not None:  # As in NumPy, a number that the type cannot hold wraps.
            value = self.asarray(fill_value, dtype) if isinstance(fill_value, int) else value.astype(dtype)
        return self.broadcast_to(value, shape).copy()

    def zeros(self, shape: Any, dtype: Any = FLOAT64) -> LazyArray:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Any, dtype: Any = FLOAT64) -> LazyArray:
        return self.full(shape, 1, dtype)

    def empty(self, shape: Any, dtype: Any = FLOAT64) -> LazyArray:
        return self.zeros(shape, dtype).unset()

    def zeros_like(self, x: LazyArray, dtype: Any = None) -> LazyArray:
        return self.zeros(x.shape, dtype or x.dtype)

    def ones_like(self, x: LazyArray, dtype: Any = None) -> LazyArray:
        return self.ones(x.shape, dtype or x.dtype)

    def arange(self, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> LazyArray:
        start, stop = (0, start) if stop is None else (start, stop)
        if any(isinstance(number, float | np.floating) for number in (start, stop, step)):
            check_size((max(int((stop - start) / step), 0),), FLOAT64.itemsize)
            return self.asarray(np.arange(start, stop, step, dtype=dtype))
        count, dtype = greatest(-((start - stop) // step), 0), INT64 if dtype is None else np.dtype(dtype)
        check_size((count,), dtype.itemsize)
        positions = Tensor(self.recorder, POSITIONS, INT32 if dtype == INT32 else INT64, (count,), (step,), start)
        return LazyArray(self, Leaf(positions, Known.WHEN_RECORDED)).astype(dtype, copy=False)

    # Movement.

    def broadcast_to(self, x: Any, shape: Any) -> LazyArray:
        x, shape = self.asarray(x), _shape(shape)
        check_size(shape, x.itemsize)
        stores.laid_out(x.shape).broadcast_to(shape)
        return x if shape == x.shape else x.viewed(View("broadcast", shape))

    def windows(
        self, x: LazyArray, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
    ) -> LazyArray:
        leading, axes = x.ndim - len(kernel), zip(kernel, strides, dilations, strict=True)
        counts = [(x.shape[at] - (k - 1) * d - 1) // s + 1 for at, (k, s, d) in enumerate(axes, leading)]
        if any(count < 1 for count in counts):
            raise ValueError(f"windows of {list(kernel)} do not fit in shape {list(x.shape)}")
        return x.viewed(View("windows", (*x.shape[:leading], *counts, *kernel), (tuple(strides), tuple(dilations))))

    def flip(self, x: LazyArray, axis: Any = None) -> LazyArray:
        axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
        return x[(*[slice(None, None, -1 if at in axes else None) for at in range(x.ndim)], ...)]

    def expand_dims(self, x: LazyArray, axis: int) -> LazyArray:
        return x[(slice(None),) * normalize_axis_index(axis, x.ndim + 1) + (None,)]

    def moveaxis(self, x: LazyArray, source: int, destination: int) -> LazyArray:
        order = list(range(x.ndim))
        order.insert(normalize_axis_index(destination, x.ndim), order.pop(source))
        return x.transpose(order)

    def concatenate(self, arrays: Sequence[Any], axis: int = 0) -> LazyArray:
        parts = [self.asarray(x) for x in arrays]
        axis, dtype = normalize_axis_index(axis, parts[0].ndim), np.result_type(*{x.dtype for x in parts})
        before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        if any(x.ndim != parts[0].ndim or (x.shape[:axis], x.shape[axis + 1 :]) != (before, after) for x in parts):
            raise ValueError(f"cannot concatenate shapes {[list(x.shape) for x in parts]} along axis {axis}")
        shape, terms = (*before, sum([x.shape[axis] for x in parts]), *after), [x.astype(dtype).term for x in parts]
        check_size(shape, dtype.itemsize)
        return LazyArray(self, terms[0] if len(terms) == 1 else stores.concatenated(self.trace, terms, axis, shape))

    def stack(self, arrays: Sequence[Any], axis: int = 0) -> LazyArray:
        return self.concatenate([self.expand_dims(self.asarray(x), axis) for x in arrays], axis)

    def take_along_axis(self, x: LazyArray, indices: LazyArray, axis: int = -1) -> LazyArray:
        axis = normalize_axis_index(axis, x.ndim)
        lines = [self.arange(n)[(..., *[None] * (x.ndim - 1 - at))] for at, n in enumerate(x.shape)]
        return x[(*lines[:axis], indices, *lines[axis + 1 :])]

    def scatter_reduce(self, target: LazyArray, index: tuple[Any, ...], updates: LazyArray, reduction: str) -> None:
        if reduction == "add" and target.dtype == FLOAT32 and updates.size > _LONGEST_SCATTERED_CHAIN * target.size:
            totals = target.astype(FLOAT64)
            totals.fold_into(index, updates, "add")
            target[...] = totals
        else:
            target.fold_into(index, updates, _SCATTERS[reduction])

    def best_positions(self, x: LazyArray, count: int, axis: int, largest: bool) -> LazyArray:
        return LazyArray(self, reductions.best_positions(self.trace, x.term, count, axis, largest))

    def for_overwriting(self, x: LazyArray) -> LazyArray | None:
        memory = x.term.tensor
        if memory is None or not memory.buffer.is_overwritable:
            return None
        contents = stores.Contents(self.trace, x.term)
        contents.memory = memory
        return LazyArray(self, x.term, contents)

    def searchsorted(self, table: Any, values: Any, side: str = "left") -> LazyArray:
        """All values bisect the table at once. As in NumPy, NaN comes last."""
        table, values = self.asarray(table), self.asarray(values)
        found, size = self.zeros(values.shape, INT64), int(table.shape[0])
        for bit in reversed(range(size.bit_length())):
            further = self.apply("minimum", found + (1 << bit), size)
            entry = table[further - 1]
            low, high = (entry, values) if side == "left" else (values, entry)
            is_less = (low < high) | ((low == low) & (high != high))
            found = self.where(is_less if side == "left" else ~is_less, further, found)
        return found

    def matmul(self, a: Any, b: Any) -> LazyArray:
        return products.matmul(self, self.asarray(a), self.asarray(b))

    def einsum(self, equation: str, *operands: Any, optimize: object = True) -> LazyArray:
        return products.einsum(self, equation, [self.asarray(x) for x in operands])

    # Values.

    def check_indices(self, indices: LazyArray, size: int) -> None:
        checks.check_indices(self.trace, indices.term, size)

    def check_positions(self, name: str, positions: LazyArray, count: int) -> None:
        checks.check_positions(self.trace, name, positions.term, count)

    def check_divisor(self, divisor: LazyArray) -> None:
        checks.check_divisors(self.trace, divisor.term)

    def leave_to_numpy(self, reason: str) -> NoReturn:
        raise Untraceable(reason)

    def to_host(self, x: LazyArray) -> Array:
        return x.to_host()

    # For overrides.

    def from_tensor(self, tensor: Tensor) -> LazyArray:
        return LazyArray(self, Leaf(tensor))

    def assign(self, out: Tensor, x: LazyArray) -> Tensor:
        """Computes `x`, broadcast to the shape of `out`, into memory that an override has chosen."""
        self.recorder.map(out, fused(self.recorder, broadcast(x.term, out.shape)).formula())
        return out

    def used(self, kernel: str) -> None:
        """Records the name of an override's kernel, for explanations."""
        self.trace.kernels.append(kernel)

    def deferred(self, kernel: str, shape: Shape, dtype: DType, finish: Callable[[Formula], Tensor]) -> LazyArray:
        """The result of a kernel that `finish` launches, once the maps that follow it are known."""
        check_size(shape, dtype.itemsize)
        self.used(kernel)
        if 0 in shape:
            return self.empty(shape, dtype)
        return LazyArray(self, self.trace.bounded(Deferred(shape, dtype, finish)))

    def as_epilogue(self, function: Callable[[Any], Any], shape: Shape, dtype: DType) -> Formula | None:
        """`function` as an epilogue for values that a kernel never stores. None unless `function` is elementwise."""

        def stored_after_all(epilogue: Formula) -> Tensor:
            raise _NeedsMemory

        try:
            result = function(LazyArray(self, Deferred(shape, dtype, stored_after_all)))
            return epilogue_of(self.recorder, result.term) if (result.shape, result.dtype) == (shape, dtype) else None
        except _NeedsMemory:
            return None

    def is_weight(self, *arrays: LazyArray | None) -> bool:
        return all(x is None or x.term.known is not Known.WHEN_RUN for x in arrays)

    def holds(self, *tables: Array) -> None:
        """Declares arrays that live as long as the session, so that they do not count towards the cache's bound."""
        self._weights.store.on_kept(tables)

    def answer(self, question: Callable[..., Hashable], *weights: LazyArray | None) -> Any:
        """Calls `question` on the weights' NumPy arrays. Groups share a fragment only if they get equal answers."""
        return self._weights.answer(question, _terms(weights))

    def prepared(self, function: Callable[..., Any], *arrays: LazyArray | None, **settings: Hashable) -> Tensor:
        """The tensor that `function(xp, *arrays, **settings)` gives. Weights are prepared once, and not in each run."""
        if self.is_weight(*arrays):
            return self._weights.prepared(self.recorder, function, _terms(arrays), settings)
        return function(self, *arrays, **settings)


# Overrides that every compiling provider has: primitives which the array protocol has no name for.
COMMON_OVERRIDES: Mapping[Any, Callable[..., Any]] = {
    best_positions: LazyModule.best_positions,
    for_overwriting: LazyModule.for_overwriting,
}


class _NeedsMemory(Exception):
    pass


def _terms(arrays: Sequence[LazyArray | None]) -> list[Term | None]:
    return [None if x is None else x.term for x in arrays]
