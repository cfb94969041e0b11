"""Chains that hold every elementwise function of one operand."""

import numpy as np

from tests.support import node

UNARY = [
    ("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Celu", "Cos", "Cosh", "Elu"),
    ("Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish", "Neg", "Reciprocal"),
    ("Relu", "Round", "Selu", "Sigmoid", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh", "Clip"),
]


def selecting(op_types, dtype):
    """One chain, and so one compilation, in which row n of the result comes from the nth operator alone."""
    op_types = [op_type for op_type in op_types if op_type != "Celu" or dtype == np.float32]
    nodes = [node(op_types[0], ["x"], ["y0"])]
    for n, op_type in enumerate(op_types[1:], 1):
        nodes += [node(op_type, ["x"], [f"f{n}"]), node("Where", [f"is{n}", f"f{n}", f"y{n - 1}"], [f"y{n}"])]
    return nodes, {f"is{n}": np.arange(len(op_types))[:, None] == n for n in range(1, len(op_types))}
