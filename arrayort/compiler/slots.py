"""Runs functions in turn, passing values between them through numbered slots."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Step(NamedTuple):
    function: Callable[..., Sequence[Any]]
    inputs: Sequence[int]
    outputs: Sequence[int]


def in_turn(
    steps: Sequence[Step], inputs: Sequence[int], outputs: Sequence[int], constants: Mapping[int, Any]
) -> Callable[..., list[Any]]:
    """One function that runs `steps` in order. A value is freed after its last use; an unfilled slot holds None."""
    plan = [(*step, list[int]()) for step in steps]
    last_use = {slot: expired for _, read, written, expired in plan for slot in (*read, *written)}
    for slot in last_use.keys() - outputs:
        last_use[slot].append(slot)
    initial = [constants.get(slot) for slot in range(max([*last_use, *inputs, *outputs], default=-1) + 1)]

    def run(*arguments: Any) -> list[Any]:
        values = initial.copy()
        for slot, argument in zip(inputs, arguments, strict=True):
            values[slot] = argument
        for function, read, written, expired in plan:
            for slot, result in zip(written, function(*[values[slot] for slot in read]), strict=False):
                values[slot] = result
            for slot in expired:
                values[slot] = None
        return [values[slot] for slot in outputs]

    return run
