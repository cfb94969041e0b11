"""Models of one ai.onnx.ml node, whose inputs and outputs may be maps."""

import numpy as np
import pytest
from onnx import helper

from tests.support import assert_same, build, node, peer, session

NUMBER_TYPES = [np.float32, np.float64, np.int32, np.int64]


def strings(*texts):
    return np.array(texts, object)


def ml_model(op_type, inputs, *, version=3, outputs=1, map_type=None, **attributes):
    """`map_type` is the element types of the keys and values of an input that is a dict."""
    feeds = {f"x{position}": x for position, x in enumerate(inputs)}
    only = node(
        op_type, list(feeds), [f"y{position}" for position in range(outputs)], domain="ai.onnx.ml", **attributes
    )
    model = build([only], {} if map_type else feeds)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    if map_type:
        keys, values = map_type
        declared = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))
        model.graph.input.append(helper.make_value_info("x0", declared))
    return model, feeds


def run(op_type, *inputs, **options):
    model, feeds = ml_model(op_type, inputs, **options)
    return session(model).run(None, feeds)


def as_arrays(results):
    """A sequence of maps becomes its keys and its values."""
    arrays = []
    for result in results:
        if isinstance(result, list):
            arrays += [np.array([list(row) for row in result]), np.array([list(row.values()) for row in result])]
        else:
            arrays.append(result)
    return arrays


def assert_agrees(model, feeds, **tolerances):
    """With ONNX Runtime, on pure NumPy without rewrites and on the default path."""
    expected = as_arrays(peer(model).run(None, feeds))
    for ours in (session(model, native=False, optimize=False), session(model)):
        assert_same(as_arrays(ours.run(None, feeds)), expected, **tolerances)


def check(op_type, *inputs, rtol=1e-5, atol=1e-6, **options):
    model, feeds = ml_model(op_type, inputs, **options)
    assert_agrees(model, feeds, rtol=rtol, atol=atol)
    ours = session(model)
    for declared, result in zip(ours.get_outputs(), ours.run(None, feeds), strict=True):
        if declared.shape:
            assert all(size in (None, actual) for size, actual in zip(declared.shape, result.shape, strict=True))


def check_refused(error, text, op_type, *inputs, **options):
    with pytest.raises(error) as refusal:
        run(op_type, *inputs, **options)
    assert text in str(refusal.value)
