"""Matrix products and attention."""

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import Input, between, constant, fed, floats, indices, tensor, weights
from bench.operators.sizes import TABLE

_ROWS, _HEADS, _TEXTS = floats(256, 768), floats(2, 12, 128, 64), floats(2, 128, 768)
_ANGLES = constant(between(-1, 1, 512, 32))


def _invertible(count: int, side: int) -> Input:
    shape = (count, side, side)
    return tensor(shape, np.float32, lambda rng: rng.uniform(-1, 1, shape) / side + 2 * np.eye(side))


CASES = [
    case("MatMul", _ROWS, weights(768, 768)),
    case("MatMul", floats(1, 1024), weights(1024, 4096)),
    case("MatMul", floats(512, 512), floats(512, 512)),
    case("MatMul", floats(24, 128, 64), floats(24, 64, 128)),
    case("MatMul", floats(4096, 4, 16), floats(4096, 16, 4)),
    case("MatMul", floats(100_000, 3), weights(3, 3)),
    case("MatMul", floats(8192, 384), floats(384)),
    *(case("MatMul", floats(256, 384, dtype=each), weights(384, 384, dtype=each)) for each in (np.float16, np.float64)),
    case("MatMul", indices(100, 128, 128, dtype=np.int32), indices(100, 128, 128, dtype=np.int32)),
    case("Gemm", _ROWS, weights(768, 768), weights(768), transB=1),
    case("Gemm", floats(768, 256), floats(768, 256), transA=1, alpha=0.5),
    case("FusedGemm", _ROWS, weights(768, 768), weights(768), domain=MICROSOFT, activation="Relu"),
    case("FusedMatMul", _HEADS, _HEADS, domain=MICROSOFT, transB=1, alpha=0.125),
    case("Einsum", _HEADS, _HEADS, equation="bhid,bhjd->bhij"),
    case("Einsum", floats(12, 32, 32, 64), floats(32, 32, 64), equation="bhwc,hkc->bhwk"),
    case("Einsum", floats(4096, 8, 32), floats(4096, 16, 8, 32), equation="nhd,nkhd->nhk"),
    case("Einsum", floats(1, 100, 128), floats(1, 128, 64, 64), equation="bqc,bchw->bqhw"),
    case("Einsum", floats(2048, 384), floats(2048, 384), equation="nd,nd->n"),
    case("Det", floats(10_000, 3, 3)),
    case("Attention", _HEADS, _HEADS, _HEADS, opset=23),
    case("Attention", floats(1, 8, 512, 64), *[floats(1, 2, 512, 64)] * 2, opset=23, is_causal=1),
    case(
        "Attention",
        _TEXTS,
        constant(floats(768, 2304, scale=0.03)),
        weights(2304),
        domain=MICROSOFT,
        num_heads=12,
    ),
    case("MultiHeadAttention", _TEXTS, _TEXTS, _TEXTS, domain=MICROSOFT, num_heads=12),
    case(
        "GroupQueryAttention",
        floats(1, 256, 1024),
        *[floats(1, 256, 256)] * 2,
        None,
        None,
        tensor((1,), np.int32, lambda rng: 255),
        fed(np.int32(256)),
        domain=MICROSOFT,
        outputs=3,
        label="256 tokens, 16 heads in 4 groups",
        num_heads=16,
        kv_num_heads=4,
    ),
    case("RotaryEmbedding", floats(2, 12, 512, 64), _ANGLES, _ANGLES, indices(512, 2, 512), opset=23),
    case("RotaryEmbedding", floats(2, 12, 512, 64), indices(512, 2, 512), _ANGLES, _ANGLES, domain=MICROSOFT),
    case("TransposeMatMul", floats(96, 128, 64), floats(96, 128, 64), domain=MICROSOFT, transB=1),
    case("CDist", floats(256, 30), constant(floats(*TABLE)), domain=MICROSOFT, metric="euclidean"),
    *(case("Inverse", _invertible(count, side), domain=MICROSOFT) for count, side in ((4096, 4), (1, 256))),
]
