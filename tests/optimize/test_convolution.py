"""BatchNormalization, scales, shifts and padding folded into convolutions and products."""

import numpy as np
import pytest

from tests.optimize.terms import Term, assert_kept, checked_op_types, model_of, op_types, optimized, rewritten, tensor
from tests.support import floats

X = tensor(2, 4, 5, 6)
W = floats(6, 4, 3, 3)
CONV = Term("Conv", X, W)
CONVOLUTIONS = [
    CONV,
    Term("Conv", X, floats(6, 2, 3, 2), floats(6), group=2, strides=[2, 1]),
    Term("Conv", tensor(2, 4, 7), floats(6, 4, 3), floats(6)),
    Term("ConvTranspose", X, floats(4, 6, 2, 2)),
    Term("ConvTranspose", X, floats(4, 3, 2, 3), floats(6), group=2, strides=[2, 2]),
]


def batch_norm(x, channels=6, dtype=np.float32, mean=None, **attributes):
    scale, bias, constant_mean, variance = (floats(channels, seed=seed, dtype=dtype) for seed in range(1, 5))
    return Term("BatchNormalization", x, scale, bias, mean or constant_mean, abs(variance), epsilon=0.1, **attributes)


@pytest.mark.parametrize("conv", CONVOLUTIONS)
@pytest.mark.parametrize("opset", [7, 18])
def test_batch_norm_folds_into_a_convolution(conv, opset):
    assert rewritten(batch_norm(conv), opset=opset) == [conv.op_type]


@pytest.mark.parametrize("conv", CONVOLUTIONS)
def test_scales_and_shifts_fold_into_a_convolution(conv):
    per_channel = floats(6, *[1] * (conv.operands[1].ndim - 2))
    assert rewritten(0.5 * (per_channel + conv * per_channel[None]) + 2.0) == [conv.op_type]


def test_shared_weights_are_not_changed():
    model, feeds = model_of(CONV * 2.0, Term("Conv", X, W, strides=[2, 2]))
    model.graph.node[2].input[1] = model.graph.node[0].input[1]
    assert checked_op_types(model, feeds) == ["Conv", "Conv"]


@pytest.mark.parametrize(
    "term",
    [
        CONV * floats(4),
        Term("Conv", tensor(2, 4, 8, 8), W) + floats(6),
        CONV + floats(2, 6, 1, 1),
        CONV * floats(1, 1, 6, 1, 1),
        CONV * np.inf,
        Term("Conv", X, floats(1, 4, 3, 3)) * floats(6, 1, 1),
        Term("Conv", X, tensor(6, 4, 3, 3)) * 2.0,
        Term("Conv", X, W, tensor(6)) * 2.0,
        CONV * 2.0 + CONV,
        batch_norm(CONV, mean=tensor(6)),
        batch_norm(tensor(2, 6, 3, free=(0, 1))),
        batch_norm(tensor(2, 6, 3, dtype=np.float16), dtype=np.float16),
        tensor(3, 4) @ floats(4, 6) * floats(6) + floats(6),
    ],
)
def test_other_arithmetic_stays(term):
    assert_kept(term)


def test_float16_filters_take_no_factor_unless_they_are_widened():
    model, _ = model_of(Term("Conv", tensor(1, 4, 5, 5, dtype=np.float16), W.astype(np.float16)) * 2.0)
    assert op_types(optimized(model, disabled=["Float16Widening"])) == ["Conv", "Mul"]
    assert op_types(optimized(model)) == ["Cast", "Conv", "Cast"]


def test_training_batch_norm_stays():
    model, _ = model_of(batch_norm(CONV, training_mode=1))
    model.graph.node[-1].output.extend(["running_mean", "running_variance"])
    assert op_types(optimized(model)) == ["Conv", "BatchNormalization"]


def test_batch_norm_of_the_wrong_size_is_left_to_fail():
    assert op_types(optimized(model_of(batch_norm(CONV, channels=1), opset=9)[0])) == ["Conv", "BatchNormalization"]


@pytest.mark.parametrize(
    "product",
    [
        tensor(3, 4) @ floats(4, 6),
        Term("Gemm", tensor(3, 4), floats(6, 4), floats(6), transB=1, alpha=0.5),
        Term("Gemm", tensor(4, 3), floats(4, 6), transA=1),
    ],
)
def test_batch_norm_folds_into_a_product(product):
    assert rewritten(batch_norm(product)) == ["Gemm"]


@pytest.mark.parametrize(
    ("x", "before"),
    [
        (tensor(2, 6), []),
        (tensor(2, 6, 3, 2, 2), []),
        (tensor(2, 6, 4) @ floats(4, 6), ["MatMul"]),
        (Term("Gemm", tensor(3, 4), floats(4, 6), floats(6), beta=2.0), ["Gemm"]),
        (Term("Gemm", tensor(3, 4), floats(4, 6), floats(3, 1)), ["Gemm"]),
    ],
)
def test_other_batch_norm_becomes_arithmetic(x, before):
    assert rewritten(batch_norm(x)) == [*before, "Mul", "Add"]


PADS = [0, 0, 1, 0, 0, 0, 2, 3]


@pytest.mark.parametrize(
    ("pad", "opset"),
    [
        (Term("Pad", X, PADS), 11),
        (Term("Pad", X, PADS, 0.0, mode="constant"), 18),
        (Term("Pad", X, [1, 2, 0, 3], None, [-1, 2]), 18),
        (Term("Pad", X, pads=PADS), 10),
    ],
)
@pytest.mark.parametrize("attributes", [{}, {"auto_pad": "VALID"}, {"pads": [1, 2, 0, 1], "strides": [2, 2]}])
def test_zero_pad_folds_into_a_convolution(pad, opset, attributes):
    assert rewritten(Term("Conv", pad, W, floats(6), **attributes), opset=opset) == ["Conv"]


@pytest.mark.parametrize(
    ("term", "opset"),
    [
        (Term("Conv", Term("Pad", X, PADS, 1.0), W), 18),
        (Term("Conv", Term("Pad", X, pads=PADS, value=1.0), W), 10),
        (Term("Conv", Term("Pad", X, PADS, tensor()), W), 18),
        (Term("Conv", Term("Pad", X, PADS, mode="reflect"), W), 18),
        (Term("Conv", Term("Pad", X, [0, 0, -1, 0, 0, 0, 1, 1]), W), 18),
        (Term("Conv", Term("Pad", X, [1, 0, 1, 0, 0, 0, 0, 0]), W), 18),
        (Term("Conv", Term("Pad", X, [0, 1, 0, 0, 0, 0, 0, 0]), floats(6, 5, 3, 3)), 18),
        (Term("Conv", Term("Pad", X, PADS), W, auto_pad="SAME_UPPER"), 18),
        (Term("ConvTranspose", Term("Pad", X, PADS), floats(4, 6, 2, 2)), 18),
    ],
)
def test_other_pads_stay(term, opset):
    assert_kept(term, opset=opset)
