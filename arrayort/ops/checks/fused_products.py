"""What ONNX Runtime's optimiser folds into a product: transposes before it, and an activation after it."""

from collections.abc import Sequence
from typing import NamedTuple

from arrayort.errors import Fail
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice

# For each, an opset in which its parameters are attributes, and their names in the order in which they are listed.
_ACTIVATIONS: dict[str, tuple[int, tuple[str, ...]]] = {
    "Clip": (6, ("min", "max")),
    "Elu": (6, ("alpha",)),
    "HardSigmoid": (6, ("alpha", "beta")),
    "HardSwish": (14, ()),
    "LeakyRelu": (6, ("alpha",)),
    "ParametricSoftplus": (6, ("alpha", "beta")),
    "Relu": (6, ()),
    "ScaledTanh": (6, ("alpha", "beta")),
    "Selu": (6, ("alpha", "gamma")),
    "Sigmoid": (6, ()),
    "Softplus": (6, ()),
    "Softsign": (6, ()),
    "Tanh": (6, ()),
    "ThresholdedRelu": (10, ("alpha",)),
}


class Activation(NamedTuple):
    """The standard operator that a fused activation stands for."""

    op_type: str
    opset: int
    attributes: dict[str, float]


def fused_activation(name: str | None, listed: Sequence[float] = (), **named: float | None) -> Activation | None:
    """FusedConv lists the parameters, and FusedGemm names them. Those that are absent keep their defaults."""
    if not name:
        return None
    check_choice("activation", name, _ACTIVATIONS)
    opset, names = _ACTIVATIONS[name]
    given = named | dict(zip(names, listed, strict=False))
    return Activation(name, opset, {key: value for key in names if (value := given.get(key)) is not None})


def operand_order(rank: int, transposed: bool, batch_transposed: bool) -> Shape:
    """The permutation that FusedMatMul applies to an operand. A vector is never transposed."""
    axes = list(range(rank))
    if batch_transposed:
        if rank < 3:
            raise Fail(f"transposing the batch needs an operand of rank 3 or more, not {rank}")
        axes = [*axes[1:-1], 0, axes[-1]]
    return (*axes[:-2], *reversed(axes[-2:])) if transposed else tuple(axes)
