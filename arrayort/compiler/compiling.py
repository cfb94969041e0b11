"""From a claim's nodes to its kernel."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from arrayort.array.dtypes import FLOAT_TYPES
from arrayort.compiler.compiled import CompiledKernel
from arrayort.compiler.grouping import Selection, groups_of, is_light
from arrayort.compiler.operations import OMITTED, Argument, Operation, Role
from arrayort.compiler.rehearsal import rehearsed
from arrayort.compiler.reporting import Note
from arrayort.compiler.session import Compiler
from arrayort.compiler.stages import Staging
from arrayort.compiler.weights import Weight
from arrayort.errors import blaming
from arrayort.graph.equality import operation_key
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import Kind, Type

# Integer constants of up to this many elements are taken by value. They are usually indices, which equal layers repeat.
_MOST_INDICES = 64


class Compilation:
    """Groups the nodes of one claim, and builds the kernel that runs them."""

    def __init__(
        self, compiler: Compiler, nodes: Sequence[Node], selection: Selection, outputs: Sequence[Value]
    ) -> None:
        self._compiler, self._selection, self._outputs = compiler, selection, outputs
        self._groups = groups_of(nodes, selection.static, outputs, compiler.takes_epilogue)
        self.nodes = [node for group in self._groups for node in sorted(group, key=_place_in_group)]
        self.notes = {node: Note(f"{compiler.name} (not traced yet)") for node in self.nodes}
        self._slots: dict[Value, int] = {}

    def kernel(self, inputs: Sequence[Value], exported: Collection[Value]) -> CompiledKernel:
        """The `exported` outputs leave the provider, so they are given in C order."""
        operations = {node: self._operation(node, at) for at, node in enumerate(self.nodes)}
        outputs = list(map(self._slot, self._outputs))
        in_c_order = {self._slot(value) for value in self._outputs if value in exported}
        staging = Staging(self._compiler, list(operations.values()), outputs, in_c_order)
        groups = [staging.group([operations[node] for node in group]) for group in self._groups]
        types: Mapping[int, Type] = {slot: Type(value.dtype, value.shape) for value, slot in self._slots.items()}
        return CompiledKernel(rehearsed(groups, staging, types), staging, list(map(self._slot, inputs)))

    def _slot(self, value: Value) -> int:
        return self._slots.setdefault(value, OMITTED + 1 + len(self._slots))

    def _operation(self, node: Node, position: int) -> Operation:
        definition, is_static = node.definition, node in self._selection.static
        with blaming(label := node.label):
            kernel = node.unbound()
        # A custom operator's key includes its definition, which users may replace, and the node's output types, against
        # which its results are checked.
        own = (definition, *[(y.dtype, y.shape) for y in node.outputs]) if definition.is_custom else None
        arguments = [self._argument(node, at, is_static) for at in range(len(node.inputs))]
        _let_go_of_weights(node)
        return Operation(
            self._compiler.number((operation_key(node), own)),
            kernel,
            arguments,
            list(map(self._slot, node.outputs)),
            label,
            self.notes[node],
            position,
            definition.host_inputs,
            is_static,
            is_light(node),
            definition.kind is Kind.VIEW,
            node.needs_exact_result,
            _may_be_rehearsed(node),
            definition.is_custom,
        )

    def _argument(self, node: Node, position: int, is_static: bool) -> Argument:
        value, definition = node.inputs[position], node.definition
        if value is None:
            return Argument(OMITTED)
        by_value = definition.kind is not Kind.SHAPE if is_static else position in definition.valued_inputs
        if (constant := value.constant) is None:
            is_scalar = value.shape == () and self._selection.is_known(value) and definition.kind is not Kind.SHAPE
            return Argument(self._slot(value), Role.VALUE if by_value or is_scalar else Role.FORM)
        is_packed = position in definition.weights
        by_value |= constant.size <= (1 if constant.dtype in FLOAT_TYPES or is_packed else _MOST_INDICES)
        self._compiler.cache.add_weights([constant])
        weight = Weight(constant, self._compiler.identity(value), is_droppable=is_packed and not by_value)
        return Argument(OMITTED, Role.VALUE if by_value else Role.FORM, weight)


def _place_in_group(node: Node) -> tuple[bool, bool]:
    """Sorts views first, then the heavy node. A profile skips the views, and counts arithmetic by the next node."""
    return node.definition.kind is not Kind.VIEW, is_light(node)


def _may_be_rehearsed(node: Node) -> bool:
    """False for a custom operator with an `infer` rule and unknown sizes: its function must not see made-up sizes."""
    if not node.definition.is_custom or node.definition.infer is None:
        return True
    return all(x.shape is not None and all(isinstance(size, int) for size in x.shape) for x in node.present_inputs)


def _let_go_of_weights(node: Node) -> None:
    """Replaces the node's weights by empty stand-ins, so that each original can be freed once it has been packed."""
    weights = [node.input(position) for position in node.definition.weights]
    for position, weight in zip(node.definition.weights, weights, strict=True):
        if weight is not None and weight.constant is not None:
            shape_only = np.broadcast_to(np.zeros((), weight.dtype), weight.constant.shape)
            node.inputs[position] = Value.of(weight.name, shape_only)
    for weight in set(filter(None, weights)) - set(node.inputs):
        del weight.users[node]
