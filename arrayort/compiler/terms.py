"""Terms: the values that a definition has asked for. A term never changes, and is computed only when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from itertools import count
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayort.array.checks import Shape
from arrayort.array.host import HOST
from arrayort.array.protocol import Array, DType
from arrayort.compiler.formula import Formula, cost_of
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import POSITIONS, Buffer, Form, Tensor
from arrayort.compiler.views import View

_serials = count()


class Known(IntEnum):
    """When a term's elements are known. A term is known as late as the latest of its operands."""

    WHEN_RECORDED = 0  # The elements follow from shapes, attributes and inputs that are taken by value.
    AT_LOAD = 1  # The elements follow from weights, which differ between the groups that share a fragment.
    WHEN_RUN = 2


class Term:
    __slots__ = ("dtype", "extent", "known", "operands", "readers", "serial", "shape", "tensor")

    def __init__(self, shape: Shape, dtype: DType, operands: Sequence[Term] = (), cost: int = 1) -> None:
        self.shape, self.dtype, self.operands, self.serial = shape, dtype, operands, next(_serials)
        self.tensor: Tensor | None = None  # Where the elements lie, once the term is stored.
        # `extent` is an upper bound on the cost of a kernel that computes the term in line.
        self.readers, self.known, self.extent = 0, Known.WHEN_RECORDED, cost
        for operand in operands:
            operand.readers += 1
            self.known = max(self.known, operand.known)
        for operand in set(operands):
            self.extent += operand.extent if operand.tensor is None else 1

    @property
    def size(self) -> int:
        return prod(self.shape)


class Leaf(Term):
    """A tensor that exists already."""

    __slots__ = ()

    def __init__(self, tensor: Tensor, known: Known = Known.WHEN_RUN) -> None:
        super().__init__(tensor.shape, tensor.dtype)
        self.tensor, self.known = tensor, known


class Scalar(Term):
    __slots__ = ("value",)

    def __init__(self, value: Array) -> None:
        super().__init__((), value.dtype, cost=0)
        self.value = value


class Mapped(Term):
    """An elementwise function of operands that broadcast."""

    __slots__ = ("function",)

    def __init__(self, function: str, shape: Shape, dtype: DType, operands: Sequence[Term]) -> None:
        super().__init__(shape, dtype, operands, cost_of(function))
        self.function = function


class Viewed(Term):
    __slots__ = ("view",)

    def __init__(self, source: Term, view: View) -> None:
        super().__init__(view.shape, source.dtype, (source,), cost=0)
        self.view = view


class Gathered(Term):
    """Elements of `source` at the positions that index terms give. The indices are the operands, and they broadcast.

    `indexed` lists the source's axes that the operands index. For each axis of the result, `walked` has the source's
    axis that advances with it, or None.
    """

    __slots__ = ("indexed", "source", "walked")

    def __init__(
        self, source: Term, shape: Shape, indexed: Shape, indices: Sequence[Term], walked: Sequence[int | None]
    ) -> None:
        super().__init__(shape, source.dtype, indices, cost_of("load"))
        self.source, self.indexed, self.walked, self.known = source, indexed, walked, Known.WHEN_RUN
        source.readers += 1
        self.extent += source.extent if source.tensor is None else 0


class Deferred(Term):
    """The result of a kernel that is launched only once its epilogue is known."""

    __slots__ = ("finish",)

    def __init__(
        self, shape: Shape, dtype: DType, finish: Callable[[Formula], Tensor], operands: Sequence[Term] = ()
    ) -> None:
        """`finish` launches the kernel with an epilogue of this shape, and returns the resulting tensor."""
        super().__init__(shape, dtype, operands)
        self.finish, self.known = finish, Known.WHEN_RUN


def viewed(source: Term, view: View) -> Term:
    if isinstance(source, Leaf) and source.tensor is not None and (tensor := view.of(source.tensor)):
        return Leaf(tensor, source.known)
    return Viewed(source, view)


def reshaped(source: Term, shape: Shape) -> Term:
    return source if shape == source.shape else viewed(source, View("reshape", shape))


def transposed(source: Term, order: Sequence[int]) -> Term:
    return viewed(source, View("transpose", tuple([source.shape[axis] for axis in order]), (tuple(order),)))


def broadcast(source: Term, shape: Shape) -> Term:
    return source if shape == source.shape else viewed(source, View("broadcast", shape))


@repeated
def computed(function: Callable[..., Any], *operands: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(function(*operands))


@repeated
def array_at(memory: Array, form: Form) -> Array:
    """The elements of `form`, whose offset counts from the first element of `memory`."""
    size = form.dtype.itemsize
    if not all(form.shape):
        return np.empty(form.shape, form.dtype)
    strides = [stride * size for stride in form.strides]
    if memory.flags.c_contiguous:  # This way is ten times quicker than `as_strided`.
        view = np.ndarray(form.shape, form.dtype, memory, form.offset * size, strides)
        view.setflags(write=False)
        return view
    first = as_strided(memory, (2, 1), (form.offset * size, size))[1]
    return as_strided(first, form.shape, strides, writeable=False)


@repeated
def _positions(form: Form) -> Array:
    total = np.array(form.offset, form.dtype)
    for size, stride in zip(form.shape, form.strides, strict=True):
        total = total[..., None] + np.arange(size if stride else 1, dtype=form.dtype) * stride
    return np.broadcast_to(total, form.shape)


def evaluated(term: Term, weights: Sequence[Any] = (), done: dict[Term, Array] | None = None) -> Array:
    """Computes on NumPy a term that is known before the run. `weights` has the group's constant arguments."""
    done = {} if done is None else done
    if term not in done:
        done[term] = _evaluated(term, [evaluated(x, weights, done) for x in term.operands], weights)
    return done[term]


def _cast(array: Array, dtype: DType) -> Array:
    return array.astype(dtype)


def _evaluated(term: Term, operands: Sequence[Array], weights: Sequence[Any]) -> Array:
    if isinstance(term, Scalar):
        return term.value
    if isinstance(term, Mapped):
        if term.function == "cast":
            return computed(_cast, operands[0], term.dtype)
        function = HOST.erf if term.function == "erf" else getattr(np, term.function)
        return computed(function, *operands)
    if isinstance(term, Viewed):
        if term.view.kind == "reshape":
            return operands[0].reshape(term.shape)
        tensor = term.view.of(Tensor(None, Buffer(), *Form.of(operands[0])))
        assert tensor is not None
        return array_at(operands[0], tensor.form)
    assert term.tensor is not None
    buffer, form = term.tensor.buffer, term.tensor.form
    if buffer is POSITIONS:
        return _positions(form)
    return array_at(buffer.constant if buffer.argument is None else weights[buffer.argument], form)  # type: ignore[arg-type]


def term_key(term: Term, numbers: dict[int, int]) -> Hashable:
    """A key that is equal for terms which compute the same. The term must be known before the run.

    `numbers` is filled with a number for each argument that the term reads, in order of appearance.
    """
    if term.known is Known.WHEN_RECORDED:
        return term.dtype, term.shape, evaluated(term).tobytes()
    if isinstance(term, Mapped | Viewed):
        operands = [term_key(operand, numbers) for operand in term.operands]
        return term.function if isinstance(term, Mapped) else term.view, term.dtype, *operands
    assert term.tensor is not None and term.tensor.buffer.argument is not None
    return numbers.setdefault(term.tensor.buffer.argument, len(numbers)), term.tensor.form
