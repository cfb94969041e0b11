"""Signed activations become unsigned, with their zero points moved to match, as dot products take unsigned rows."""

import numpy as np

from arrayort.array.dtypes import INT8, INT16, UINT8
from arrayort.array.protocol import Array
from arrayort.graph.ir import Graph, Node, Value
from arrayort.optimize.editor import Editor

# These operators subtract the zero point, their third input, that QuantizeLinear has added.
_READERS = ("DequantizeLinear", "ConvInteger", "MatMulInteger")
# These operators only select or move bytes, so adding 128 to every byte does not change what they do.
_CARRIERS = ("MaxPool", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def _signed_zero_point(node: Node) -> Array | None:
    zero_point = node.input(2)
    return None if zero_point is None or zero_point.dtype != INT8 else zero_point.constant


def _reach(graph: Graph, quantizer: Node) -> tuple[list[Value], list[Node]] | None:
    """The values that hold the quantiser's bytes, and the nodes with a zero point for them.

    None if others read them.
    """
    values, nodes = quantizer.outputs[:1], [quantizer]
    for value in values:
        for user, positions in value.users.items():
            if positions != [0] or user.definition.is_custom or user.op_type not in (*_READERS, *_CARRIERS):
                return None
            if user.op_type in _READERS:
                nodes.append(user)
            else:
                values.append(user.outputs[0])
    return None if any(map(graph.is_output, values)) else (values, nodes)


def make_unsigned(editor: Editor) -> None:
    for node in editor.sweep():
        if node.op_type != "QuantizeLinear" or node.definition.is_custom or node.attributes.get("output_dtype"):
            continue
        if (reach := _reach(editor.graph, node)) is None:
            continue
        values, nodes = reach
        zero_points = {each: zero for each in nodes if (zero := _signed_zero_point(each)) is not None}
        if len(zero_points) == len(nodes):
            for value in values:
                value.dtype = UINT8
            for each, zero in zero_points.items():
                moved = Value.of(f"{values[0].name}/zero_point", np.asarray(zero.astype(INT16) + 128, UINT8))
                editor.graph.set_inputs(each, [*each.inputs[:2], moved, *each.inputs[3:]])
