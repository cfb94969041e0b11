"""The operator that the optimiser makes of the nodes which quantise each row with a range of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.quantization import quantized
from arrayort.ops.registry import FUSED_DOMAIN, Type, op

STEP_OF_RANGE = 1 / 255
LEAST_STEP = 1e-30  # Its reciprocal is finite, so a row of equal values becomes zeros.


def _infer(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Type]:
    shape = inputs[0].shape
    per_row = Type(FLOAT32, shape and (*shape[:-1], 1))
    return [Type(UINT8, shape and (*shape[:-1], inputs[1].shape[0])), per_row, per_row]


@op("QuantizeRows", since=1, domain=FUSED_DOMAIN, infer=_infer)
def quantize_rows(xp: ArrayModule, x: Array, centres: Array, factors: Array) -> tuple[Array, Array, Array]:
    """Bytes, and each row's step and lowest value: `(x - centres) * factors` is about `bytes * step + lowest`."""
    return quantized_rows(xp, xp.broadcast_to(x, broadcast_shapes(x.shape, centres.shape)), centres, factors)


@overridable
def quantized_rows(xp: ArrayModule, x: Array, centres: Array, factors: Array) -> tuple[Array, Array, Array]:
    """`centres` and `factors` are vectors as long as a row, which is not empty."""
    balanced = (x - centres) * factors
    lowest, highest = balanced.min(-1, keepdims=True), balanced.max(-1, keepdims=True)
    step = xp.maximum((highest - lowest) * STEP_OF_RANGE, LEAST_STEP)
    return quantized(xp, (balanced - lowest) * (1.0 / step), 0.0, UINT8), step, lowest
