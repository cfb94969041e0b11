"""Fusion: which terms a kernel computes in line, and which are stored for it first.

The rule is fixed. A term joins the kernel that reads it. If that would compute it more than once, because it is
broadcast or another kernel reads it too, it is stored, unless it is cheap. The maps that follow a deferred kernel
become its epilogue.
"""

from collections.abc import Sequence
from heapq import heappop, heappush

from arrayort.array.checks import Shape
from arrayort.compiler.formula import Formula, cost_of, no_epilogue, reading
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.tensor import POSITIONS, Tensor, common_order, dense_strides, reshaped_strides
from arrayort.compiler.terms import Deferred, Gathered, Known, Leaf, Mapped, Term, Viewed, evaluated
from arrayort.compiler.writing import Blocked, FormulaWriter

_CHEAP = 8  # Computing up to this many additions again costs less than storing a value and reading it back.
_COSTLY = _CHEAP + 1
# A term of up to this many elements that is known while recording is computed by NumPy, which spares a kernel.
MOST_FOLDED = 1 << 17


def stored(recorder: Recorder, term: Term, in_c_order: bool = False) -> Tensor:
    """The tensor that holds the term. Records the launches that compute it, unless that is done already."""
    tensor = term.tensor
    if tensor is None:
        tensor = term.tensor = _computed(recorder, term, in_c_order)
    if tensor.buffer is POSITIONS:
        return _in_memory(tensor)
    return recorder.copy(tensor) if in_c_order and not tensor.is_in_c_order else tensor


def fused(recorder: Recorder, *terms: Term) -> FormulaWriter:
    """A writer whose formula computes `terms`, which all have one shape."""
    return _written(recorder, terms, takes_deferred=False)


def epilogue_of(recorder: Recorder, term: Term) -> Formula | None:
    """The maps that lead to `term` from the one deferred kernel beneath it, in that kernel's shape."""
    return _epilogue(_written(recorder, [term], takes_deferred=True))


def _in_memory(positions: Tensor) -> Tensor:
    recorder: Recorder = positions.recorder
    if positions.distinct_size <= MOST_FOLDED:
        return recorder.constant(evaluated(Leaf(positions)))
    out = recorder.empty(positions.shape, positions.dtype)
    recorder.map(out, reading(positions))
    return out


def _computed(recorder: Recorder, term: Term, in_c_order: bool, next_shape: Shape | None = None) -> Tensor:
    if isinstance(term, Viewed) and term.view.repeats:
        tensor = term.view.of(stored(recorder, term.operands[0]))
        assert tensor is not None
        return tensor
    if term.known is Known.WHEN_RECORDED and term.size <= MOST_FOLDED:
        return recorder.constant(evaluated(term))
    if isinstance(term, Deferred):
        return term.finish(no_epilogue(term.shape, term.dtype))
    writer = _written(recorder, [term], takes_deferred=True)
    if writer.deferred is not None:
        if (epilogue := _epilogue(writer)) is not None:
            return writer.from_deferred(writer.deferred.finish(epilogue))
        stored(recorder, writer.deferred)
        writer = fused(recorder, term)
    formula = writer.formula()
    if formula.is_one_value and formula.inputs:  # A view of what is stored.
        return formula.inputs[0]
    order = None if in_c_order else common_order(len(term.shape), writer.guides)
    if next_shape is not None and reshaped_strides(term.shape, dense_strides(term.shape, order), next_shape) is None:
        order = None
    out = recorder.empty(term.shape, term.dtype, order)
    recorder.map(out, formula)
    return out


def _epilogue(writer: FormulaWriter) -> Formula | None:
    """The writer's epilogue, with any `arange` inputs stored, since hand kernels read inputs only from memory."""
    epilogue = writer.epilogue()
    return epilogue and epilogue.viewed(epilogue.shape, lambda x: _in_memory(x) if x.buffer is POSITIONS else x)


def _written(recorder: Recorder, terms: Sequence[Term], takes_deferred: bool) -> FormulaWriter:
    for term in _to_store(terms, takes_deferred):
        stored(recorder, term)
    while True:
        try:
            return FormulaWriter(recorder, terms)
        except Blocked as blocked:  # A reshape that an operand's strides cannot express.
            reshape = blocked.term
            reshape.tensor = _for_reshape(recorder, reshape.operands[0], reshape.shape).reshape(reshape.shape)


def _for_reshape(recorder: Recorder, term: Term, shape: Shape) -> Tensor:
    """Stores the term. A map keeps its inputs' order in memory if strides can then give it the new shape."""
    if term.tensor is None and isinstance(term, Mapped):
        term.tensor = _computed(recorder, term, False, shape)
        if reshaped_strides(term.shape, term.tensor.strides, shape) is not None:
            return term.tensor
    return stored(recorder, term, in_c_order=True)


class _Reading:
    """How one kernel reads a term: how often, whether broadcast, and through which views."""

    __slots__ = ("count", "is_repeated", "views")

    def __init__(self) -> None:
        self.count, self.is_repeated = 0, False
        self.views: set[Term | None] = set()  # On each path from a root down to the term, the nearest view.


def _to_store(roots: Sequence[Term], takes_deferred: bool) -> list[Term]:
    """The terms that must be stored before one kernel can compute `roots`.

    Walks down from the roots, and visits each term after all the terms in the kernel that read it.
    """
    readings = {root: _Reading() for root in roots}
    waiting = sorted((-root.serial, root) for root in readings)
    chosen: list[Term] = []
    gathers: list[Gathered] = []
    has_deferred = False
    while waiting:
        term = heappop(waiting)[1]
        read = readings[term]
        if term.tensor is not None:
            continue
        is_recomputed = term not in roots and (read.is_repeated or read.count < term.readers or len(read.views) > 1)
        if isinstance(term, Deferred):
            if is_recomputed or has_deferred or not takes_deferred:
                chosen.append(term)
            else:
                has_deferred = True
            continue
        is_expanded = isinstance(term, Viewed) and term.view.repeats  # Store such a view's source, not the view.
        if is_recomputed and not is_expanded and _cost(term, set()) > _CHEAP:
            chosen.append(term)
            continue
        if isinstance(term, Gathered):
            gathers.append(term)
        for operand in term.operands:
            if operand.tensor is not None:
                continue
            if (below := readings.get(operand)) is None:
                below = readings[operand] = _Reading()
                heappush(waiting, (-operand.serial, operand))
            below.count += 1
            below.views |= {term} if isinstance(term, Viewed) else read.views or {None}
            below.is_repeated |= is_recomputed or is_expanded or _is_broadcast(operand, term)
    # An epilogue cannot gather, and a gather reads its source from memory.
    sources = [gather if has_deferred and gather not in roots else gather.source for gather in gathers]
    return sorted(chosen + sources, key=lambda term: term.serial)


def _is_broadcast(operand: Term, reader: Term) -> bool:
    return not isinstance(reader, Viewed) and operand.shape != reader.shape and operand.size != reader.size


def _cost(term: Term, seen: set[Term]) -> int:
    """The cost of computing one element of the term inside another kernel, in additions."""
    if term in seen:
        return 0
    seen.add(term)
    if term.tensor is not None:
        return 1
    if isinstance(term, Deferred):
        return _COSTLY
    total = cost_of(term.function) if isinstance(term, Mapped) else cost_of("load") * isinstance(term, Gathered)
    for operand in term.operands:
        if total > _CHEAP:
            break
        cost = _cost(operand, seen)
        total += 1 if cost > _CHEAP and _is_broadcast(operand, term) else cost  # Such an operand is stored anyway.
    return total
