"""Softmax and the normalising layers."""

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import between, constant, floats, indices, weights
from bench.operators.sizes import CLASS_MAP, EARLY_MAP, LOGITS, SCORES, SOUND, TOKENS, WIDE_MAP

_X, _PER_FEATURE, _PER_CHANNEL = floats(*TOKENS), weights(768), weights(64)

CASES = [
    *(
        case(name, floats(*shape), axis=axis)
        for name in ("Softmax", "LogSoftmax")
        for shape, axis in ((TOKENS, 0), (CLASS_MAP, 1), (SCORES, 3), (LOGITS, 1))
    ),
    case("Softmax", floats(100_000, 4)),
    case("Softmax", floats(*SCORES, dtype=np.float16)),
    case("Softmax", floats(*TOKENS, dtype=np.float64)),
    case("Hardmax", floats(*CLASS_MAP), axis=1),
    case("Hardmax", floats(*LOGITS)),
    *(
        case("LayerNormalization", floats(*TOKENS, dtype=dtype), *[weights(768, dtype=dtype)] * 2)
        for dtype in (np.float32, np.float16, np.float64)
    ),
    case("LayerNormalization", floats(*EARLY_MAP), weights(64, 112, 112), axis=1),
    case("RMSNormalization", _X, _PER_FEATURE, opset=23),
    case("SimplifiedLayerNormalization", _X, _PER_FEATURE),
    case("SkipLayerNormalization", _X, _X, _PER_FEATURE, _PER_FEATURE, domain=MICROSOFT),
    case("SkipSimplifiedLayerNormalization", _X, _X, _PER_FEATURE, domain=MICROSOFT),
    case(
        "EmbedLayerNormalization",
        indices(8000, 8, 128, dtype=np.int32),
        indices(2, 8, 128, dtype=np.int32),
        *(weights(rows, 384) for rows in (8000, 512, 2)),
        *[weights(384)] * 2,
        domain=MICROSOFT,
        outputs=2,
        label="int32[8,128] to 384 features",
    ),
    case("BatchNormalization", floats(*EARLY_MAP), *[_PER_CHANNEL] * 3, constant(between(0.5, 2, 64))),
    case("BatchNormalization", floats(16384, 64), *[_PER_CHANNEL] * 3, constant(between(0.5, 2, 64))),
    case("InstanceNormalization", floats(*EARLY_MAP), _PER_CHANNEL, _PER_CHANNEL),
    case("InstanceNormalization", floats(*SOUND), weights(512), weights(512)),
    case("GroupNormalization", floats(*WIDE_MAP), weights(256), weights(256), num_groups=32),
    case("MeanVarianceNormalization", floats(*EARLY_MAP)),
    case("LpNormalization", _X),
    case("LpNormalization", floats(*WIDE_MAP), axis=1),
    case("LpNormalization", _X, axis=0, p=1),
    case("LRN", floats(1, 96, 55, 55), size=5),
    case("BranchwiseRMSNorm", floats(256, 4, 768), weights(4, 768), domain=MICROSOFT),
    case("HyperConnectionPreMix", floats(256, 4, 768), floats(256, 4), domain=MICROSOFT),
    case(
        "HyperConnectionPostMix",
        floats(256, 4, 768),
        floats(256, 768),
        floats(256, 4),
        floats(256, 4, 4),
        domain=MICROSOFT,
    ),
    case("ScaledSiLU", _X, domain=MICROSOFT, alpha=0.25),
]
