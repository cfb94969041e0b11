import numpy as np
import pytest
from onnx import TensorProto

from tests.eps.cuda.kernels.harness import Comparison, assert_same_refusal, assert_tuned, each_float
from tests.support import floats, node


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
    assert comparison.kernels == {"view" if 0 in shapes[0] else "elementwise"}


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


def test_more_operands_than_one_launch_can_pass(cupy):
    feeds = {f"x{n}": floats(*[2 if n >> axis & 1 else 1 for axis in range(7)], seed=n) for n in range(128)}
    Comparison([node("Sum", list(feeds), ["y"])], feeds).check(cupy, feeds)


def test_an_error_names_its_own_node_in_a_chain(cupy):
    nodes = [node("Add", ["a", "b"], ["sum"], name="culprit"), node("Relu", ["sum"], ["y"], name="bystander")]
    assert_same_refusal(nodes, {"a": floats(3), "b": floats(4)})
