"""Runs a kernel's PTX on NumPy. Unlike the simulator, it executes the tensor cores' instructions.

Blocks run one after another, and their warps take turns from barrier to barrier. It knows the instructions that the
attention kernel needs, and names any other. Arithmetic is IEEE's: it neither approximates nor flushes subnormals.
"""

from collections import Counter
from math import prod

import numpy as np

from tests.eps.cuda.ptx.instructions import COLLECTIVE, INSTRUCTIONS
from tests.eps.cuda.ptx.parsing import parse
from tests.eps.cuda.ptx.warp import LANES, PtxFault, Warp

_ENDED = object()


def launch(ptx, grid, block, passed, bounds):
    """Takes what the simulator's `launch_packed` takes. Returns how often each instruction was executed."""
    kernel, threads, executed = parse(ptx), prod(block), Counter()
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    assert threads % 32 == 0 and list(map(len, passed)) == list(kernel.parameters.values())
    sizes = kernel.space_bytes | {"local": kernel.space_bytes["local"] * threads}
    spaces = {space: np.empty(size, np.uint8) for space, size in sizes.items()}
    for name, value in zip(kernel.parameters, passed, strict=True):
        spaces["param"][kernel.addresses[name] :][: len(value)] = list(value)
    bases = {"global": 0} | {space: memory.ctypes.data for space, memory in spaces.items()}
    ranges = [*map(np.lib.array_utils.byte_bounds, spaces.values()), *zip(bounds[::2], bounds[1::2], strict=True)]

    def warp_of(block_number, thread_numbers):
        registers = kernel.addresses | _triple("%nctaid", grid) | _triple("%ntid", block)
        registers |= _triple("%ctaid", np.unravel_index(block_number, grid, "F"))
        registers |= _triple("%tid", np.unravel_index(thread_numbers, block, "F"))
        return Warp(registers, bases | {"local": bases["local"] + kernel.space_bytes["local"] * thread_numbers}, ranges)

    with np.errstate(all="ignore"):
        for number in range(prod(grid)):
            spaces["shared"].fill(0xFF)
            running = [_run(kernel, warp_of(number, first + LANES), executed) for first in range(0, threads, 32)]
            while running:
                running = [warp for warp in running if next(warp, _ENDED) is not _ENDED]
    return executed


def _triple(name, values):
    return {f"{name}.{axis}": value for axis, value in zip("xyz", values, strict=True)}


def _run(kernel, warp, executed):
    """Yields at each barrier. Each lane has its own position, and those furthest back go first, to meet the others."""
    end = len(kernel.instructions)
    positions, is_waiting = np.zeros(32, int), np.zeros(32, bool)
    while (position := positions[~is_waiting].min(initial=end)) < end:
        instruction, here = kernel.instructions[position], positions == position
        if (instruction.name == "bar" or instruction.name in COLLECTIVE) and not here.all():
            is_waiting |= here
            continue
        is_waiting &= ~here
        positions[here] += 1
        warp.active = here
        if instruction.guard:
            warp.active = here & (warp.read(instruction.guard, "pred") != instruction.is_guard_negated)
        executed[str(instruction)] += 1
        if instruction.name == "bra":
            positions[warp.active] = kernel.labels[instruction.operands[0]]
        elif instruction.name == "ret":
            positions[warp.active] = end
        elif str(instruction) == "bar.sync":
            yield
        elif instruction.name in INSTRUCTIONS:
            INSTRUCTIONS[instruction.name](warp, instruction.modifiers, *instruction.operands)
        else:
            raise NotImplementedError(f"the interpreter does not know {instruction}")
    if is_waiting.any():
        raise PtxFault(f"only some lanes of a warp reach {kernel.instructions[positions[is_waiting][0]]}")
