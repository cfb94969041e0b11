"""Restates a loop's cycle, from the positions of a body's inputs and outputs to those of its one kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from arrayort.compiler.compiled import CompiledKernel
from arrayort.ops.control_flow import Cycle


class Slots(NamedTuple):
    """A plan's, in the order in which the body and its kernel take and give them."""

    parameters: Sequence[int]
    inputs: Sequence[int]
    results: Sequence[int]
    outputs: Sequence[int]


def repeated(kernel: CompiledKernel, values: list[Any], slots: Slots, cycle: Cycle) -> tuple[int, list[Any]] | None:
    """`values` has the constants and the next iteration's arguments, by slot."""
    parameters, inputs, results, outputs = slots
    carried = {parameters[at]: outputs[output] for at, output in cycle.carried.items()}
    carried = {to: source for to, source in carried.items() if to != source}
    strides = {parameters[at]: stride for at, stride in cycle.strides.items()}
    stacked, changing = {outputs[at] for at in cycle.stacked}, {*carried, *strides}
    if not {*carried.values(), *stacked} <= set(results) or not changing.isdisjoint(outputs):
        return None  # A value is handed on that the kernel does not compute.
    condition = None if cycle.condition is None else outputs[cycle.condition]
    own = Cycle(
        cycle.most,
        {at: results.index(carried[slot]) for at, slot in enumerate(inputs) if slot in carried},
        {at: strides[slot] for at, slot in enumerate(inputs) if slot in strides},
        set(map(results.index, stacked)),
        results.index(condition) if condition in results else None,  # Else it stays true, as it has been.
    )
    if (ended := kernel.repeat([values[slot] for slot in inputs], own)) is None:
        return None
    done, given = ended[0], dict(zip(results, ended[1], strict=False))
    last = {slot: y[-1, ...] if slot in stacked else y for slot, y in given.items()}
    return done, [
        given[slot] if at in cycle.stacked else last.get(slot, values[slot]) for at, slot in enumerate(outputs)
    ]
