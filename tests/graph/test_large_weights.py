"""Large initializers, which are read from a file without protobuf, load as they do with it."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import arrayort
from arrayort import errors
from arrayort.graph.large_weights import set_weights_apart
from tests.support import assert_same, build, floats, node

WEIGHTS = {
    "matrix": floats(600, 500),
    "small": floats(3),
    "halves": floats(40_000).astype(ml_dtypes.bfloat16),
    "flags": floats(200, 200) > 0,
    "nibbles": np.resize(np.arange(-8, 8), 100_001).astype(ml_dtypes.int4),
    "größe": np.arange(10_000),
}


def model_of_weights():
    nodes = [node("Identity", [name], [f"{name} out"]) for name in WEIGHTS]
    return build(nodes, {}, WEIGHTS, outputs=[each.output[0] for each in nodes], opset=21)


def test_they_are_the_same_as_from_bytes(tmp_path):
    onnx.save(model_of_weights(), path := tmp_path / "model.onnx")
    with path.open("rb") as file:
        lean, apart = set_weights_apart(file, path.stat().st_size)
    assert list(apart) == ["matrix", "halves", "flags", "größe"]
    assert [tensor.name for tensor in onnx.load_from_string(lean).graph.initializer] == ["small", "nibbles"]
    assert_same(arrayort.InferenceSession(path).run(None, {}), list(WEIGHTS.values()), 0, 0)


def test_one_that_is_also_an_input_can_be_fed(tmp_path):
    x = WEIGHTS["matrix"]
    onnx.save(build([node("Neg", ["x"], ["y"])], {"x": x}, {"x": x}), path := tmp_path / "model.onnx")
    session = arrayort.InferenceSession(path)
    assert_same([*session.run(None, {}), *session.run(None, {"x": x + 1})], [-x, -(x + 1)])


@pytest.mark.parametrize("dims", [[600, 501], [-600, -500]])
def test_dimensions_that_disagree_with_the_bytes_are_named(dims, tmp_path):
    model = model_of_weights()
    model.graph.initializer[0].dims[:] = dims
    onnx.save(model, path := tmp_path / "model.onnx")
    with pytest.raises(errors.Fail, match=r"initializer 'matrix'.*shape"):
        arrayort.InferenceSession(path)


@pytest.mark.parametrize("lost", [1, 30_000, 300_000])
def test_a_truncated_file_is_refused(lost, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model_of_weights().SerializeToString()[:-lost])
    with pytest.raises(errors.InvalidProtobuf, match="truncated"):
        arrayort.InferenceSession(path)
