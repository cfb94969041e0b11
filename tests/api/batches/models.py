import numpy as np

from tests.declared import FLOAT, model, tensor
from tests.support import floats, node

WEIGHT = floats(4, 3)


def classifier(batch="n"):
    """Its outputs are `scores` and `label`."""
    nodes = [node("MatMul", ["x", "w"], ["scores"]), node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0)]
    return model(nodes, [tensor("x", FLOAT, [batch, 4])], ["scores", "label"], {"w": WEIGHT})


def unary(nodes, batch="n", **weights):
    return model(nodes, [tensor("x", FLOAT, [batch, 4])], weights={k: np.int64(w) for k, w in weights.items()})


def zip_map():
    nodes = [node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_int64s=[1, 2, 3, 4])]
    return model(nodes, [tensor("x", FLOAT, ["n", 4])], opsets={"": 20, "ai.onnx.ml": 3})


def scaled(factors=(4,)):
    return model([node("Mul", ["x", "k"], ["y"])], [tensor("x", FLOAT, ["n", 4]), tensor("k", FLOAT, factors)])


# With four rows of four to a batch, most of these have a first size that merely equals the batch's.
NOT_BY_ROW = {
    "scalar": lambda batch: unary([node("ReduceSum", ["x"], ["y"], keepdims=0)], batch),
    "column sums": lambda batch: unary([node("ReduceSum", ["x", "a"], ["y"], keepdims=0)], batch, a=[0]),
    "transposed": lambda batch: unary([node("Transpose", ["x"], ["y"])], batch),
    "pairs": lambda batch: unary([node("Gemm", ["x", "x"], ["y"], transB=1)], batch),
    "softmax of columns": lambda batch: unary([node("Softmax", ["x"], ["y"], axis=0)], batch),
    "running sum": lambda batch: unary([node("CumSum", ["x", "a"], ["y"])], batch, a=0),
}
