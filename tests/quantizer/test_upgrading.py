"""A model keeps its meaning and its names when a method needs a newer opset."""

import numpy as np
import onnx
import pytest
from onnx import helper

from arrayort import quantize
from tests.quantizer.models import error, matrix, perceptron, rows, typed
from tests.support import build, floats, node, onnxruntime, session

TENSORFLOW = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}


def old(op_type, *inputs, outputs=("old",), **attributes):
    return node(op_type, ["x", *inputs], list(outputs), "kept", **attributes)


def in_branches(inner):
    branch = helper.make_graph([inner], "branch", [], [helper.make_empty_tensor_value_info("inner")])
    return node("If", ["always"], ["old"], "kept", then_branch=branch, else_branch=branch)


@pytest.mark.parametrize(
    ("opset", "first"),
    [
        (9, old("Upsample", "scales", mode="linear")),
        (9, old("Scatter", "places", "updates", axis=1)),
        (9, in_branches(old("Upsample", "scales", outputs=["inner"], mode="linear"))),
        (10, old("Resize", "scales", mode="linear")),
        (11, old("Resize", "none", "scales", **TENSORFLOW)),
        (11, old("Hardmax")),
        (13, old("Split", outputs=["old", "other"], axis=1)),
        (16, old("GridSample", "grid", mode="bicubic")),
        (18, old("GroupNormalization", "pair", "pair", num_groups=2)),
    ],
    ids=lambda each: getattr(each, "op_type", None),
)
def test_old_operators_keep_their_meaning_and_names(opset, first, tmp_path):
    feeds = [{"x": floats(2, 4, 3, 32, seed=seed)} for seed in range(3)]
    weights = {
        "w": matrix(32, 32),
        "scales": np.float32([1, 1, 2, 1]),
        "places": np.ones((1, 1, 2, 2), np.int64),
        "updates": floats(1, 1, 2, 2),
        "grid": floats(2, 3, 32, 2) / 2,
        "none": np.float32([]),
        "pair": np.float32([1, 3]),
        "always": np.array(True),
    }
    model = build([first, node("MatMul", ["old", "w"], ["y"])], feeds[0], weights, opset=opset)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * 4))
    quantize(model, feeds, path := tmp_path / "small.onnx", method="int8-weights")
    onnx.checker.check_model(path, full_check=True)
    written = onnx.load(path)
    assert [(entry.domain, entry.version) for entry in written.opset_import] == [("", 21)]
    assert [each.name for each in written.graph.node if "old" in each.output] == ["kept"]
    assert error(model, onnxruntime.InferenceSession(path), feeds) < 0.02


def test_float16_serves_a_model_from_before_where(tmp_path):
    quantize(model := typed(perceptron(7)), rows(), path := tmp_path / "small.onnx", method="float16")
    assert 0 < error(model, session(path), rows(first=6)) < 0.001
