"""Converts the operands of products to narrow types, packed into words."""

from arrayort.array.dtypes import BFLOAT16, INT16, INT32
from arrayort.compiler.formula import Expression, Formula, Instruction
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.padding import padded
from arrayort.eps.cpu.kernels.panels import pack


def bfloat16_bits(x: Tensor) -> Tensor:
    """`x` rounded to bfloat16, as int16 bits in C order."""
    out, rounding = (
        x.recorder.empty(x.shape, BFLOAT16),
        (Instruction("input", x.dtype), Instruction("cast", BFLOAT16, (0,))),
    )
    x.recorder.map(out, Formula(Expression(rounding), x.shape, (x,)))
    return out.reinterpreted(INT16)


def as_words(x: Tensor) -> Tensor:
    """Packs neighbours along the last axis into int32 words, and fills the last word with zeros."""
    count = 4 // x.dtype.itemsize
    words = ceil_div(x.shape[-1], count)
    if x.shape[-1] % count or x.strides[-1] != 1 or any(step % count for step in (*x.strides[:-1], x.offset)):
        x = padded(x, (*x.shape[:-1], words * count), (0,) * x.ndim)
    strides = (*(stride // count for stride in x.strides[:-1]), 1)
    return Tensor(x.recorder, x.buffer, INT32, (*x.shape[:-1], words), strides, x.offset // count)


def pack_words(columns: Tensor) -> Tensor:
    """Panels of words, from narrow weights of shape [..., columns, depth]."""
    return pack(as_words(columns).moveaxis(-1, -2))
