"""The expression of a chain of elementwise nodes, if native kernels can compute it."""

from collections.abc import Sequence
from functools import partial

from arrayort.eps.chains import run_chain
from arrayort.eps.cpu.native.lowering.registry import Declined
from arrayort.eps.cpu.native.stage.kernel import ELEMENTS
from arrayort.graph.ir import Node, Value
from arrayort.ops.dtypes import BOOL, FLOAT32
from arrayort.ops.expression import Expression, NotRecordable, record


def chain_expression(nodes: Sequence[Node], inputs: Sequence[Value]) -> Expression:
    """What the last of `nodes` computes. Raises Declined."""
    dtypes = [value.dtype for value in inputs if value.dtype is not None and value.dtype in ELEMENTS]
    if len(dtypes) < len(inputs):
        raise Declined(f"no native {nodes[-1].op_type} for {' and '.join(str(value.dtype) for value in inputs)}")
    try:
        expression = record(partial(run_chain, nodes, inputs), *dtypes)
    except NotRecordable as reason:
        raise Declined(f"no native {nodes[-1].op_type}: {reason}") from None
    except Exception as error:  # The definition raises it again when it runs, with the node's name.
        raise Declined(str(error)) from None
    if expression.dtype not in (FLOAT32, BOOL):
        raise Declined(f"no native {nodes[-1].op_type} that gives {expression.dtype}")
    return expression
