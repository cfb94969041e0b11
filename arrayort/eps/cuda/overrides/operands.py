"""How hand kernels get their operands."""

from arrayort.array.checks import Shape
from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32
from arrayort.compiler.formula import Formula, reading
from arrayort.compiler.fusion import fused
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.compiler.terms import Mapped, Term, Viewed, viewed

FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
_MOST_REPEATED_COST = 8  # In additions, of a formula that a kernel computes more than once.


def _before_widening(term: Term) -> Term | None:
    if isinstance(term, Viewed):
        source = _before_widening(term.operands[0])
        return source and viewed(source, term.view)
    is_cast = isinstance(term, Mapped) and term.function == "cast" and term.dtype == FLOAT32
    return term.operands[0] if is_cast and term.operands[0].dtype in (FLOAT16, BFLOAT16) else None


def narrowed(*arrays: LazyArray) -> list[LazyArray]:
    """Definitions widen 16-bit floats first. If all of `arrays` came so from one type, these are the originals."""
    terms = [term for x in arrays if (term := _before_widening(x.term))]
    if len(terms) < len(arrays) or len({term.dtype for term in terms}) > 1:
        return list(arrays)
    return [LazyArray(arrays[0].xp, term) for term in terms]


def formula_of(x: LazyArray) -> Formula:
    """For a kernel that reads each element once, and so can compute it on the way."""
    return fused(x.xp.recorder, x.term).formula()


def cheap_formula_of(x: LazyArray) -> Formula:
    """For a kernel that reads an element several times. A bias is still added on the way."""
    formula = formula_of(x)
    return formula if formula.expression.cost <= _MOST_REPEATED_COST else reading(x.tensor())


def stretched(formula: Formula, shape: Shape) -> Formula:
    return formula.viewed(shape, lambda x: x.broadcast_to(shape))


def _dense(xp: LazyModule, x: LazyArray, *, may_be_transposed: bool) -> Tensor:
    return x.tensor(in_c_order=not may_be_transposed)


def dense(x: LazyArray, *, may_be_transposed: bool = False) -> Tensor:
    """In C order. A weight is laid out on the host and uploaded once, after which the host can let go of it."""
    return x.xp.prepared(_dense, x, may_be_transposed=may_be_transposed)
