"""Graphs of about `count` nodes, in the shapes that tempt a pass to be quadratic. Each maps x of [2, 4] to floats."""

import numpy as np
from onnx import helper

from tests.declared import FLOAT, model, tensor
from tests.support import floats, node

SHAPES = {}
X = {"x": floats(2, 4)}


def shape(function):
    def built(count):
        nodes, weights, *outputs = function(count)
        return model(nodes, [tensor("x", FLOAT, ["n", 4])], *outputs or [nodes[-1].output], weights)

    SHAPES[function.__name__] = built


def linked(steps, first="x"):
    """Each step is an operator, its inputs after the previous result, and perhaps its attributes."""
    return [
        node(op_type, [f"v{i - 1}" if i else first, *others], [f"v{i}"], **dict(*attributes))
        for i, (op_type, others, *attributes) in enumerate(steps)
    ]


def spread(count, source="x"):
    nodes = [node("Add", [source, f"w{i}"], [f"v{i}"]) for i in range(count)]
    return nodes, {f"w{i}": np.full(4, i, np.float32) for i in range(count)}, [f"v{i}" for i in range(count)]


@shape
def chain(count):
    return linked([("Tanh", []), ("Add", ["x"])] * (count // 2)), {}


@shape
def unsorted_chain(count):
    nodes = linked([("Tanh", [])] * count)
    return nodes[::-1], {}, nodes[-1].output


@shape
def alternating_kernels(count):
    return linked([("Tanh", []), ("CumSum", ["axis"])] * (count // 2)), {"axis": np.int64(1)}


@shape
def fan_out(count):
    nodes, weights, names = spread(count, "shared")
    return [node("Tanh", ["x"], ["shared"]), *nodes, node("Concat", names, ["y"], axis=0)], weights


@shape
def many_outputs(count):
    return spread(count)


@shape
def shared_weight(count):
    return linked([("MatMul", ["w"]), ("Tanh", [])] * (count // 2)), {"w": floats(4, 4)}


@shape
def equal_nodes(count):
    names = [f"v{i}" for i in range(count)]
    return [*(node("Tanh", ["x"], [name]) for name in names), node("Sum", names, ["y"])], {}


@shape
def wide_split(count):
    parts, names = [f"p{i}" for i in range(count)], [f"v{i}" for i in range(count)]
    nodes = [node("Tile", ["x", "repeats"], ["tall"]), node("Split", ["tall"], parts, num_outputs=count)]
    nodes += [node("Identity", [part], [name]) for part, name in zip(parts, names, strict=True)]
    return [*nodes, node("Concat", names[count // 2 :], ["y"], axis=0)], {"repeats": np.int64([count, 1])}


@shape
def merging_views(count):
    steps = [("Reshape", ["flat"]), ("Reshape", ["cube"])] * (count // 4)
    steps += [("Transpose", [], {"perm": [1, 2, 0]})] * (count // 2)
    return linked(steps), {"flat": np.int64([-1]), "cube": np.int64([2, 2, 2])}


@shape
def folded_chain(count):
    nodes = linked([("Neg", [])] * count, first="w")
    return [*nodes, node("Add", ["x", *nodes[-1].output], ["y"])], {"w": floats(4)}


@shape
def convolutions(count):
    steps = [("Reshape", ["image"]), *[("Conv", ["w"]), ("Tanh", [])] * (count // 2)]
    return linked(steps), {"image": np.int64([1, 2, 2, 2]), "w": floats(2, 2, 1, 1)}


@shape
def decided_branches(count):
    """Each condition is known only once the If before it has been inlined and folded."""
    nodes = []
    for i in range(count // 3):
        result = helper.make_empty_tensor_value_info("r")
        branch = helper.make_graph([node("Not", [f"c{i}"], ["r"])], "branch", [], [result])
        nodes.append(node("If", [f"c{i}"], [f"c{i + 1}"], then_branch=branch, else_branch=branch))
    return [*nodes, node("Where", [*nodes[-1].output, "x", "x"], ["y"])], {"c0": True}
