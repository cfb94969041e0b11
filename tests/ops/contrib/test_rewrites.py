"""Which forms become standard operators. The other modules compare the rewritten results with ONNX Runtime's."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, one_node
from tests.optimize.terms import op_types, optimized
from tests.support import assert_same, floats, session

X, VECTOR, MERGED = floats(2, 3, 8), Weight(floats(8)), Weight(floats(8, 24))
STEPS, ONE = Weight(np.ones((8, 8), np.int8)), np.float32(1)
PACKED = Weight(np.ones((4, 1, 8), np.uint8)), Weight(floats(4, 1))
SIZES, HEADS = {"K": 8, "N": 4, "block_size": 16}, {"num_heads": 2}


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("Gelu", [X], {}),
        ("QuickGelu", [X], {}),
        ("BiasGelu", [X, VECTOR], {}),
        ("FastGelu", [X], {}),
        ("SkipLayerNormalization", [X, X, VECTOR, VECTOR, VECTOR], {"outputs": (0, 3)}),
        ("Attention", [X, MERGED, None, np.int32([3, 2, 1, 0])], HEADS | {"unidirectional": 1}),
        ("Attention", [X, MERGED, Weight(floats(24)), np.ones((2, 3), np.int32)], HEADS),
        ("MultiHeadAttention", [X, X, X], HEADS),
        ("FusedMatMul", [X, X], {"transB": 1, "alpha": 0.5}),
        ("FusedGemm", [X[0], MERGED], {"activation": "Relu"}),
        ("FusedConv", [X, Weight(floats(2, 3, 3))], {"activation": "Clip", "activation_params": [0.0, 6.0]}),
        ("DynamicQuantizeMatMul", [X, STEPS, Weight(ONE), None, VECTOR], {}),
        ("MatMulIntegerToFloat", [np.ones((3, 8), np.uint8), STEPS, ONE, VECTOR], {}),
        ("MatMulNBits", [X, *PACKED], SIZES),
    ],
)
def test_runs_wholly_on_native_kernels(op_type, inputs, options):
    model, feeds = one_node(op_type, *inputs, **options)
    native = session(model)
    assert [a for a in native._assignments if a.kernel == "numpy"] == []
    assert_same(native.run(None, feeds), session(model, native=False, optimize=False).run(None, feeds), atol=1e-5)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("BiasGelu", [X.astype(np.float16), floats(8, dtype=np.float16)], {}),
        ("BiasGelu", [X, floats(1)], {}),
        ("SkipLayerNormalization", [X, X, VECTOR], {"outputs": (0, 2)}),
        ("Attention", [X, MERGED], HEADS | {"outputs": (0, 1)}),
        ("Attention", [X, MERGED], HEADS | {"do_rotary": 1}),
        ("Attention", [X, MERGED.array], HEADS),
        ("Attention", [X, MERGED], {"num_heads": 3}),
        ("MultiHeadAttention", [X, X, X, None, None, None, *floats(2, 2, 2, 1, 4)], HEADS),
        ("MultiHeadAttention", [X, *floats(2, 2, 2, 3, 4)], HEADS),
        ("MatMulNBits", [X, *PACKED, floats(4, 1)], SIZES),
        ("MatMulNBits", [X, *PACKED], SIZES | {"N": 5}),
    ],
)
def test_kept(op_type, inputs, options):
    assert op_types(optimized(one_node(op_type, *inputs, **options)[0])) == [op_type]


def test_what_is_read_twice_is_computed_once():
    model, _ = one_node("SkipLayerNormalization", X, X, VECTOR, outputs=(0, 3))
    assert op_types(optimized(model)) == ["Add", "LayerNormalization"]
    model, _ = one_node("DynamicQuantizeMatMul", X, STEPS, Weight(ONE))
    assert op_types(optimized(model)).count("DynamicQuantizeLinear") == 1


def test_weights_can_stay_packed():
    model, _ = one_node("MatMulNBits", X, *PACKED, **SIZES)
    assert op_types(optimized(model, disabled=["dequantized_weights"])) == ["MatMulNBits"]


@pytest.mark.parametrize("shape", [(0, 3, 8), (2, 0, 8)])
def test_rewritten_attention_takes_empty_inputs(shape):
    model, feeds = one_node("Attention", floats(*shape), MERGED, None, np.ones(shape[0], np.int32), **HEADS)
    assert session(model).run(None, feeds)[0].shape == shape


def test_errors_name_the_fused_node():
    model, feeds = one_node("Attention", X, MERGED, None, np.ones((2, 5), np.int32), **HEADS)
    with pytest.raises(errors.Fail, match="Attention node"):
        session(model).run(None, feeds)
