"""Puts forms in the place of layers. All else stays as it is, and every value of the model keeps its name."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from xxhash import xxh3_128_digest

from arrayort.array.protocol import Array
from arrayort.quantizer.forms import Form, Formed, Rewired
from arrayort.quantizer.layers import Layer
from arrayort.quantizer.original import Scope, branches, names_in, names_read, result_of, without_graph


def assembled(model: ModelProto, forms: Mapping[Layer, Form]) -> ModelProto:
    draft = _Draft(model)
    return draft.finished(forms, lambda layer, node: draft.add_form(layer, node, forms[layer], node.output))


def with_switches(model: ModelProto, forms: Mapping[Layer, Sequence[Form]]) -> tuple[ModelProto, dict[Form, str]]:
    """A float model in which a boolean input turns on each form, so that one session serves to try them all."""
    draft, switches = _Draft(model), {}

    def add_choices(layer: Layer, node: NodeProto) -> None:
        so_far = draft.renamed(node.output)
        draft.add_form(layer, node, Rewired({}), so_far)
        for form in forms[layer]:
            switch, tried = draft.unique("switch"), draft.renamed(node.output)
            switches[form], chosen = switch, list(node.output) if form is forms[layer][-1] else draft.renamed(tried)
            draft.add_form(layer, node, form, tried)
            draft.nodes += [
                helper.make_node("Where", [switch, on, off], [result])
                for on, off, result in zip(tried, so_far, chosen, strict=True)
                if result
            ]
            so_far = chosen

    finished = draft.finished(forms, add_choices)
    finished.graph.input.extend(helper.make_tensor_value_info(s, TensorProto.BOOL, [1]) for s in switches.values())
    return finished, switches


def with_sources(model: ModelProto, layers: Sequence[Layer]) -> tuple[ModelProto, dict[Layer, str]]:
    """A model whose outputs are what the layers read, as floats. A branch that is not taken gives empty ones."""
    draft, result = _Draft(model), ModelProto()
    result.CopyFrom(model)
    nothing = numpy_helper.from_array(np.empty(0, np.float32))

    def given_out(graph: GraphProto, op_type: str, inputs: list[str], **attributes: Any) -> str:
        graph.node.append(helper.make_node(op_type, inputs, [name := draft.unique("source")], **attributes))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return name

    def sources_in(graph: GraphProto, scope: Scope) -> dict[tuple[Scope, str], str]:
        found = {(scope, layer.source): layer.source for layer in layers if layer.scope == scope}
        for node in list(graph.node):
            within = [(branch, sources_in(branch, inner)) for inner, branch in branches(node, scope).items()]
            for key in (key for _, names in within for key in names):
                for branch, names in within:
                    if key in names:
                        given_out(branch, "Cast", [names[key]], to=TensorProto.FLOAT)
                    else:
                        given_out(branch, "Constant", [], value=nothing)
                node.output.append(found.setdefault(key, draft.unique("source")))
        return found

    del result.graph.output[:]
    sources = sources_in(result.graph, ())
    names = {key: given_out(result.graph, "Cast", [name], to=TensorProto.FLOAT) for key, name in sources.items()}
    return result, {layer: names[layer.scope, layer.source] for layer in layers}


def _fill(graph: GraphProto, original: GraphProto, nodes: Sequence[NodeProto]) -> set[str]:
    """Leaves out the float weights that nothing reads now, and the nodes that computed them. Gives the names read."""
    producers = {name: node for node in nodes for name in node.output if name}
    pending, needed = [info.name for info in (*original.output, *original.input)], set()
    while pending:
        if (name := pending.pop()) and name not in needed:
            needed.add(name)
            pending += names_read(producers[name]) if name in producers else ()
    weights = [tensor for tensor in original.initializer if tensor.name in needed]
    types = [info for info in original.value_info if info.name in needed]
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(node for node in nodes if not needed.isdisjoint(node.output))
    graph.initializer.extend(weights)
    graph.value_info.extend(types)
    return needed


class _Draft:
    def __init__(self, model: ModelProto) -> None:
        self.nodes: list[NodeProto] = []  # Of the graph that is being rewritten.
        self._model, self._taken = model, set(names_in(model.graph))
        self._arrays: dict[str, Array] = {}
        self._names: dict[Hashable, str] = {}  # Of new nodes' outputs in each scope, and of arrays by their contents.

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
            if (layer.scope, operand) not in self._names:
                self._names[layer.scope, operand] = self._add(layer, own_name, operand)
            return self._names[layer.scope, operand]
        array = np.asarray(operand, order="C")
        if (key := (array.dtype, array.shape, xxh3_128_digest(array.tobytes()))) not in self._names:
            self._names[key] = self.unique(name)
            self._arrays[self._names[key]] = array
        return self._names[key]

    def finished(self, layers: Iterable[Layer], add_layer: Callable[[Layer, NodeProto], None]) -> ModelProto:
        """`add_layer` adds the nodes that stand for a layer. New weights go to the main graph, to be shared."""
        placed = {(layer.scope, layer.result): layer for layer in layers}

        def rewritten(graph: GraphProto, scope: Scope) -> list[NodeProto]:
            outer, self.nodes = self.nodes, []
            for node in graph.node:
                if layer := placed.get((scope, result_of(node))):
                    add_layer(layer, node)
                    continue
                self.nodes.append(deepcopy(node) if node.op_type == "If" else node)
                for inner, branch in branches(self.nodes[-1], scope).items():
                    _fill(branch, branch, rewritten(branch, inner))
            nodes, self.nodes = self.nodes, outer
            return nodes

        result = without_graph(self._model)
        needed = _fill(result.graph, self._model.graph, rewritten(self._model.graph, ()))
        for name, array in self._arrays.items():
            if name in needed:
                result.graph.initializer.append(numpy_helper.from_array(array, name))
        return result
