"""The Gelu family, the fused normalisations and the fused products."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused, run
from tests.ops.one_node import integers
from tests.support import assert_same, floats

X, GAMMA, BETA, BIAS = floats(2, 3, 8), floats(8), floats(8, seed=1), floats(8, seed=2)


@pytest.mark.parametrize("shape", [(8,), (2, 3, 8), (0, 8)])
@pytest.mark.parametrize(
    ("op_type", "bias", "attributes"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [BIAS], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [Weight(BIAS)], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 1.0}),
    ],
)
def test_gelu_family(shape, op_type, bias, attributes):
    check(op_type, 3 * floats(*shape), *bias, **attributes)


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize("optional", [[], [BETA], [BETA, BIAS], [None, BIAS]])
@pytest.mark.parametrize("outputs", [(0,), (0, 3)])
@pytest.mark.quick
def test_skip_layer_norm(skip, optional, outputs):
    check("SkipLayerNormalization", X, floats(*skip, seed=1), GAMMA, *optional, outputs=outputs, epsilon=1e-3)


def test_skip_layer_norm_statistics():
    mean, factor = run("SkipLayerNormalization", X, X, GAMMA, outputs=(1, 2))
    assert_same([mean, factor], [2 * X.mean(2, keepdims=True), 0.5 / X.std(2, keepdims=True)])


@pytest.mark.parametrize("shape", [(2, 3, 8), (5, 8)])
@pytest.mark.parametrize("bias", [[], [BIAS]])
def test_skip_simplified_layer_norm(shape, bias):
    check("SkipSimplifiedLayerNormalization", floats(*shape), floats(*shape, seed=1), GAMMA, *bias, outputs=(0, 3))


@pytest.mark.parametrize("axis", [-1, 1, 0])
def test_simplified_layer_norm(axis):
    check("SimplifiedLayerNormalization", X, floats(*X.shape[axis:], seed=1), domain="", axis=axis, outputs=(0, 1))


def test_layer_norm_before_it_was_standard():
    check("LayerNormalization", X, GAMMA, BETA, domain="", opset=11, outputs=(0, 1, 2))


@pytest.mark.parametrize(
    ("op_type", "inputs"),
    [
        ("BiasGelu", [X, BIAS]),
        ("FastGelu", [X, BIAS]),
        ("SkipLayerNormalization", [300 * X, X, GAMMA, BETA, BIAS]),
        ("SkipSimplifiedLayerNormalization", [300 * X, X, GAMMA]),
        ("FusedMatMul", [X, floats(8, 4)]),
    ],
)
def test_float16_is_rounded_once(op_type, inputs):
    narrow = [x.astype(np.float16) for x in inputs]
    (wide,) = run(op_type, *[x.astype(np.float32) for x in narrow])
    assert_same(run(op_type, *narrow), [wide.astype(np.float16)], rtol=0, atol=0)


def embedding_inputs(*, segments=True, mask=None, positions=None):
    ids, kinds = (integers(2, 3, low=0, high=high, dtype=np.int32) for high in (9, 1))
    kinds, table = (kinds, floats(2, 8)) if segments else (None, None)
    return [ids, kinds, floats(10, 8), floats(5, 8), table, GAMMA, BETA, mask, positions]


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("mask", [None, np.int32([[1, 1, 0], [1, 0, 0]])])
@pytest.mark.parametrize("positions", [None, np.int32([[4, 0, 2]]), np.int32([[4, 0, 2], [1, 1, 3]])])
def test_embed_layer_norm(segments, mask, positions):
    inputs = embedding_inputs(segments=segments, mask=mask, positions=positions)
    check("EmbedLayerNormalization", *inputs, outputs=(0, 1, 2))


@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize(("batch_a", "batch_b"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_fused_matmul(trans_a, trans_b, batch_a, batch_b):
    def operand(rows, columns, transposed, batch_transposed):
        first, last = (columns, rows) if transposed else (rows, columns)
        return floats(first, 2, 3, last) if batch_transposed else floats(2, 3, first, last)

    a, b = operand(4, 5, trans_a, batch_a), operand(5, 6, trans_b, batch_b)
    check("FusedMatMul", a, b, alpha=0.5, transA=trans_a, transB=trans_b, transBatchA=batch_a, transBatchB=batch_b)


@pytest.mark.parametrize(("a", "b"), [((5,), (3, 5)), ((5, 0), (2, 3, 5))])
def test_fused_matmul_of_vectors_and_empty_matrices(a, b):
    check("FusedMatMul", floats(*a), floats(*b), transA=1, transB=1)


def test_fused_matmul_transposes_a_matrix_before_a_vector():
    a, b = floats(5, 3), floats(5)
    assert_same(run("FusedMatMul", a, b, transA=1, transB=1), [a.T @ b])


@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "Tanh"},
        {"activation": "Softplus"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 1.3, "activation_gamma": 0.7},
    ],
)
def test_fused_gemm(activation):
    check("FusedGemm", floats(3, 5), Weight(floats(4, 5)), floats(4), transB=1, alpha=0.5, beta=2.0, **activation)


@pytest.mark.parametrize("addend", [None, floats(2, 4, 3, 3)])
@pytest.mark.parametrize(
    "activation",
    [
        {},
        {"activation": "Relu"},
        {"activation": "Sigmoid"},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "Clip", "activation_params": [-0.5, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(addend, activation):
    inputs = floats(2, 6, 5, 5), Weight(floats(4, 3, 3, 3)), Weight(floats(4)), addend
    check("FusedConv", *inputs, group=2, pads=[1] * 4, strides=[2, 2], **activation)


@pytest.mark.parametrize(
    ("text", "op_type", "inputs"),
    [
        ("bias has shape [3], but needs [8]", "BiasGelu", [X, floats(3)]),
        ("is a scalar", "FastGelu", [floats(), floats(1)]),
        ("skip has shape [2, 1, 8]", "SkipLayerNormalization", [X, floats(2, 1, 8), GAMMA]),
        ("gamma has shape [1]", "SkipSimplifiedLayerNormalization", [X, X, floats(1)]),
        ("mask has shape [2, 4]", "EmbedLayerNormalization", embedding_inputs(mask=np.ones((2, 4), np.int32))),
        ("position -1 is outside", "EmbedLayerNormalization", embedding_inputs(positions=np.int32([[0, -1, 2]]))),
        ("position 5 is outside", "EmbedLayerNormalization", embedding_inputs(positions=np.int32([[0, 5, 2]]))),
        ("Z has shape [1]", "FusedConv", [floats(1, 1, 3), floats(1, 1, 1), None, floats(1)]),
    ],
)
def test_bad_inputs(text, op_type, inputs):
    check_refused(errors.InvalidArgument, text, op_type, *inputs)


def test_integers_are_refused_at_load():
    check_refused(errors.InvalidGraph, "not int64", "Gelu", np.arange(3))


def test_unknown_activation():
    check_refused(errors.Fail, "not 'Cube'", "FusedGemm", floats(2, 2), floats(2, 2), activation="Cube")


@pytest.mark.parametrize(
    ("text", "op_type", "inputs", "attributes"),
    [
        ("'weights'", "Attention", [X], {"num_heads": 2}),
        ("'num_heads'", "GroupQueryAttention", [X, X, X, None, None, np.int32([2, 2]), np.int32(3)], {}),
        ("too many", "FusedMatMul", [X, X, X], {}),
    ],
)
def test_a_node_that_misses_its_signature_is_refused_at_load(text, op_type, inputs, attributes):
    check_refused(errors.InvalidGraph, text, op_type, *inputs, **attributes)
