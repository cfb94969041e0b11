"""What became of each node of a model."""

import json

import onnx
import pytest

from arrayort.ops import registry
from bench.models import MINILM
from tests.eps.lab import CPU, Lab, by_name, open_session, taking
from tests.ops.flow_models import parsed
from tests.support import build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

MODEL = parsed("""(float[N, 4] x) => (y, z) <bool yes = {1}, int64[1] flat = {-1}, int64[2] pairs = {-1, 2}> {
    [two] two = Constant<value_float = 2.0>()
    [four] four = Mul(two, two)
    [same] same = Identity(x)
    [first] first = Abs(same)
    [again] again = Abs(x)
    [dead] dead = Cos(x)
    [line] s = Reshape(first, flat)
    [rows] l = Reshape(s, pairs)
    [call] c = local.scaled(l, four)
    [choice] y = If<then_branch = t () => (r) { [taken] r = Neg(c) },
                    else_branch = e () => (r) { [other] r = Sin(c) }>(yes)
    [loop] z = Loop<body = b (int64 i, bool go, float[N, 4] v) => (go, w) { [inner] w = Add(v, again) }>(, , x)
}
<domain: "local", opset_import: ["": 21]> scaled (a, b) => (c) { [product] c = Mul(a, b) }""")


def test_each_node_has_its_fate_and_the_rule_that_decided_it():
    explained = session(MODEL, native=False).explain().to_dict()["nodes"]
    assert [(e["name"], e["fate"], e["into"], e["rules"], e["runs_as"]) for e in explained] == [
        ("two", "folded", "two", ["ConstantToInitializer"], None),
        ("four", "folded", "four", ["ConstantFolding"], None),
        ("same", "removed", "x", ["identity"], None),
        ("first", "kept", None, [], "Abs"),
        ("again", "merged", "first", ["CommonSubexpressionElimination"], "Abs"),
        ("dead", "unused", None, ["DeadCodeElimination"], None),
        ("line", "fused", "rows", ["reshape_of_reshape"], "Reshape"),
        ("rows", "fused", "rows", ["reshape_of_reshape"], "Reshape"),
        ("call", "inlined", "scaled", ["FunctionInlining"], None),
        ("call/product", "kept", None, [], "Mul"),
        ("choice", "inlined", "then_branch", ["ConstantFolding"], None),
        ("taken", "kept", None, [], "Neg"),
        ("other", "unused", None, ["ConstantFolding"], None),
        ("loop", "kept", None, [], "Loop"),
        ("inner", "kept", None, [], "Add"),
    ]
    owners = {e["name"]: explained[e["within"]]["name"] for e in explained if e["within"] is not None}
    assert owners == {"call/product": "call", "taken": "choice", "other": "choice", "inner": "loop"}


def test_the_json_has_the_documented_fields():
    explanation = open_session(MODEL, Lab(taking("Abs")), optimize=True).explain()
    document = json.loads(explanation.to_json())
    assert document == explanation.to_dict()
    assert (document["version"], document["providers"], document["added"]) == (1, ["Lab", CPU], [])
    assert document["nodes"][6] == {
        "name": "line",
        "domain": "",
        "op_type": "Reshape",
        "outputs": ["s"],
        "within": None,
        "fate": "fused",
        "into": "rows",
        "rules": ["reshape_of_reshape"],
        "runs_as": "Reshape",
        "other_operations": [],
        "provider": CPU,
        "device": "cpu:0",
        "kernel": "numpy",
        "layout": "NCHW",
        "step": 1,
        "kernel_note": None,
        "declined": {"Lab": "it was not claimed"},
    }
    assert document["nodes"][0].keys() == document["nodes"][6].keys()
    assert document["copies"][1] == {
        "value": "first",
        "source": "lab:0",
        "target": "cpu:0",
        "at_load": False,
        "before_step": 1,
    }


def test_the_table_says_the_same_in_words():
    with open_session(MODEL, Lab(taking("Abs")), optimize=True) as opened:
        pass
    rows = {
        line.split()[0]: " ".join(line.split()) for line in reversed(opened.explain().details().splitlines()) if line
    }
    assert rows["again"] == "again Abs 0 Lab lab:0 lab merged into Abs 'first' by CommonSubexpressionElimination"
    assert rows["rows"].endswith("fused into Reshape 'rows' by reshape_of_reshape; Lab declined: it was not claimed")
    assert rows["15"].startswith("15 nodes: 5 kept, 2 fused, 1 merged, 2 folded, 2 inlined, 1 removed, 2 unused.")


def test_unnamed_and_equally_named_nodes_are_told_apart():
    nodes = [node("Abs", ["x"], ["a"], "Abs_1"), node("Abs", ["a"], ["b"]), node("Identity", ["b"], ["y"], "Abs_1")]
    explained = session(build(nodes, {"x": floats(2)}), native=False).explain().to_dict()["nodes"]
    assert [(e["outputs"], e["fate"], e["step"]) for e in explained] == [
        (["a"], "kept", 0),
        (["b"], "kept", 1),
        (["y"], "removed", None),
    ]


def test_a_function_is_listed_for_each_call_even_if_it_only_returns_its_input():
    model = parsed("""(float[2] x) => (y) { [one] a = local.f(x)  [two] b = local.f(a)  [three] y = local.g(b) }
        <domain: "local", opset_import: ["": 21]> f (p) => (q) { [sin] q = Sin(p) }
        <domain: "local", opset_import: ["": 21]> g (p) => (p) {}""")
    for optimize in (False, True):
        fates = {name: entry["fate"] for name, entry in by_name(open_session(model, optimize=optimize)).items()}
        assert fates == {"one": "inlined", "one/sin": "kept", "two": "inlined", "two/sin": "kept", "three": "inlined"}


def test_a_node_that_becomes_several_is_listed_once_with_all_its_operations():
    feeds = {"a": floats(2, 3, 4), "b": floats(2, 5, 4)}
    model = build([node("Einsum", ["a", "b"], ["y"], "einsum", equation="bik,bjk->jbi")], feeds)
    opened = open_session(model, Lab(taking("MatMul")), optimize=True)
    (entry,) = opened.explain().to_dict()["nodes"]
    assert (entry["fate"], entry["runs_as"], entry["provider"]) == ("rewritten", "MatMul", "Lab")
    assert {other["provider"] for other in entry["other_operations"]} == {CPU}
    assert [subgraph.ep_name for subgraph in opened.get_provider_graph_assignment_info()] == ["Lab"]
    assert f"partly on {CPU}" in opened.explain().details()


def test_the_nodes_of_a_schemas_function_are_not_the_models():
    del registry._DEFINITIONS["", "Softsign"]
    (entry,) = by_name(session(build([node("Softsign", ["x"], ["y"])], {"x": floats(2)}), native=False)).values()
    assert (entry["op_type"], entry["fate"], entry["rules"]) == ("Softsign", "rewritten", ["SchemaFunction"])


@pytest.mark.parametrize("optimize", [False, True])
def test_every_node_of_minilm_is_accounted_for(optimize):
    explained = session(MINILM(), optimize=optimize).explain().to_dict()["nodes"]
    assert [entry["name"] for entry in explained] == [each.name for each in onnx.load(MINILM()).graph.node]
    assert all(entry["kernel"] or entry["rules"] for entry in explained)
    softmaxes = {entry["runs_as"] for entry in explained if entry["op_type"] == "Softmax"}
    assert softmaxes == {"DotProductAttention" if optimize else "Softmax"}
