import numpy as np
import pytest
from onnx import AttributeProto, helper

import arrayort
from arrayort import errors
from tests.declared import FLOAT, load, model, tensor
from tests.support import assert_matches_peer, assert_same, floats, node

pytestmark = pytest.mark.quick
X = {"x": floats(3, 2)}
OPSETS = {"": 20, "local": 1}


def function(name, inputs, outputs, nodes, opset=20, **fields):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, imports, **fields)


def call(name, inputs, outputs, **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def referring(proto, name, to):
    proto.attribute.add(name=name, ref_attr_name=to, type=AttributeProto.FLOAT)
    return proto


def calling(nodes, *functions, **fields):
    return model(nodes, opsets=OPSETS, functions=functions, **fields)


LEAKY_BODY = [referring(node("LeakyRelu", ["a"], ["b"]), "alpha", to="slope")]
LEAKY = function("Leaky", ["a"], ["b"], LEAKY_BODY, attributes=["slope"])


def test_each_call_has_its_own_names():
    body = [node("Constant", [], ["x"], value_float=2.0), node("Mul", ["a", "x"], ["y"]), node("Neg", ["y"], ["b"])]
    nodes = [call("F", ["x"], ["a"]), call("F", ["a"], ["b"]), node("Add", ["a", "b"], ["y"])]
    assert_matches_peer(calling(nodes, function("F", ["a"], ["b"], body)), X)


@pytest.mark.parametrize("given", [{}, {"rate": 0.5}])
def test_attribute_references_pass_through_nested_calls(given):
    body = [referring(call("Leaky", ["a"], ["b"]), "slope", to="rate")]
    outer = function("Outer", ["a"], ["b"], body, attributes=["rate"])
    assert_matches_peer(calling([call("Outer", ["x"], ["y"], **given)], outer, LEAKY), X)


@pytest.mark.parametrize(("given", "slope"), [({}, 0.25), ({"slope": 0.5}, 0.5)])
def test_attribute_defaults(given, slope):
    leaky = function("Leaky", ["a"], ["b"], LEAKY_BODY, attribute_protos=[helper.make_attribute("slope", 0.25)])
    results = load(arrayort, calling([call("Leaky", ["x"], ["y"], **given)], leaky)).run(None, X)
    assert_same(results, [np.maximum(X["x"], X["x"] * slope)])


@pytest.mark.parametrize("inputs", [["x"], ["x", "", "w"], ["x", "w"]])
def test_omitted_inputs(inputs):
    clip = function("F", ["a", "low", "high"], ["b"], [node("Clip", ["a", "low", "high"], ["b"])])
    assert_matches_peer(calling([call("F", inputs, ["y"])], clip, weights={"w": np.float32(0.1)}), X)


def test_an_omitted_output_may_still_be_used_inside():
    both = function("F", ["a"], ["b", "c"], [node("Abs", ["a"], ["b"]), node("Neg", ["b"], ["c"])])
    assert_same(load(arrayort, calling([call("F", ["x"], ["", "y"])], both)).run(None, X), [-abs(X["x"])])


def test_returning_an_input_and_one_value_twice():
    echo = function("F", ["a"], ["a", "b", "b"], [node("Neg", ["a"], ["b"])])
    proto = calling([call("F", ["x"], ["p", "q", "r"])], echo, outputs=["p", "q", "r"])
    assert_same(load(arrayort, proto).run(None, X), [X["x"], -X["x"], -X["x"]])


def test_overloads():
    overloads = [function("F", ["a"], ["b"], [node(op, ["a"], ["b"])], overload=op) for op in ("Abs", "Neg")]
    nodes = [call("F", ["x"], ["a"], overload="Abs"), call("F", ["a"], ["y"], overload="Neg")]
    assert_same(load(arrayort, calling(nodes, *overloads)).run(None, X), [-abs(X["x"])])


def test_a_function_keeps_its_own_opset():
    old = function("F", ["a"], ["b"], [node("Softmax", ["a"], ["b"], axis=0)], opset=11)
    [y] = load(arrayort, calling([call("F", ["x"], ["y"])], old)).run(None, X)
    assert_same([y], [np.exp(X["x"]) / np.exp(X["x"]).sum()])


def test_errors_name_the_call_and_the_node_inside():
    reshape = function("F", ["a", "s"], ["b"], [node("Reshape", ["a", "s"], ["b"], name="inner")])
    proto = calling(
        [node("F", ["x", "w"], ["y"], "outer", domain="local")],
        reshape,
        inputs=[tensor("x", FLOAT, None)],
        weights={"w": np.int64([5])},
    )
    with pytest.raises(errors.Fail, match="Reshape node 'outer/inner'"):
        load(arrayort, proto).run(None, X)


@pytest.mark.parametrize(
    ("inputs", "body", "message"),
    [
        (["x"], [call("G", ["a"], ["b"])], "recursive: F -> G -> F"),
        (["x", "x"], [node("Neg", ["a"], ["b"])], "has 2 inputs"),
        (["x"], [node("Neg", ["a"], ["c"])], "does not produce the output 'b'"),
    ],
)
def test_bad_functions(inputs, body, message):
    functions = function("F", ["a"], ["b"], body), function("G", ["a"], ["b"], [call("F", ["a"], ["b"])])
    with pytest.raises(errors.InvalidGraph, match=message):
        load(arrayort, calling([call("F", inputs, ["y"])], *functions))
