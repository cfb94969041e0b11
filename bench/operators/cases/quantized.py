"""Operators on 8-bit and 4-bit integers."""

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import (
    between,
    constant,
    flags,
    floats,
    indices,
    int8_weights,
    numbers,
    octets,
    weights,
)
from bench.operators.sizes import EARLY_MAP, SCORES, TOKENS, WIDE_MAP

_X, _MAP, _ROWS = floats(*TOKENS), octets(*EARLY_MAP), octets(256, 768)
# Each is a scale and a zero point.
_UNSIGNED, _SIGNED, _WIDE = (0.02, np.uint8(128)), (0.002, np.int8(0)), (0.13, np.uint8(120))
_MATRIX, _FILTERS, _ONE = int8_weights(768, 768), int8_weights(64, 64, 3, 3), [1] * 4
_ACTIVATIONS = (_MAP, *_UNSIGNED)

CASES = [
    *(case("QuantizeLinear", _X, *_UNSIGNED, domain=domain, is_rounded=True) for domain in ("", MICROSOFT)),
    *(case("DequantizeLinear", octets(*TOKENS), *_UNSIGNED, domain=domain) for domain in ("", MICROSOFT)),
    *(
        case("QuantizeLinear", _X, constant(between(0.02, 0.03, TOKENS[axis])), axis=axis, is_rounded=True)
        for axis in (1, 2)
    ),
    *(
        case("DequantizeLinear", numbers(np.int8, *TOKENS), constant(between(0.02, 0.03, TOKENS[axis])), axis=axis)
        for axis in (0, 2)
    ),
    case("DynamicQuantizeLinear", _X, outputs=3, is_rounded=True),
    case("MatMulInteger", _ROWS, _MATRIX, np.uint8(128)),
    case("MatMulInteger", octets(1, 1024), int8_weights(1024, 4096), np.uint8(128)),
    case("ConvInteger", octets(1, 64, 56, 56), constant(octets(64, 64, 3, 3)), *[np.uint8(128)] * 2, pads=_ONE),
    case("QLinearMatMul", _ROWS, *_UNSIGNED, _MATRIX, *_SIGNED, *_WIDE, is_rounded=True),
    case("QLinearConv", octets(1, 64, 56, 56), *_UNSIGNED, _FILTERS, *_SIGNED, *_WIDE, pads=_ONE, is_rounded=True),
    case(
        "QLinearConv",
        *_ACTIVATIONS,
        int8_weights(64, 1, 3, 3),
        *_SIGNED,
        *_UNSIGNED,
        pads=_ONE,
        group=64,
        is_rounded=True,
    ),
    case("QGemm", _ROWS, *_UNSIGNED, _MATRIX, *_SIGNED, None, *_WIDE, domain=MICROSOFT, is_rounded=True),
    case("MatMulIntegerToFloat", _ROWS, _MATRIX, 0.02, 0.002, np.uint8(128), domain=MICROSOFT),
    case("DynamicQuantizeMatMul", floats(256, 768), _MATRIX, 0.002, domain=MICROSOFT),
    case(
        "QAttention",
        octets(2, 128, 768),
        int8_weights(768, 2304),
        weights(2304),
        0.02,
        0.0005,
        None,
        np.uint8(128),
        np.int8(0),
        domain=MICROSOFT,
        num_heads=12,
    ),
    *(
        case(
            "MatMulNBits",
            floats(rows, 1024),
            constant(octets(2048, 32, 16)),
            constant(between(0.01, 0.02, 2048, 32)),
            domain=MICROSOFT,
            K=1024,
            N=2048,
            bits=4,
            block_size=32,
        )
        for rows in (1, 64)
    ),
    case(
        "GatherBlockQuantized",
        constant(octets(8000, 384)),
        indices(8000, 8, 128),
        constant(between(0.01, 0.02, 8000, 24)),
        domain=MICROSOFT,
        block_size=32,
    ),
    *(
        case(name, *_ACTIVATIONS, *_ACTIVATIONS, *_WIDE, domain=MICROSOFT, is_rounded=True)
        for name in ("QLinearAdd", "QLinearMul")
    ),
    *(
        case(name, *_ACTIVATIONS, *_UNSIGNED, domain=MICROSOFT, is_rounded=True)
        for name in ("QLinearLeakyRelu", "QLinearSigmoid")
    ),
    case(
        "QLinearAveragePool",
        *_ACTIVATIONS,
        *_UNSIGNED,
        domain=MICROSOFT,
        kernel_shape=[2, 2],
        strides=[2, 2],
        is_rounded=True,
    ),
    case("QLinearGlobalAveragePool", octets(*WIDE_MAP), *_UNSIGNED, *_UNSIGNED, domain=MICROSOFT, is_rounded=True),
    case("QLinearConcat", *_WIDE, *_ACTIVATIONS, _MAP, *_WIDE, domain=MICROSOFT, axis=1, is_rounded=True),
    case(
        "QLinearSoftmax",
        octets(*SCORES),
        *_UNSIGNED,
        1 / 256,
        np.uint8(0),
        domain=MICROSOFT,
        tables=lambda rng: {"opset": 13},  # Here it is an attribute, and not the model's opset.
        is_rounded=True,
    ),
    case("QLinearWhere", flags(*EARLY_MAP), *_ACTIVATIONS, *_ACTIVATIONS, *_WIDE, domain=MICROSOFT, is_rounded=True),
    case(
        "QLinearConv",
        octets(1, 56, 56, 64),
        *_UNSIGNED,
        _FILTERS,
        *_SIGNED,
        *_WIDE,
        domain=MICROSOFT,
        channels_last=1,
        pads=_ONE,
        is_rounded=True,
    ),
    case("MatMulInteger16", numbers(np.int16, 64, 256), constant(numbers(np.int16, 256, 256)), domain=MICROSOFT),
    case(
        "QEmbedLayerNormalization",
        indices(8000, 8, 128, dtype=np.int32),
        indices(2, 8, 128, dtype=np.int32),
        *(constant(octets(rows, 384)) for rows in (8000, 512, 2)),
        *[constant(octets(384))] * 2,
        None,
        *[0.01] * 5,
        *[np.uint8(128)] * 5,
        domain=MICROSOFT,
        outputs=2,
        label="int32[8,128] to 384 features",
    ),
    # Bytes below 60 keep the blocks' float16 scales finite.
    case(
        "GatherPacked",
        constant(between(0, 60, 8000, 576, dtype=np.uint8)),
        indices(8000, 8, 128),
        domain=MICROSOFT,
        K=1024,
        packed_type=2,
        output_dtype=1,
    ),
]
