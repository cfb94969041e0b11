import numpy as np
import onnx
import pytest
from onnx import helper

from arrayort.testing import assert_providers_agree, compare_providers
from bench.models import MODELS
from tests.comparison.models import ill_conditioned, layers, named
from tests.declared import FLOAT, model, tensor
from tests.support import floats, node


def divergence(proto, providers, **keywords):
    comparison = compare_providers(proto, providers=providers, **keywords)
    assert [result.status for result in comparison.results] == ["reference", "differs"]
    assert comparison.divergence, comparison
    return comparison.divergence


def test_a_wrong_kernel_in_the_middle_of_minilm_is_named():
    path, culprit = MODELS["minilm"].fetch(), "/encoder/layer.3/intermediate/dense/MatMul"
    with pytest.raises(AssertionError) as failure:
        assert_providers_agree(path, providers=["numpy", ("Planted", {"wrong": culprit})])
    assert f"Faulty node: MatMul node '{culprit}'" in str(failure.value)
    assert "So are" not in str(failure.value)


@pytest.mark.parametrize("reference", ["numpy", "cpu", "onnxruntime"])
@pytest.mark.parametrize("culprit", ["product0", "shift2", "squash3"])
def test_a_faulty_node_is_named(reference, culprit):
    found = divergence(layers(), [reference, f"Planted:wrong={culprit}"])
    assert (found.cause, found.node, found.nodes, found.first_diverging) == ("faulty node", culprit, [culprit], culprit)


def test_a_faulty_node_that_makes_a_later_one_fail_is_named():
    result = compare_providers(layers(), providers=["numpy", "Planted:short=squash1"]).results[1]
    assert (result.status, result.divergence.cause, result.divergence.node) == ("failed", "faulty node", "squash1")
    assert "'product2'" in result.reason


@pytest.mark.parametrize("option", ["fused", "grouped"])
@pytest.mark.parametrize("pair", [["product0", "shift0"], ["squash1", "product2"], ["shift3", "squash3"]])
def test_a_fault_that_only_a_fused_kernel_has(option, pair):
    found = divergence(layers(), ["numpy", f"Planted:{option}={'+'.join(pair)}"])
    assert (found.cause, found.nodes, found.kernel) == ("faulty fused kernel", pair, "pair")


def test_a_fused_kernel_of_the_reference_may_be_the_faulty_one():
    found = divergence(layers(), ["Planted:fused=product1+shift1", "numpy"])
    assert (found.cause, found.provider, found.node) == (
        "faulty fused kernel",
        "Planted:fused=product1+shift1",
        "shift1",
    )


def test_rounding_that_a_right_node_amplifies_is_no_fault():
    found = divergence(ill_conditioned(), ["numpy", "Planted:rounding=2"])
    assert (found.cause, found.node) == ("accumulated rounding", "wave")


@pytest.mark.parametrize("tolerance", [{"rtol": 0}, {"rtol": 1e-6, "atol": 0}])
def test_a_tight_tolerance_does_not_make_rounding_a_fault(tolerance):
    assert divergence(layers(), ["numpy", "Planted:rounding=4"], **tolerance).cause == "accumulated rounding"


def test_rounding_does_not_hide_a_later_fault():
    found = divergence(ill_conditioned(), ["numpy", "Planted:rounding=2:wrong=grown"])
    assert (found.cause, found.node, found.first_diverging) == ("faulty node", "grown", "wave")
    found = divergence(ill_conditioned(), ["numpy", "Planted:rounding=2:fused=grown+y"])
    assert (found.cause, found.nodes) == ("faulty fused kernel", ["grown", "y"])


def test_random_numbers_are_no_fault():
    noisy = model([named("RandomNormalLike", ["x"], "noise"), named("Add", ["x", "noise"], "y")])
    found = divergence(noisy, ["numpy", "onnxruntime"])
    assert (found.cause, found.node) == ("random numbers", "noise")


def test_a_fault_in_a_body_is_laid_to_its_node():
    def branch(inner):
        return helper.make_graph([inner], "branch", [], [tensor(inner.name, FLOAT, None)])

    branches = {
        "then_branch": branch(named("Exp", ["h"], "inner")),
        "else_branch": branch(named("Neg", ["h"], "other")),
    }
    nodes = [named("Abs", ["x"], "h"), named("If", ["c"], "y", **branches)]
    proto = model(nodes, [tensor("x", FLOAT, [2]), tensor("c", onnx.TensorProto.BOOL, [])])
    assert divergence(proto, ["numpy", "Planted:wrong=inner"]).nodes == ["y"]


def test_unsorted_unnamed_nodes_with_sequences_shapes_and_external_weights(tmp_path):
    nodes = [
        node("Reshape", ["joined", "shape"], ["y"]),
        node("ConcatFromSequence", ["parts"], ["joined"], axis=0),
        node("SplitToSequence", ["product"], ["parts"]),
        node("MatMul", ["x", "turned"], ["product"]),
        node("Transpose", ["w"], ["turned"]),
        node("Shape", ["x"], ["shape"]),
    ]
    path = tmp_path / "m.onnx"
    onnx.save(model(nodes, weights={"w": floats(2, 2)}), path, save_as_external_data=True, size_threshold=0)
    found = divergence(path, ["onnxruntime", "Planted:wrong=ConcatFromSequence_1"], inputs={"x": np.float32([[1, 2]])})
    assert found.nodes == ["ConcatFromSequence_1"]
