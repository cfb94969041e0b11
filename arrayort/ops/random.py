"""Random values. Each run draws new ones. With a seed, every session draws the same series."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, repeat
from typing import Any, TypeAlias

from onnx import TensorProto

from arrayort.array.dtypes import BOOL, FLOAT32, FLOAT64, accumulator, from_onnx
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.errors import InvalidArgument
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.random import checked_dropout_ratio
from arrayort.ops.precision import widen
from arrayort.ops.registry import Kind, op
from arrayort.ops.traits import Trait

Seeds: TypeAlias = Iterator[int | None]

# Between the seeds of a node's runs. It is large, so that nodes with nearby seeds never share a draw.
_SEED_STEP = 2**32 + 1


# For the nodes that have no seed, in the order in which they are loaded.
_implied_seeds: Iterator[float | None] = repeat(None)


def set_seed(seed: int) -> None:
    """Makes the random nodes of the sessions that are created next draw the same values as after an earlier call."""
    global _implied_seeds
    _implied_seeds = count(hash((operator.index(seed),)))


def _with_seeds(*, seed: float | None = None, **attributes: Any) -> dict[str, Any]:
    """Replaces the attribute `seed` with `seeds`, which has one for each run of the node."""
    seed = next(_implied_seeds) if seed is None else seed
    # A seed may be a fraction or negative. Python's hash of a number is the same in every process.
    return attributes | {"seeds": repeat(None) if seed is None else count(hash(seed) % 2**63, _SEED_STEP)}


_random_op = partial(op, kind=Kind.RANDOM, prepare=_with_seeds)


def _dtype_like(x: Array, attribute: int) -> DType:
    return from_onnx(attribute) if attribute else x.dtype


def _normal(xp: ArrayModule, shape: Sequence[int], dtype: DType, mean: float, scale: float, seeds: Seeds) -> Array:
    standard = xp.random_normal(shape, accumulator(dtype), next(seeds))
    return (standard * scale + mean).astype(dtype, copy=False)


def _uniform(xp: ArrayModule, shape: Sequence[int], dtype: DType, low: float, high: float, seeds: Seeds) -> Array:
    unit = xp.random_uniform(shape, accumulator(dtype), next(seeds))
    return (unit * (high - low) + low).astype(dtype, copy=False)


@_random_op("RandomNormal", since=1)
def random_normal(
    xp: ArrayModule,
    *,
    shape: Sequence[int],
    dtype: int = TensorProto.FLOAT,
    mean: float = 0.0,
    scale: float = 1.0,
    seeds: Seeds,
) -> Array:
    return _normal(xp, shape, from_onnx(dtype), mean, scale, seeds)


@_random_op("RandomNormalLike", since=1)
def random_normal_like(
    xp: ArrayModule, x: Array, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seeds: Seeds
) -> Array:
    return _normal(xp, x.shape, _dtype_like(x, dtype), mean, scale, seeds)


@_random_op("RandomUniform", since=1)
def random_uniform(
    xp: ArrayModule,
    *,
    shape: Sequence[int],
    dtype: int = TensorProto.FLOAT,
    low: float = 0.0,
    high: float = 1.0,
    seeds: Seeds,
) -> Array:
    return _uniform(xp, shape, from_onnx(dtype), low, high, seeds)


@_random_op("RandomUniformLike", since=1)
def random_uniform_like(
    xp: ArrayModule, x: Array, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seeds: Seeds
) -> Array:
    return _uniform(xp, x.shape, _dtype_like(x, dtype), low, high, seeds)


@_random_op("Bernoulli", since=15)
def bernoulli(xp: ArrayModule, x: Array, *, dtype: int = 0, seeds: Seeds) -> Array:
    chances = widen(x)
    return (xp.random_uniform(x.shape, chances.dtype, next(seeds)) < chances).astype(_dtype_like(x, dtype))


@_random_op("Multinomial", since=7, traits=Trait.USES_FLOAT64)
def multinomial(
    xp: ArrayModule, x: Array, *, dtype: int = TensorProto.INT32, sample_size: int = 1, seeds: Seeds
) -> Array:
    """`x` holds unnormalised log-probabilities [batch, classes]."""
    if x.ndim != 2 or x.shape[1] < 1 or sample_size < 1:
        raise InvalidArgument(f"cannot draw {sample_size} samples from scores of shape {list(x.shape)}")
    logs = x.astype(FLOAT64)  # A running total in float32 would swallow the rare classes of a large vocabulary.
    totals = xp.exp(logs - logs.max(1, keepdims=True)).cumsum(1)
    targets = xp.random_uniform((len(x), sample_size), FLOAT64, next(seeds)) * totals[:, -1:]
    # Every draw bisects its row at once, to count the totals that do not exceed it.
    drawn = xp.zeros(targets.shape, from_onnx(dtype))
    for bit in reversed(range(x.shape[1].bit_length())):
        further = xp.minimum(drawn + 2**bit, x.shape[1] - 1)
        drawn = xp.where(xp.take_along_axis(totals, further - 1, 1) <= targets, further, drawn)
    return drawn


def _nothing_dropped(xp: ArrayModule, x: Array, mask_dtype: DType, output_count: int) -> tuple[Array, ...]:
    return (x,) if output_count == 1 else (x, xp.full(x.shape, 1, mask_dtype))


@_random_op("Dropout", since=12, host=("ratio", "training_mode"))
def dropout(
    xp: ArrayModule,
    x: Array,
    ratio: float | None = None,
    training_mode: bool | None = None,
    *,
    seeds: Seeds,
    output_count: int = 1,
) -> tuple[Array, ...]:
    if not scalar("training_mode", training_mode):
        return _nothing_dropped(xp, x, BOOL, output_count)
    ratio = checked_dropout_ratio(0.5 if ratio is None else ratio)
    kept = _uniform(xp, x.shape, FLOAT32, 0.0, 1.0, seeds) >= ratio
    return ((widen(x) * kept / (1 - ratio)).astype(x.dtype, copy=False), kept)[:output_count]


@op("Dropout", since=10)
def dropout_for_inference(xp: ArrayModule, x: Array, *, ratio: float = 0.5, output_count: int = 1) -> tuple[Array, ...]:
    return _nothing_dropped(xp, x, BOOL, output_count)


@op("Dropout", since=7)
def dropout_with_typed_mask(
    xp: ArrayModule, x: Array, *, ratio: float = 0.5, output_count: int = 1
) -> tuple[Array, ...]:
    return _nothing_dropped(xp, x, x.dtype, output_count)
