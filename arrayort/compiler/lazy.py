"""Lazy arrays: they have a shape, a dtype and NumPy's operators and methods, but no values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arrayort.array.checks import Shape
from arrayort.array.dtypes import BOOL, FLOAT64, FLOAT_TYPES, accumulator
from arrayort.array.protocol import Array, DType
from arrayort.compiler import indexing, maps, reductions, stores
from arrayort.compiler.recorder import Fold
from arrayort.compiler.tensor import Tensor
from arrayort.compiler.terms import Known, Leaf, Term, evaluated, viewed
from arrayort.compiler.untraceable import Untraceable, check_dtype
from arrayort.compiler.views import View
from arrayort.errors import Fail
from arrayort.limits import check_shape

if TYPE_CHECKING:
    from arrayort.compiler.module import LazyModule

Axes = int | Sequence[int] | None


def _operator(function: str, *, swapped: bool = False) -> Any:
    def method(*operands: Any) -> LazyArray:
        return operands[0].xp.apply(function, *(operands[::-1] if swapped else operands))

    return method


def _operators(function: str) -> tuple[Any, Any, Any]:
    """The plain, reflected and in-place methods for one operator, such as `+`."""

    def in_place(self: LazyArray, other: Any) -> LazyArray:
        result = maps.apply(self.xp.trace, function, self.term, self.xp.operand(other))
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{result.dtype} {list(result.shape)} does not fit into {self.dtype} {list(self.shape)}")
        self._assign((), maps.cast(self.xp.trace, result, self.dtype))
        return self

    return _operator(function), _operator(function, swapped=True), in_place


def _numbers(given: tuple[Any, ...]) -> Shape:
    """Methods take a shape or an order either as one argument or as several."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], list | tuple | range) else given


class LazyArray:
    __slots__ = ("_contents", "_term", "_version", "_views", "dtype", "shape", "xp")
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, xp: LazyModule, term: Term, contents: stores.Contents | None = None, views: tuple[View, ...] = ()
    ) -> None:
        self.xp, self.shape, self.dtype = xp, term.shape, term.dtype
        self._contents = contents or stores.Contents(xp.trace, term)
        self._term, self._views, self._version = term, views, self._contents.version

    @property
    def term(self) -> Term:
        """The array's present elements, after any writes through other views of the same contents."""
        if self._version != self._contents.version:
            self._term, self._version = self._contents.term, self._contents.version
            for view in self._views:
                self._term = viewed(self._term, view)
        return self._term

    def tensor(self, *, in_c_order: bool = False) -> Tensor:
        """For overrides: computes the array into memory, and returns where it lies."""
        return self.xp.trace.stored(self.term, in_c_order)

    def _new(self, term: Term) -> LazyArray:
        return LazyArray(self.xp, term)

    def viewed(self, *views: View) -> LazyArray:
        term = self.term
        for view in views:
            term = viewed(term, view)
        return LazyArray(self.xp, term, self._contents, self._views + views)

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[LazyArray]:
        return (self[position] for position in range(len(self)))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("invert")

    def __matmul__(self, other: Any) -> LazyArray:
        return self.xp.matmul(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> LazyArray:
        """For a NumPy array on the left of an operator, and for NumPy's own functions."""
        if method != "__call__" or keywords:
            raise Untraceable(f"it calls NumPy's {ufunc.__name__}")
        return getattr(self.xp, ufunc.__name__)(*operands)

    # Reading values, which works only if they follow from shapes and attributes.

    def to_host(self) -> Array:
        if self.term.known is not Known.WHEN_RECORDED:
            raise Untraceable("it reads values in Python")
        return evaluated(self.term)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Untraceable("it calls NumPy on its arrays")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"lazy arrays have no `{name}`")

    def tolist(self) -> Any:
        return self.to_host().tolist()

    def item(self) -> Any:
        return self.to_host().item()

    def __bool__(self) -> bool:
        return bool(self.to_host())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self.to_host().__index__()

    def __float__(self) -> float:
        return float(self.item())

    def nonzero(self) -> tuple[LazyArray, ...]:
        if self.term.known is not Known.WHEN_RECORDED:
            raise Untraceable("the size of a result depends on values")
        return tuple(map(self.xp.asarray, self.to_host().nonzero()))

    # Types and views.

    def astype(self, dtype: Any, *, order: str = "K", copy: bool = True) -> LazyArray:
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype and not copy else self._new(maps.cast(self.xp.trace, self.term, dtype))

    def copy(self, order: str = "C") -> LazyArray:
        return self._new(self.term)

    def view(self, dtype: Any) -> LazyArray:
        """A write to the result does not reach this array."""
        check_dtype(dtype := np.dtype(dtype))
        if dtype.itemsize != self.itemsize:
            raise Untraceable("it reads bytes as elements of another size")
        known = self.xp.trace.folded(lambda array: array.view(dtype), [self.term])
        return self._new(known or Leaf(self.tensor().reinterpreted(dtype)))

    def reshape(self, *sizes: Any) -> LazyArray:
        shape, size = _numbers(sizes), self.size
        if -1 in shape and (others := -prod(shape)) > 0:
            shape = tuple([size // others if given == -1 else given for given in shape])
        if shape == self.shape:
            return self.viewed()
        if prod(shape) != size or any(given < 0 for given in shape):
            raise Fail(f"cannot reshape {list(self.shape)} to {list(_numbers(sizes))}")
        check_shape(shape)
        view = View("reshape", shape)
        is_dense = all(earlier.kind == "reshape" for earlier in self._views)
        if is_dense or stores.through(stores.laid_out(self._contents.shape), [*self._views, view]):
            return self.viewed(view)
        return self._new(viewed(self.term, view))  # NumPy would copy, so later writes stay apart.

    def ravel(self) -> LazyArray:
        return self.reshape(self.size)

    def flatten(self) -> LazyArray:
        return self.ravel().copy()

    def squeeze(self, axis: Axes = None) -> LazyArray:
        dropped = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        return self.reshape([n for at, n in enumerate(self.shape) if at not in dropped or (axis is None and n != 1)])

    def transpose(self, *axes: Any) -> LazyArray:
        rank = len(self.shape)
        order = tuple([axis + rank if axis < 0 else axis for axis in _numbers(axes)]) or tuple(reversed(range(rank)))
        if sorted(order) != list(range(rank)):
            raise ValueError(f"{list(order)} is no order of {rank} axes")
        return self.viewed(View("transpose", tuple([self.shape[axis] for axis in order]), (order,)))

    def swapaxes(self, first: int, second: int) -> LazyArray:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def repeat(self, repeats: int, axis: int | None = None) -> LazyArray:
        if axis is None:
            return self.ravel().repeat(repeats, 0)
        if np.ndim(repeats):
            raise Untraceable("it repeats each element by a count of its own")
        axis = normalize_axis_index(axis, self.ndim)
        before, size, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
        spread = self.xp.broadcast_to(self.reshape(*before, size, 1, *after), (*before, size, repeats, *after))
        return spread.reshape(*before, size * repeats, *after).copy()

    # Indexing.

    def _index(self, items: Any) -> indexing.Index:
        arrays = (LazyArray, np.ndarray, list, bool)
        items = items if isinstance(items, tuple) else (items,)
        terms = [self.xp.asarray(item).term if isinstance(item, arrays) else item for item in items]
        return indexing.parsed(self.xp.trace, self.shape, terms)

    def __getitem__(self, items: Any) -> LazyArray:
        index = self._index(items)
        part = self.viewed(*index.views)
        if index.terms:
            return self._new(indexing.taken(self.xp.trace, part.term, index))
        is_view = part.shape or any(item is ... for item in (items if isinstance(items, tuple) else (items,)))
        return part if is_view else part.copy()

    def take(self, indices: Any, axis: int | None = None) -> LazyArray:
        if axis is None:
            return self.ravel().take(indices, 0)
        return self[(slice(None),) * normalize_axis_index(axis, self.ndim) + (self.xp.asarray(indices),)].copy()

    def __setitem__(self, items: Any, value: Any) -> None:
        term = self.xp.asarray(value, self.dtype).term
        if isinstance(items, LazyArray) and items.dtype == BOOL and items.shape == self.shape and not term.shape:
            self._assign((), maps.where(self.xp.trace, items.term, term, self.term))
        elif (index := self._index(items)).terms:
            stores.scatter(self.xp.trace, self._contents, self._views, index, term, "store")
        else:
            shape = index.views[-1].shape if index.views else self.shape
            self._assign(index.views, stores.fitted(self.xp.trace, term, shape, self._contents))

    def fold_into(self, items: Any, updates: Any, function: str) -> None:
        """As NumPy's `function.at`."""
        index, term = self._index(items), self.xp.asarray(updates, self.dtype).term
        if index.terms:
            stores.scatter(self.xp.trace, self._contents, self._views, index, term, f"store_{function}")
        else:
            self[items] = self.xp.apply(function, self[items], updates)

    def _assign(self, views: Sequence[View], term: Term) -> None:
        if any(view.repeats for view in self._views):
            raise ValueError("a broadcast or windowed array is read-only")
        if not all(view.is_reversible for view in (*self._views, *views)):
            stores.write(self.xp.trace, self._contents, (*self._views, *views), term)
            return
        self._contents.replace(term, (*self._views, *views))
        if not views:
            self._term, self._version = term, self._contents.version

    def unset(self) -> LazyArray:
        """Marks a new array whose elements do not matter."""
        self._contents.is_unset = True
        return self

    # Reductions.

    def _reduced(self, fold: Fold, axis: Axes, keepdims: bool, dtype: Any = None) -> LazyArray:
        term = self.term if dtype is None else maps.cast(self.xp.trace, self.term, np.dtype(dtype))
        return self._new(reductions.reduced(self.xp.trace, fold, term, axis, keepdims))

    def _total_type(self, dtype: Any) -> DType:
        return reductions.total_type(self.dtype) if dtype is None else np.dtype(dtype)

    def sum(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("add", axis, keepdims, self._total_type(dtype))

    def prod(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("multiply", axis, keepdims, self._total_type(dtype))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("maximum", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("minimum", axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("add", axis, keepdims, BOOL)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("multiply", axis, keepdims, BOOL)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("argmax", axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> LazyArray:
        return self._reduced("argmin", axis, keepdims)

    def mean(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> LazyArray:
        dtype = np.dtype(dtype) if dtype is not None else self.dtype if self.dtype in FLOAT_TYPES else FLOAT64
        count = prod(
            [self.shape[at] for at in normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)]
        )
        return (self.sum(axis, accumulator(dtype), keepdims=keepdims) / count).astype(dtype, copy=False)

    def var(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        deviations = self - self.mean(axis, keepdims=True)
        return (deviations * deviations).mean(axis, keepdims=keepdims)

    def std(self, axis: Axes = None, *, keepdims: bool = False) -> LazyArray:
        return self.xp.apply("sqrt", self.var(axis, keepdims=keepdims))

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> LazyArray:
        return self._new(reductions.scanned(self.xp.trace, "add", self.astype(self._total_type(dtype)).term, axis))

    def cumprod(self, axis: int | None = None, dtype: Any = None) -> LazyArray:
        return self._new(reductions.scanned(self.xp.trace, "multiply", self.astype(self._total_type(dtype)).term, axis))

    def argsort(self, axis: int = -1, kind: str | None = None) -> LazyArray:
        return self.xp.best_positions(self, self.shape[axis], axis, largest=False)

    def clip(self, min: Any = None, max: Any = None) -> LazyArray:
        raised = self.copy() if min is None else self.xp.apply("maximum", self, min)
        return raised if max is None else self.xp.apply("minimum", raised, max)
