"""Small models built on the spot, and ONNX Runtime as their oracle."""

import os
from contextlib import suppress

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from onnx import helper, numpy_helper

import arrayort

with suppress(ImportError):  # The tests that run on a GPU do without it.
    import onnxruntime

node = helper.make_node


def floats(*shape, seed=0, dtype=np.float32):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def build(nodes, feeds, weights=None, *, outputs=None, opset=20):
    """A model whose inputs have the feeds' dtypes and ranks, with every size free. By default the last node's
    outputs are the graph's."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output if name]
    initializers = [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, results, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def session(model, *, native=True, optimize=True, threads=0, widen=True):
    options = arrayort.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = [("CPUExecutionProvider", {"native": str(int(native))})]
    return arrayort.InferenceSession(
        model, options, providers, disabled_optimizers=[] if widen else ["Float16Widening"]
    )


def peer(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """Lists of results have equal dtypes and shapes; floats are close, with NaN and infinity in the same places."""
    assert len(actual) == len(expected)
    for a, e in zip(actual, expected, strict=True):
        assert (a.dtype, a.shape) == (e.dtype, e.shape)
        if e.dtype.kind == "f":
            np.testing.assert_allclose(a, e, rtol=rtol, atol=atol)
        elif e.dtype.kind == "V":  # NumPy does not know the NaN of ml_dtypes' types.
            np.testing.assert_array_equal(a.astype(np.float32), e.astype(np.float32))
        else:
            np.testing.assert_array_equal(a, e)


def assert_matches_peer(model, feeds, **tolerances):
    """On pure NumPy without rewrites, and on the default path."""
    expected = peer(model).run(None, feeds)
    assert_same(session(model, native=False, optimize=False).run(None, feeds), expected, **tolerances)
    assert_same(session(model).run(None, feeds), expected, **tolerances)
