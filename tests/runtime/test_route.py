"""A model that is one small native call skips the layers above it, once its feeds have kept their form."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from arrayort import RunOptions
from arrayort.api.engine import no_shortcut
from arrayort.errors import Fail, InvalidArgument
from tests.support import assert_same, build, floats, node, session

FEEDS = {"x": floats(2, 16), "at": np.int64([1, 0]), "unread": floats(1)}
NODES = [node("MatMul", ["x", "w"], ["p"]), node("Relu", ["p"], ["y"]), node("Gather", ["x", "at"], ["z"])]
MODEL = build(NODES, FEEDS, {"w": floats(16, 16)}, outputs=["y", "z"])


@pytest.fixture
def steady():
    native = session(MODEL)
    for _ in range(3):
        native.run(None, FEEDS)
    assert native._engine.shortcut(None, FEEDS) is not None
    return native


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"], ["y", "y"], ("y",), ["p"]])
@pytest.mark.parametrize("x", [floats(2, 16, seed=1), floats(3, 16), floats(16, 2).T, floats(2, 16).tolist()])
def test_any_request_gets_its_own_right_results(steady, names, x):
    feeds, results = FEEDS | {"x": x}, []
    for _ in range(4):
        results += steady.run(names, feeds)
    assert_same(results, session(MODEL, native=False).run(names, feeds) * 4)
    assert all(y.flags.carray for y in results)
    assert not any(np.shares_memory(y, other) for at, y in enumerate(results) for other in results[:at])


@pytest.mark.parametrize(
    ("feeds", "error"),
    [
        (FEEDS | {"at": np.int64([2, 0])}, InvalidArgument),
        (FEEDS | {"x": FEEDS["x"].view(np.int32)}, InvalidArgument),
        (FEEDS | {"unread": np.int32([1])}, InvalidArgument),
        (FEEDS | {"more": floats(1)}, InvalidArgument),
        ({"x": FEEDS["x"], "at": FEEDS["at"], "other": floats(1)}, ValueError),
    ],
)
def test_bad_feeds_are_still_refused(steady, feeds, error):
    with pytest.raises(error):
        steady.run(None, feeds)


def test_an_iterator_of_names_does_not_pass_for_an_empty_list(steady):
    steady.run(iter(["y"]), FEEDS)
    assert_same(steady.run([], FEEDS), session(MODEL, native=False).run(None, FEEDS))


def test_a_tuple_of_names_has_a_shortcut(steady):
    expected = steady.run(("z",), FEEDS)
    assert_same(steady._engine.shortcut(("z",), FEEDS), expected)


def test_options_and_closing_still_hold(steady):
    options = RunOptions()
    options.terminate = True
    with pytest.raises(Fail, match="terminate"):
        steady.run(None, FEEDS, options)
    steady.close()
    with pytest.raises(Fail, match="closed"):
        steady.run(None, FEEDS)


def test_an_if_has_a_shortcut_until_its_condition_changes():
    def branch(op_type):
        nodes = [node(op_type, ["x", "x"], [op_type])]
        return helper.make_graph(nodes, op_type, [], [helper.make_tensor_value_info(op_type, TensorProto.FLOAT, None)])

    nodes = [
        node("Equal", ["rate", "usual"], ["is_usual"]),
        node("If", ["is_usual"], ["chosen"], then_branch=branch("Add"), else_branch=branch("Mul")),
        node("Neg", ["chosen"], ["y"]),
    ]
    native = session(build(nodes, {"x": floats(5), "rate": np.array(16)}, {"usual": np.array(16)}))
    for seed, rate in enumerate([16] * 4 + [8, 8, 8, 16]):
        x = floats(5, seed=seed)
        assert_same(native.run(None, {"x": x, "rate": np.array(rate)}), [-(x + x if rate == 16 else x * x)])
        assert (native._engine.shortcut is not no_shortcut) == (seed in (1, 2, 3))
