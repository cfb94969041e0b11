import numpy as np
import pytest

from arrayort import errors
from tests.eps.cpu.harness import assert_native_matches
from tests.support import build, floats, node, session


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [np.array(-2), np.int32([[2, -3, 0], [1, 1, -1]]), np.zeros((2, 0), int)], ids=str)
def test_gather(axis, indices):
    feeds = {"x": floats(3, 5, 11), "i": indices}
    assert_native_matches([node("Gather", ["x", "i"], ["y"], axis=axis)], feeds, kernel="gather", rtol=0, atol=0)


@pytest.mark.parametrize("index", [0, 4, -1, -5])
def test_one_constant_index_is_a_view(index):
    nodes = [node("Gather", ["x", "i"], ["part"], axis=1), node("Gather", ["x", "j"], ["other"], axis=1)]
    weights = {"i": np.array(index), "j": np.array(2)}
    assert_native_matches(nodes, {"x": floats(3, 5, 4)}, weights, outputs=["part", "other"])


def test_gather_in_many_tasks(each_target):
    feeds = {"i": np.random.default_rng(0).integers(-50, 50, (3, 700))}
    assert_native_matches([node("Gather", ["x", "i"], ["y"])], feeds, {"x": floats(50, 67)}, kernel="gather")


@pytest.mark.parametrize("shape", [(5, 3), (5, 0)])
@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_an_index_out_of_range_is_refused(shape, index):
    feeds = {"x": floats(*shape), "i": np.int64([0, index, 1])}
    native = session(build([node("Gather", ["x", "i"], ["y"])], feeds))
    with pytest.raises(errors.InvalidArgument, match=f"Gather.*index {index} is out of bounds"):
        native.run(None, feeds)
    assert native.run(None, feeds | {"i": np.int64([4])})[0].tolist() == feeds["x"][4:].tolist()


@pytest.mark.parametrize(
    "attributes",
    [
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        {"mode": "linear"},
        {"mode": "linear", "coordinate_transformation_mode": "align_corners", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1},
    ],
)
@pytest.mark.parametrize("sizes", [(2, 11, 14, 12), (2, 11, 3, 13), (1, 5, 7, 6), (2, 11, 7, 6), (2, 11, 0, 6)])
def test_resize(attributes, sizes):
    resize = node("Resize", ["x", "", "", "sizes"], ["y"], **attributes)
    assert_native_matches([resize], {"x": floats(2, 11, 7, 6)}, {"sizes": np.int64(sizes)})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("op_type", "opset", "height"), [("Resize", 10, 0.6), ("Upsample", 9, 2), ("Upsample", 7, 2)])
def test_old_versions(mode, op_type, opset, height):
    scales = [1.0, 1.0, float(height), 2.5]
    weights, attributes = ({}, {"scales": scales}) if opset == 7 else ({"scales": np.float32(scales)}, {})
    resize = node(op_type, ["x", *weights], ["y"], mode=mode, **attributes)
    assert_native_matches([resize], {"x": floats(2, 3, 7, 6)}, weights, opset=opset)


def test_resize_between_convolutions(each_target):
    nodes = [
        node("Conv", ["x", "w"], ["small"]),
        node("Resize", ["small", "", "scales"], ["large"], mode="linear", axes=[2, 3]),
        node("Conv", ["large", "w"], ["y"]),
    ]
    weights = {"w": floats(12, 12, 1, 1), "scales": np.float32([2, 2.5])}
    assert_native_matches(nodes, {"x": floats(1, 12, 30, 20)}, weights)
