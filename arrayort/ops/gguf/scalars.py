"""Block formats with one code for each element. `d` is a block's scale, and `m` its offset or the offsets' scale."""

import ml_dtypes
import numpy as np

from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.array.protocol import Array
from arrayort.ops.gguf.blocks import bit_fields, block_format, scaled

_NON_LINEAR_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
# Twice each float4e2m1, which is a whole number. The scales are halved to match.
_DOUBLED_FLOAT4 = (np.arange(16, dtype=UINT8).view(ml_dtypes.float4_e2m1fn).astype(FLOAT32) * 2).astype(np.int8)


@block_format("q1_0", 128, "1:f2 16:u1")
def q1_0(d: Array, codes: Array) -> Array:
    return scaled(d, 2 * bit_fields(codes, 1) - 1)


@block_format("q2_0", 64, "1:f2 16:u1")
def q2_0(d: Array, codes: Array) -> Array:
    return scaled(d, bit_fields(codes, 2) - 1)


@block_format("q4_0", 32, "1:f2 16:u1")
def q4_0(d: Array, codes: Array) -> Array:
    return scaled(d, bit_fields(codes, 4, run=16) - 8)


@block_format("q4_1", 32, "1:f2 1:f2 16:u1")
def q4_1(d: Array, m: Array, codes: Array) -> Array:
    return scaled(d, bit_fields(codes, 4, run=16)) + m


@block_format("q5_0", 32, "1:f2 4:u1 16:u1")
def q5_0(d: Array, high: Array, low: Array) -> Array:
    return scaled(d, 16 * bit_fields(high, 1) + bit_fields(low, 4, run=16) - 16)


@block_format("q5_1", 32, "1:f2 1:f2 4:u1 16:u1")
def q5_1(d: Array, m: Array, high: Array, low: Array) -> Array:
    return scaled(d, 16 * bit_fields(high, 1) + bit_fields(low, 4, run=16)) + m


block_format("q8_0", 32, "1:f2 32:i1")(scaled)


@block_format("q8_1", 32, "1:f2 1:f2 32:i1")
def q8_1(d: Array, sums: Array, codes: Array) -> Array:
    return scaled(d, codes)


@block_format("q8_k", 256, "1:f4 256:i1 16:i2")
def q8_k(d: Array, codes: Array, sums: Array) -> Array:
    return scaled(d, codes)


def _affine(scales: Array, codes: Array, offsets: Array) -> Array:
    return scaled(scales, codes).reshape(*offsets.shape, -1) - offsets[..., None]


@block_format("q2_k", 256, "16:u1 64:u1 1:f2 1:f2")
def q2_k(scales: Array, codes: Array, d: Array, m: Array) -> Array:
    return _affine(scaled(d, scales & 15), bit_fields(codes, 2, run=32), scaled(m, scales >> 4))


@block_format("q3_k", 256, "32:u1 64:u1 8:u1 4:u1 1:f2")
def q3_k(high: Array, low: Array, scales_low: Array, scales_high: Array, d: Array) -> Array:
    scales = 16 * bit_fields(scales_high, 2, run=4) + bit_fields(scales_low, 4, run=8) - 32
    return scaled(scaled(d, scales), 4 * bit_fields(high, 1, run=32) + bit_fields(low, 2, run=32) - 4)


def _with_six_bit_scales(d: Array, m: Array, scales: Array, offsets: Array, nibbles: Array, codes: Array) -> Array:
    """The first four scales and offsets fill six bits of their bytes. The last four use the spare bits and a nibble."""
    scales = np.hstack([scales & 63, (scales >> 6) * 16 + (nibbles & 15)])
    offsets = np.hstack([offsets & 63, (offsets >> 6) * 16 + (nibbles >> 4)])
    return _affine(scaled(d, scales), codes, scaled(m, offsets))


@block_format("q4_k", 256, "1:f2 1:f2 4:u1 4:u1 4:u1 128:u1")
def q4_k(d: Array, m: Array, scales: Array, offsets: Array, nibbles: Array, codes: Array) -> Array:
    return _with_six_bit_scales(d, m, scales, offsets, nibbles, bit_fields(codes, 4, run=32))


@block_format("q5_k", 256, "1:f2 1:f2 4:u1 4:u1 4:u1 32:u1 128:u1")
def q5_k(d: Array, m: Array, scales: Array, offsets: Array, nibbles: Array, high: Array, low: Array) -> Array:
    codes = 16 * bit_fields(high, 1, run=32) + bit_fields(low, 4, run=32)
    return _with_six_bit_scales(d, m, scales, offsets, nibbles, codes)


@block_format("q6_k", 256, "128:u1 64:u1 16:i1 1:f2")
def q6_k(low: Array, high: Array, scales: Array, d: Array) -> Array:
    return scaled(scaled(d, scales), 16 * bit_fields(high, 2, run=32) + bit_fields(low, 4, run=64) - 32)


@block_format("iq4_nl", 32, "1:f2 16:u1")
def iq4_nl(d: Array, codes: Array) -> Array:
    return scaled(d, _NON_LINEAR_LEVELS[bit_fields(codes, 4, run=16)])


@block_format("iq4_xs", 256, "1:f2 2:u1 4:u1 128:u1")
def iq4_xs(d: Array, scales_high: Array, scales_low: Array, codes: Array) -> Array:
    return iq4_nl(scaled(d, 16 * bit_fields(scales_high, 2) + bit_fields(scales_low, 4) - 32), codes)


def _trits(run: Array, count: int) -> Array:
    """A byte is a fraction of 256, whose first `count` ternary places are codes."""
    shifted = run[:, None] * 3 ** np.arange(count, dtype=UINT8)[:, None]  # Wraps, which drops the places before.
    return (shifted.astype(np.int16) * 3 >> 8).reshape(len(run), -1)


@block_format("tq1_0", 256, "32:u1 16:u1 4:u1 1:f2")
def tq1_0(first: Array, second: Array, third: Array, d: Array) -> Array:
    return scaled(d, np.hstack([_trits(first, 5), _trits(second, 5), _trits(third, 4)]) - 1)


@block_format("tq2_0", 256, "64:u1 1:f2")
def tq2_0(codes: Array, d: Array) -> Array:
    return scaled(d, bit_fields(codes, 2, run=32) - 1)


@block_format("mxfp4", 32, "1:u1 16:u1")
def mxfp4(exponent: Array, codes: Array) -> Array:
    return scaled(np.exp2(exponent - 128.0), _DOUBLED_FLOAT4[bit_fields(codes, 4, run=16)])


@block_format("nvfp4", 64, "4:u1 32:u1")
def nvfp4(scales: Array, codes: Array) -> Array:
    """A scale is a float8e4m3 without a sign or a NaN: code 127 stands for 0, and code 255 for 480."""
    magnitudes = (scales & 127).view(ml_dtypes.float8_e4m3fn).astype(FLOAT32)
    halved = np.select([scales == 127, scales == 255], [0, 480], magnitudes) / 2
    return scaled(halved, _DOUBLED_FLOAT4[bit_fields(codes, 4, run=8)])
