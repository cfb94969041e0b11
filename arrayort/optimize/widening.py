"""Runs a float16 network in float32 between Casts, since CPUs have no quick float16 arithmetic."""

from contextlib import suppress

from arrayort.array.dtypes import FLOAT16, FLOAT32, to_onnx
from arrayort.errors import ERRORS
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.registry import Kind
from arrayort.ops.traits import Trait
from arrayort.optimize.editor import Editor

WIDENING = "Float16Widening"
_CAST_OPSET = 21


def widen_float16(editor: Editor) -> None:
    graph = editor.graph
    if not any(_gains(graph, node, value) for node in graph.nodes for value in node.present_inputs):
        return
    widener = _Widener(editor)
    for node in editor.sweep():
        if any(value.dtype == FLOAT16 for value in node.present_inputs):
            widener.visit(node)
    editor.prune(graph.nodes, WIDENING)
    graph.sort()


def _gains(graph: Graph, reader: Node, value: Value) -> bool:
    """Whether widening `value` helps.

    A lone operator rounds only its result, so only its weights are worth widening.
    """
    is_weight = value.constant is not None or value.name in graph.defaults
    return value.dtype == FLOAT16 and (value.producer is not None or (is_weight and reader.has(Trait.HAS_WEIGHTS)))


def _only_selects(node: Node) -> bool:
    return node.has(Trait.SELECTS) or node.definition.kind is Kind.VIEW


def _is_half_weight(value: Value) -> bool:
    return value.constant is not None and value.dtype == FLOAT16


def _wide_type(value: Value) -> Value:
    return Value(value.name, FLOAT32 if value.dtype == FLOAT16 else value.dtype, value.shape)


def _can_widen(node: Node) -> bool:
    """Whether float32 inputs would turn the node's float16 outputs into float32, and change no other output."""
    if node.bodies or node.has(Trait.TYPE_BOUND) or node.definition.is_custom or node.definition.kind is Kind.RANDOM:
        return False
    if any(value.dtype is None for value in (*node.present_inputs, *node.outputs)):
        return False
    if node.op_type == "Gather" and _is_half_weight(node.present_inputs[0]):
        return False  # A run reads little of an embedding table, so keep the table in float16.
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
        if node.op_type in ("Cast", "CastLike") and node.inputs[0] in self._narrowed:
            graph.set_inputs(node, [self._wide[node.inputs[0]], *node.inputs[1:]])
        elif _can_widen(node) and (not _only_selects(node) or self._reads_wide_values(node)):
            halves = {value: _wide_type(value) for value in node.outputs if value.dtype == FLOAT16}
            inputs, node.outputs = node.present_inputs, [halves.get(value, value) for value in node.outputs]
            graph.set_inputs(node, [value and self._widened(value, node) for value in node.inputs])
            note(node.origins, Rewrite(Fate.REWRITTEN, WIDENING))
            for half, wide in halves.items():
                self._cast(wide, half, node)
            self._wide |= halves
            self._narrowed.update(halves)
            for value in inputs:  # Free each original weight as soon as nothing reads it.
                if not value.users:
                    self._wide.pop(value, None)

    def _reads_wide_values(self, node: Node) -> bool:
        halves = [value for value in node.present_inputs if value.dtype == FLOAT16]
        return not self._narrowed.isdisjoint(halves) or all(map(_is_half_weight, halves))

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
