"""Symbols: stand-ins for the numbers and arrays that change from one shape to the next.

Each symbol has a hint: its value in the trace at hand. Arithmetic on symbols adds a line to a listing. A comparison
returns the outcome for the hints, and adds a guard that later sizes give the same outcome. Code that needs the number
itself, such as `range`, adds a guard that the number stays the same. Symbols have no hash, so no cache can keep one.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from math import prod
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.listing import Listing

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LISTING: ContextVar[Listing | None] = ContextVar("listing", default=None)
_MOST_LISTED = 256  # A function's result may be a list of up to this many elements, each of which becomes a symbol.
_PLAIN_NUMBERS = (int, float, bool)
# For each operator, the right operand that leaves an integer unchanged.
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1}
_NEVER_FAILING = ("+", "-", "*", "&", "|", "^")


@contextmanager
def symbolic_trace() -> Iterator[Listing]:
    token = _LISTING.set(listing := Listing())
    try:
        yield listing
    finally:
        _LISTING.reset(token)
        listing.close()


def _arithmetic(sign: str, function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The plain and the reflected method for one arithmetic operator."""

    def combined(listing: Listing, a: Any, b: Any) -> Any:
        a, b = _settled(a), _settled(b)
        if sign in ("+", "*") and type(b) is Symbol and (type(a) is not Symbol or a.name > b.name):
            a, b = b, a
        if type(a) is not Symbol and type(b) is not Symbol:
            return function(a, b)
        if type(b) is int and type(a.hint) is int:
            if b == _NEUTRAL.get(sign):
                return a
            if (sign, b) in (("*", 0), ("%", 1)):
                return 0
        (left, x), (right, y) = _spelled(listing, a), _spelled(listing, b)
        may_fail = sign not in _NEVER_FAILING and type(b) is not int
        return _symbol(listing, f"{left}{sign}{right}", _hint(listing, function, x, y), may_fail)

    def plain(self: "Symbol", other: Any) -> Any:
        if type(other) is Symbol or type(other) in _PLAIN_NUMBERS:
            return combined(self.listing, self, other)
        return function(self.pinned(), other) if isinstance(other, np.generic | np.ndarray) else NotImplemented

    def reflected(self: "Symbol", other: Any) -> Any:
        return combined(self.listing, other, self) if type(other) in _PLAIN_NUMBERS else NotImplemented

    return plain, reflected


def _comparison(sign: str, function: Callable[[Any, Any], bool]) -> Any:
    def method(self: "Symbol", other: Any) -> Any:
        if type(other) is not Symbol and type(other) not in _PLAIN_NUMBERS:
            return function(self.pinned(), other) if isinstance(other, np.generic | np.ndarray) else NotImplemented
        right, y = _spelled(self.listing, other)
        outcome, are_integers = function(self.hint, y), type(self.hint) is type(y) is int
        if (are_integers and self.name == right) or (self.is_pinned and type(_settled(other)) is not Symbol):
            return outcome
        self.listing.guard(f"{self.name}{sign}{right}" if outcome else f"not {self.name}{sign}{right}")
        if are_integers and sign in ("==", "!=") and self.hint == y:  # Equal operands share one name.
            if self.is_pinned:
                other.name, other.is_pinned = self.name, True
            else:
                self.name, self.is_pinned = right, type(other) is int or other.is_pinned
        return outcome

    return method


def _pinning(*functions: Any) -> list[Any]:
    return [lambda self, *others, apply=function: apply(self.pinned(), *others) for function in functions]


class Symbol:
    """Stands for an int or a float. `isinstance` reports it as that type, so a definition takes its usual branches."""

    __slots__ = ("hint", "is_pinned", "listing", "name")
    __hash__ = None  # type: ignore[assignment]
    __class__ = property(lambda self: type(self.hint))

    def __init__(self, listing: Listing, name: str, hint: float) -> None:
        self.listing, self.name, self.hint, self.is_pinned = listing, name, hint, False

    def pinned(self) -> Any:
        """Returns the hint, and adds a guard that later sizes give this symbol the same value."""
        if not self.is_pinned:
            name = self.listing.constant(self.hint)
            is_integer = type(self.hint) is int  # Floats are compared as text, which tells 0.0 from -0.0.
            if is_integer:
                self.listing.guard(f"{self.name}=={name}")
            else:
                text = self.listing.constant(repr)
                self.listing.guard(f"{text}({self.name})=={text}({name})")
            self.name, self.is_pinned = name, True
        return self.hint

    __add__, __radd__ = _arithmetic("+", operator.add)
    __sub__, __rsub__ = _arithmetic("-", operator.sub)
    __mul__, __rmul__ = _arithmetic("*", operator.mul)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __and__, __rand__ = _arithmetic("&", operator.and_)
    __or__, __ror__ = _arithmetic("|", operator.or_)
    __xor__, __rxor__ = _arithmetic("^", operator.xor)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)
    __index__, __int__, __float__, __round__ = _pinning(operator.index, int, float, round)
    __repr__, __str__, __format__, __pow__ = _pinning(repr, str, format, pow)

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return _call(self.listing, abs, self)

    def __floor__(self) -> Any:
        return _call(self.listing, type(self.hint).__floor__, self)

    def __ceil__(self) -> Any:
        return _call(self.listing, type(self.hint).__ceil__, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> Any:
        return _call(self.listing, int.bit_length, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.pinned(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        """Pins the symbols to Python numbers. As arrays they would widen the dtype of NumPy's result."""
        return getattr(ufunc, method)(*[x.pinned() if type(x) is Symbol else x for x in operands], **keywords)


def _method(name: str) -> Any:
    def call(array: Array, *arguments: Any) -> Any:
        return getattr(array, name)(*arguments)

    return lambda self, *arguments: _call(self.listing, call, self, *arguments)


class SymbolicArray:
    """A NumPy array that the template computes anew. Has few methods: pass it to `@repeated` functions."""

    __slots__ = ("hint", "listed", "listing", "name")
    __hash__ = None  # type: ignore[assignment]
    __class__ = property(lambda self: type(self.hint))

    def __init__(self, listing: Listing, name: str, hint: Any, listed: list[Any] | None = None) -> None:
        """`listed` has the elements of a scalar or a vector whose shape never changes."""
        self.listing, self.name, self.hint, self.listed = listing, name, hint, listed

    @property
    def dtype(self) -> Any:
        self.listing.guard(f"{self.name}.dtype=={self.listing.constant(self.hint.dtype)}")
        return self.hint.dtype

    @property
    def ndim(self) -> int:
        self.listing.guard(f"{self.name}.ndim=={self.hint.ndim}")
        return self.hint.ndim

    def _per_axis(self, attribute: str) -> tuple[Any, ...]:
        hints = getattr(self.hint, attribute)
        return tuple([_symbol(self.listing, f"{self.name}.{attribute}[{at}]", hints[at]) for at in range(self.ndim)])

    shape = property(lambda self: self._per_axis("shape") if self.listed is None else self.hint.shape)
    strides = property(lambda self: self._per_axis("strides"))
    size = property(lambda self: prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    astype, item, max, min, ravel, reshape, view = map(
        _method, ("astype", "item", "max", "min", "ravel", "reshape", "view")
    )

    def tolist(self) -> Any:
        if self.listed is None:
            return _method("tolist")(self)
        elements = list(map(_settled, self.listed))
        return elements if self.hint.ndim else elements[0]

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a symbolic array has no values")

    __array__ = __bool__ = __eq__ = __ne__ = __repr__ = _refuse


class Parameter:
    """Any other argument of a template. A trace only passes it on to `@repeated` functions."""

    def __init__(self, name: str, hint: object) -> None:
        self.name, self.hint = name, hint


def _settled(number: Any) -> Any:
    return number.hint if type(number) is Symbol and number.is_pinned else number


def _spelled(listing: Listing, number: Any) -> tuple[str, Any]:
    """The text that stands for a symbol or number in the listing, and its value in the trace at hand."""
    if type(number) is not Symbol:
        return listing.constant(number), number
    if number.listing is not listing:
        raise RuntimeError("a symbol has outlived its trace")
    return number.name, number.hint


def _hint(listing: Listing, function: Callable[..., Any], *hints: Any) -> Any:
    try:
        return function(*hints)
    except Exception:  # A definition that caught the error would take a branch which no guard describes.
        listing.close()
        raise


def _symbol(listing: Listing, expression: str, hint: float, may_fail: bool = False) -> Any:
    if (symbol := listing.symbols.get(expression)) is None:
        symbol = listing.symbols[expression] = Symbol(listing, listing.assign(expression, may_fail), hint)
    return _settled(symbol)


def replaced(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """`value` with each symbol replaced, however deep it lies in tuples, lists, slices and partial calls."""
    kind: Any = type(value)
    if kind is Symbol or kind is SymbolicArray or kind is Parameter:
        return replacement(value)
    if kind is list or isinstance(value, tuple):
        members = [x if type(x) is int else replaced(x, replacement) for x in value]
        return members if kind is list else tuple.__new__(kind, members)
    if kind is slice:
        return slice(*replaced((value.start, value.stop, value.step), replacement))
    if kind is partial:
        keywords = {name: replaced(x, replacement) for name, x in value.keywords.items()}
        return partial(value.func, *replaced(value.args, replacement), **keywords)
    return value


def _expression(listing: Listing, value: Any) -> str | None:
    """Python text that computes `value`, or None if `value` holds no symbol."""
    kind: Any = type(value)
    if kind is Symbol or kind is SymbolicArray or kind is Parameter:
        return value.name
    if kind is slice:
        return _called(listing, slice, (value.start, value.stop, value.step))
    if kind is partial and not value.keywords:
        return _called(listing, partial, (value.func, *value.args))
    if (kind is list or isinstance(value, tuple)) and (members := _members(listing, value)):
        if kind is list or kind is tuple:
            return f"[{members}]" if kind is list else f"({members},)"
        return f"{listing.constant(_new_tuple)}({listing.constant(kind)},({members},))"
    return None


_new_tuple = tuple.__new__


def _members(listing: Listing, values: Any) -> str | None:
    found = [None if type(x) is int else _expression(listing, x) for x in values]
    return (
        ",".join([text or listing.constant(x) for text, x in zip(found, values, strict=True)]) if any(found) else None
    )


def _called(listing: Listing, function: Callable[..., Any], arguments: Any) -> str | None:
    members = _members(listing, arguments)
    return members and f"{listing.constant(function)}({members})"


def expression_of(listing: Listing, value: Any) -> str:
    return _expression(listing, value) or listing.constant(value)


def _call(listing: Listing, function: Callable[..., Any], *arguments: Any) -> Any:
    if (expression := _called(listing, function, arguments)) is None:
        return function(*arguments)
    if expression not in listing.symbols:
        hint = _hint(listing, function, *replaced(arguments, lambda symbol: symbol.hint))
        listing.symbols[expression] = _stand_in(listing, listing.assign(expression, may_fail=True), hint)
    return replaced(listing.symbols[expression], _settled)


def _stand_in(listing: Listing, name: str, hint: Any) -> Any:
    kind = type(hint)
    if kind is int or kind is float:
        return Symbol(listing, name, hint)
    if isinstance(hint, np.ndarray | np.generic):
        return SymbolicArray(listing, name, hint)
    if kind is bool:
        listing.guard(f"{name} is {hint}")
        return hint
    if kind not in (list, tuple) or len(hint) > _MOST_LISTED:
        raise TypeError(f"no symbol stands for this {kind.__name__}")
    listing.guard(f"{listing.constant(len)}({name})=={len(hint)}")
    return kind([_stand_in(listing, listing.assign(f"{name}[{at}]"), x) for at, x in enumerate(hint)])


def repeated(function: _Function) -> _Function:
    """Marks a pure function that returns numbers or arrays. A template calls it again, instead of tracing into it."""

    @wraps(function)
    def wrapper(*arguments: Any) -> Any:
        listing = _LISTING.get()
        return function(*arguments) if listing is None else _call(listing, function, *arguments)

    return cast(_Function, wrapper)


# Unlike the built-in `min` and `max`, these functions add no guard on which number wins.
least: Callable[..., int] = repeated(min)
greatest: Callable[..., int] = repeated(max)
array_of: Callable[[Any, Any], Array] = repeated(np.array)
