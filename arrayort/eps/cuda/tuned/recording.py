"""Records a chain of elementwise nodes for a GPU, which has narrow floats and all the elementary functions."""

from collections.abc import Callable, Sequence
from typing import Any

from arrayort.array.dtypes import BOOL, FLOAT32, INTEGER_TYPES
from arrayort.array.protocol import DType
from arrayort.eps import Node, Value
from arrayort.eps.cuda.chains import run_chain
from arrayort.eps.cuda.expression import UNARY_FUNCTIONS, Expression, NotRecordable, Symbol, Tape, record
from arrayort.eps.cuda.tuned.rules import FLOATS, Declined

FUNCTIONS = (
    *UNARY_FUNCTIONS,
    *("arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "cosh", "expm1", "sinh", "tan"),
)


class _GpuTape(Tape):
    """As in NumPy, an operation on narrow floats is done in float32 and then rounded."""

    def __getattr__(self, name: str) -> Callable[[Symbol], Symbol]:
        if name not in FUNCTIONS:
            raise NotRecordable(f"{name} has no generated form")
        return lambda x: self.apply(name, FLOAT32, FLOAT32, x)

    def apply(self, name: str, takes: DType, gives: DType, *operands: Symbol | float) -> Symbol:
        if takes != FLOAT32 or name == "cast":
            return super().apply(name, takes, gives, *operands)
        dtype, wide = self._widened(operands)
        result = super().apply(name, takes, gives, *wide)
        return result.astype(dtype) if gives == FLOAT32 else result

    def where(self, condition: Symbol, a: Symbol | float, b: Symbol | float) -> Symbol:
        dtype, wide = self._widened((a, b))
        return super().where(condition, *wide).astype(dtype)

    def power(self, x: Symbol, exponent: Symbol | float) -> Symbol:
        try:
            return super().power(x, exponent)
        except NotRecordable:
            return self.apply("power", FLOAT32, FLOAT32, x, exponent)

    def _widened(self, operands: Sequence[Symbol | float]) -> tuple[DType, list[Symbol]]:
        """The type of the result, and the operands in float32. A Python number takes the type of the others."""
        dtypes = {x.dtype for x in operands if isinstance(x, Symbol)}
        if others := dtypes.difference(FLOATS):
            raise NotRecordable(f"it computes in {others.pop()}")
        dtype = dtypes.pop() if len(dtypes) == 1 else FLOAT32
        return dtype, [self.asarray(x, dtype).astype(FLOAT32) for x in operands]


def chain_expression(nodes: Sequence[Node], inputs: Sequence[Value], has_bias: bool = False) -> Expression:
    """What the last of `nodes` computes. A bias for the first input comes after it. Raises Declined."""
    name = nodes[-1].op_type if nodes else "bias"
    dtypes: list[Any] = [value.dtype for value in inputs]
    if others := set(dtypes) - {*FLOATS, BOOL, *INTEGER_TYPES}:
        raise Declined(f"no generated {name} for {others.pop()}")

    def compute(xp: Any, *symbols: Any) -> Any:
        if has_bias:
            symbols = (symbols[0] + symbols[1], *symbols[2:])
        return run_chain(nodes, inputs, xp, *symbols) if nodes else symbols[0]

    try:
        expression = record(compute, *dtypes[:has_bias], *dtypes, tape_type=_GpuTape)
    except Exception as error:  # The definition raises any fault of the node's again when it runs.
        raise Declined(f"no generated {name}: {error}") from None
    if others := {expression.dtype, *(step.dtype for step in expression.instructions)} - {*FLOATS, BOOL}:
        raise Declined(f"no generated {name} that gives {others.pop()}")
    return expression
