"""Operators that only rearrange, cut, join or pad."""

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import fed, floats, numbers, octets
from bench.operators.sizes import EARLY_MAP, FRAME, IMAGE, PREDICTIONS, SCORES, SOUND, TOKENS, WIDE_MAP

_X, _MAP = floats(*TOKENS), floats(*EARLY_MAP)
_BORDER = [0, 0, 4, 4, 0, 0, 4, 4]

CASES = [
    *(case(name, _X) for name in ("Identity", "Flatten", "Shape", "Size")),
    case("Reshape", _X, [0, 0, 12, 64]),
    case("Squeeze", _MAP, [0]),
    case("Unsqueeze", _X, [1]),
    case("Transpose", floats(1024, 1024)),
    case("Transpose", _X, perm=[1, 0, 2]),
    case("Transpose", floats(8, 128, 12, 64), perm=[0, 2, 1, 3]),
    case("Transpose", floats(8, 128, 12, 64), perm=[0, 2, 3, 1]),
    case("Transpose", _MAP, perm=[0, 2, 3, 1]),
    case("Transpose", floats(*IMAGE), perm=[0, 2, 3, 1]),
    case("Transpose", octets(*FRAME), perm=[0, 3, 1, 2]),
    *(case("Transpose", numbers(dtype, *TOKENS), perm=[0, 2, 1]) for dtype in (np.float16, np.int64)),
    *(case("Concat", _X, _X, axis=axis) for axis in (0, 1, 2)),
    case("Concat", *[floats(100_000, 1)] * 4, axis=1),
    case("Concat", *[numbers(np.int64, 64, 4096)] * 2, axis=1),
    *(case("Split", _X, outputs=2, axis=axis, num_outputs=2) for axis in (0, 1, 2)),
    case("Split", floats(100_000, 4), outputs=4, axis=1, num_outputs=4),
    *(case("Slice", _X, [1], [-1], [axis]) for axis in (0, 1, 2)),
    case("Slice", floats(*IMAGE), [0, 0], [640, 640], [2, 3], [2, 2]),
    case("Slice", octets(*FRAME), [-1], [-4], [3], [-1]),
    case("Slice", floats(*PREDICTIONS), [0], [4], [1]),
    case("Crop", _MAP, opset=9, border=[4, 4, 4, 4]),
    case("Expand", floats(8, 1, 128, 128), list(SCORES)),
    case("Expand", floats(8, 128, 1), list(TOKENS)),
    case("Expand", numbers(np.int64, 1, 4096), [128, 4096]),
    *(case("Tile", floats(8, 128, 192), repeats) for repeats in ([4, 1, 1], [1, 4, 1], [1, 1, 4])),
    case("Tile", numbers(np.int64, 8400, 1), [1, 80]),
    *(case("Pad", _MAP, _BORDER, mode=mode) for mode in ("constant", "reflect", "edge", "wrap")),
    case("Pad", floats(*SOUND), [0, 0, 7, 0, 0, 7], mode="reflect"),
    case("Pad", octets(*FRAME), [0, 280, 0, 0, 0, 280, 0, 0]),
    *(case("DepthToSpace", floats(*WIDE_MAP), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("SpaceToDepth", _MAP, blocksize=2),
    case("Trilu", floats(*SCORES), upper=0),
    case("Trilu", numbers(np.int64, 1024, 1024), 1),
    case("ReverseSequence", _X, [128, 120, 100, 90, 64, 50, 20, 7], batch_axis=0, time_axis=1),
    case("Col2Im", floats(1, 288, 3136), [56, 56], [3, 3], pads=[1, 1, 1, 1]),
    *(case(name, floats(*TOKENS)) for name in ("MemcpyFromHost", "MemcpyToHost")),
    case("DynamicSlice", floats(*TOKENS), [1], [-1], [1], opset=9),
    case("ExpandDims", floats(*TOKENS), np.int32(1), domain=MICROSOFT),
    case("Pad", floats(*EARLY_MAP), [0, 0, 1, 1] * 2, domain=MICROSOFT),
    case("Range", fed(0), 1_000_000, domain=MICROSOFT),
    case("Trilu", floats(*SCORES), domain=MICROSOFT),
    case("UnfoldTensor", floats(6, 40, 1506), domain=MICROSOFT, size=7),
]
