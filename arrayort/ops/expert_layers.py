"""The linear layers of a mixture of experts, and how tokens are sent through the experts that they chose.

No shape here depends on the choices, so a prompt compiles as well as a single token, and a device never waits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import isqrt, lcm
from operator import add, or_
from typing import TypeAlias

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.operands import looked_up
from arrayort.ops.precision import widen

# Up to this many tokens for each expert on average, reading the weights again for each token beats grouping.
_MOST_UNGROUPED = 3
_TILE_STEP = 64  # A tile's height is a multiple of this, to fill the registers of a matrix product.
_MOST_GATHERED_WEIGHTS = 1 << 22  # At one time, unless that would take too many batches.
_MOST_BATCHES = 16  # More might not trace, and NumPy cannot take over once an override has replaced the weights.
_FLOAT4_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # Of E2M1, whose highest bit is the sign.

# From tiles of tokens [tiles, height, hidden] and each tile's expert, to results of the same shape.
Network: TypeAlias = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class ExpertLayer:
    """`products(xp, tiles, experts)` multiplies each tile by its expert's weights."""

    products: Callable[[ArrayModule, Array, Array], Array]
    bias: Array | None

    def __call__(self, xp: ArrayModule, tiles: Array, experts: Array) -> Array:
        y = self.products(xp, tiles, experts)
        return y if self.bias is None else y + widen(self.bias[experts])[:, None]


def _by_planes(xp: ArrayModule, tiles: Array, planes: list[Array]) -> Array:
    """`planes` has each tile's weights as n arrays of [tiles, outputs, blocks, columns].

    Plane i has every nth column from the ith on, so that values that share a byte need not be interleaved.
    """
    (count, height, _), step, (_, outputs, blocks, columns) = tiles.shape, len(planes), planes[0].shape
    parts = xp.stack([tiles[..., first::step] for first in range(step)]) if step > 1 else tiles[None]
    pairs = zip(planes, parts, strict=True)
    if height == 1:  # The compiler reads the weights where they lie.
        return summed(reduce(add, (w * x.reshape(count, 1, blocks, columns) for w, x in pairs)), (2, 3))[:, None]
    # The weights are on the left, because a product rearranges its right operand.
    products = (xp.matmul(w.reshape(count, outputs, blocks * columns), x.swapaxes(1, 2)) for w, x in pairs)
    return reduce(add, products).swapaxes(1, 2)


@overridable
def float_products(xp: ArrayModule, tiles: Array, experts: Array, weights: Array) -> Array:
    """`weights` is [experts, outputs, inputs]."""
    return _by_planes(xp, tiles, [widen(weights[:, :, None][experts])])


@overridable
def packed_products(
    xp: ArrayModule, tiles: Array, experts: Array, packed: Array, scales: Array, zero_points: Array | None, bits: int
) -> Array:
    """`packed` is [experts, outputs, blocks, bytes], with low bits first. Scales and zero points are per block."""
    word_bytes = lcm(bits, 8) // 8  # No value straddles two words.
    parts = (packed[..., at::word_bytes][experts].astype(INT32) for at in range(word_bytes))
    words = reduce(or_, (part << 8 * at if at else part for at, part in enumerate(parts)))
    zero = 2 ** (bits - 1) if zero_points is None else zero_points[experts].astype(INT32)[..., None]
    steps = (((words >> shift) & (2**bits - 1)) - zero for shift in range(0, 8 * word_bytes, bits))
    scale = widen(scales[experts])[..., None]
    return _by_planes(xp, tiles, [step.astype(scale.dtype) * scale for step in steps])


def float4_products(
    xp: ArrayModule, tiles: Array, experts: Array, packed: Array, scales: Array, factors: Array
) -> Array:
    """As `packed_products`, for floats of 4 bits. Each expert has one more factor."""
    values = [*_FLOAT4_SIZES, *(-size for size in _FLOAT4_SIZES)]
    codes, scale = packed[experts], scales[experts].astype(FLOAT32) * factors[experts][:, None, None]
    return _by_planes(xp, tiles, [looked_up(xp, values, half) * scale[..., None] for half in (codes & 15, codes >> 4)])


def through_experts(xp: ArrayModule, network: Network, x: Array, chosen: Array, experts: int, layer_size: int) -> Array:
    """From tokens [tokens, hidden] and their choices [tokens, k] to [tokens, k, hidden].

    `layer_size` is the number of weights in one expert's largest layer.
    """
    (tokens, k), hidden, choices = chosen.shape, x.shape[1], chosen.reshape(chosen.size)
    if chosen.size <= _MOST_UNGROUPED * experts:
        rows = xp.broadcast_to(x[:, None], (tokens, k, hidden)).reshape(chosen.size, 1, hidden)
        return _in_batches(xp, network, rows, choices, layer_size).reshape(tokens, k, hidden)
    # Low tiles gather weights more often, and high ones waste more rows on padding.
    height = _TILE_STEP * max(isqrt(chosen.size // experts // _TILE_STEP), 1)
    places, tile_experts = _tiled(xp, choices, experts, height)
    sources = xp.zeros((len(tile_experts) * height,), INT32)
    sources[places] = xp.arange(chosen.size, dtype=INT32) // k
    y = _in_batches(xp, network, x[sources.reshape(-1, height)], tile_experts, layer_size)
    return y.reshape(-1, hidden)[places.reshape(tokens, k)]


def _tiled(xp: ArrayModule, choices: Array, experts: int, height: int) -> tuple[Array, Array]:
    """Each choice's row among tiles that have one expert each, and each tile's expert. Any choices would fit."""
    is_chosen = (choices[:, None] == xp.arange(experts)).astype(INT32)
    running_counts = is_chosen.cumsum(0, INT32)
    tile_counts = (running_counts[-1] + (height - 1)) // height
    tile_ends = tile_counts.cumsum(0, INT32)
    places = (is_chosen * ((tile_ends - tile_counts) * height + running_counts - 1)).sum(1)
    tiles = xp.arange((len(choices) + experts * (height - 1)) // height, dtype=INT32)
    return places, xp.minimum((tiles[:, None] >= tile_ends).sum(1), experts - 1)


def _in_batches(xp: ArrayModule, network: Network, tiles: Array, experts: Array, layer_size: int) -> Array:
    step = max(_MOST_GATHERED_WEIGHTS // layer_size, -(-len(tiles) // _MOST_BATCHES), 1)
    return xp.concatenate(
        [network(tiles[at : at + step], experts[at : at + step]) for at in range(0, len(tiles), step)]
    )
