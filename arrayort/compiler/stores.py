"""Writing into lazy arrays. Terms never change, so a write gives the array new memory and a new term."""

from collections.abc import Sequence
from math import prod
from weakref import ref

import numpy as np

from arrayort.array.checks import Shape
from arrayort.compiler.formula import Formula
from arrayort.compiler.fusion import fused
from arrayort.compiler.indexing import Index, gathered
from arrayort.compiler.maps import cast
from arrayort.compiler.tensor import Buffer, Tensor, common_order, dense_strides
from arrayort.compiler.terms import Deferred, Gathered, Leaf, Term, broadcast, reshaped, viewed
from arrayort.compiler.trace import Trace
from arrayort.compiler.views import View


class Contents:
    """The elements that a lazy array shares with its views."""

    __slots__ = ("__weakref__", "_term", "_undo", "is_unset", "memory", "shape", "version")

    def __init__(self, trace: Trace, term: Term) -> None:
        self.shape, self.version = term.shape, 0
        self.replace(term)
        trace.contents.append(ref(self))

    def replace(self, term: Term, views: Sequence[View] = ()) -> None:
        """Sets new contents. `term` is the new contents as seen through `views`, which must be reversible."""
        self._term, self._undo, self.version = term, views, self.version + 1
        self.memory: Tensor | None = None  # Memory that only these contents may overwrite.
        self.is_unset = False

    @property
    def term(self) -> Term:
        """The present contents.

        Views are undone only on demand, since a needless reader would keep the term from fusing.
        """
        shapes = [self.shape, *[view.shape for view in self._undo]]
        for view, shape in reversed(list(zip(self._undo, shapes, strict=False))):
            self._term = viewed(self._term, view.reversed(shape))
        self._undo = ()
        return self._term

    def reads(self, buffer: Buffer) -> bool:
        return _reads(self._term, buffer, set())


def _reads(term: Term, buffer: Buffer, seen: set[Term]) -> bool:
    if term in seen:
        return False
    seen.add(term)
    if term.tensor is not None:
        return term.tensor.buffer is buffer
    sources = [*term.operands, term.source] if isinstance(term, Gathered) else term.operands
    return isinstance(term, Deferred) or any(_reads(source, buffer, seen) for source in sources)


def through(x: Tensor, views: Sequence[View]) -> Tensor | None:
    """Applies `views` to `x`. None if one of the views would need a copy."""
    result: Tensor | None = x
    for view in views:
        result = result and view.of(result)
    return result


def laid_out(shape: Shape, order: Sequence[int] | None = None) -> Tensor:
    """A tensor that lies nowhere, to try views on."""
    return Tensor(None, Buffer(), np.dtype(np.uint8), shape, dense_strides(shape, order))


def _target(trace: Trace, contents: Contents, views: Sequence[View], guides: Sequence[Tensor]) -> Tensor:
    """The memory that a write through `views` goes to.

    Other arrays that still need its old elements are stored first.
    """
    recorder, memory, rank = trace.recorder, contents.memory, len(contents.shape)
    if memory is None or through(memory, views) is None:
        old = fused(recorder, contents.term)
        order = common_order(rank, old.guides or [guide for guide in guides if guide.ndim == rank])
        fits = through(laid_out(contents.shape, order), views) is not None
        memory = recorder.empty(contents.shape, contents.term.dtype, order if fits else None)
        if not contents.is_unset:
            recorder.map(memory, old.formula())
    else:
        trace.contents = [alive for alive in trace.contents if alive()]
        for other in [alive() for alive in trace.contents]:
            if other is not None and other is not contents and other.reads(memory.buffer):
                x = trace.stored(other.term)
                other.replace(Leaf(recorder.copy(x) if x.buffer is memory.buffer else x))
    contents.replace(Leaf(memory))
    contents.memory, target = memory, through(memory, views)
    assert target is not None
    return target


def fitted(trace: Trace, value: Term, like: Shape, contents: Contents) -> Term:
    """The value of an assignment, in the target's type and shape."""
    extra = len(value.shape) - len(like)
    value = reshaped(value, value.shape[extra:]) if extra > 0 and value.size == prod(value.shape[extra:]) else value
    laid_out(value.shape).broadcast_to(like)
    return broadcast(cast(trace, value, contents.term.dtype), like)


def _overlaps(formula: Formula, target: Tensor) -> bool:
    """Whether the formula reads the target's memory anywhere but at the element being written."""
    gathers = [i.detail for i in formula.expression.instructions if i.name == "load"]
    reading = [number for number, x in enumerate(formula.inputs) if x.buffer is target.buffer]
    return any(number in gathers or formula.inputs[number].form != target.form for number in reading)


def write(trace: Trace, contents: Contents, views: Sequence[View], value: Term) -> None:
    """Assigns `value` to the part of `contents` that `views` select. `value` has the shape of that part."""
    if not value.size:
        return
    trace.count_operation()
    target = contents.memory and through(contents.memory, views)
    if target and value.tensor and value.tensor.buffer is target.buffer and value.tensor.form == target.form:
        return  # The second half of `y[part] += x`.
    writer = fused(trace.recorder, value)
    target, formula = _target(trace, contents, views, writer.guides), writer.formula()
    if _overlaps(formula, target):
        apart = trace.recorder.empty(value.shape, value.dtype)
        trace.recorder.map(apart, formula)
        trace.recorder.assign(target, apart)
    else:
        trace.recorder.map(target, formula)
    trace.kernels.append("copy")


def scatter(trace: Trace, contents: Contents, views: Sequence[View], index: Index, value: Term, how: str) -> None:
    """Writes `value` at the positions that `index` selects. `how` names a store instruction, such as "store_add"."""
    trace.count_operation()
    if memory := contents.memory:

        def apart(term: Term) -> Term:
            return Leaf(trace.recorder.copy(trace.stored(term))) if _reads(term, memory.buffer, set()) else term

        index, value = index._replace(terms=list(map(apart, index.terms))), apart(value)
    target = _target(trace, contents, [*views, *index.views], ())
    places = gathered(trace, Leaf(target), index)
    value = fitted(trace, value, places.shape, contents)
    if places.size and target.size:
        trace.recorder.scatter(fused(trace.recorder, places, value).storing(how))
        trace.kernels.append("scatter")


def concatenated(trace: Trace, parts: Sequence[Term], axis: int, shape: Shape) -> Term:
    """The parts must all have the same dtype."""
    if (known := trace.folded(lambda *arrays: np.concatenate(arrays, axis), parts)) is not None:
        return known
    trace.count_operation()
    trace.kernels.append("copy")
    recorder, writers = trace.recorder, [fused(trace.recorder, part) for part in parts if part.size]
    longest = max(writers, key=lambda writer: writer.formula().shape[axis], default=None)
    out, start = recorder.empty(shape, parts[0].dtype, common_order(len(shape), longest.guides if longest else ())), 0
    for formula in [writer.formula() for writer in writers]:
        recorder.map(out.part(axis, start, formula.shape[axis]), formula)
        start += formula.shape[axis]
    return Leaf(out)
