"""What a loop or a sequence collects must not keep alive the tensors that it was cut from."""

import tracemalloc

import numpy as np
import pytest

from tests.ops.flow_models import parsed
from tests.support import floats, session

COUNT, X = 40, floats(256, 256)
NUMBERS = np.arange(COUNT, dtype=np.float32)
CUTS = {
    "slice": "row = Slice(large, zero, one)",
    "column": "turned = Transpose(large) row = Slice(turned, zero, one)",
    "split": "sizes = Constant<value_ints = [1, 255]>() row, rest = Split(large, sizes)",
    "element": "parts = SplitToSequence(large) at = Constant<value_int = 0>() row = SequenceAt(parts, at)",
}
STEP = "zero = Constant<value_ints = [0]>() one = Constant<value_ints = [1]>() large = Add(x, k) CUT"
ITERATION = f"on = Identity(go) k = Cast<to = 1>(i) {STEP}"
COLLECTORS = {
    "Loop": f'y = Loop(m, "") <body = g(int64 i, bool go) => (bool on, float[] row) {{ {ITERATION} }}>',
    "Scan": f"y = Scan(numbers) <num_scan_inputs = 1, body = g(float k) => (float[] row) {{ {STEP} }}>",
    "SequenceMap": f"""each = SplitToSequence(numbers)
        rows = SequenceMap(each) <body = g(float[1] k) => (float[] row) {{ {STEP} }}>
        y = ConcatFromSequence<axis = 0>(rows)""",
    "SequenceInsert": f"""none = SequenceEmpty()
        rows = Loop(m, "", none) <body = g(int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) t) {{
            {ITERATION} t = SequenceInsert(s, row)
        }}>
        y = ConcatFromSequence<axis = 0>(rows)""",
}


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("collector", COLLECTORS)
def test_rows_do_not_keep_what_they_were_cut_from(collector, cut, native):
    text = COLLECTORS[collector].replace("CUT", CUTS[cut])
    model = parsed(f"(int64 m, float[?] numbers, float[?, ?] x) => (float[] y) {{ {text} }}")
    ours, feeds = session(model, native=native), {"m": np.array(COUNT), "numbers": NUMBERS, "x": X}
    ours.run(None, feeds)  # Compiles the kernels.
    tracemalloc.start()
    try:
        [y] = ours.run(None, feeds)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * X.nbytes
    np.testing.assert_array_equal(y.reshape(COUNT, -1), NUMBERS[:, None] + (X[:, 0] if cut == "column" else X[0]))
