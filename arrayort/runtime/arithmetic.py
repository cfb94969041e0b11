"""How many floating-point or integer operations a node does, for profiles. Only products are counted."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

from arrayort.ops.checks import Shape

# From attributes, input shapes and the first output's shape to multiply-adds.
Count: TypeAlias = Callable[[Mapping[str, Any], Sequence[Any], Shape], int]


def _matmul(attributes: Mapping[str, Any], inputs: Sequence[Shape], y: Shape) -> int:
    return prod(y) * inputs[0][-2 if attributes.get("transA") and len(inputs[0]) > 1 else -1]


def _recurrence(attributes: Mapping[str, Any], inputs: Sequence[Shape], y: Shape) -> int:
    return prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))


def _attention(attributes: Mapping[str, Any], inputs: Sequence[Shape], y: Shape) -> int:
    depth, keys = inputs[1][-2:]
    return prod(y[:-1]) * keys * (depth + y[-1])


_COUNTS: dict[str, Count] = {
    **dict.fromkeys(("MatMul", "Gemm", "MatMulInteger", "QLinearMatMul", "MatMulNBits"), _matmul),
    **dict.fromkeys(("Conv", "ConvInteger", "FusedConv"), lambda _, inputs, y: prod(y) * prod(inputs[1][1:])),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrence),
    "QLinearConv": lambda _, inputs, y: prod(y) * prod(inputs[3][1:]),
    "ConvTranspose": lambda _, inputs, y: prod(inputs[0]) * prod(inputs[1][1:]),
    "DotProductAttention": _attention,
}


def _uncounted(inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
    return 0


def operation_counter(op_type: str, attributes: Mapping[str, Any]) -> Callable[[Sequence[Any], Sequence[Any]], int]:
    """A function of the shapes of a node's inputs and outputs."""
    if (count := _COUNTS.get(op_type)) is None:
        return _uncounted
    return lambda inputs, outputs: 2 * count(attributes, inputs, outputs[0]) if inputs and outputs else 0
