"""Adapters from ONNX nodes to kernels. Importing this package registers them all."""

from arrayort.eps.cpu.lowering import (
    attention,
    convolution,
    grouped_query,
    integer_convolution,
    matmul,
    movement,
    multi_head,
    normalization,
    packed_weights,
    pooling,
    quantized,
    recurrent,
    reduction,
    resampling,
    rotary,
    trees,
)

__all__ = [
    "attention",
    "convolution",
    "grouped_query",
    "integer_convolution",
    "matmul",
    "movement",
    "multi_head",
    "normalization",
    "packed_weights",
    "pooling",
    "quantized",
    "recurrent",
    "reduction",
    "resampling",
    "rotary",
    "trees",
]
