"""The bytes that the protocol's functions would allocate, checked before they are called."""

from collections.abc import Callable, Sequence
from functools import wraps
from math import ceil
from typing import Any

import numpy as np

from arrayort.array.checks import broadcast_shapes
from arrayort.array.protocol import Array, DType, Function
from arrayort.errors import Fail
from arrayort.limits import check_size

_DEFAULT_ITEMSIZE = 8


def _empty(shape: int | Sequence[int], dtype: DType | None = None, **_: Any) -> None:
    itemsize = _DEFAULT_ITEMSIZE if dtype is None else np.dtype(dtype).itemsize
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if min(sizes, default=0) < 0:
        raise Fail(f"the shape {list(sizes)} has a negative value")
    check_size(sizes, itemsize)


def _full(shape: int | Sequence[int], fill_value: object, dtype: DType | None = None, **_: Any) -> None:
    _empty(shape, dtype)


def _arange(start: float, stop: float | None = None, step: float = 1, dtype: DType | None = None, **_: Any) -> None:
    _empty(max(ceil(start if stop is None else (stop - start) / step), 0), dtype)


def _broadcast_to(array: Array, shape: int | Sequence[int], **_: Any) -> None:
    _empty(shape, array.dtype)


def _joined(arrays: Sequence[Array], axis: int = 0, **_: Any) -> None:
    if len(arrays):
        _empty(sum(array.size for array in arrays), arrays[0].dtype)


def _where(condition: Array, x: Any, y: Any) -> None:
    shape = broadcast_shapes(*[getattr(operand, "shape", ()) for operand in (condition, x, y)])
    _empty(shape, getattr(x, "dtype", getattr(y, "dtype", None)))


_CHECKS: dict[str, Callable[..., None]] = {
    "arange": _arange,
    "broadcast_to": _broadcast_to,
    "concatenate": _joined,
    "empty": _empty,
    "full": _full,
    "stack": _joined,
    "where": _where,
    "zeros": _empty,
}


def size_checked(name: str, function: Function) -> Function:
    """The protocol's member `name`. If its result can outgrow its arguments, it first checks the size."""
    if (check := _CHECKS.get(name)) is None:
        return function

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Array:
        check(*arguments, **keywords)
        return function(*arguments, **keywords)

    return checked
