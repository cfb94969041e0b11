"""A formula as a struct of CUDA C. Its source holds nothing of a model but numbers, and no size."""

from collections.abc import Iterator
from typing import NamedTuple

from arrayort.array.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, FLOAT_TYPES
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Expression, Instruction

_HALVES = (FLOAT16, BFLOAT16)
_ADDED_BY_THE_GPU = (FLOAT32, FLOAT64)

_STRUCT = """struct {name} {{
    {members}

    using Place = Offsets<{count}>;

    template <int V, class Result>
    INLINE Pack<{value}, V> values(Place at, Place step, int64 count, Pack<Result, V> results) const {{
        {reads}
        Pack<{value}, V> y = {{}};
#pragma unroll
        for (int i = 0; i < V; i++) {{
            if (i >= count) continue;
            {statements}
            y.at[i] = v{last};
        }}
        return y;
    }}
{write}}};
"""
_WRITE = """
    template <class Values> INLINE void write(Place at, Place step, int64 count, Values y) const {{
        write_line(target.at + at.of[{count} - 1], step.of[{count} - 1], count, y);
    }}
"""


class WalkType(NamedTuple):
    """All of a walk that is compiled in."""

    expression: Expression
    inputs: tuple[DType | None, ...]  # None for positions, which lie in no memory.
    number_count: int
    target: DType | None
    ranks: tuple[tuple[str, int], ...]  # Of each bundle.


def struct_of(name: str, walk: WalkType) -> str:
    """The members are in the order of the recorder's words."""
    count, instructions = max(len(walk.inputs) + (walk.target is not None), 1), walk.expression.instructions
    members = [f"{'int64' if x is None else f'Pointer<{x.name}>'} x{n};" for n, x in enumerate(walk.inputs)]
    members += [] if walk.target is None else [f"Pointer<{walk.target.name}> target;"]
    members += [f"int64 n{n};" for n in range(walk.number_count)]
    members += [f"Axes<{rank}, {count}> {bundle};" for bundle, rank in walk.ranks]
    read = sorted(
        {each.detail for each in instructions if each.name == "input" and walk.inputs[each.detail] is not None}
    )
    return _STRUCT.format(
        name=name,
        count=count,
        members="\n    ".join(members),
        value=_type_of(instructions[-1]),
        reads="\n        ".join(f"auto p{n} = read_line<V>(x{n}.at + at.of[{n}], step.of[{n}], count);" for n in read),
        statements="\n            ".join(_statements(walk)),
        last=len(instructions) - 1,
        write="" if walk.target is None else _WRITE.format(count=count),
    )


def _type_of(instruction: Instruction) -> str:
    return "Verdict" if instruction.name == "require" else instruction.dtype.name


def _statements(walk: WalkType) -> Iterator[str]:
    instructions = walk.expression.instructions
    for number, instruction in enumerate(instructions):
        name, dtype, operands, detail = instruction
        values, types = [f"v{at}" for at in operands], [instructions[at].dtype for at in operands]
        offset = f"at.of[{detail}] + i * step.of[{detail}]"
        if name == "constant":
            value = f"from_bits<{dtype.name}>({detail % 2**64:#x}ull)"
        elif name == "number":
            value = f"from_bits<{dtype.name}>(n{detail})"
        elif name == "result":
            value = "results.at[i]"
        elif name == "input":
            value = f"x{detail} + {offset}" if walk.inputs[detail] is None else f"p{detail}.at[i]"
        elif name == "load":
            value = f"x{detail}{' + (' if walk.inputs[detail] is None else '.at[('}{offset} + {values[0]})"
            value += "" if walk.inputs[detail] is None else "]"
        elif name.startswith("store"):
            yield _store(name.partition("_")[2], dtype, f"(x{detail}.at + {offset} + {values[0]})", values[1])
            value = values[1]
        elif name == "require":
            value = f"{{{values[0]}, {values[1]}}}"
        elif name == "where":
            value = "{} ? {} : {}".format(*values)
        elif name == "cast":
            value = _cast(values[0], types[0], dtype)
        else:
            value = _applied(name, values, types[0], dtype)
        yield f"{_type_of(instruction)} v{number} = {value};"


def _applied(function: str, operands: list[str], source: DType, result: DType) -> str:
    """As in NumPy, 16-bit floats are computed on in float32, and then rounded."""
    call = f"np::{function}({', '.join(f'widen({x})' if source in _HALVES else x for x in operands)})"
    return f"narrow<{result.name}>({call})" if result in _HALVES else call


def _cast(value: str, source: DType, result: DType) -> str:
    if source in _HALVES:
        value, source = f"widen({value})", FLOAT32
    if result == BOOL:
        return f"{value} != 0"
    if result in _HALVES:
        is_exact = source == FLOAT32 or source.itemsize < FLOAT32.itemsize
        return f"narrow<{result.name}>({value if is_exact else f'np::to_odd({value})'})"
    if source in FLOAT_TYPES and result not in FLOAT_TYPES:
        return f"np::truncated<{result.name}>({value})"
    return f"{result.name}({value})"


def _store(fold: str, dtype: DType, address: str, value: str) -> str:
    if not fold:
        return f"*{address} = {value};"
    if fold == "add" and dtype in _ADDED_BY_THE_GPU:
        return f"atomicAdd({address}, {value});"
    bits, folded = "uint64" if dtype.itemsize == 8 else "uint32", _applied(fold, ["old", value], dtype, dtype)
    return f"fold_atomically<{bits}>({address}, [=]({dtype.name} old) {{ return {folded}; }});"
