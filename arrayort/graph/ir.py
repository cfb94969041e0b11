"""The one graph type. Values know their producer and users; edit through `Graph`, which keeps both up to date."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, TypeVar

from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.graph.provenance import Origin
from arrayort.graph.types import Container, ValueType
from arrayort.ops import registry
from arrayort.ops.custom import UNDEFINED, checking_results
from arrayort.ops.registry import PartialShape, Type
from arrayort.ops.traits import Trait

T = TypeVar("T", bound=Hashable)
_MOST_NAMED = 32


class DataLayout(IntEnum):
    """Whether channels come first or last, for any number of spatial axes."""

    NCHW = 0
    NHWC = 1
    DEFAULT = 0


@dataclass(eq=False, repr=False)
class Value:
    """An edge of the graph. Its type is inferred from the graph's inputs, never taken from the model's `value_info`.

    Only a tensor has a dtype, a shape or a constant.
    """

    name: str
    dtype: DType | None = None
    shape: PartialShape = None
    constant: Array | None = None
    producer: Node | None = None
    # Each user, with the input positions at which it reads this value.
    users: dict[Node, list[int]] = field(default_factory=dict)
    container: Container | None = None  # The type of a sequence, a map or an optional.

    @staticmethod
    def of(name: str, array: Array) -> Value:
        value = Value(name)
        value.set_constant(array)
        return value

    @staticmethod
    def typed(name: str, value_type: ValueType) -> Value:
        value = Value(name)
        value.type = value_type
        return value

    @property
    def type(self) -> ValueType:
        return self.container or Type(self.dtype, self.shape)

    @type.setter
    def type(self, new: ValueType) -> None:
        self.dtype, self.shape, self.container = (None, None, new) if isinstance(new, Container) else (*new, None)

    def set_constant(self, array: Array) -> None:
        self.constant = array.view()
        self.constant.flags.writeable = False
        self.dtype, self.shape = array.dtype, array.shape

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.dtype}, {self.shape})"


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op_type: str
    inputs: list[Value | None]  # None for an omitted input. Values that bodies capture come last.
    outputs: list[Value]  # An omitted output is a value without a name or users.
    attributes: dict[str, Any]  # int, float, str, array, a tuple of them, or a ValueType.
    opset: int  # The version of the node's domain. Kept per node, so a fusion may use an operator newer than the model.
    domain: str = ""
    origins: tuple[Origin, ...] = ()  # The model's nodes that this node stands for.
    bodies: dict[str, Graph] = field(default_factory=dict)  # The attributes that are graphs.
    # The layout of the first input and the first output. Only the partitioner changes it.
    layout: DataLayout = DataLayout.NCHW
    needs_exact_result: bool = False  # Whether a rounding error could change a decision. The partitioner sets it.

    def __post_init__(self) -> None:
        self.origins = self.origins or (Origin(self.name, self.domain, self.op_type),)

    @cached_property
    def definition(self) -> registry.Definition:
        """A node keeps its definition if its operator is redefined."""
        return registry.find(self.domain, self.op_type, self.opset) or UNDEFINED

    @property
    def is_defined(self) -> bool:
        """Whether arrayort has the operator. If not, only a plugin with a kernel of its own can run the node."""
        return self.definition is not UNDEFINED

    def has(self, trait: Trait) -> bool:
        return self.is_defined and trait in registry.traits_of(self.domain, self.op_type)

    @property
    def host_inputs(self) -> list[int]:
        """The positions of the inputs that the operator reads as Python values, such as shapes and axes."""
        return [position for position in sorted(self.definition.host_inputs) if self.input(position) is not None]

    def bind(self, xp: ArrayModule) -> registry.Kernel:
        return partial(self.unbound(), xp)

    def unbound(self) -> registry.Kernel:
        """The kernel, with the array module as its first argument."""
        kernel = self.definition.unbound(self.attributes, len(self.outputs))
        if self.layout is DataLayout.NHWC:
            kernel = partial(_channels_last, kernel)
        if self.definition.is_custom:
            return checking_results(kernel, [Type(value.dtype, value.shape) for value in self.outputs])
        return kernel

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def operands(self) -> list[Value | None]:
        """The inputs that the model lists, without the values that bodies capture."""
        return self.inputs[: len(self.inputs) - sum(len(body.captures) for body in self.bodies.values())]

    def capture_positions(self, body: Graph) -> slice:
        """Where the values that `body` captures are among the inputs."""
        bodies = list(self.bodies.values())
        start = len(self.operands) + sum(len(earlier.captures) for earlier in bodies[: bodies.index(body)])
        return slice(start, start + len(body.captures))

    def captured(self, body: Graph) -> dict[Value, Value]:
        """The input that each of `body.captures` stands for."""
        return dict(zip(body.captures, filter(None, self.inputs[self.capture_positions(body)]), strict=True))

    @property
    def present_inputs(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    @property
    def producers(self) -> list[Node]:
        return [value.producer for value in self.present_inputs if value.producer is not None]

    @property
    def label(self) -> str:
        """Names the node in errors."""
        names = ", ".join(f"{origin.op_type} node '{origin.name}'" for origin in self.origins[:_MOST_NAMED])
        if len(self.origins) > _MOST_NAMED:
            names += f" and {len(self.origins) - _MOST_NAMED} more"
        return names if len(self.origins) == 1 else f"{self.op_type} (from {names})"

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.op_type})"


def _channels_last(kernel: registry.Kernel, xp: ArrayModule, x: Array, *others: Any) -> Sequence[Any]:
    y, *rest = kernel(xp, x.transpose((0, x.ndim - 1, *range(1, x.ndim - 1))), *others)
    return y.transpose((0, *range(2, y.ndim), 1)), *rest


@dataclass(eq=False, repr=False)
class Graph:
    """A model's main graph, or a node's body. No value belongs to two graphs."""

    inputs: dict[str, Value] = field(default_factory=dict)  # All that may be fed.
    outputs: dict[str, Value] = field(default_factory=dict)  # By the user's names, which rewrites never change.
    _output_names: dict[Value, list[str]] = field(default_factory=dict)  # The inverse of `outputs`.
    defaults: dict[str, Array] = field(default_factory=dict)  # Initializers that are also inputs; read-only.
    nodes: dict[Node, None] = field(default_factory=dict)  # An ordered set; `sort` makes it topological.
    captures: list[Value] = field(default_factory=list)  # A body's stand-ins for values of the graph around it.
    # A body's declared output types, for when the body never runs.
    declared_outputs: list[ValueType] = field(default_factory=list)
    declared_output_names: list[str] = field(default_factory=list)
    # In the main graph only: every node of the model, at any depth.
    origins: list[Origin] = field(default_factory=list)
    opsets: Mapping[str, int] = field(default_factory=dict)  # The opsets that the model imports, by domain.

    @property
    def parameters(self) -> list[Value]:
        return [*self.inputs.values(), *self.captures]

    def add(self, node: Node) -> Node:
        self.nodes[node] = None
        for position, value in enumerate(node.inputs):
            if value is not None:
                value.users.setdefault(node, []).append(position)
        for value in node.outputs:
            value.producer = node
        return node

    def remove(self, node: Node) -> None:
        del self.nodes[node]
        for value in node.present_inputs:
            value.users.pop(node, None)
        for value in node.outputs:
            if value.producer is node:
                value.producer = None

    def replace_uses(self, old: Value, new: Value) -> None:
        users, old.users = old.users, {}
        for user, positions in users.items():
            new.users.setdefault(user, []).extend(positions)
            for position in positions:
                user.inputs[position] = new
        self._move_outputs(old, new)

    def _move_outputs(self, old: Value, new: Value) -> None:
        for name in self._output_names.pop(old, ()):
            self.add_output(name, new)

    def add_output(self, name: str, value: Value) -> None:
        self.outputs[name] = value
        self._output_names.setdefault(value, []).append(name)

    def set_outputs(self, outputs: dict[str, Value]) -> None:
        self.outputs, self._output_names = {}, {}
        for name, value in outputs.items():
            self.add_output(name, value)

    def is_output(self, value: Value) -> bool:
        return value in self._output_names

    def close(self) -> list[Value]:
        """Gives a body its own stand-in for each value that it reads from outside. Returns the outer values."""
        own = {*self.inputs.values(), *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in node.present_inputs), *self.outputs.values()]
        stand_ins = {value: Value(value.name) for value in read if value not in own}
        for node in list(self.nodes):
            self.set_inputs(node, [value and stand_ins.get(value, value) for value in node.inputs])
        for value, stand_in in stand_ins.items():
            self._move_outputs(value, stand_in)
        self.captures = list(stand_ins.values())
        return list(stand_ins)

    def release_captures(self, node: Node) -> None:
        """Stops passing values to the bodies of `node` that the bodies hold as constants, or no longer read."""
        inputs = node.operands
        for body, captured in [(body, node.captured(body)) for body in node.bodies.values()]:
            body.captures = [v for v in captured if v.constant is None and (v.users or body.is_output(v))]
            inputs += [captured[value] for value in body.captures]
        self.set_inputs(node, inputs)

    def set_inputs(self, node: Node, inputs: list[Value | None]) -> None:
        for value in node.present_inputs:
            value.users.pop(node, None)
        node.inputs = inputs
        self.add(node)

    def dismantle(self) -> None:
        """Unlinks nodes and values, which point at each other, so that they are freed without a garbage collection."""
        for node in list(self.nodes):
            self.remove(node)
            for body in node.bodies.values():
                body.dismantle()

    def sort(self) -> None:
        """Raises CycleError."""
        self.nodes = dict.fromkeys(topological(self.nodes, lambda node: node.producers))


class CycleError(Exception):
    def __init__(self, members: Sequence[Any]) -> None:
        self.members = members


def topological(items: Iterable[T], needs: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Each item after all that it needs, and otherwise in the given order, which keeps lifetimes short."""
    finished: dict[T, bool] = {}
    for root in items:
        if root in finished:
            continue
        finished[root] = False
        path = [(root, iter(needs(root)))]
        while path:
            item, pending = path[-1]
            for needed in pending:
                if needed not in finished:
                    finished[needed] = False
                    path.append((needed, iter(needs(needed))))
                    break
                if not finished[needed]:
                    members = [member for member, _ in path]
                    raise CycleError(members[members.index(needed) :])
            else:
                path.pop()
                finished[item] = True
                yield item
