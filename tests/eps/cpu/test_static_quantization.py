"""Statically quantised graphs run natively, and give what their definitions give."""

import numpy as np
import onnx
import pytest

import arrayort
from arrayort.errors import ERRORS
from tests.eps.cpu.harness import VARIANTS, kernels_of, model_of
from tests.optimize.terms import op_types, optimized
from tests.support import assert_same, floats, node, session

CONTRIB = {"domain": "com.microsoft"}
BYTES = pytest.mark.parametrize("kind", [np.uint8, np.int8])
X, W, Y = (["x_scale", "x_zero"], ["w_scale", "w_zero"], ["y_scale", "y_zero"])
QUANTIZE, RESTORE = node("QuantizeLinear", ["x", *X], ["q"]), node("DequantizeLinear", ["y", *Y], ["z"])


def parameters(kind, shape=(1,), channels=(), largest=127, w_zero=0):
    """The scales are powers of two, so that floats too give exact products."""
    rng, middle = np.random.default_rng(0), 128 if kind is np.uint8 else 0
    return {
        "w": rng.integers(-largest, largest + 1, shape, np.int8),
        "w_scale": np.asarray(2.0 ** rng.integers(-10, -7, channels), np.float32),
        "w_zero": np.full(channels, w_zero, np.int8),
        "x_scale": np.float32(2**-5),
        "x_zero": kind(middle - 9),
        "y_scale": np.float32(0.011),
        "y_zero": kind(middle + 20),
    }


def integers(*shape):
    return np.random.default_rng(1).integers(-9999, 9999, shape, np.int32)


def checked(nodes, x, weights, **options):
    """The kernels that run it, once its results are seen to be those of the model as written."""
    model = model_of(nodes, {"x": x}, weights, **options)
    native, oracle = session(model), session(model, native=False, optimize=False)
    for variant in VARIANTS:
        assert_same(native.run(None, {"x": variant(x)}), oracle.run(None, {"x": variant(x)}), 0, 0)
    return kernels_of(native) - {"", None}


@pytest.mark.usefixtures("each_target")
@BYTES
@pytest.mark.parametrize(("largest", "w_zero"), [(127, 0), (60, 3), (127, -100)])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 3, 9, 11), (20, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 3, 9, 11), (20, 3, 5, 5), {"pads": [2] * 4}),
        ((1, 16, 5, 7), (70, 16, 1, 1), {}),
        ((2, 10, 19), (33, 10, 4), {"auto_pad": "SAME_UPPER", "dilations": [1]}),
        ((1, 8, 6, 6), (6, 4, 3, 3), {"group": 2, "pads": [1] * 4, "dilations": [2, 2]}),
        ((2, 19, 8, 9), (19, 1, 3, 3), {"group": 19, "pads": [1] * 4}),
        ((0, 8, 4, 4), (5, 8, 3, 3), {}),
    ],
)
def test_qlinear_convolution(x, w, attributes, largest, w_zero, kind):
    conv = node("QLinearConv", ["q", *X, "w", *W, *Y, "bias"], ["y"], **attributes)
    weights = parameters(kind, w, w[:1], largest, w_zero) | {"bias": integers(w[0])}
    assert "numpy" not in checked([QUANTIZE, conv, RESTORE], floats(*x), weights)


@BYTES
@pytest.mark.parametrize(
    ("x", "w", "channels"),
    [((2, 5, 37), (37, 70), (70,)), ((9,), (9, 3), (3,)), ((2, 3, 9), (2, 9, 4), ()), ((4, 9), (9,), (1,))],
)
def test_qlinear_product(x, w, channels, kind):
    product = node("QLinearMatMul", ["q", *X, "w", *W, *Y], ["y"])
    assert "numpy" not in checked([QUANTIZE, product], floats(*x), parameters(kind, w, channels))


@pytest.mark.parametrize("result", [[], Y])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0)])
def test_qlinear_gemm(trans_a, trans_b, result):
    gemm = node("QGemm", ["q", *X, "w", *W, "c", *result], ["y"], transA=trans_a, transB=trans_b, alpha=0.3, **CONTRIB)
    weights = parameters(np.uint8, (19, 7) if trans_b else (7, 19), (19,)) | {"c": integers(19)}
    assert "numpy" not in checked([QUANTIZE, gemm], floats(7, 5) if trans_a else floats(5, 7), weights)


@BYTES
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("QLinearAdd", ["q", *X, "q", *Y, *Y], {}),
        ("QLinearMul", ["q", *X, "q", "x_scale", "", "y_scale"], {}),
        ("QLinearSigmoid", ["q", *X, *Y], {}),
        ("QLinearLeakyRelu", ["q", *X, *Y], {"alpha": 0.2}),
        ("QLinearSoftmax", ["q", *X, *Y], {"opset": 13, "axis": 1}),
        ("QLinearAveragePool", ["q", *X, *Y], {"kernel_shape": [2, 2]}),
        ("QLinearGlobalAveragePool", ["q", *X, *Y], {}),
        ("QLinearConcat", [*Y, "q", *X, "q", *Y], {"axis": 1}),
    ],
)
def test_qlinear_function(op_type, inputs, attributes, kind):
    function = node(op_type, inputs, ["y"], **attributes, **CONTRIB)
    assert "numpy" not in checked([QUANTIZE, function], floats(2, 5, 4, 4), parameters(kind))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("QLinearSoftmax", {"opset": 11, "axis": 1}), ("QLinearGlobalAveragePool", {"channels_last": 1})],
)
def test_other_axes_are_compiled_from_the_definition(op_type, attributes):
    function = node(op_type, ["q", *X, *Y], ["y"], **attributes, **CONTRIB)
    assert "numpy" not in checked([QUANTIZE, function], floats(2, 5, 4, 3), parameters(np.uint8))


@pytest.mark.usefixtures("each_target")
@BYTES
@pytest.mark.parametrize("shape", [(), (1,), (3, 37)])
@pytest.mark.parametrize("zero_point", [[], ["y_zero"]])
def test_quantising_rounds_ties_to_even_and_saturates(shape, zero_point, kind):
    nodes = [
        node("QuantizeLinear", ["x", "x_scale", *zero_point], ["q"]),
        node("DequantizeLinear", ["q", "y_scale", *zero_point], ["y"]),
    ]
    x = np.asarray(np.rint(floats(*shape) * 300) / 64)
    assert checked(nodes, x, parameters(kind), outputs=["q", "y"]) == {"native elementwise"}


@BYTES
def test_bytes_are_pooled_and_viewed(kind):
    nodes = [QUANTIZE, node("MaxPool", ["q"], ["p"], kernel_shape=[3, 3], pads=[1] * 4), node("Flatten", ["p"], ["y"])]
    assert "numpy" not in checked(nodes, floats(2, 19, 5, 9), parameters(kind))


def qdq(op_type, axis, *more, **attributes):
    return [
        QUANTIZE,
        node("DequantizeLinear", ["q", *X], ["a"]),
        node("DequantizeLinear", ["w", *W], ["b"], axis=axis),
        node(op_type, ["a", "b", *more], ["y"], "layer", **attributes),
    ]


@BYTES
@pytest.mark.parametrize(
    ("nodes", "x", "w", "channels", "kernel"),
    [
        (qdq("Conv", 0, "bias", pads=[1] * 4), (2, 9, 5, 5), (9, 9, 3, 3), (9,), "integer convolution"),
        (qdq("Conv", 1), (2, 9, 5), (9, 9, 3), (), "integer convolution"),
        (qdq("Conv", 1), (2, 9, 5), (9, 9, 3), (9,), "convolution"),
        (qdq("Conv", 0, group=9), (2, 9, 5), (9, 1, 3), (9,), "convolution"),
        (qdq("MatMul", -1), (2, 3, 9), (9, 9), (9,), "integer product"),
        (qdq("MatMul", 0), (2, 3, 9), (9, 9), (9,), "product"),
        (qdq("MatMul", 1), (2, 3, 9), (2, 9, 9), (9,), "product"),
        (qdq("Gemm", 0, "bias", transB=1, alpha=0.5), (3, 9), (9, 9), (9,), "integer product"),
        (qdq("Gemm", 1, transB=1), (3, 9), (9, 9), (9,), "product"),
        (qdq("Gemm", 1, "bias", beta=2.0), (3, 9), (9, 9), (9,), "product"),
        (qdq("Gemm", 1, transA=1), (9, 9), (9, 9), (9,), "product"),
    ],
)
def test_dequantised_operands_multiply_as_integers_if_the_scales_allow(nodes, x, w, channels, kernel, kind):
    weights = parameters(kind, w, channels, w_zero=2, largest=99) | {"bias": np.rint(floats(9) * 8) / 8}
    assert f"native {kernel}" in checked(nodes, floats(*x), weights)


def test_onnx_runtimes_own_quantising_operators_serve_too():
    nodes = qdq("MatMul", 1)
    for each in nodes[1:3]:
        each.domain = "com.microsoft"
    assert "native integer product" in checked(nodes, floats(3, 9), parameters(np.int8, (9, 4)))


def test_they_keep_the_type_that_is_asked_for():
    nodes = [
        node("QuantizeLinear", ["x", "x_scale"], ["q"], output_dtype=onnx.TensorProto.INT8, **CONTRIB),
        node("DequantizeLinear", ["q", "x_scale"], ["y"], output_dtype=onnx.TensorProto.FLOAT16, **CONTRIB),
    ]
    checked(nodes, floats(3, 9), parameters(np.int8), outputs=["q", "y"])


@pytest.mark.parametrize("parts", [[], ["q", "x_scale"], ["q", *X, "q", "x_scale"]])
def test_a_concatenation_without_whole_triples_is_refused(parts):
    concat = node("QLinearConcat", [*Y, *parts], ["y"], axis=0, **CONTRIB)
    with pytest.raises(ERRORS, match="not triples"):
        session(model_of([QUANTIZE, concat], {"x": floats(3)}, parameters(np.uint8))).run(None, {"x": floats(3)})


@pytest.mark.parametrize(("outputs", "dtype"), [(["z"], np.uint8), (["z", "p"], np.int8)])
def test_bytes_stay_unsigned_through_pools_and_views(outputs, dtype):
    pool = node("MaxPool", ["q"], ["p"], kernel_shape=[3], pads=[1, 1])
    nodes, x = [QUANTIZE, pool, node("Flatten", ["p"], ["y"]), RESTORE], floats(2, 3, 9)
    graph = optimized(model_of(nodes, {"x": x}, parameters(np.int8), outputs=outputs))
    assert [each.outputs[0].dtype for each in graph.nodes] == [dtype, dtype, dtype, np.float32]
    checked(nodes, x, parameters(np.int8), outputs=outputs)


def test_a_sum_that_int32_cannot_hold_stays_float():
    weights = parameters(np.uint8) | {
        "w": np.full((40_000, 1), -128, np.int8),
        "w_zero": np.int8(127),
        "x_zero": np.uint8(0),
    }
    x = {"x": np.full((1, 40_000), 255 / 32, np.float32)}
    (y,) = session(model_of(qdq("MatMul", 1), x, weights)).run(None, x)
    np.testing.assert_allclose(y, [[-40_000 * 255 * 255 / 32 * weights["w_scale"]]], rtol=1e-3)


@pytest.mark.parametrize(("outputs", "dtype"), [(["y"], np.uint8), (["y", "q"], np.int8)])
def test_signed_bytes_become_unsigned_unless_they_are_seen(outputs, dtype):
    nodes, x, weights = qdq("MatMul", 1), floats(3, 9), parameters(np.int8, (9, 4))
    graph = optimized(model_of(nodes, {"x": x}, weights, outputs=outputs))
    assert op_types(graph) == ["QuantizeLinear", "MatMulInteger", "Cast", "Mul"]
    assert next(iter(graph.nodes)).outputs[0].dtype == dtype
    checked(nodes, x, weights, outputs=outputs)


def test_a_value_between_the_operators_can_be_asked_for():
    x = {"x": floats(3, 9)}
    model, names = model_of(qdq("MatMul", 1), x, parameters(np.int8, (9, 4))), ["q", "a", "b", "y"]
    assert_same(session(model).run(names, x), session(model, native=False, optimize=False).run(names, x), 0, 0)


def test_a_wrong_size_is_blamed_on_the_layer():
    model = model_of(qdq("MatMul", 1), {"x": floats(3, 9)}, parameters(np.uint8, (9, 4)))
    with pytest.raises(ERRORS, match="layer"):
        session(model).run(None, {"x": floats(3, 8)})


def test_a_saved_model_keeps_its_operators(tmp_path):
    options = arrayort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    nodes = [QUANTIZE, node("QLinearMatMul", ["q", *X, "w", *W, *Y], ["y"])]
    arrayort.InferenceSession(model_of(nodes, {"x": floats(3, 9)}, parameters(np.int8, (9, 4))), options)
    assert [n.op_type for n in onnx.load(tmp_path / "saved.onnx").graph.node] == ["QuantizeLinear", "QLinearMatMul"]


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantising_saturates_and_takes_nan_to_the_lowest(each_target, kind):
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    x = np.tile(np.float32([np.nan, -np.inf, -3e9, -0.0, 2.5, 3.5, 3e9, np.inf, 70000]), 5)
    model = model_of([QUANTIZE], {"x": x}, {"x_scale": np.float32(1), "x_zero": kind(3)}, opset=21)
    native = session(model)
    assert_same(native.run(None, {"x": x}), [np.tile(kind([low, low, low, 3, 5, 7, high, high, high]), 5)])
    assert kernels_of(native) == {"native elementwise"}
