"""The steps by which a region records itself. They pass values through numbered slots."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arrayort.eps import definition_kernel
from arrayort.eps.chains import chain_inputs
from arrayort.eps.cpu.native.emitters import Chain, Head
from arrayort.eps.cpu.native.grouping import Unit
from arrayort.eps.cpu.native.recorder import Recorder
from arrayort.eps.cpu.native.tensor import Tensor
from arrayort.eps.cpu.native.weights import Packer
from arrayort.graph.ir import Node, Value
from arrayort.ops.host import HOST

# By slot: an array if the value is known while recording, else a Tensor, or None for an omitted input.
Values: TypeAlias = list[Any]
Step: TypeAlias = Callable[[Recorder, Values], None]


class StepBuilder:
    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        self._slots: dict[Value | None, int] = {}
        self._signatures: dict[Hashable, int] = {}  # Numbered, as a number is quicker to hash.

    def slot(self, value: Value | None) -> int:
        return self._slots.setdefault(value, len(self._slots))

    def constants(self) -> Values:
        """What each slot holds before a recording."""
        return [None if value is None else value.constant for value in self._slots]

    def step(self, unit: Unit) -> Step:
        return self._static_step(unit.nodes[0]) if unit.is_static else self._kernel_step(unit)

    def _static_step(self, node: Node) -> Step:
        kernel = definition_kernel(node, HOST)
        inputs, outputs = list(map(self.slot, node.inputs)), list(map(self.slot, node.outputs))

        def step(recorder: Recorder, values: Values) -> None:
            for slot, result in zip(outputs, kernel(*[values[slot] for slot in inputs]), strict=False):
                result.setflags(write=False)  # Every later run gets this same array.
                values[slot] = result

        return step

    def _kernel_step(self, unit: Unit) -> Step:
        head, chain, on_host = None, None, set()
        arguments: list[Value | None] = []
        if unit.head and unit.lowering:
            head = Head(unit.head, unit.lowering, finishes=not unit.chain)
            arguments = self._packer.arguments(unit.head, unit.lowering, head.signature)
            on_host = {1 + position for position in unit.head.definition.host_inputs if unit.head.input(position)}
        head_count = len(arguments)
        if unit.chain:
            read = chain_inputs(unit.chain, unit.head.outputs[:1] if unit.head else [])
            chain = Chain(unit.chain, read)
            arguments += read[1:] if head else read
        inputs, outputs = list(map(self.slot, arguments)), list(map(self.slot, unit.nodes[-1].outputs))
        signature = (head and head.signature, head_count, chain and chain.signature)
        number = self._signatures.setdefault(signature, len(self._signatures))

        def emit(*given: Any) -> Sequence[Tensor]:
            result: Any = head(*given[:head_count]) if head else None
            if chain:
                return [chain(result, *given[head_count:]) if head else chain(*given)]
            return [result] if isinstance(result, Tensor) else result

        def step(recorder: Recorder, values: Values) -> None:
            given = [values[slot] for slot in inputs]
            for position, value in enumerate(given):
                if isinstance(value, np.ndarray):
                    given[position] = value.tolist() if position in on_host else recorder.tensor(value)
            for slot, tensor in zip(outputs, recorder.include(number, emit, given), strict=False):
                values[slot] = tensor

        return step
