"""Signed activations become unsigned, with their zero points moved to match, as dot products take unsigned rows."""

import numpy as np

from arrayort.graph.ir import Node, Value
from arrayort.ops.dtypes import INT8, INT16, UINT8
from arrayort.optimize.editor import Editor

# Each subtracts its third input from its first, as QuantizeLinear adds it.
_READERS = ("DequantizeLinear", "ConvInteger", "MatMulInteger")


def _signed_zero_point(node: Node) -> np.ndarray | None:
    zero_point = node.input(2)
    return None if node.domain or zero_point is None or zero_point.dtype != INT8 else zero_point.constant


def make_unsigned(editor: Editor) -> None:
    for node in editor.sweep():
        if node.op_type != "QuantizeLinear" or node.attributes.get("output_dtype"):
            continue
        steps = node.outputs[0]
        if editor.graph.is_output(steps) or any(
            u.op_type not in _READERS or at != [0] for u, at in steps.users.items()
        ):
            continue
        zero_points = {each: zero for each in (node, *steps.users) if (zero := _signed_zero_point(each)) is not None}
        if len(zero_points) > len(steps.users):
            steps.dtype = UINT8
            for each, zero in zero_points.items():
                moved = Value.of(f"{steps.name}/zero_point", np.asarray(zero.astype(INT16) + 128, UINT8))
                editor.graph.set_inputs(each, [*each.inputs[:2], moved, *each.inputs[3:]])
