"""A kernel's whole source: its file in kernels/, behind declarations that are generated from a launch's arguments.

So a kernel and its launch cannot disagree on what is passed.
"""

import re
import threading
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayort.eps.cuda.formulas import WalkType, struct_of

KERNELS = Path(__file__).parent / "kernels"
OPTIONS = ("--std=c++17",)
_COMMON_HEADERS = ("common.cuh", "functions.cuh", "arguments.cuh")

Named: TypeAlias = tuple[tuple[str, Any], ...]


class Program(NamedTuple):
    name: str
    source: str  # With its headers in it, as CuPy's cache would not notice a change in those.


class ArrayType(NamedTuple):
    element: Hashable
    length: int


CUBLAS = 0  # The number that stands for a product in a table of launches.
PROGRAMS = [Program("cuBLAS", "")]  # By number.
_numbering = threading.Lock()


@cache
def _text(file: str) -> str:
    """With the headers that it includes, but for those that every kernel has."""

    def included(header: re.Match[str]) -> str:
        return "" if header[1] in _COMMON_HEADERS else _text(header[1])

    return re.sub(r'#include "(.+)"', included, (KERNELS / file).read_text())


@cache
def prelude() -> str:
    """How every kernel's source begins."""
    return "".join(map(_text, _COMMON_HEADERS))


def _member(name: str, kind: Any) -> str:
    if isinstance(kind, WalkType):
        return f"Walk_{name} {name};"
    if isinstance(kind, ArrayType):
        return _member(f"{name}[{kind.length}]", kind.element)
    return f"Pointer<{kind.name}> {name};" if isinstance(kind, np.dtype) else f"{kind} {name};"


@cache
def program_number(name: str, variant: Named, arguments: Named) -> int:
    """`variant` has types and integers. Each of `arguments` is a walk's type, a tensor's dtype, or a type in CUDA C."""
    lines = [
        f"using {key} = {value.name};" if isinstance(value, np.dtype) else f"constexpr int {key} = {value:d};"
        for key, value in variant
    ]
    lines += [struct_of(f"Walk_{key}", kind) for key, kind in arguments if isinstance(kind, WalkType)]
    lines += ["struct Arguments {", "    int64 site;", *[f"    {_member(*argument)}" for argument in arguments], "};"]
    source = prelude() + "\n".join([*lines, _text(f"{name}.cu")])
    with _numbering:
        PROGRAMS.append(Program(name, source))
        return len(PROGRAMS) - 1
