"""Matrix products and Einsum on lazy arrays."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from arrayort.array.checks import matmul_shape
from arrayort.array.dtypes import accumulator
from arrayort.array.overriding import overridable
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.untraceable import Untraceable
from arrayort.limits import check_size, tensors_unlimited


@overridable
def matrix_product(xp: Any, a: LazyArray, b: LazyArray) -> LazyArray:
    """Multiplies stacks of matrices that broadcast and have one dtype. Providers override it with tiled kernels."""
    with tensors_unlimited():  # The terms of the sums are never stored.
        return (a[..., None] * b[..., None, :, :]).sum(-2, a.dtype)


def matmul(xp: Any, a: LazyArray, b: LazyArray) -> LazyArray:
    shape, dtype = matmul_shape(a.shape, b.shape), np.result_type(a.dtype, b.dtype)
    wide = accumulator(dtype)
    check_size(shape, wide.itemsize)
    left, right = a.astype(wide, copy=False), b.astype(wide, copy=False)
    product = matrix_product(xp, left[None] if a.ndim == 1 else left, right[:, None] if b.ndim == 1 else right)
    return product.reshape(shape).astype(dtype, copy=False)


def _spelled_out(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with a made-up letter for each axis that an ellipsis covers."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    spans = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    extra = "".join(chr(0x100 + number) for number in range(max(spans)))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in set(left) if letter.isalpha() and left.count(letter) == 1))
    spelled = [term.replace("...", extra[len(extra) - span :]) for term, span in zip(terms, spans, strict=True)]
    if [len(term) for term in spelled] != list(ranks):
        raise ValueError(f"the equation {equation!r} does not fit operands of ranks {list(ranks)}")
    return spelled, result.replace("...", extra)


def _diagonal(xp: Any, x: LazyArray, letters: str) -> tuple[LazyArray, str]:
    distinct = "".join(dict.fromkeys(letters))
    if distinct == letters:
        return x, letters
    sizes = dict(zip(letters, x.shape, strict=True))
    places = [(..., *[None] * (len(distinct) - 1 - distinct.index(letter))) for letter in letters]
    return x[tuple(xp.arange(sizes[letter])[place] for letter, place in zip(letters, places, strict=True))], distinct


def _summed(x: LazyArray, letters: str, needed: str) -> tuple[LazyArray, str]:
    """Sums `x` over the axes whose letters are not in `needed`. Also returns the remaining letters."""
    axes = [axis for axis, letter in enumerate(letters) if letter not in needed]
    return x.sum(axes, x.dtype) if axes else x, "".join(letter for letter in letters if letter in needed)


def _arranged(x: LazyArray, letters: str, order: str) -> LazyArray:
    """Transposes `x` into `order`, with an axis of size 1 for each letter that `x` lacks."""
    moved = x.transpose([letters.index(letter) for letter in order if letter in letters]) if letters else x
    return moved[(*[slice(None) if letter in letters else None for letter in order], ...)]


def _contracted(xp: Any, a: LazyArray, left: str, b: LazyArray, right: str, needed: str) -> tuple[LazyArray, str]:
    (a, left), (b, right) = _summed(a, left, needed + right), _summed(b, right, needed + left)
    inner = "".join(letter for letter in left if letter in right and letter not in needed)
    stack = "".join(letter for letter in left if letter in right and letter in needed)
    rows, columns = ("".join(c for c in own if c not in other) for own, other in ((left, right), (right, left)))
    order = stack + rows + columns
    if not inner or any(a.shape[left.index(letter)] != b.shape[right.index(letter)] for letter in inner):
        with tensors_unlimited():
            terms = _arranged(a, left, order + inner) * _arranged(b, right, order + inner)
        return _summed(terms, order + inner, order)
    a, b = _arranged(a, left, stack + rows + inner), _arranged(b, right, stack + inner + columns)
    row_sizes, column_sizes = a.shape[len(stack) : -len(inner)], b.shape[len(stack) + len(inner) :]
    depth = prod(a.shape[-len(inner) :])
    a, b = (
        a.reshape(*a.shape[: len(stack)], prod(row_sizes), depth),
        b.reshape(*b.shape[: len(stack)], depth, prod(column_sizes)),
    )
    product = matmul(xp, a, b)
    return product.reshape(*product.shape[:-2], *row_sizes, *column_sizes), order


def einsum(xp: Any, equation: str, operands: Sequence[LazyArray]) -> LazyArray:
    """Contracts two operands at a time, always choosing the pair that gives the smallest result."""
    if not isinstance(equation, str):
        raise Untraceable("it calls einsum without an equation")
    terms, result = _spelled_out(equation, [x.ndim for x in operands])
    pending = [_diagonal(xp, x, letters) for x, letters in zip(operands, terms, strict=True)]

    def needed_after(pair: Sequence[int]) -> str:
        return result + "".join(letters for at, (_, letters) in enumerate(pending) if at not in pair)

    def result_size(pair: Sequence[int]) -> int:
        sizes = {letter: n for at in pair for letter, n in zip(pending[at][1], pending[at][0].shape, strict=True)}
        return prod([size for letter, size in sizes.items() if letter in needed_after(pair)])

    while len(pending) > 1:
        pairs = [(i, j) for j in range(len(pending)) for i in range(j)]
        i, j = min(pairs, key=result_size) if len(pairs) > 1 else pairs[0]
        pending[i] = _contracted(xp, *pending[i], *pending[j], needed_after((i, j)))
        del pending[j]
    y = _arranged(*_summed(*pending[0], result), result)
    check_size(y.shape, y.itemsize)
    return y
