"""Levels, folding, dead code, common subexpressions and the rule driver."""

import logging
import tracemalloc

import numpy as np
import pytest

from arrayort import errors
from tests.optimize.terms import Term, assert_kept, model_of, op_types, optimized, rewritten, tensor
from tests.support import build, floats, node, session

pytestmark = pytest.mark.quick
X = tensor(2, 6)
GELU = Term("Identity", X) * (Term("Sqrt", 0.25) * (1 + Term("Erf", X * 0.70710678)))


@pytest.mark.parametrize(
    ("level", "disabled", "expected"),
    [
        (0, (), ["Identity", "Sqrt", "Mul", "Erf", "Add", "Mul", "Mul"]),
        (1, (), ["Mul", "Erf", "Add", "Mul", "Mul"]),
        (2, (), ["Gelu"]),
        (99, ("no such pass",), ["Gelu"]),
        (99, ("Fusion",), ["Mul", "Erf", "Add", "Mul", "Mul"]),
        (99, ("gelu_erf",), ["Mul", "Erf", "Add", "Mul", "Mul"]),
        (99, ("ConstantFolding",), ["Sqrt", "Mul", "Erf", "Add", "Mul", "Mul"]),
        (99, ("Simplification",), ["Identity", "Mul", "Erf", "Add", "Mul", "Mul"]),
    ],
)
def test_levels_and_disabled_names(level, disabled, expected):
    assert op_types(optimized(model_of(GELU)[0], level, disabled)) == expected


def test_fused_node_knows_its_origins():
    (gelu,) = optimized(model_of(GELU)[0]).nodes
    assert [origin.name for origin in gelu.origins] == ["Mul2", "Erf3", "Add4", "Mul5", "Mul6"]


def test_reason_for_declining_is_logged(caplog):
    inner = Term("Transpose", X)
    with caplog.at_level(logging.DEBUG, "arrayort.optimize"):
        optimized(model_of(Term("Transpose", inner), inner)[0])
    assert "transpose_of_transpose declined Transpose node 'Transpose1': 'Transpose0' is a graph output" in caplog.text


def test_dead_nodes_go():
    nodes = [node("Neg", ["x"], ["a"]), node("Abs", ["a"], ["b"]), node("Relu", ["x"], ["y"])]
    assert op_types(optimized(build(nodes, {"x": floats(3)}))) == ["Relu"]


def test_constants_fold_through_chains_and_into_outputs():
    constant = Term("Exp", Term("Neg", floats(6)))
    assert rewritten(X + constant, constant) == ["Add"]


def test_folding_gives_infinity_without_a_warning(recwarn):
    assert rewritten(X + Term("Div", 1.0, 0.0)) == ["Add"]
    assert not recwarn


def test_folded_views_share_the_weights():
    graph = optimized(model_of(X @ Term("Transpose", Term("Reshape", floats(24), [4, 6])))[0])
    (product,) = graph.nodes
    assert product.inputs[1].constant.strides == (4, 24)


def test_types_are_inferred_again_after_folding():
    graph = optimized(model_of(Term("Relu", Term("Reshape", X, Term("Concat", [-1], [3], axis=0))))[0])
    assert graph.outputs["Relu2"].shape[1] == 3


def test_shape_of_an_input_is_not_folded():
    assert_kept(Term("Shape", tensor(2, 3, free=())))


def test_initializer_that_may_be_fed_is_not_folded():
    feeds = {"w": floats(3)}
    model = build([node("Neg", ["w"], ["y"])], feeds, {"w": floats(3, seed=1)})
    np.testing.assert_array_equal(session(model, native=False).run(None, feeds)[0], -feeds["w"])


@pytest.mark.parametrize(
    "failing",
    [
        Term("Gather", floats(3), [7]),
        Term("Reshape", floats(6), Term("Abs", [4])),
        X + Term("Tile", floats(2), Term("Abs", [2])),
    ],
)
def test_failing_node_is_left_to_fail_when_run(failing):
    model, feeds = model_of(failing)
    loaded = session(model, native=False)
    with pytest.raises(errors.ERRORS, match=f"{failing.op_type} node"):
        loaded.run(None, feeds)


@pytest.mark.parametrize(
    "large",
    [
        Term("ConstantOfShape", Term("Abs", [1 << 28])),
        Term("Range", *np.array([0, 10**8, 1])),
        Term("Tile", floats(4), [1 << 26]),
        Term("Add", floats(10_000, 1), floats(10_000)),
    ],
)
def test_large_result_is_never_built(large):
    model, _ = model_of(large)
    optimized(model, level=0)  # Schemas are loaded on first use.
    tracemalloc.start()
    left = op_types(optimized(model))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert left == [large.op_type]
    assert peak < 4 << 20


def test_large_result_of_uninferred_size_is_not_kept():
    assert op_types(optimized(model_of(Term("NonZero", np.ones((100, 100, 100), bool)))[0])) == ["NonZero"]


def test_many_moderate_results_are_bounded_together(monkeypatch):
    monkeypatch.setattr("arrayort.limits.FOLDED_MODEL_BYTES", 10_000)
    model, _ = model_of(*(Term("ConstantOfShape", [1000 + extra]) for extra in range(5)))
    assert op_types(optimized(model)) == ["ConstantOfShape"] * 3


def test_random_nodes_are_neither_folded_nor_merged():
    model, _ = model_of(Term("RandomNormalLike", floats(8)) - Term("RandomNormalLike", floats(8)))
    assert op_types(optimized(model)) == ["RandomNormalLike", "RandomNormalLike", "Sub"]


def test_equal_chains_merge_and_keep_their_origins():
    model, _ = model_of(Term("Relu", X + 2.0), Term("Relu", X + 2.0))
    assert [[origin.name for origin in node.origins] for node in optimized(model).nodes] == [
        ["Add0", "Add2"],
        ["Relu1", "Relu3"],
    ]


def test_merged_outputs_do_not_share_memory():
    model, feeds = model_of(X + np.nan, X + np.nan)
    assert op_types(optimized(model)) == ["Add"]
    assert not np.shares_memory(*session(model, native=False).run(None, feeds))


@pytest.mark.parametrize(
    "pair",
    [
        (X / 0.0, X / -0.0),
        (X + np.float32(2), X + np.full((1, 1, 1), 2, np.float32)),
        (X - 2.0, 2.0 - X),
        (Term("LeakyRelu", X, alpha=0.0), Term("LeakyRelu", X, alpha=-0.0)),
        (Term("Softmax", X, axis=0), Term("Softmax", X, axis=1)),
        (Term("MeanVarianceNormalization", X, axes=[0]), Term("MeanVarianceNormalization", X, axes=[0, 1])),
    ],
)
def test_different_computations_stay_apart(pair):
    assert_kept(*pair)
