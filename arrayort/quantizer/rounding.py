"""Weights as integers."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from arrayort.array.dtypes import FLOAT32, INT8, UINT8
from arrayort.array.protocol import Array

_UINT4 = np.dtype(ml_dtypes.uint4)
_LEAST_SCALE = 1e-30
# Unsigned weights are exact in ONNX Runtime on every CPU. Signed ones can saturate there on x86 without VNNI.
MIDDLE = np.array(128, UINT8)


def by_channel(weights: Array, axis: int) -> tuple[Array, Array]:
    """int8, and a scale for each position along `axis`, shaped to broadcast."""
    others = tuple(at for at in range(weights.ndim) if at != axis)
    scales = np.maximum(np.abs(weights).max(others, keepdims=True) / 127, _LEAST_SCALE)
    return np.rint(weights / scales).astype(INT8), scales


def unsigned(codes: Array) -> Array:
    """int8 as uint8 with a zero point of MIDDLE."""
    return codes.view(UINT8) ^ MIDDLE


class Blocks(NamedTuple):
    """The inputs of a DequantizeLinear whose blocks lie along the first axis, and its result."""

    codes: Array
    scales: Array
    zero_points: Array | None
    widened: Array


def by_block(weights: Array, bits: int, size: int) -> Blocks:
    """8 bits lie evenly about 0. With only 4, a block gets a zero point, so that no code is wasted."""
    depth, columns = weights.shape
    blocks = np.pad(weights, ((0, -depth % size), (0, 0))).reshape(-1, size, columns)
    lowest, highest = np.minimum(blocks.min(1, keepdims=True), 0), np.maximum(blocks.max(1, keepdims=True), 0)
    scales = np.maximum(np.maximum(highest, -lowest) / 127 if bits == 8 else (highest - lowest) / 15, _LEAST_SCALE)
    zeros = np.zeros_like(scales) if bits == 8 else np.rint(-lowest / scales)
    codes = np.rint(blocks / scales) + zeros
    codes = codes if bits == 8 else np.clip(codes, 0, 15)
    widened = ((codes - zeros) * scales).reshape(-1, columns)[:depth].astype(FLOAT32, copy=False)
    stored = codes.reshape(-1, columns)[:depth].astype(INT8)
    if bits == 8:
        return Blocks(stored, scales[:, 0], None, widened)
    return Blocks(stored.astype(_UINT4), scales[:, 0], zeros[:, 0].astype(INT8).astype(_UINT4), widened)
