"""Generates one kernel from the expression of a chain. Its source holds nothing of the model but numbers."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from arrayort.array.dtypes import BOOL
from arrayort.eps.cuda.expression import Expression
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import Program, parsed
from arrayort.eps.cuda.tuned.copies import copy
from arrayort.eps.cuda.tuned.geometry import MOST_AXES, WIDEST, broadcast_strides, merged
from arrayort.eps.cuda.tuned.recording import FUNCTIONS
from arrayort.ops.checks import Shape

# The intrinsics keep a product from fusing with a sum, so a chain rounds exactly as its operators do.
_FORMS = {
    **{name: f"{name.replace('arc', 'a')}f({{}})" for name in FUNCTIONS},
    "abs": "fabsf({})",
    "add": "__fadd_rn({}, {})",
    "subtract": "__fsub_rn({}, {})",
    "multiply": "__fmul_rn({}, {})",
    "divide": "{} / {}",
    "negative": "-{}",
    "power": "powf({}, {})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "and": "{} && {}",
    "or": "{} || {}",
    "xor": "{} != {}",
    "not": "!{}",
    "where": "{} ? {} : {}",
}

_SOURCE = """#include "elementwise.cuh"

constexpr int VECTOR = {vector};

extern "C" __global__ void chain({parameters}) {{
    if (thread_number() >= packs) return;
    int64 offsets[{count} + 1] = {{}};
    walk(thread_number() * VECTOR, sizes, [&](int axis, int64 coordinate) {{
        {advance}
    }});
    {load}
    Pack<{result_type}, VECTOR> result;
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {{
        {compute}
        result.at[i] = v{result};
    }}
    store_pack(y + thread_number() * VECTOR, result);
}}
"""


def _statements(expression: Expression) -> Iterator[str]:
    for n, dtype in enumerate(expression.inputs):
        yield f"{dtype.name} v{n} = pack{n}.at[i];"
    for n, (name, dtype, operands, constant) in enumerate(expression.instructions, len(expression.inputs)):
        if name == "constant":
            value = f"__uint_as_float({np.float32(float.fromhex(constant)).view(np.uint32):#x}u)"
        else:
            value = ("widen({})" if name == "cast" else _FORMS[name]).format(*(f"v{x}" for x in operands))
        if name in ("constant", "cast"):
            value = f"{value} != 0" if dtype == BOOL else f"narrow<{dtype.name}>({value})"
        yield f"{dtype.name} v{n} = {value};"


@lru_cache(maxsize=1024)
def generated(expression: Expression, vector: int) -> Program:
    """A thread computes `vector` elements. Sizes and strides are arguments, so new shapes need no new kernel."""
    numbers = range(len(expression.inputs))
    parameters = [
        *(f"Strided<const {dtype.name}> __restrict__ x{n}" for n, dtype in enumerate(expression.inputs)),
        *(f"{expression.dtype.name}* __restrict__ y", "int64 packs", "Sizes sizes"),
        *(f"Strides strides{n}" for n in numbers),
    ]
    source = _SOURCE.format(
        vector=vector,
        parameters=", ".join(parameters),
        count=len(numbers),
        advance="\n        ".join(f"offsets[{n}] += coordinate * strides{n}.of[axis];" for n in numbers),
        load="\n    ".join(f"auto pack{n} = operand<VECTOR>(x{n}, offsets[{n}], strides{n});" for n in numbers),
        result_type=expression.dtype.name,
        compute="\n        ".join(_statements(expression)),
        result=expression.result,
    )
    return parsed(source)


@lru_cache(maxsize=4096)
def _plan(expression: Expression, shape: Shape, *operands: tuple[Shape, Shape, int]) -> tuple[Any, ...] | None:
    """The program and its arguments by value, from each operand's shape, strides and misalignment, if axes suffice."""
    sizes, *strides = merged(shape, *(broadcast_strides(*operand[:2], shape) for operand in operands))
    if len(sizes) > MOST_AXES:
        return None
    vector = WIDEST // max(dtype.itemsize for dtype in (*expression.inputs, expression.dtype))
    for dtype, (inner, *outer), (_, _, address) in zip(expression.inputs, strides, operands, strict=True):
        if inner and (inner != dtype.itemsize or any(x % (vector * dtype.itemsize) for x in (address, *outer))):
            vector = 1
    if sizes[0] % vector:
        vector = 1
    return generated(expression, vector), prod(shape) // vector, (len(sizes), sizes), *strides


def evaluate(launch: Launcher, expression: Expression, shape: Shape, operands: Sequence[Any]) -> Any:
    """A contiguous result of `shape`, to which the operands broadcast."""
    y = launch.empty(shape, expression.dtype)
    if y.size == 0:
        return y
    plan = _plan(expression, shape, *[(x.shape, x.strides, x.data.ptr % WIDEST) for x in operands])
    if plan is None:
        return evaluate(launch, expression, shape, [copy(launch, x, launch.empty(shape, x.dtype)) for x in operands])
    launch.each(plan[0], plan[1], *operands, y, *plan[1:])
    return y
