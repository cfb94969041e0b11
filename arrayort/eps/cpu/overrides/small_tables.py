"""Small tables, and the determinants and inverses of small matrices, as plain arithmetic for the compiler."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import nan
from typing import Any

from arrayort.array.dtypes import FLOAT32, FLOAT64, INT32
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.inverses import inverses
from arrayort.ops.matmul import determinants
from arrayort.ops.operands import looked_up

_LARGEST_MATRIX = 4
_NOISE = 2.0**-50  # A determinant this small beside its terms is only their rounding error.


@overrides(looked_up)
def _looked_up(xp: LazyModule, values: Sequence[float], codes: LazyArray) -> Any:
    """Each bit of a code halves the choice. That is several times quicker than a gather, and needs no check."""
    choices, codes, bit = [xp.asarray(value, FLOAT32) for value in values], codes.astype(INT32), 1
    while len(choices) > 1:
        is_set = (codes & bit) != 0
        choices = [xp.where(is_set, high, low) for low, high in zip(choices[::2], choices[1::2], strict=True)]
        bit *= 2
    return choices[0]


def _expanded(entry: Callable[[int, int], LazyArray], size: int, signed: bool = True) -> LazyArray:
    """A determinant by Laplace's expansion. Without signs it is the permanent."""
    minors: dict[tuple[int, ...], LazyArray] = {(column,): entry(size - 1, column) for column in range(size)}
    for row in reversed(range(size - 1)):
        entries, smaller, minors = [entry(row, column) for column in range(size)], minors, {}
        for columns in combinations(range(size), size - row):
            first, *terms = [entries[c] * smaller[columns[:at] + columns[at + 1 :]] for at, c in enumerate(columns)]
            for at, term in enumerate(terms, 1):
                first = first - term if signed and at % 2 else first + term
            minors[columns] = first
    return minors[tuple(range(size))]


def _planes(xp: LazyModule, x: LazyArray) -> LazyArray | None:
    """Small float32 matrices as [rows, columns, batch]. Their terms cannot overflow in float64."""
    size = next((size for size in range(2, _LARGEST_MATRIX + 1) if size == x.shape[-1]), None)
    if x.dtype != FLOAT32 or size is None or not x.size:
        return None
    return xp.from_tensor(x.reshape(-1, size * size).T.tensor(in_c_order=True)).reshape(size, size, -1)


@overrides(determinants)
def _determinants(xp: LazyModule, x: LazyArray) -> Any:
    if (planes := _planes(xp, x)) is None:
        return NotImplemented
    return _expanded(lambda i, j: planes[i, j].astype(FLOAT64), len(planes)).astype(FLOAT32).reshape(x.shape[:-2])


@overrides(inverses)
def _inverses(xp: LazyModule, x: LazyArray) -> Any:
    if (planes := _planes(xp, x)) is None:
        return NotImplemented
    size = len(planes)
    determinant = _expanded(lambda i, j: planes[i, j].astype(FLOAT64), size)
    magnitude = _expanded(lambda i, j: abs(planes[i, j]).astype(FLOAT64), size, signed=False)
    factor = xp.where(abs(determinant) > magnitude * _NOISE, 1 / determinant, nan)
    # The nth row or column that is left when each one in turn is struck out.
    left = [xp.asarray([n + (n >= struck) for struck in range(size)]) for n in range(size - 1)]
    minors = _expanded(lambda i, j: planes[left[i][None], left[j][:, None]].astype(FLOAT64), size - 1)
    signs = xp.asarray([[[(-1.0) ** (i + j)] for j in range(size)] for i in range(size)])
    y = (minors * signs * factor).astype(FLOAT32).tensor(in_c_order=True)
    return xp.from_tensor(y).transpose(2, 0, 1).reshape(x.shape)
