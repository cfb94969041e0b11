"""Checks on values. They are launches of their own, so a bad index ends the run before any kernel uses it."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np

from arrayort.array.checks import ERROR_CLASS, check_divisor, check_index_range, check_position, refusing_as
from arrayort.array.dtypes import BOOL, INT32, INT64, UINT64
from arrayort.compiler.fusion import fused
from arrayort.compiler.maps import apply, cast
from arrayort.compiler.tensor import POSITIONS, Tensor
from arrayort.compiler.terms import Leaf, Term, evaluated
from arrayort.compiler.trace import Trace, can_fold


def _refuse(error_class: type[Exception] | None, refuse: Callable[[int], None], refused: int) -> None:
    with refusing_as(error_class) if error_class else nullcontext():
        refuse(refused)


def _check_index(size: int, index: int) -> None:
    check_index_range(index, index, size)


def _check_position(name: str, count: int, position: int) -> None:
    check_position(name, position, count)


def _require(trace: Trace, holds: Term, value: Term, refuse: Callable[[int], None]) -> None:
    writer, refusal = fused(trace.recorder, holds, value), partial(_refuse, ERROR_CLASS.get(), refuse)
    trace.recorder.check(writer.ending_in("require", BOOL, *writer.values), refusal)


def _distinct(trace: Trace, term: Term) -> Term:
    """The term without the elements that broadcasting repeats. Stores it, since the checked kernel reads it too."""
    return Leaf(trace.stored(term).distinct())


def position_range(positions: Tensor) -> tuple[int, int]:
    """The least and the greatest element of a tensor that `arange` made."""
    spans = [(size - 1) * stride for size, stride in zip(positions.shape, positions.strides, strict=True)]
    return positions.offset + sum([min(span, 0) for span in spans]), positions.offset + sum(
        [max(span, 0) for span in spans]
    )


def _check_range(trace: Trace, indices: Term, low: int, size: int, refuse: Callable[[int], None]) -> None:
    if not indices.size:
        return
    if indices.tensor is not None and indices.tensor.buffer is POSITIONS:
        for extreme in position_range(indices.tensor):
            refuse(extreme)
    elif can_fold(indices):
        values = evaluated(indices)
        for extreme in (values.min(), values.max()):
            refuse(extreme.item())
    else:
        x = _distinct(trace, indices)
        x = apply(trace, "minimum", x, np.iinfo(INT64).max) if x.dtype == UINT64 else x
        x = cast(trace, x, INT32 if x.dtype == INT32 and size < 2**31 else INT64)
        holds = apply(trace, "bitwise_and", apply(trace, "less_equal", low, x), apply(trace, "less", x, size))
        _require(trace, holds, x, refuse)
    trace.checked.append((indices, size))


def check_indices(trace: Trace, indices: Term, size: int) -> None:
    if not any(term is indices and checked == size for term, checked in trace.checked):
        _check_range(trace, indices, -size, size, partial(_check_index, size))


def check_positions(trace: Trace, name: str, positions: Term, count: int) -> None:
    _check_range(trace, positions, 0, count, partial(_check_position, name, count))


def check_divisors(trace: Trace, divisors: Term) -> None:
    if can_fold(divisors):
        check_divisor(bool(evaluated(divisors).all()))
    elif divisors.size:
        x = _distinct(trace, divisors)
        _require(trace, cast(trace, x, BOOL), cast(trace, x, INT32), lambda _: check_divisor(False))
