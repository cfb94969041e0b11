import numpy as np
import pytest
from onnx import TensorProto
from onnx.defs import onnx_opset_version

from tests.cuda.kernels.chains import UNARY, selecting
from tests.cuda.kernels.harness import assert_same_refusal, assert_tuned, each_float, one_node
from tests.support import floats, node


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("op_types", UNARY, ids=" ".join)
def test_unary_functions(cupy, dtype, op_types):
    nodes, rows = selecting(op_types, dtype)
    assert_tuned(cupy, nodes, {"x": floats(48, dtype=dtype) * 2, **rows}, constants=list(rows))


@pytest.mark.skipif(onnx_opset_version() < 29, reason="this onnx is older than the operator")
def test_expm1(cupy):
    assert_tuned(cupy, *one_node("Expm1", floats(5)), opset=29)


@each_float
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 16), (3, 16), (3, 16)],
        [(2, 5, 8), (8,), (5, 1)],
        [(2, 1, 7), (3, 1), ()],
        [(), (), ()],
        [(0, 4), (4,), (1, 1)],
        [(2, 1) * 5, (1, 2) * 5, (2,)],
    ],
    ids=str,
)
def test_a_chain_rounds_exactly_as_its_operators_do(cupy, dtype, shapes):
    nodes = [
        node("Mul", ["a", "b"], ["product"]),
        node("Add", ["product", "c"], ["sum"]),
        node("Div", ["sum", "three"], ["third"]),
        node("Sub", ["third", "product"], ["difference"]),
        node("Max", ["difference", "a"], ["y"]),
    ]
    feeds = {
        name: floats(*shape, seed=seed, dtype=dtype)
        for seed, (name, shape) in enumerate(zip("abc", shapes, strict=True))
    }
    comparison = assert_tuned(
        cupy, nodes, {**feeds, "three": np.full((1,), 3, dtype)}, constants=["three"], tolerance=0
    )
    assert set(comparison.kernels) == {"generated elementwise"}


def test_casts_masks_and_logic(cupy):
    nodes = [
        node("Cast", ["ids"], ["numbers"], to=TensorProto.FLOAT),
        node("Cast", ["ids"], ["is_set"], to=TensorProto.BOOL),
        node("Less", ["x", "numbers"], ["is_less"]),
        node("IsNaN", ["x"], ["is_nan"]),
        node("Xor", ["is_set", "is_less"], ["differ"]),
        node("Not", ["flag"], ["cleared"]),
        node("And", ["differ", "cleared"], ["both"]),
        node("Or", ["both", "is_nan"], ["either"]),
        node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        node("Cast", ["half"], ["rounded"], to=TensorProto.FLOAT),
        node("Where", ["either", "numbers", "rounded"], ["y"]),
    ]
    x = floats(3, 8) * np.float32([1, 1e5] * 4)
    assert_tuned(cupy, nodes, {"x": x, "ids": np.arange(-3, 5), "flag": floats(3, 1) > 0}, tolerance=0)


@pytest.mark.parametrize("constants", [[], ["x1"], ["x0", "x1"]], ids=str)
@pytest.mark.parametrize("exponent", [2, -1.5])
def test_powers_with_constants_compiled_in(cupy, constants, exponent):
    assert_tuned(cupy, *one_node("Pow", np.float32([1.5]), np.float32([[exponent]])), constants=constants)


def test_a_value_that_others_read_ends_a_chain(cupy):
    nodes = [node("Neg", ["x"], ["a"]), node("Neg", ["a"], ["b"]), node("Neg", ["b"], ["c"]), node("Neg", ["c"], ["d"])]
    assert_tuned(cupy, nodes, {"x": floats(5)}, outputs=["b", "d"])


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_other_types_stay_with_the_definition(cupy, dtype):
    assert_tuned(cupy, *one_node("Add", floats(4, dtype=dtype), floats(4, dtype=dtype)), handed_over=True)


def test_an_error_names_its_own_node_in_a_chain(cupy):
    nodes = [node("Add", ["a", "b"], ["sum"], name="culprit"), node("Relu", ["sum"], ["y"], name="bystander")]
    assert_same_refusal(nodes, {"a": floats(3), "b": floats(4)})
