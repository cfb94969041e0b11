"""A model and feeds for the com.microsoft operators of language and diffusion models, which onnx's cases lack."""

import numpy as np

from tests.ops.contrib.harness import one_node
from tests.support import floats

X, ROW, IDS = floats(2, 3, 16), floats(16), np.int32([[0, 1, 2], [2, 0, 1]])
MASK, CACHE, ANGLES = np.int32([[1, 1, 1], [1, 1, 0]]), floats(2, 1, 4, 8), floats(8, 4)
STEPS = np.random.default_rng(0).integers(0, 256, (16, 8), np.uint8)
HEADS, GATES = floats(3, 2, 8), np.abs(floats(3, 2)) / 4
EXPERTS = [np.resize(STEPS, (2, rows, 8)) for rows in (32, 16)]
SWIGLU = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}

CONTRIB_CASES = {
    name: one_node(name, *inputs, **options)
    for name, inputs, options in [
        ("Attention", (X, floats(16, 48) / 4, floats(48), MASK), {"num_heads": 2, "unidirectional": 1}),
        ("BiasAdd", (X, ROW, X), {}),
        ("BiasGelu", (X, ROW), {}),
        ("BiasSplitGelu", (X, ROW), {}),
        ("DynamicQuantizeMatMul", (X, STEPS, np.float32(0.01), np.uint8(128)), {}),
        ("EmbedLayerNormalization", (IDS, IDS, X[0], X[1], X[0], ROW, ROW, MASK), {"outputs": (0, 1)}),
        ("FastGelu", (X, ROW), {}),
        ("FusedConv", (X, floats(4, 3, 3)), {"activation": "Relu"}),
        ("FusedMatMul", (X, X), {"transB": 1, "alpha": 0.5}),
        (
            "GroupQueryAttention",
            (X, X[..., :8], X[..., 8:], CACHE, CACHE, np.int32([2, 2]), np.int32(3), ANGLES, ANGLES),
            {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "outputs": (0, 1, 2)},
        ),
        ("CausalConvWithState", (X, floats(3, 1, 4)), {"outputs": (0, 1), "activation": "silu"}),
        ("CDist", (X[0], X[1]), {"metric": "euclidean"}),
        ("EngramGate", (HEADS[None], HEADS[None], floats(1, 3, 8), HEADS[0], HEADS[1]), {}),
        ("GatedAdd", (X, X, X[..., :1]), {}),
        (
            "GatedDeltaNet",
            (*[HEADS] * 3, None, -GATES, GATES, floats(1, 2, 8, 8)),
            {"outputs": (0, 1), "qk_l2_norm": 1},
        ),
        ("GatedRMSNorm", (X, ROW[:8], X), {}),
        ("GatherBlockQuantized", (STEPS, IDS, ROW[:, None]), {"block_size": 16}),
        (
            "LinearAttention",
            (*[X[:1] / 4] * 3, None, -GATES[None], GATES[None]),
            {"outputs": (0, 1), "q_num_heads": 2, "kv_num_heads": 2},
        ),
        ("LinearAttentionGate", (X, ROW, ROW, X), {"outputs": (0, 1)}),
        ("MatMulBnb4", (X, STEPS.ravel(), ROW), {"K": 16, "N": 16, "block_size": 16, "quant_type": 1}),
        ("MatMulInteger16", (IDS.astype(np.int16), IDS.T.astype(np.int16)), {}),
        ("MoE", (X[0], floats(3, 4), floats(4, 32, 16) / 4, None, floats(4, 16, 16) / 4), SWIGLU),
        ("MoEGroupRouter", (X[0], ROW), {"top_k": 2, "n_group": 4, "topk_group": 2, "outputs": (0,)}),
        (
            "MRotaryEmbedding",
            (HEADS[None], np.int64([[[0, 1]], [[2, 3]], [[4, 7]]]), ANGLES, ANGLES),
            {"mrope_section": [2, 1, 1]},
        ),
        ("QMoE", (X[0], floats(3, 2), EXPERTS[0], floats(2, 32) / 16, None, EXPERTS[1], floats(2, 16) / 16), SWIGLU),
        (
            "VarlenCausalConvWithState",
            (X[0], floats(16, 1, 4), np.int32([0, 1, 3]), None, floats(2, 16, 3)),
            {"outputs": (0, 1)},
        ),
        ("MatMulNBits", (X, STEPS[:, None], ROW / 8), {"K": 16, "N": 16, "bits": 4, "block_size": 16}),
        ("MultiHeadAttention", (X, X, X, floats(48), MASK), {"num_heads": 2}),
        ("NhwcConv", (X[None], floats(4, 2, 2, 16)), {}),
        ("QuickGelu", (X,), {}),
        ("RotaryEmbedding", (X, IDS.astype(np.int64), ANGLES, ANGLES), {"num_heads": 2}),
        ("SkipGroupNorm", (X[None], ROW, ROW, X[None], ROW), {"groups": 4, "activation": 1, "outputs": (0, 1)}),
        ("SkipLayerNormalization", (X, X, ROW, ROW, ROW), {"outputs": (0, 3)}),
        ("SkipSimplifiedLayerNormalization", (X, X, ROW), {}),
    ]
}
