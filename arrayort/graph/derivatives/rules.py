"""The table of rules. Shapes come from the run, so that a rule holds for every size and any broadcasting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from arrayort import errors
from arrayort.graph.derivatives.quantities import Quantity
from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node
from arrayort.ops.registry import MODERN_OPSET


@dataclass(frozen=True)
class Step:
    """A node at the point of evaluation, and the input whose gradient is asked for."""

    node: Node
    inputs: Sequence[Quantity | None]
    outputs: Sequence[Quantity]
    incoming: Sequence[Quantity | None]  # The gradient at each output that has one.
    position: int

    @property
    def x(self) -> Quantity:
        return self[self.position]

    @property
    def y(self) -> Quantity:
        return self.outputs[0]

    @property
    def gradient(self) -> Quantity:
        gradient, *others = self.incoming
        if gradient is None or any(others):
            raise self.declined("through any output but its first")
        return gradient

    def __getitem__(self, position: int) -> Quantity:
        quantity = self.inputs[position]
        assert quantity is not None, self.node
        return quantity

    def optional(self, position: int) -> Quantity | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def rank(self, position: int) -> int:
        if (rank := self[position].value.rank) is None:
            raise self.declined(f"while the rank of its input {position} is unknown")
        return rank

    def again(self, inputs: Sequence[Quantity | None], *, outputs: int = 1, **changes: Any) -> Quantity:
        """The last output of the same operator on other inputs, with some attributes changed."""
        values = [quantity.value if quantity else None for quantity in inputs]
        return self.y.writer.add(Emit.like(self.node, *values, **changes), outputs=outputs)[-1]

    def declined(self, condition: str) -> Exception:
        return errors.NotImplemented(f"the derivative of {self.node.label} is not implemented {condition}")


Rule: TypeAlias = Callable[[Step], Quantity]

RULES: dict[str, Rule] = {}


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


def pull_back(step: Step) -> Quantity:
    if step.node.domain or step.node.op_type not in RULES:
        raise errors.NotImplemented(f"the derivative of {step.node.label} is not implemented")
    if step.node.opset < MODERN_OPSET:
        raise step.declined(f"before opset {MODERN_OPSET}")
    return RULES[step.node.op_type](step)


def summed_to(gradient: Quantity, x: Quantity) -> Quantity:
    """The reverse of broadcasting `x` to the gradient's shape."""
    shape = x.shape
    aligned = shape.like(1).apply("Expand", gradient.shape.shape - shape.shape).apply("Concat", shape, axis=0)
    stretched = aligned.apply("Equal", 1).apply("NonZero").reshape([-1])
    return gradient.apply("ReduceSum", stretched, noop_with_empty_axes=1).reshape(shape)
