"""A quantiser's step that flips on rounding is told from a fault."""

import numpy as np
import pytest
from onnx import helper

from arrayort.testing import compare_providers
from tests.comparison.models import named
from tests.declared import FLOAT, model, tensor

MICROSOFT, OPSETS = "com.microsoft", {"": 20, "com.microsoft": 1, "local": 1}
# The range is 255, so a step is 1. 2.5 is a tie, which rounds down to even unless it is nudged.
FEEDS = {"x": np.float32([[0, 255, 2.5, 7], [1, 2, 3, 4]])}
WEIGHTS = {"w": np.int8([[1, 2], [0, 0], [50, -60], [7, 8]]), "scale": np.float32(0.1)}
PRODUCT = named("DynamicQuantizeMatMul", ["x", "w", "scale"], "y", domain=MICROSOFT)
APART = [
    helper.make_node("DynamicQuantizeLinear", ["x"], ["steps", "step", "zero"], "quantiser"),
    named("DequantizeLinear", ["steps", "step", "zero"], "y"),
]


def found(nodes, planted, **fields):
    proto = model(nodes, [tensor("x", FLOAT, ["n", 4])], weights=WEIGHTS, opsets=OPSETS, **fields)
    comparison = compare_providers(proto, FEEDS, ["numpy", f"Planted:{planted}"])
    assert not comparison
    return comparison.divergence


@pytest.mark.parametrize(("nodes", "culprit"), [([PRODUCT], "y"), (APART, "quantiser")])
def test_a_flipped_step_is_no_fault(nodes, culprit):
    divergence = found(nodes, f"nudged={culprit}")
    assert (divergence.cause, divergence.flipped_step, divergence.node) == ("accumulated rounding", True, culprit)
    assert "a quantiser's step flips on rounding" in str(divergence)


def test_a_step_may_flip_within_a_function():
    function = helper.make_function("local", "f", ["x"], ["y"], APART, [helper.make_opsetid("", 20)])
    divergence = found([named("f", ["x"], "y", domain="local")], "nudged=y/quantiser", functions=[function])
    assert (divergence.flipped_step, divergence.node) == (True, "y")


def test_a_wrong_quantised_kernel_is_still_faulty():
    feeds = {"x": np.random.default_rng(0).standard_normal((16, 256), np.float32)}
    weights = WEIGHTS | {"w": np.random.default_rng(1).integers(-127, 128, (256, 32), np.int8)}
    proto = model([PRODUCT], [tensor("x", FLOAT, ["n", 256])], weights=weights, opsets=OPSETS)
    divergence = compare_providers(proto, feeds, ["numpy", "Planted:wrong=y"]).divergence
    assert (divergence.cause, divergence.flipped_step) == ("faulty node", False)


def test_a_product_that_may_round_its_activations_is_not_faulty():
    rng, sizes = np.random.default_rng(0), {"K": 64, "N": 16, "bits": 4, "block_size": 32, "accuracy_level": 4}
    weights = {"w": rng.integers(0, 256, (16, 2, 16), np.uint8), "scales": rng.random(32, np.float32)}
    nodes = [named("MatMulNBits", ["x", "w", "scales"], "y", domain=MICROSOFT, **sizes)]
    proto = model(nodes, [tensor("x", FLOAT, ["n", 64])], weights=weights, opsets=OPSETS)
    comparison = compare_providers(proto, providers="numpy,onnxruntime")
    assert comparison or comparison.divergence.flipped_step
    assert compare_providers(proto, providers="numpy,Planted:wrong=y").divergence.cause == "faulty node"
