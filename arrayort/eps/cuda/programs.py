"""CUDA source, and what its kernel takes, read from the source itself so that the two cannot drift apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import DType

KERNELS = Path(__file__).parent / "kernels"
OPTIONS = ("--std=c++17",)

_KERNEL = re.compile(r"__global__ void\s+(?:AT_MOST_THREADS\(.*?\)\s+)?(\w+)\((.*?)\)\s*{", re.DOTALL)
_POINTER = re.compile(r"(Strided<)?(?:const )?(\w+)[>*]")
_C_TYPES = {"float": "float32", "int": "int32"}


class Pointer(NamedTuple):
    position: int
    name: str
    dtype: DType | None  # None for any.
    is_strided: bool


class Scalar(NamedTuple):
    """A number or a struct, which is passed by value."""

    position: int
    name: str
    dtype: DType


@dataclass(frozen=True, eq=False)
class Program:
    source: str  # With its headers in it, as CuPy's cache would not notice a change in those.
    name: str
    pointers: Sequence[Pointer]
    scalars: Sequence[Scalar]


@cache
def program(name: str, **variant: DType | int) -> Program:
    """The kernel in kernels/NAME.cu, with these types and constants in place of its own."""
    declarations = (
        f"using {key} = {value.name};" if isinstance(value, np.dtype) else f"constexpr int {key} = {value:d};"
        for key, value in variant.items()
    )
    return parsed(f"#define VARIANT {' '.join(declarations)}\n{(KERNELS / f'{name}.cu').read_text()}")


def parsed(source: str) -> Program:
    """`source` has one kernel, and may include the headers in kernels/."""
    source = _with_headers(source)
    code = re.sub(r"//.*", "", source)
    [(name, parameters)] = _KERNEL.findall(code)
    pointers, scalars = [], []
    for position, parameter in enumerate(parameters.split(",")):
        words = parameter.split()
        if pointer := _POINTER.search(parameter):
            dtype = None if pointer[2] == "void" else _dtype(pointer[2], code)
            pointers.append(Pointer(position, words[-1], dtype, bool(pointer[1])))
        else:
            scalars.append(Scalar(position, words[-1], _dtype(words[0], code)))
    return Program(source, name, pointers, scalars)


def _with_headers(source: str) -> str:
    return re.sub(r'#include "(.+)"', lambda header: _with_headers((KERNELS / header[1]).read_text()), source)


def _dtype(name: str, code: str) -> DType:
    """A struct becomes a structured dtype with C's padding."""
    if name in _C_TYPES or re.fullmatch(r"bool|(u?int|b?float)\d+", name):
        return np.dtype(_C_TYPES.get(name, name))
    if struct := re.search(rf"struct {name} {{(.*?)}};", code, re.DOTALL):
        fields: list[Any] = []
        for kind, members in re.findall(r"(\w+) ([^;]+);", struct[1]):
            for member, length in re.findall(r"(\w+)(?:\[(\w+)\])?", members):
                fields.append((member, _dtype(kind, code), (_number(length, code),) if length else ()))
        return np.dtype(fields, align=True)
    return _dtype(re.findall(rf"using {name} = (\w+);", code)[0], code)


def _number(text: str, code: str) -> int:
    return int(text if text.isdigit() else re.findall(rf"constexpr int {text} = (\d+);", code)[0])
