"""The inputs of cases. Declaring one costs nothing: its values are drawn when its case is built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Input:
    label: str
    draw: Callable[[Generator], Any]
    is_constant: bool = False  # Then it is a weight of the model, and otherwise a feed.


def brief(value: Any) -> str:
    """For a case's name."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(brief, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


def tensor(shape: Shape, dtype: DTypeLike, draw: Callable[[Generator], Any]) -> Input:
    """`draw` gives values of any dtype, in a shape that broadcasts to `shape`."""
    label = "string" if np.dtype(dtype) == object else np.dtype(dtype).name
    return Input(label + brief(shape), lambda rng: np.broadcast_to(draw(rng), shape).astype(dtype, order="C"))


def floats(*shape: int, dtype: DTypeLike = np.float32, scale: float = 1) -> Input:
    return tensor(shape, dtype, lambda rng: rng.standard_normal(shape, np.float32) * scale)


def between(low: float, high: float, *shape: int, dtype: DTypeLike = np.float32) -> Input:
    """Evenly spread. Integers stay below `high`."""
    if np.issubdtype(dtype, np.integer):
        return tensor(shape, dtype, lambda rng: rng.integers(int(low), int(high), shape))
    return tensor(shape, dtype, lambda rng: rng.uniform(low, high, shape))


def indices(count: int, *shape: int, dtype: DTypeLike = np.int64) -> Input:
    return between(0, count, *shape, dtype=dtype)


def octets(*shape: int) -> Input:
    return between(0, 256, *shape, dtype=np.uint8)


def flags(*shape: int, share: float = 0.5) -> Input:
    """`share` of them are true."""
    return tensor(shape, bool, lambda rng: rng.random(shape) < share)


def numbers(dtype: DTypeLike, *shape: int) -> Input:
    """Ordinary values of any numeric or boolean dtype."""
    match np.dtype(dtype).kind:
        case "f":
            return floats(*shape, dtype=dtype)
        case "b":
            return flags(*shape)
        case "u":
            return between(0, 256, *shape, dtype=dtype)
    return between(-128, 128, *shape, dtype=dtype)


def constant(source: Input) -> Input:
    return replace(source, is_constant=True)


def weights(*shape: int, dtype: DTypeLike = np.float32) -> Input:
    """Small enough for sums of products to keep the size of their inputs."""
    return constant(floats(*shape, dtype=dtype, scale=prod(shape[1:]) ** -0.5))


def int8_weights(*shape: int) -> Input:
    """Of 7 bits, since ONNX Runtime's sums saturate on larger ones where the CPU lacks VNNI."""
    return constant(between(-63, 64, *shape, dtype=np.int8))


def fed(value: Any) -> Input:
    """A small value as a feed, where a constant would let the runtime compute the result at load."""
    return Input(brief(value), lambda rng: np.array(value))


def as_input(value: Any) -> Input:
    """A plain number or list is a constant: float32 if it holds Python's floats."""
    if isinstance(value, Input):
        return value
    array = np.array(value)
    is_single = array.dtype == np.float64 and not isinstance(value, np.generic)
    return Input(brief(value), lambda rng: array.astype(np.float32) if is_single else array, is_constant=True)


def _vocabulary(size: int) -> np.ndarray:
    """Distinct made-up words of 3 to 10 letters."""
    rng = np.random.default_rng(0)
    spellings = rng.integers(ord("a"), ord("z") + 1, (2 * size, 10), np.uint8)
    distinct = dict.fromkeys(letters[: 3 + place % 8].tobytes().decode() for place, letters in enumerate(spellings))
    return np.array(list(distinct)[:size], object)


VOCABULARY = _vocabulary(5000)


def word_numbers(rng: Generator, shape: Shape) -> np.ndarray:
    """Positions in the vocabulary. As in real text, the nth word is about n times rarer than the first."""
    return ((len(VOCABULARY) + 1) ** rng.random(shape)).astype(np.int64) - 1


def words(*shape: int) -> Input:
    """Each is an object of its own, as if read from a file, so that no look-up succeeds by identity alone."""
    return tensor(shape, object, lambda rng: VOCABULARY[word_numbers(rng, shape)].astype(str))


def sentences(count: int) -> Input:
    """Of 10 to 29 words."""

    def draw(rng: Generator) -> np.ndarray:
        return np.array([" ".join(VOCABULARY[word_numbers(rng, (length,))]) for length in rng.integers(10, 30, count)])

    return tensor((count,), object, draw)
