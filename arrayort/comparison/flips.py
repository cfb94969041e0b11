"""Tells a fault from a quantiser's flipped step.

A value near the middle of two steps goes to either, as its last bit falls. The error is then a whole step, which is far
beyond any tolerance for rounding, though neither provider is wrong.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import copysign
from typing import Any

import ml_dtypes
import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from arrayort.array.protocol import Array
from arrayort.comparison.differences import is_inexact
from arrayort.comparison.pieces import Piece
from arrayort.errors import ERRORS

_NUDGE = 1e-5  # Relative. It is the least error that counts as a fault in float32.
_INT8_NUDGE = 2**-7
_PATTERNS = 3  # Of nudges, each tried both ways.
_MARGIN = 3  # The nudges flip other steps than the suspect did, whose effects are only of a like size.
_INT8_ACTIVATIONS = 4  # The accuracy_level of MatMulNBits and QMoE.


def quantises(node: NodeProto, model: ModelProto) -> bool:
    """Whether it rounds floats to steps: itself, or within its bodies or its function."""
    if node.op_type.startswith(("DynamicQuantize", "QuantizeLinear")) or _may_quantise(node):
        return True
    called = (f for f in model.functions if (f.domain, f.name) == (node.domain, node.op_type))
    bodies = [*(each.g.node for each in node.attribute), *(function.node for function in called)]
    return any(quantises(inner, model) for body in bodies for inner in body)


def _may_quantise(node: NodeProto) -> bool:
    """Whether each provider chooses for itself if and how it rounds the activations to int8."""
    return any(each.name == "accuracy_level" and each.i == _INT8_ACTIVATIONS for each in node.attribute)


def is_flip(actual: Any, expected: Any, piece: Piece, reference: Callable[[Piece], Any]) -> bool:
    """Whether the reference's own result moves as far as `actual` is off, when the last bits of its inputs change."""
    if (largest_and_typical := _errors(actual, expected)) is None:
        return False
    reached = np.zeros(2)
    for nudged in _nudged(piece):
        with suppress(*ERRORS):  # A nudged float may have been a size.
            if (errors := _errors(reference(nudged), expected)) is not None:
                reached = np.maximum(reached, errors)
        if (largest_and_typical <= _MARGIN * reached).all():
            return True
    return False


def _errors(actual: Any, expected: Any) -> Array | None:
    """The largest and the root mean square, if they are finite."""
    if not all(isinstance(x, np.ndarray) and x.size and x.dtype.kind != "O" for x in (actual, expected)):
        return None
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return None
    with np.errstate(all="ignore"):
        errors = np.where(actual == expected, 0, np.abs(actual.astype(np.float64) - expected.astype(np.float64)))
        found = np.array([errors.max(), np.sqrt(np.mean(errors**2))])
    return found if np.isfinite(found).all() else None


def _nudged(piece: Piece) -> Iterator[Piece]:
    """A piece that is fed only whole numbers, such as tokens, has its small weights nudged instead."""
    model, feeds = piece
    floats = {name: x for name, x in feeds.items() if isinstance(x, np.ndarray) and x.size and is_inexact(x.dtype)}
    small = [t for t in model.graph.initializer if t.data_type == TensorProto.FLOAT and t.dims and not t.external_data]
    weights = {} if floats else {tensor.name: numpy_helper.to_array(tensor) for tensor in small}
    size = _INT8_NUDGE if any(map(_may_quantise, model.graph.node)) else _NUDGE
    for seed in range(_PATTERNS):
        for direction in (1, -1):
            for tensor, weight in zip(small, _moved(weights, seed, direction * size).values(), strict=False):
                tensor.CopyFrom(numpy_helper.from_array(weight, tensor.name))
            yield model, feeds | _moved(floats, seed, direction * size)


def _moved(arrays: Mapping[str, Array], seed: int, nudge: float) -> dict[str, Array]:
    rng, moved = np.random.default_rng(seed), {}
    for name, array in arrays.items():
        last_place = float(ml_dtypes.finfo(array.dtype).eps)  # type: ignore[no-untyped-call]
        size = copysign(max(abs(nudge), last_place), nudge)
        with np.errstate(over="ignore"):
            moved[name] = np.asarray(array * (1 + size * rng.uniform(-1, 1, array.shape)), array.dtype)
    return moved
