"""The operators of ONNX Runtime's domain that only language models use."""

from functools import partial
from typing import Any

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import between, constant, fed, floats, indices, octets, weights

_case = partial(case, domain=MICROSOFT)
_ROWS, _HEADS, _GATES = floats(1, 256, 1024), floats(256, 8, 64), between(0, 1, 256, 8)
_SWIGLU: dict[str, Any] = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}
_FLOAT_EXPERTS = constant(floats(8, 1024, 256, scale=0.06)), None, constant(floats(8, 256, 512, scale=0.04))
_PACKED_EXPERTS = (
    *(constant(octets(8, 1024, 128)), constant(between(0, 0.02, 8, 1024, 8)), None),
    *(constant(octets(8, 256, 256)), constant(between(0, 0.02, 8, 256, 16))),
)

CASES = [
    *(_case("MoE", floats(tokens, 256), floats(tokens, 8), *_FLOAT_EXPERTS, **_SWIGLU) for tokens in (1, 128)),
    _case("QMoE", floats(1, 256), floats(1, 8), *_PACKED_EXPERTS, block_size=32, label="1 token, 4 bits", **_SWIGLU),
    _case("MoEGroupRouter", floats(256, 64), weights(64), top_k=4, n_group=8, topk_group=4),
    _case(
        "MatMulBnb4",
        floats(1, 1024),
        constant(octets(512 * 1024)),
        constant(between(0, 0.1, 16 * 1024)),
        K=1024,
        N=1024,
        block_size=64,
        quant_type=1,
    ),
    _case(
        "LinearAttention",
        *[floats(1, 256, 512, scale=0.1)] * 3,
        None,
        between(-1, 0, 1, 256, 8),
        between(0, 1, 1, 256, 8),
        outputs=2,
        label="256 tokens, 8 heads",
        q_num_heads=8,
        kv_num_heads=8,
    ),
    _case(
        "GatedDeltaNet",
        *[_HEADS] * 3,
        None,
        between(-1, 0, 256, 8),
        _GATES,
        floats(1, 8, 64, 64),
        outputs=2,
        label="256 tokens, 8 heads",
        qk_l2_norm=1,
    ),
    _case("CausalConvWithState", floats(1, 1024, 256), weights(1024, 1, 4), outputs=2, activation="silu"),
    _case(
        "VarlenCausalConvWithState",
        *(floats(256, 1024), weights(1024, 1, 4), fed(np.array([0, 100, 256], np.int32)), None, floats(2, 1024, 3)),
        outputs=2,
    ),
    _case("GatedAdd", _ROWS, _ROWS, floats(1, 256, 1)),
    _case("GatedRMSNorm", _ROWS, weights(128), _ROWS),
    _case("LinearAttentionGate", floats(1, 2048, 32), weights(32), weights(32), floats(1, 2048, 32), outputs=2),
    _case("EngramGate", *[floats(1, 64, 4, 512)] * 2, floats(1, 64, 512), *[weights(4, 512)] * 2),
    _case(
        "MRotaryEmbedding",
        floats(1, 16, 256, 64),
        indices(256, 3, 1, 256),
        *[constant(between(-1, 1, 256, 32))] * 2,
        mrope_section=[8, 12, 12],
    ),
]
