from pathlib import Path

import numpy as np
from onnx import TensorProto

from tests.declared import FLOAT, STRING, model, tensor
from tests.support import floats, node

PLANTED = Path(__file__).with_name("planted.py")


def named(op_type, inputs, name, **attributes):
    """Its result has the same name."""
    return node(op_type, inputs, [name], name=name, **attributes)


def layers(count=4, width=8):
    """Layer i is the nodes product{i}, shift{i} and squash{i}."""
    nodes, weights, last = [], {}, "x"
    for i in range(count):
        nodes += [
            named("MatMul", [last, f"w{i}"], f"product{i}"),
            named("Sub", [f"product{i}", f"b{i}"], f"shift{i}"),
            named("Tanh", [f"shift{i}"], last := f"squash{i}"),
        ]
        weights |= {f"w{i}": floats(width, width, seed=i) / (width + 1) ** 0.5, f"b{i}": floats(width, seed=i)}
    return model(nodes, [tensor("x", FLOAT, ["batch", "length", width])], [last], weights)


def ill_conditioned():
    """The sine of a large number makes much of its argument's last place."""
    nodes = [
        named("Abs", ["x"], "size"),
        named("Add", ["size", "large"], "far"),
        named("Sin", ["far"], "wave"),
        named("Exp", ["wave"], "grown"),
        named("Neg", ["grown"], "y"),
    ]
    return model(nodes, weights={"large": np.float32(1e4)})


def of_every_kind():
    nodes = [
        named("Cast", ["x"], "narrow", to=TensorProto.BFLOAT16),
        named("ZipMap", ["x"], "maps", domain="ai.onnx.ml", classlabels_strings=["b", "a"]),
        named("SplitToSequence", ["x"], "rows"),
        named("ArgMax", ["x"], "best"),
        named("Identity", ["words"], "echo"),
    ]
    inputs = [tensor("x", FLOAT, ["n", 2]), tensor("words", STRING, ["n"])]
    return model(nodes, inputs, ["narrow", "maps", "rows", "best", "echo"], opsets={"": 20, "ai.onnx.ml": 3})
