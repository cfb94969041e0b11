"""A float16 network as a float32 one between Casts, for CPUs, which have no quick float16 arithmetic."""

from contextlib import suppress

from arrayort.array.dtypes import FLOAT16, FLOAT32, to_onnx
from arrayort.errors import ERRORS
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.registry import Kind
from arrayort.optimize.editor import Editor

WIDENING = "Float16Widening"
_LAYERS = frozenset(("Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "MatMulNBits", "RNN"))
# The type is part of what these compute.
_TYPE_BOUND = frozenset(("BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear"))
_CAST_OPSET = 21


def widen_float16(editor: Editor) -> None:
    """Only a graph with float16 weights is changed: any other may be meant to round at each step."""
    graph = editor.graph
    operands = (value for node in graph.nodes if node.op_type in _LAYERS for value in node.present_inputs)
    if not any(_is_half_weight(v) or (v.dtype == FLOAT16 and v.name in graph.defaults) for v in operands):
        return
    widener = _Widener(editor)
    for node in editor.sweep():
        if any(value.dtype == FLOAT16 for value in node.present_inputs):
            widener.visit(node)
    editor.prune(graph.nodes, WIDENING)
    graph.sort()


def _is_half_weight(value: Value) -> bool:
    return value.constant is not None and value.dtype == FLOAT16


def _wide_type(value: Value) -> Value:
    return Value(value.name, FLOAT32 if value.dtype == FLOAT16 else value.dtype, value.shape)


def _can_widen(node: Node) -> bool:
    """If float32 inputs would make just its float16 outputs float32."""
    if node.bodies or node.op_type in _TYPE_BOUND or node.definition.is_custom or node.definition.kind is Kind.RANDOM:
        return False
    if any(value.dtype is None for value in (*node.present_inputs, *node.outputs)):
        return False
    if node.op_type == "Gather" and _is_half_weight(node.present_inputs[0]):
        return False  # A run reads little of such a table, so it stays small.
    inputs = [_wide_type(value) if value and value.dtype == FLOAT16 else value for value in node.inputs]
    outputs = [Value(value.name) for value in node.outputs]
    with suppress(*ERRORS):
        infer_node(Node(node.name, node.op_type, inputs, outputs, node.attributes, node.opset, node.domain))
        return all(
            new.dtype is not None and new.dtype == _wide_type(old).dtype
            for new, old in zip(outputs, node.outputs, strict=True)
        )
    return False


class _Widener:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._wide: dict[Value, Value] = {}
        self._narrowed: set[Value] = set()  # Results that are now computed in float32.

    def visit(self, node: Node) -> None:
        graph = self._editor.graph
        if node.op_type == "Cast" and node.inputs[0] in self._narrowed:
            graph.set_inputs(node, [self._wide[node.inputs[0]]])
        elif _can_widen(node):
            halves = {value: _wide_type(value) for value in node.outputs if value.dtype == FLOAT16}
            inputs, node.outputs = node.present_inputs, [halves.get(value, value) for value in node.outputs]
            graph.set_inputs(node, [value and self._widened(value, node) for value in node.inputs])
            note(node.origins, Rewrite(Fate.REWRITTEN, WIDENING))
            for half, wide in halves.items():
                self._cast(wide, half, node)
            self._wide |= halves
            self._narrowed.update(halves)
            for value in inputs:  # So that each weight's two forms meet only briefly.
                if not value.users:
                    self._wide.pop(value, None)

    def _widened(self, value: Value, reader: Node) -> Value:
        if value.dtype != FLOAT16:
            return value
        if value not in self._wide:
            wide = self._wide[value] = _wide_type(value)
            if value.constant is not None:
                wide.set_constant(value.constant.astype(FLOAT32))
            elif value.producer is not None and value.producer.op_type == "Cast":
                self._cast(value.producer.present_inputs[0], wide, value.producer)
            else:
                self._cast(value, wide, reader)
        return self._wide[value]

    def _cast(self, source: Value, result: Value, beside: Node) -> None:
        assert result.dtype is not None
        name, attributes = f"{beside.name}/{result.dtype}", {"to": to_onnx(result.dtype)}
        self._editor.graph.add(Node(name, "Cast", [source], [result], attributes, _CAST_OPSET, "", beside.origins))
