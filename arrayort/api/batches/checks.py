"""Checks that a model's results follow the batch axis, so that the batches' results may be joined."""

from typing import Any, NoReturn

import numpy as np

from arrayort.errors import InvalidArgument

# The allowed difference, as a share of the largest value. Kernels for other batch sizes round differently, but by far
# less than this, even in float16.
_ROUNDING = 0.03
_NEAR_TIES = 0.01  # The share of integer results, such as pixels or labels, that such rounding may change.


def shape_of(result: Any) -> tuple[int, ...]:
    """A sequence, such as ZipMap's result, counts as having one element for each row."""
    return (len(result),) if isinstance(result, list) else getattr(result, "shape", ())


def check_length(name: str, result: Any, rows: int) -> None:
    if shape_of(result)[:1] != (rows,):
        _refuse(name, f"for a batch of {rows} it has the shape {list(shape_of(result))}")


def check_row_shape(name: str, result: Any, other: Any) -> None:
    if shape_of(result)[1:] != shape_of(other)[1:]:
        shapes = f"{list(shape_of(other))} for one batch and {list(shape_of(result))} for another"
        _refuse(name, f"its other sizes change: it has the shape {shapes}")


def check_values(name: str, result: Any, in_other_company: Any) -> None:
    if isinstance(result, np.ndarray) and not _same(result, in_other_company):
        _refuse(name, "a row's values depend on the other rows of its batch. If that is meant, pass check_rows=False")


def _same(first: Any, second: Any) -> bool:
    if "float" not in first.dtype.name:
        return np.count_nonzero(first != second) <= _NEAR_TIES * first.size
    first, second = first.astype(np.float64), second.astype(np.float64)
    peak = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=_ROUNDING * peak, equal_nan=True)


def _refuse(name: str, evidence: str) -> NoReturn:
    raise InvalidArgument(f"output '{name}' does not follow the batch axis: {evidence}")
