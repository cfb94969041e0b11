"""A unit as a function from recorded tensors to recorded tensors. It keeps nothing of the graph."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from arrayort.eps.cpu.chains import chain_expression
from arrayort.eps.cpu.kernels.elementwise import apply
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.lowering.registry import Lowering, Unfinished
from arrayort.eps.cpu.tensor import Tensor
from arrayort.errors import blaming
from arrayort.graph.equality import operation_key
from arrayort.graph.ir import Node, Value
from arrayort.ops.checks.broadcast import broadcast_shapes


class Head:
    """A lowered node. With `finishes`, no epilogue follows it."""

    def __init__(self, node: Node, lowering: Lowering, finishes: bool) -> None:
        self._lowering, self._label, self._finishes = lowering, node.label, finishes
        self.signature = operation_key(node), lowering.variant

    def __call__(self, packed: Tensor | None, *inputs: Any) -> Tensor | Unfinished | Sequence[Tensor]:
        emit, pack = self._lowering.emit, self._lowering.pack
        if pack is not None:
            weights = [inputs[at] if at < len(inputs) else None for at in self._lowering.weights]
            emit = partial(emit, packed=lambda: packed or pack(*weights))
        with blaming(self._label):
            result = emit(*inputs)
            return result.finish(Epilogue()) if self._finishes and isinstance(result, Unfinished) else result


class Chain:
    """Elementwise nodes, as one kernel or as the epilogue of their first input."""

    def __init__(self, nodes: Sequence[Node], inputs: Sequence[Value]) -> None:
        self._expression = chain_expression(nodes, inputs)
        numbers = {value: number for number, value in enumerate([*inputs, *(node.outputs[0] for node in nodes)])}
        # For each node, its operands: the number of an input or an earlier result, or a compiled-in constant's shape.
        self._operands = tuple(tuple(numbers.get(value, value.shape) for value in n.present_inputs) for n in nodes)
        self._labels = [node.label for node in nodes]
        self.signature: Hashable = (self._expression, self._operands)

    def __call__(self, first: Tensor | Unfinished, *others: Tensor) -> Tensor:
        shapes = [first.shape, *[x.shape for x in others]]
        for label, operands in zip(self._labels, self._operands, strict=True):
            with blaming(label):
                shapes.append(broadcast_shapes(*[shapes[x] if isinstance(x, int) else x for x in operands]))
        with blaming(self._labels[-1]):
            if isinstance(first, Unfinished):
                if first.shape == shapes[-1]:
                    return first.finish(Epilogue((self._expression,), others))
                first = first.finish(Epilogue())  # The chain broadcasts it, so it cannot be the epilogue.
            return apply(self._expression, shapes[-1], first, *others)
