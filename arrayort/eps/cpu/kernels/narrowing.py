"""Operands of products in fewer bits."""

from arrayort.array.dtypes import FLOAT32, INT16, INT32
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.elementwise import map_into, padded
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.tensor import Tensor
from arrayort.ops.expression import Expression, Instruction

_TO_BFLOAT16 = Expression((FLOAT32,), (Instruction("bfloat16_bits", INT16, (0,)),), 1, INT16)


def bfloat16_bits(x: Tensor) -> Tensor:
    return map_into(x.recorder.empty(x.shape, INT16), _TO_BFLOAT16, x)


def as_words(x: Tensor) -> Tensor:
    """Neighbours along the last axis, as many to each int32 as fit, with zeros after the last."""
    count = 4 // x.dtype.itemsize
    words = ceil_div(x.shape[-1], count)
    if x.shape[-1] % count or x.strides[-1] != 1 or any(step % count for step in (*x.strides[:-1], x.offset)):
        x = padded(x, (*x.shape[:-1], words * count), (0,) * x.ndim)
    strides = (*(stride // count for stride in x.strides[:-1]), 1)
    return Tensor(x.recorder, x.buffer, INT32, (*x.shape[:-1], words), strides, x.offset // count)


def pack_words(columns: Tensor) -> Tensor:
    """Panels of words, from narrow weights of shape [..., columns, depth]."""
    return pack(as_words(columns).moveaxis(-1, -2))
