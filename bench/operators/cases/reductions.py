"""Reductions, running sums and the k best."""

import numpy as np

from bench.operators.case import case
from bench.operators.inputs import between, floats, numbers, octets
from bench.operators.sizes import CLASS_MAP, LOGITS, NEIGHBOURS, PREDICTIONS, TOKENS, WIDE_MAP

_X = floats(*TOKENS)

CASES = [
    *(case(name, _X, [axis]) for name in ("ReduceSum", "ReduceMean", "ReduceMax") for axis in (0, 1, 2)),
    *(
        case(name, _X, [axis])
        for name in ("ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")
        for axis in (1, 2)
    ),
    *(case(name, between(0.99, 1.01, *TOKENS), [axis]) for name in ("ReduceProd", "ReduceLogSum") for axis in (1, 2)),
    *(case(name, _X) for name in ("ReduceSumSquare", "ReduceMax")),
    case("ReduceSum", floats(512, 1024, 3), [2]),
    *(case("ReduceSum", numbers(dtype, *TOKENS), [2]) for dtype in (np.float16, np.float64, np.int64)),
    case("ReduceMean", floats(*WIDE_MAP), [2, 3]),
    case("ReduceMean", floats(8, 64, 56, 56), [0, 2, 3]),
    case("ReduceMax", floats(*PREDICTIONS), [1]),
    case("ReduceMax", floats(*NEIGHBOURS), [1]),
    case("ReduceMax", octets(*CLASS_MAP), [1]),
    case("ReduceMin", numbers(np.int32, *TOKENS), [2]),
    case("ArgMax", _X, axis=0),
    case("ArgMax", floats(*CLASS_MAP), axis=1),
    case("ArgMax", floats(*LOGITS), axis=1),
    case("ArgMax", floats(*PREDICTIONS), axis=1),
    case("ArgMax", numbers(np.int32, *TOKENS), axis=2),
    *(case("ArgMin", _X, axis=axis) for axis in (1, 2)),
    *(case("CumSum", _X, axis) for axis in (0, 1, 2)),
    case("CumSum", numbers(np.int64, 64, 4096), 1),
    case("CumSum", _X, 2, exclusive=1, reverse=1),
    *(case("CumProd", between(0.99, 1.01, *TOKENS), axis, opset=26) for axis in (1, 2)),
    case("TopK", floats(*LOGITS), [50], outputs=2),
    case("TopK", floats(*LOGITS), [1], outputs=2),
    case("TopK", floats(1024, 1024), [20], outputs=2, largest=0),
    case("TopK", floats(1, 672_000), [300], outputs=2),
    case("TopK", floats(4096, 64), [2], outputs=2),
    case("TopK", floats(1, 50_000), [50_000], outputs=2),
    case("TopK", floats(*PREDICTIONS), [100], outputs=2, axis=0),
    case("TopK", floats(1, 21, 128, 128), [3], outputs=2, axis=1),
    case("TopK", numbers(np.int64, *LOGITS), [50], outputs=2),
]
