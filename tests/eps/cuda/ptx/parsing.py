"""From the text of a PTX kernel to its variables and instructions."""

import re
from typing import NamedTuple

_VARIABLE = re.compile(r"\.(param|shared|local)\b[^;,()]*?\.[bsuf](\d+)\b[^;,()]*? ([\w$]+)(?:\[(\d+)\])?\s*[;,)]")
_STATEMENT = re.compile(r"([\w$]+):|(?:@(!?)(%?\w+)\s+)?(\.?[a-z][\w.]*)\s*([^;]*);")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_ALIGNMENT = 16


class Instruction(NamedTuple):
    """`@!%p1 ld.shared.v2.f32 {%f1, %f2}, [%r3+8]` has the name `ld` and the modifiers `shared`, `v2` and `f32`."""

    guard: str | None
    is_guard_negated: bool
    name: str
    modifiers: list[str]
    operands: list  # Each is a text, or a list of texts for a vector in braces.

    def __str__(self):
        return ".".join([self.name, *self.modifiers])


class Kernel(NamedTuple):
    addresses: dict[str, int]  # Of each variable, within its space.
    space_bytes: dict[str, int]
    parameters: dict[str, int]  # The size of each, in order.
    instructions: list[Instruction]
    labels: dict[str, int]


def parse(ptx):
    """`ptx` has one kernel, into which all functions are inlined."""
    head, _, body = re.sub(r"//.*", "", ptx).partition(".entry")[2].partition("{")
    kernel = Kernel({}, dict.fromkeys(("param", "shared", "local"), 0), {}, [], {})
    for space, bits, name, count in _VARIABLE.findall(head + body):
        size = int(bits) // 8 * int(count or 1)
        kernel.addresses[name] = kernel.space_bytes[space]
        kernel.space_bytes[space] += size + -size % _ALIGNMENT
        if space == "param":
            kernel.parameters[name] = size
    for label, negation, guard, opcode, operands in _STATEMENT.findall(body):
        if label:
            kernel.labels[label] = len(kernel.instructions)
        elif not opcode.startswith("."):
            name, *modifiers = opcode.split(".")
            parts = [_operand(text.strip()) for text in _OPERAND.findall(operands)]
            kernel.instructions.append(Instruction(guard or None, bool(negation), name, modifiers, parts))
    return kernel


def _operand(text):
    return text[1:-1].replace(",", " ").split() if text.startswith("{") else text
