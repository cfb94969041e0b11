"""The expression of a chain of elementwise nodes, if native kernels can compute it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from arrayort.array.dtypes import BOOL, FLOAT32, INT8, UINT8
from arrayort.eps.chains import run_chain
from arrayort.eps.cpu.lowering.registry import Declined
from arrayort.eps.cpu.quantizing import dequantize, quantize
from arrayort.eps.cpu.staging.kernel import ELEMENTS
from arrayort.graph.ir import Node, Value
from arrayort.ops.expression import Expression, NotRecordable, record

# With one scale for a whole tensor, these are elementwise.
QUANTIZATIONS = ("QuantizeLinear", "DequantizeLinear")


def is_quantization(node: Node) -> bool:
    return node.op_type in QUANTIZATIONS and not node.definition.is_custom


def _stand_in(node: Node) -> Callable[..., Any]:
    (x, scale, *zero_point), y = node.present_inputs, node.outputs[0]
    real, steps = (x, y) if node.op_type == "QuantizeLinear" else (y, x)
    if not real.dtype == scale.dtype == FLOAT32 or steps.dtype is None or steps.dtype not in (INT8, UINT8):
        raise Declined(f"the native {node.op_type} goes only between float32 and bytes")
    singles = ((), (1,)) if x.rank else ((),)
    if any(value.constant is None or value.shape not in singles for value in (scale, *zero_point)):
        raise Declined(f"the native {node.op_type} takes one constant scale and zero point")
    if node.attributes.get("block_size") or node.attributes.get("precision"):
        raise Declined(f"the native {node.op_type} has no block_size or precision")
    return partial(quantize, steps.dtype) if real is x else dequantize


def chain_expression(nodes: Sequence[Node], inputs: Sequence[Value]) -> Expression:
    """What the last of `nodes` computes. Raises Declined."""
    dtypes = [value.dtype for value in inputs if value.dtype is not None and value.dtype in ELEMENTS]
    if len(dtypes) < len(inputs):
        raise Declined(f"no native {nodes[-1].op_type} for {' and '.join(str(value.dtype) for value in inputs)}")
    stand_ins = {node: _stand_in(node) for node in nodes if is_quantization(node)}
    try:
        expression = record(partial(run_chain, nodes, inputs, stand_ins=stand_ins), *dtypes)
    except NotRecordable as reason:
        raise Declined(f"no native {nodes[-1].op_type}: {reason}") from None
    except Exception as error:  # The definition raises it again when it runs, with the node's name.
        raise Declined(str(error)) from None
    if expression.dtype not in (FLOAT32, BOOL) and nodes[-1] not in stand_ins:
        raise Declined(f"no native {nodes[-1].op_type} that gives {expression.dtype}")
    return expression
