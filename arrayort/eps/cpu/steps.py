"""Turns a region's units into the steps by which it records itself. They pass values through numbered slots."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from arrayort.array.host import HOST
from arrayort.array.protocol import Array
from arrayort.eps import Kind, Node, Value, definition_kernel
from arrayort.eps.chains import chain_inputs
from arrayort.eps.cpu.emitters import Chain, Head
from arrayort.eps.cpu.grouping import Unit
from arrayort.eps.cpu.resources import Resources
from arrayort.eps.cpu.tensor import Tensor
from arrayort.eps.cpu.tracer import Script, Step
from arrayort.eps.cpu.weights import Packer
from arrayort.graph.equality import operation_key


def _in_c_order(x: Tensor) -> list[Tensor]:
    return [x if x.is_in_c_order else x.recorder.copy(x)]


class ScriptWriter:
    def __init__(self, packer: Packer, shared: Resources) -> None:
        self._packer, self._signatures = packer, shared.signatures
        self._slots: dict[Value | None, int] = {}

    def script(
        self, units: Sequence[Unit], inputs: Sequence[Value], outputs: Sequence[Value], exported: Collection[Value]
    ) -> Script:
        """The `exported` outputs leave the provider, so they are put in C order here, which is quicker than NumPy."""
        steps = [self._static_step(unit.nodes[0]) if unit.is_static else self._kernel_step(unit) for unit in units]
        computed = {value for unit in units if not unit.is_static for value in unit.nodes[-1].outputs}
        for slot in self._numbered([value for value in outputs if value in exported and value in computed]):
            steps.append(Step(self._number(_in_c_order), _in_c_order, [slot], [False], [slot]))
        read, written = self._numbered(inputs), self._numbered(outputs)
        return Script(steps, [None if value is None else value.constant for value in self._slots], read, written)

    def _numbered(self, values: Sequence[Value | None]) -> list[int]:
        return [self._slots.setdefault(value, len(self._slots)) for value in values]

    def _number(self, signature: Hashable) -> int:
        return self._signatures.setdefault(signature, len(self._signatures))

    def _static_step(self, node: Node) -> Step:
        kernel = definition_kernel(node, HOST)

        def evaluate(*arguments: Any) -> Sequence[Array]:
            results = kernel(*arguments)
            for result in results:
                result.setflags(write=False)  # Every later run gets this same array.
            return results

        by_value = [node.definition.kind is not Kind.SHAPE] * len(node.inputs)
        inputs, outputs = self._numbered(node.inputs), self._numbered(node.outputs)
        return Step(self._number(operation_key(node)), evaluate, inputs, by_value, outputs, True, node.label, 1)

    def _kernel_step(self, unit: Unit) -> Step:
        head, chain, on_host = None, None, set()
        arguments: list[Value | None] = []
        if unit.head and unit.lowering:
            head = Head(unit.head, unit.lowering, finishes=not unit.chain)
            arguments = self._packer.arguments(unit.head, unit.lowering, self._number(("packing", head.signature)))
            on_host = {1 + position for position in unit.host_positions if unit.head.input(position)}
        head_count = len(arguments)
        if unit.chain:
            read = chain_inputs(unit.chain, unit.head.outputs[:1] if unit.head else [])
            chain = Chain(unit.chain, read)
            arguments += read[1:] if head else read

        def emit(*given: Any) -> Sequence[Tensor]:
            result: Any = head(*given[:head_count]) if head else None
            if chain:
                return [chain(result, *given[head_count:]) if head else chain(*given)]
            return [result] if isinstance(result, Tensor) else result

        return Step(
            self._number((head and head.signature, head_count, chain and chain.signature)),
            emit,
            self._numbered(arguments),
            [position in on_host for position in range(len(arguments))],
            self._numbered(unit.nodes[-1].outputs),
            label=unit.nodes[0].label,
            node_count=len(unit.nodes),
        )
