from math import pi, sqrt

import numpy as np
import pytest

from tests.optimize.terms import Term, assert_kept, model_of, op_types, optimized, rewritten, tensor
from tests.support import floats

pytestmark = pytest.mark.quick
X = tensor(3, 40)
SLOPE = sqrt(2 / pi)

CURVES = [
    Term("Erf", X / sqrt(2)),
    Term("Erf", X / 1.41421),
    Term("Erf", sqrt(0.5) * X),
    Term("Tanh", SLOPE * (X + 0.044715 * X**3)),
    Term("Tanh", (X * X * X * 0.044715 + X) * 0.797885),
    Term("Tanh", SLOPE * (X + 0.044715 * X * X * X)),
    Term("Tanh", X * SLOPE * (1 + 0.044715 * X * X)),
    Term("Tanh", SLOPE * (X * (X**2 * 0.044715 + 1))),
]
GATES = [
    lambda x, curve: x * (curve + 1) * 0.5,
    lambda x, curve: 0.5 * x * (1 + curve),
    lambda x, curve: x * (0.5 * (1 + curve)),
    lambda x, curve: (curve * 0.5 + 0.5) * x,
    lambda x, curve: x * (1 + curve) / 2,
    lambda x, curve: x / 2 * (1 + curve),
    lambda x, curve: x * ((1 + curve) / 2),
]


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("curve", CURVES)
def test_gelu_spellings(gate, curve):
    assert rewritten(gate(X, curve), opset=11) == ["Gelu"]


def gelu(x, root=2**0.5, half=0.5):
    return x * (1 + Term("Erf", x / root)) * half


@pytest.mark.parametrize(
    "term",
    [
        gelu(X, root=1.414),
        gelu(X, half=0.6),
        gelu(X, half=np.full((1, 1, 1), 0.5, np.float32)),
        gelu(tensor(3, 4, dtype=np.float64)),
        tensor(3, 40, seed=1) * (1 + CURVES[0]) * 0.5,
        X * (1 + Term("Erf", sqrt(2) / X)) * 0.5,
        X * (1 + Term("Tanh", SLOPE * (X + 0.044715 * X**2))) * 0.5,
        X * (1 + Term("Tanh", SLOPE * (X + 0.0447 * X**3))) * 0.5,
    ],
)
def test_near_misses_stay(term):
    assert_kept(term)


def test_float16_that_is_not_widened_stays():
    model, _ = model_of(gelu(tensor(3, 4, dtype=np.float16)))
    assert "Gelu" not in op_types(optimized(model, disabled=["Float16Widening"]))


def test_gelu_with_a_shared_part_stays():
    assert_kept(GATES[0](X, CURVES[0]), CURVES[0])
    assert_kept(GATES[0](X, CURVES[0]) + CURVES[0])


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (gelu, "Gelu"),
        (lambda x: Term("LeakyRelu", x, alpha=0.3), "LeakyRelu"),
        (lambda x: Term("Clip", x, None, 1.0), "Clip"),
    ],
)
@pytest.mark.parametrize("product", ["Gemm", "MatMul"])
def test_activation_moves_next_to_the_product(activation, name, product):
    reshaped = Term("Reshape", Term(product, X, floats(40, 6)), [-1, 1, 6])
    assert rewritten(activation(reshaped)) == [product, name, "Reshape"]
    assert rewritten(Term("Reshape", activation(reshaped), [-1, 6])) == [product, name]


def test_activation_stays_after_other_reshapes():
    assert_kept(Term("Relu", Term("Reshape", Term("Neg", X), [-1])))
    shared = Term("Reshape", X @ floats(40, 6), [-1])
    assert_kept(Term("Relu", shared) + shared)
