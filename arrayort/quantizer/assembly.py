"""Puts forms in the place of layers. All else stays as it is, and every value of the model keeps its name."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from xxhash import xxh3_128_digest

from arrayort.array.protocol import Array
from arrayort.quantizer.forms import Form, Formed, Rewired
from arrayort.quantizer.layers import Layer
from arrayort.quantizer.original import names_in, names_read, without_graph


def assembled(model: ModelProto, forms: Mapping[Layer, Form]) -> ModelProto:
    draft = _Draft(model)
    by_result = {layer.result: layer for layer in forms}
    for node in model.graph.node:
        if layer := by_result.get(_result_of(node)):
            draft.add_form(layer, node, forms[layer], node.output)
        else:
            draft.nodes.append(node)
    return draft.finished()


def with_switches(model: ModelProto, forms: Mapping[Layer, Sequence[Form]]) -> tuple[ModelProto, dict[Form, str]]:
    """A float model in which a boolean input turns on each form, so that one session serves to try them all."""
    draft, switches = _Draft(model), {}
    by_result = {layer.result: layer for layer in forms}
    for node in model.graph.node:
        if (layer := by_result.get(_result_of(node))) is None:
            draft.nodes.append(node)
            continue
        so_far = draft.renamed(node.output)
        draft.add_form(layer, node, Rewired({}), so_far)
        for form in forms[layer]:
            switch = switches[form] = draft.unique("switch")
            tried, chosen = draft.renamed(node.output), draft.renamed(node.output)
            chosen = list(node.output) if form is forms[layer][-1] else chosen
            draft.add_form(layer, node, form, tried)
            draft.nodes += [
                helper.make_node("Where", [switch, on, off], [result])
                for on, off, result in zip(tried, so_far, chosen, strict=True)
                if result
            ]
            so_far = chosen
    finished = draft.finished()
    finished.graph.input.extend(helper.make_tensor_value_info(s, TensorProto.BOOL, [1]) for s in switches.values())
    return finished, switches


def _result_of(node: NodeProto) -> str:
    return next(filter(None, node.output), "")


class _Draft:
    def __init__(self, model: ModelProto) -> None:
        self.nodes: list[NodeProto] = []
        self._model, self._taken = model, set(names_in(model.graph))
        self._arrays: dict[str, Array] = {}
        self._names: dict[Hashable, str] = {}  # Of new nodes' outputs, and of arrays by their contents.

    def unique(self, name: str) -> str:
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def renamed(self, outputs: Sequence[str]) -> list[str]:
        return [name and self.unique(name) for name in outputs]

    def add_form(self, layer: Layer, node: NodeProto, form: Form, outputs: Sequence[str]) -> None:
        if isinstance(form, Formed):
            self._add(layer, node.name, form, outputs[0])
            return
        inputs = [*node.input, *[""] * (max(form.inputs, default=0) + 1 - len(node.input))]
        for position, operand in form.inputs.items():
            inputs[position] = self._operand(layer, node.name, operand, f"{layer.name}/input_{position}")
        self.nodes.append(helper.make_node(node.op_type, inputs, outputs, node.name, domain=node.domain))
        self.nodes[-1].attribute.extend(node.attribute)

    def _add(self, layer: Layer, own_name: str, form: Formed, output: str | None = None) -> str:
        stem = f"{layer.name}/{form.label or form.op_type}"
        inputs = [self._operand(layer, own_name, x, f"{stem}_{at}") for at, x in enumerate(form.inputs)]
        name = self.unique(stem)
        node_name = name if form.label else own_name
        self.nodes.append(helper.make_node(form.op_type, inputs, [output or name], node_name, **form.attributes))
        return output or name

    def _operand(self, layer: Layer, own_name: str, operand: Formed | Array | str, name: str) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Formed):
            if operand not in self._names:
                self._names[operand] = self._add(layer, own_name, operand)
            return self._names[operand]
        array = np.asarray(operand, order="C")
        if (key := (array.dtype, array.shape, xxh3_128_digest(array.tobytes()))) not in self._names:
            self._names[key] = self.unique(name)
            self._arrays[self._names[key]] = array
        return self._names[key]

    def finished(self) -> ModelProto:
        """Without the float weights that nothing reads any more, and the nodes that computed them."""
        original, result = self._model.graph, without_graph(self._model)
        producers = {name: node for node in self.nodes for name in node.output if name}
        pending, needed = [info.name for info in (*original.output, *original.input)], set()
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += names_read(producers[name]) if name in producers else ()
        needed.discard("")
        result.graph.node.extend(node for node in self.nodes if not needed.isdisjoint(node.output))
        result.graph.initializer.extend(tensor for tensor in original.initializer if tensor.name in needed)
        for name, array in self._arrays.items():
            if name in needed:
                result.graph.initializer.append(numpy_helper.from_array(array, name))
        result.graph.value_info.extend(info for info in original.value_info if info.name in needed)
        return result
