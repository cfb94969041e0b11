"""A model and feeds for the com.microsoft operators of transformers and diffusion, which onnx's backend cases lack."""

import numpy as np

from tests.contrib.harness import one_node
from tests.support import floats

X, ROW, IDS = floats(2, 3, 16), floats(16), np.int32([[0, 1, 2], [2, 0, 1]])
MASK, CACHE, ANGLES = np.int32([[1, 1, 1], [1, 1, 0]]), floats(2, 1, 4, 8), floats(8, 4)
STEPS = np.random.default_rng(0).integers(0, 256, (16, 8), np.uint8)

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
