"""Shorthands for the views and the shape arithmetic that rules put round a product."""

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.optimize.rewriting import Emit, Operand

_OPSET = 21


def standard(op_type: str, *inputs: Operand, **attributes: object) -> Emit:
    """A node of the default domain, at an opset in which axes are inputs."""
    return Emit(op_type, *inputs, opset=_OPSET, domain="", **attributes)


def plus(x: Emit, addend: Operand) -> Emit:
    return x if addend is None else standard("Add", x, addend)


def int64s(*values: int) -> Array:
    return np.array(values, INT64)


def sizes_of(x: Operand, start: int, end: int) -> Emit:
    return standard("Shape", x, start=start, end=end)


def transposed(x: Operand, *axes: int) -> Emit:
    return standard("Transpose", x, perm=axes)


def reshaped(x: Operand, *parts: Operand) -> Emit:
    """To the concatenation of `parts`, in which a 0 is a size."""
    return standard("Reshape", x, standard("Concat", *parts, axis=0), allowzero=1)
