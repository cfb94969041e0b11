"""A fusion must not hide a node from a plugin that would take it."""

import numpy as np
import pytest

from tests.eps.lab import CPU, Lab, by_name, open_session, taking
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

FEEDS = {"x": floats(2, 4, 5, 5)}
NODES = [
    node("Conv", ["x", "w"], ["c"], "conv"),
    node("BatchNormalization", ["c", "s", "s", "s", "s"], ["b"], "norm"),
    node("MatMul", ["b", "x"], ["scores"], "scores"),
    node("Softmax", ["scores"], ["p"], "softmax"),
    node("MatMul", ["p", "x"], ["y"], "mix"),
]
MODEL = build(NODES, FEEDS, {"w": floats(4, 4, 1, 1), "s": np.abs(floats(4)) + 1})
ATTENTION = ("scores", "softmax", "mix")


def placed(opened):
    assert_same(opened.run(None, FEEDS), session(MODEL, native=False, optimize=False).run(None, FEEDS), atol=1e-4)
    return {name: (entry["provider"], entry["runs_as"]) for name, entry in by_name(opened).items()}


def test_a_part_that_a_plugin_takes_is_not_fused_but_the_rest_is():
    found = placed(open_session(MODEL, Lab(taking("Softmax")), optimize=True))
    assert [found[name] for name in ATTENTION] == [(CPU, "MatMul"), ("Lab", "Softmax"), (CPU, "MatMul")]
    assert found["norm"] == (CPU, "Conv")


def test_a_plugin_that_takes_the_fused_operator_gets_it():
    found = placed(
        open_session(MODEL, Lab(taking("BatchNormalization", "Softmax", "DotProductAttention")), optimize=True)
    )
    assert {found[name] for name in ATTENTION} == {("Lab", "DotProductAttention")}
    assert found["norm"] == ("Lab", "BatchNormalization")


@pytest.mark.parametrize(
    ("first", "second", "runs_as"),
    [("Softmax", "DotProductAttention", "Softmax"), ("DotProductAttention", "Softmax", "DotProductAttention")],
)
def test_the_earlier_plugin_decides(first, second, runs_as):
    labs = Lab(taking(first), name="First"), Lab(taking(second), name="Second")
    assert placed(open_session(MODEL, *labs, optimize=True))["softmax"] == ("First", runs_as)


def test_a_plugin_that_wants_none_of_the_parts_costs_no_fusion():
    assert placed(open_session(MODEL, Lab(taking("Sin")), optimize=True)) == placed(session(MODEL, native=False))


def test_a_plugin_with_the_models_own_operators_needs_no_cpu():
    lab = Lab(taking(*(each.op_type for each in NODES)))
    opened = open_session(MODEL, lab, optimize=True, config={"session.disable_cpu_ep_fallback": "1"})
    assert {provider for provider, _ in placed(opened).values()} == {"Lab"}
    assert_same(opened.run(["b"], FEEDS), session(MODEL, native=False).run(["b"], FEEDS), atol=1e-4)
