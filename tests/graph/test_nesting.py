"""The limits on bodies and functions."""

import inspect
import sys

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import arrayort
from arrayort import errors, limits
from arrayort.graph import inference
from arrayort.graph.load import load_model
from tests.declared import FLOAT, INT64, model, tensor
from tests.support import assert_same, floats, node, session

X = {"x": floats(3, 2)}
OPSETS = {"": 20, "local": 1}


def nested_loops(depth, innermost=None):
    """y = -x, from within `depth` loops. Each also carries a value whose shape changes, which inference must widen."""
    proto = model([], weights={"once": np.int64(1), "seed": floats(1)}, opsets=OPSETS)
    graph, new = proto.graph, "y"
    for level in range(depth):
        loop = graph.node.add(op_type="Loop", input=["once", "", "x", "seed"], output=[new, f"grown{level}"])
        graph = loop.attribute.add(name="body", type=AttributeProto.GRAPH).g
        i, go, old, part, new, joined = (f"{name}{level}" for name in ("i", "go", "old", "part", "new", "joined"))
        graph.input.extend([tensor(i, INT64, []), tensor(go, TensorProto.BOOL, [])])
        graph.input.extend(tensor(name, FLOAT, None) for name in (old, part))
        graph.output.extend(map(helper.make_empty_tensor_value_info, (go, new, joined)))
        graph.node.append(node("Concat", [part, part], [joined], axis=0))
    graph.node.append(innermost or node("Neg", ["x"], ["result"]))
    graph.node[-1].output[0] = new
    return proto


def call(level, source, result, **attributes):
    return node(f"F{level}", [source], [result], domain="local", **attributes)


def functions(depth, body):
    """F0 negates, and each other has the nodes `body(level below)`."""
    imports = [helper.make_opsetid(*entry) for entry in OPSETS.items()]
    bodies = [[node("Neg", ["a"], ["b"])], *map(body, range(depth - 1))]
    return [helper.make_function("local", f"F{i}", ["a"], ["b"], nodes, imports) for i, nodes in enumerate(bodies)]


def calling(depth, body=lambda below: [call(below, "a", "b")], **attributes):
    return model([call(depth - 1, "x", "y", **attributes)], opsets=OPSETS, functions=functions(depth, body))


def passing_on(proto, *names):
    """Gives the node each of these attributes, as the graph `g` that its function got."""
    proto.attribute.extend(AttributeProto(name=name, ref_attr_name="g", type=AttributeProto.GRAPH) for name in names)
    return proto


def with_frames_left(count, action):
    def descend(levels):
        return descend(levels - 1) if levels else action()

    return descend(sys.getrecursionlimit() - len(inspect.stack(0)) - count)


def test_the_deepest_model_runs_with_half_of_pythons_stack():
    proto = nested_loops(limits.BODY_DEPTH, call(limits.CALL_DEPTH - 1, "x", "result"))
    proto.functions.extend(calling(limits.CALL_DEPTH).functions)
    session(nested_loops(1)).run(None, X)  # Imports and compiles.
    assert_same(with_frames_left(500, lambda: session(proto.SerializeToString()).run(None, X)), [-X["x"]])


def test_too_little_stack_is_named():
    proto = nested_loops(limits.BODY_DEPTH)
    with pytest.raises(errors.Fail, match="Python's recursion limit"):
        with_frames_left(80, lambda: session(proto))


@pytest.mark.parametrize("depth", [limits.BODY_DEPTH + 1, 100])
def test_deeper_bodies_are_refused(depth):
    with pytest.raises(errors.InvalidGraph, match="nested deeper than the limit of 31"):
        arrayort.InferenceSession(nested_loops(depth))
    with pytest.raises(errors.InvalidProtobuf, match="nested deeper than the limit of 31"):
        arrayort.InferenceSession(nested_loops(depth).SerializeToString())


def test_bodies_count_through_functions():
    def within_a_branch(below):
        branch = helper.make_graph([call(below, "a", "r")], "branch", [], [tensor("r", FLOAT, None)])
        other = helper.make_graph([], "other", [], [tensor("a", FLOAT, None)])
        return [node("If", ["a"], ["b"], then_branch=branch, else_branch=other)]

    with pytest.raises(errors.InvalidGraph, match="nested deeper than the limit"):
        arrayort.InferenceSession(calling(limits.BODY_DEPTH + 2, within_a_branch))


@pytest.mark.parametrize("depth", [limits.CALL_DEPTH + 1, 2000])
def test_deeper_calls_are_refused(depth):
    with pytest.raises(errors.InvalidGraph, match="deeper than the limit of 100"):
        arrayort.InferenceSession(calling(depth))


def test_functions_that_double_at_each_level(memory_cap):
    def twice(below):
        return [call(below, "a", "t"), call(below, "t", "b")]

    assert_same(session(calling(8, twice)).run(None, X), [X["x"]])
    with pytest.raises(errors.InvalidGraph, match="expand to more than the limit of 2,000,000 nodes"):
        arrayort.InferenceSession(calling(60, twice))


def test_the_calls_of_a_function_share_its_weights(memory_cap):
    proto = calling(9, lambda below: [call(below, "a", "t"), call(below, "t", "b")])
    weight = node("Constant", [], ["w"], value=numpy_helper.from_array(np.ones((2 << 20, 1, 1), np.float32)))
    proto.functions[0].node[0].CopyFrom(node("Add", ["a", "w"], ["b"]))
    proto.functions[0].node.append(weight)
    assert len({add.inputs[1].constant.ctypes.data for add in load_model(proto).graph.nodes}) == 1


def test_a_graph_that_is_passed_on_and_doubled(memory_cap):
    def doubling(below):
        both = passing_on(node("If", ["a"], ["r"]), "then_branch", "else_branch")
        return [call(below, "a", "b", g=helper.make_graph([both], "both", [], [tensor("r", FLOAT, None)]))]

    leaf = helper.make_graph([node("Neg", ["x"], ["r"])], "leaf", [], [tensor("r", FLOAT, None)])
    with pytest.raises(errors.InvalidGraph, match="expand to more than the limit"):
        arrayort.InferenceSession(calling(28, doubling, g=leaf))


def test_a_default_graph_cannot_hold_itself():
    proto, both = calling(1), passing_on(node("If", ["a"], ["b"]), "then_branch", "else_branch")
    proto.functions[0].node[0].CopyFrom(both)
    default = helper.make_graph([both], "default", [], [tensor("b", FLOAT, None)])
    proto.functions[0].attribute_proto.append(helper.make_attribute("g", default))
    with pytest.raises(errors.InvalidGraph, match="If node"):
        arrayort.InferenceSession(proto)


def test_inference_does_not_double_with_each_nested_loop(monkeypatch):
    def inferences(depth):
        calls = []
        with monkeypatch.context() as patch:
            patch.setattr(inference, "_refine", lambda *given, real=inference._refine: calls.append(real(*given)))
            session(nested_loops(depth), native=False)
        return len(calls)

    assert inferences(12) < 8 * inferences(6)
