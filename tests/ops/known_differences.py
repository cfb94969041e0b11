"""The backend cases that arrayort fails, and why.

Each has a function that redoes a run as the case wants it done. A test checks that the case fails as it is, and passes
once that one difference is undone. `run(model, feeds)` gives the results of the provider under test.
"""

import numpy as np
from onnx import ModelProto, helper


def _divided_by_the_whole_kernel(model, feeds, run):
    """The case counts the taps that ceil_mode puts beyond the pads. ONNX Runtime and PyTorch do not."""
    (pool,), (x,), (means,) = model.graph.node, feeds.values(), run(model, feeds)
    settings = {attribute.name: attribute.ints for attribute in pool.attribute}
    assert not any(settings.get("pads", ()))
    for axis, kernel in enumerate(settings["kernel_shape"]):
        starts = np.arange(means.shape[axis + 2]) * settings["strides"][axis]
        taps = starts[:, None] + np.arange(kernel) * settings["dilations"][axis]
        means = means * (taps < x.shape[axis + 2]).mean(1, np.float32).reshape(-1, *[1] * (x.ndim - axis - 3))
    return [means]


def _softmax_in_rounded_steps(model, feeds, run):
    """The case rounds each step of its Softmax to float16, and allows less than the difference that this makes."""
    stepwise = ModelProto.FromString(model.SerializeToString())
    del stepwise.graph.node[:]
    for node in model.graph.node:
        steps = [
            helper.make_node("Constant", [], ["last axis"], value_ints=[-1]),
            helper.make_node("ReduceMax", [*node.input, "last axis"], ["peak"]),
            helper.make_node("Sub", [*node.input, "peak"], ["shifted"]),
            helper.make_node("Exp", ["shifted"], ["weights"]),
            helper.make_node("ReduceSum", ["weights", "last axis"], ["total"]),
            helper.make_node("Div", ["weights", "total"], node.output),
        ]
        stepwise.graph.node.extend(steps if node.op_type == "Softmax" else [node])
    results = run(stepwise, feeds)
    np.testing.assert_array_max_ulp(run(model, feeds)[0], results[0], 2)
    return results


DIFFERENCES = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": _divided_by_the_whole_kernel
}
# The CPU provider computes this graph in float32, which happens to come close enough.
CUDA_DIFFERENCES = DIFFERENCES | {"test_attention_4d_causal_fp16_expanded": _softmax_in_rounded_steps}
