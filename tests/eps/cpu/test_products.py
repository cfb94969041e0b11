import numpy as np
import pytest
from onnx import TensorProto

from tests.eps.cpu.harness import assert_native_matches, kernels_of
from tests.support import build, floats, node, session

pytestmark = pytest.mark.usefixtures("each_target")

SHAPES = [
    ((1, 1), (1, 1)),
    ((1, 37), (37, 131)),
    ((7, 3), (3, 17)),
    ((13, 64), (64, 24)),
    ((101, 301), (301, 333)),
    ((211, 771), (771, 97)),
    ((997, 19), (19, 5)),
    ((2, 3, 11, 9), (9, 33)),
    ((2, 3, 11, 9), (2, 3, 9, 7)),
    ((2, 1, 5, 9), (3, 9, 70)),
    ((5, 9), (4, 9, 3)),
    ((9,), (9,)),
    ((9,), (2, 9, 5)),
    ((2, 5, 9), (9,)),
    ((0, 5), (5, 3)),
    ((4, 0), (0, 3)),
    ((4, 5), (5, 0)),
    ((0, 4, 5), (0, 5, 2)),
]


def split(constant, feeds, weights):
    """Weights are packed at load if they are constants, and in each run if they are fed."""
    return (feeds, weights) if constant else (feeds | weights, None)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_matmul(a, b, constant):
    inputs = split(constant, {"a": floats(*a)}, {"b": floats(*b, seed=1)})
    is_thin_weight = constant and (len(b) == 1 or b[-1] == 1 or 0 in b)  # A reduction or a map serves those.
    assert_native_matches([node("MatMul", ["a", "b"], ["y"])], *inputs, kernel=None if is_thin_weight else "product")


@pytest.mark.parametrize("rows", range(1, 20))
def test_every_tile_height(rows):
    assert_native_matches(
        [node("MatMul", ["a", "b"], ["y"])], {"a": floats(rows, 10)}, {"b": floats(10, 64)}, kernel="product"
    )


@pytest.mark.parametrize("c", [None, (), (19,), (7, 1), (7, 19)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(trans_a, trans_b, c):
    feeds = {"a": floats(5, 7) if trans_a else floats(7, 5)} | ({} if c is None else {"c": floats(*c)})
    gemm = node("Gemm", ["a", "b", "c"][: len(feeds) + 1], ["y"], transA=trans_a, transB=trans_b, alpha=0.5, beta=-2.0)
    assert_native_matches([gemm], feeds, {"b": floats(19, 5) if trans_b else floats(5, 19)}, kernel="product")


@pytest.mark.parametrize("activation", ["Relu", "Gelu", "Sigmoid"])
@pytest.mark.parametrize("residual", [(2, 9, 37), (9, 1), (2, 1, 37), (3, 2, 9, 37)])
def test_bias_activation_and_residual_join_the_product(activation, residual):
    nodes = [
        node("MatMul", ["a", "b"], ["p"]),
        node("Add", ["bias", "p"], ["q"]),
        node(activation, ["q"], ["r"]),
        node("Add", ["r", "residual"], ["y"]),
    ]
    feeds = {"a": floats(2, 9, 11), "residual": floats(*residual)}
    native = assert_native_matches(nodes, feeds, {"b": floats(11, 37), "bias": floats(37)}, kernel="product")
    assert kernels_of(native) == {"native product"}


@pytest.mark.parametrize("function", ["Erf", "Sin"])
@pytest.mark.parametrize("columns", [16, 24, 32, 48, 64])
def test_an_epilogue_reaches_every_vector_of_every_tile(columns, function):
    """With one huge angle in each row, for which Sin takes another branch."""
    nodes = [node("MatMul", ["a", "b"], ["p"]), node("Add", ["p", "far"], ["q"]), node(function, ["q"], ["y"])]
    weights = {"b": np.eye(200, columns, dtype=np.float32), "far": np.eye(columns, dtype=np.float32) * 1e30}
    assert_native_matches(nodes, {"a": floats(columns, 200)}, weights, kernel="product")


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("depth", "columns"), [(16, 1), (32, 64), (37, 17), (70, 131)])
def test_a_transposed_right_operand(depth, columns, constant):
    inputs = split(constant, {"a": floats(5, depth)}, {"b": floats(columns, depth, seed=1)})
    kernel = "reduction" if constant and columns == 1 else "product"
    assert_native_matches([node("Gemm", ["a", "b"], ["y"], transB=1)], *inputs, kernel=kernel)


def test_an_epilogue_may_give_bool():
    nodes = [node("MatMul", ["a", "b"], ["p"]), node("Greater", ["p", "limit"], ["y"])]
    assert_native_matches(nodes, {"a": floats(9, 5)}, {"b": floats(5, 21), "limit": floats()}, kernel="product")


def test_a_product_that_is_also_an_output_keeps_its_value():
    nodes = [node("MatMul", ["a", "b"], ["p"]), node("Relu", ["p"], ["y"])]
    assert_native_matches(nodes, {"a": floats(9, 5)}, {"b": floats(5, 21)}, kernel="product", outputs=["p", "y"])


def integers(dtype, *shape):
    return np.asarray(np.random.default_rng(shape).integers(256, size=shape)).astype(dtype)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("a_type", "b_type"), [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_integer_matmul(a, b, a_type, b_type, constant):
    feeds = {"a": integers(a_type, *a), "a_zero": integers(a_type)}
    weights = {"b": integers(b_type, *b), "b_zero": integers(b_type, *b[1:][-1:])}
    product = node("MatMulInteger", ["a", "b", "a_zero", "b_zero"], ["y"])
    assert_native_matches([product], *split(constant, feeds, weights), kernel="integer product")


@pytest.mark.parametrize("largest", [64, 65, 127])
@pytest.mark.parametrize(("a", "columns"), [((1, 1), 1), ((2, 13, 64), 24), ((101, 303), 77), ((7,), 5), ((0, 8), 3)])
def test_weights_that_may_stay_bytes(a, columns, largest):
    centred = np.clip(integers(np.int8, a[-1], columns), -largest, largest)
    weights = {"b": (centred.astype(np.int16) + 128).astype(np.uint8), "b_zero": np.full(columns, 128, np.uint8)}
    feeds = {"a": integers(np.uint8, *a) | 0xC0, "a_zero": np.array(201, np.uint8)}
    product = node("MatMulInteger", ["a", "b", "a_zero", "b_zero"], ["y"])
    assert_native_matches([product], feeds, weights, kernel="integer product")


def test_equal_integer_products_keep_their_own_arithmetic():
    nodes = [node("MatMulInteger", ["a", name], [f"{name}_y"]) for name in ("small", "large")]
    weights = {"small": np.full((8, 3), 64, np.int8), "large": np.full((8, 3), 127, np.int8)}
    feeds = {"a": np.full((2, 8), 255, np.uint8)}
    assert_native_matches(nodes, feeds, weights, kernel="integer product", outputs=["small_y", "large_y"])


def test_integer_matmul_with_a_zero_point_for_each_row():
    feeds = {"a": integers(np.uint8, 5, 9), "a_zero": integers(np.uint8, 5)}
    product = node("MatMulInteger", ["a", "b", "a_zero"], ["y"])
    assert_native_matches([product], feeds, {"b": integers(np.int8, 9, 5)}, kernel="integer product")


def test_integer_matmul_never_saturates():
    feeds = {"a": np.full((1, 64), 255, np.uint8)}
    model = build([node("MatMulInteger", ["a", "b"], ["y"])], feeds, {"b": np.full((64, 1), 127, np.int8)})
    assert session(model).run(None, feeds)[0].tolist() == [[64 * 255 * 127]]


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7, 13), (3, 5, 7, 2), (301, 257)])
@pytest.mark.parametrize("transform", [np.positive, np.abs, np.zeros_like])
def test_dynamic_quantisation_is_exact(shape, transform):
    quantize = node("DynamicQuantizeLinear", ["x"], ["y", "scale", "zero"])
    feeds = {"x": np.asarray(transform(floats(*shape)))}
    assert_native_matches([quantize], feeds, rtol=0, atol=0)


def test_rescaling_joins_the_integer_product():
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("Mul", ["scale", "w_scale"], ["both"]),
        node("MatMulInteger", ["q", "w", "zero"], ["p"]),
        node("Cast", ["p"], ["f"], to=TensorProto.FLOAT),
        node("Mul", ["f", "both"], ["y"]),
    ]
    weights = {"w": integers(np.int8, 33, 21), "w_scale": floats(21)}
    native = assert_native_matches(nodes, {"x": floats(2, 7, 33)}, weights, kernel="integer product")
    assert kernels_of(native) == {"native reduction", "native integer product"}
