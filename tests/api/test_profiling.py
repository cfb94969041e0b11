import gc
import json
import re
from pathlib import Path

import numpy as np
import pytest

import arrayort
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.quick
FEEDS = {"x": floats(2, 3, 8, 8)}
NODES = [
    node("Conv", ["x", "w"], ["c"], name="conv"),
    node("Relu", ["c"], ["r"], name="relu"),
    node("CumSum", ["r", "axis"], ["s"], name="sum"),
    node("MatMul", ["s", "m"], ["y"], name="dense"),
]
MODEL = build(NODES, FEEDS, {"w": floats(4, 3, 3, 3), "axis": np.int64(0), "m": floats(6, 5)})


def profiled(folder, native="1"):
    options = arrayort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "trace")
    return arrayort.InferenceSession(MODEL, options, [("CPUExecutionProvider", {"native": native})])


@pytest.mark.parametrize("native", ["0", "1"])
def test_the_trace_has_each_node_of_each_run_within_that_run(tmp_path, native):
    ours = profiled(tmp_path, native)
    for _ in range(3):
        assert_same(ours.run(None, FEEDS), session(MODEL, native=native == "1").run(None, FEEDS), 0, 0)
    events = json.loads(Path(ours.end_profiling()).read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    assert len(runs) == 3
    for run in runs:
        steps = [e["args"] for e in events if e["cat"] == "Node" and run["ts"] <= e["ts"] <= run["ts"] + run["dur"]]
        assert [name for step in steps for name in step["nodes"]] == ["conv", "relu", "sum", "dense"]
        flops = {step["op_name"]: step["flops"] for step in steps if step["flops"]}
        assert flops == {"Conv": 2 * (2 * 4 * 6 * 6) * 27, "MatMul": 2 * (2 * 4 * 6 * 5) * 6}
        assert steps[0]["kernel"] == ("native convolution" if native == "1" else "numpy")


def test_profiling_ends_once_and_never_overwrites_a_trace(tmp_path):
    first, second = profiled(tmp_path), profiled(tmp_path)
    assert first.end_profiling() != second.end_profiling()
    first.run(None, FEEDS)
    assert first.end_profiling() == session(MODEL).end_profiling() == ""
    assert len(list(tmp_path.iterdir())) == 2


def test_a_dropped_session_writes_its_trace(tmp_path):
    profiled(tmp_path).run(None, FEEDS)
    gc.collect()
    (trace,) = tmp_path.iterdir()
    assert any(event["name"] == "dense_kernel_time" for event in json.loads(trace.read_text()))


def test_a_fused_step_shows_how_many_nodes_it_holds():
    details = {"op_name": "Transpose", "provider": "Npu", "kernel": "group", "nodes": list("abcdefg")}
    profile = arrayort.Profile([{"cat": "Node", "name": "a_kernel_time", "dur": 4, "args": details}])
    assert re.search(r"^a +Transpose +Npu +group +7 +0\.004 ms", str(profile), re.MULTILINE)
