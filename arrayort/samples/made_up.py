"""Seeded inputs for a model whose user gives none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from arrayort.array.protocol import Array
from arrayort.errors import did_you_mean
from arrayort.graph.interface import Port, fits
from arrayort.graph.types import Container, ValueType, tensor_within
from arrayort.limits import check_size
from arrayort.ops.registry import Dimension, Type
from arrayort.samples import UsageError

# A free dimension's size by its name, or an input's whole shape by the input's.
Sizes: TypeAlias = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class Recipe:
    """By default sizes, lengths and whole numbers are 1, which is nearly always a valid length, mask and index."""

    batch: int = 1  # A free first size.
    length: int = 1  # Any other free size.
    signed: bool = False  # Whether floats are normal, or uniform in [0, 1).
    mixed: bool = False  # Whether tables of whole numbers hold zeros too.

    def feeds(self, ports: Sequence[Port], sizes: Sizes, seed: int) -> dict[str, Any]:
        check_sizes(sizes, ports)
        rng, named = np.random.default_rng(seed), self._named_sizes(ports, sizes)
        feeds = {}
        for port in ports:
            declared = tensor_within(port.type).shape or ()
            shape = _shapes(sizes).get(port.name, [self._size(size, at, named) for at, size in enumerate(declared)])
            feeds[port.name] = self._value(port.type, shape, rng)
        return feeds

    def _named_sizes(self, ports: Sequence[Port], sizes: Sizes) -> dict[Dimension, int]:
        """Dimensions of one name get one size, which a shape given for one input sets for all."""
        named: dict[Dimension, int] = {}
        for port in sorted(ports, key=lambda port: port.name not in _shapes(sizes)):
            given = _shapes(sizes).get(port.name)
            for at, size in enumerate(port.shape or ()):
                if isinstance(size, str):
                    named.setdefault(size, given[at] if given else self._size(None, at, {}))
        return named | dict(dimensions(sizes).items())

    def _size(self, declared: Dimension, axis: int, named: Mapping[Dimension, int]) -> int:
        return declared if isinstance(declared, int) else named.get(declared, self.length if axis else self.batch)

    def _value(self, value_type: ValueType, shape: Sequence[int], rng: np.random.Generator) -> Any:
        if not isinstance(value_type, Container):
            return self._tensor(np.dtype(value_type.dtype), shape, rng)
        element = self._value(value_type.element, shape, rng)
        if value_type.kind == "map":
            return {self._value(Type(value_type.key), (), rng).item(): element.item(0)}
        return [element] if value_type.kind == "seq" else element

    def _tensor(self, dtype: np.dtype[Any], shape: Sequence[int], rng: np.random.Generator) -> Array:
        check_size(shape, dtype.itemsize)
        if "float" in dtype.name:
            return (rng.standard_normal if self.signed else rng.random)(shape).astype(dtype)
        if dtype.hasobject or not self.mixed or len(shape) < 2:
            return np.full(shape, "1" if dtype.hasobject else 1, dtype)
        table = rng.integers(0, 256 if dtype == np.uint8 and len(shape) > 2 else 2, shape)  # Such bytes are pixels.
        table[..., :1] = 1  # No row of a mask is empty.
        return table.astype(dtype)


def telling_recipes() -> Iterator[Recipe]:
    """From the one that would show most faults to the one that most models accept."""
    for batch, length in ((2, 16), (1, 16), (1, 1)):
        yield Recipe(batch, length, signed=True, mixed=True)
        yield Recipe(batch, length)


def dimensions(sizes: Sizes) -> dict[str, int]:
    return {name: int(size) for name, size in sizes.items() if isinstance(size, Integral)}


def _shapes(sizes: Sizes) -> dict[str, Sequence[int]]:
    return {name: size for name, size in sizes.items() if isinstance(size, Sequence)}


def check_sizes(sizes: Sizes, ports: Sequence[Port]) -> None:
    inputs = {port.name: port for port in ports}
    free = list({size: None for port in ports for size in port.shape or () if isinstance(size, str)})
    for name in dimensions(sizes):
        if name not in free:
            raise UsageError(f"there is no free dimension {name!r}.{did_you_mean(name, free)} The model has {free}")
    for name, shape in _shapes(sizes).items():
        if name not in inputs:
            raise UsageError(f"there is no input {name!r}.{did_you_mean(name, inputs)} The model has {list(inputs)}")
        if not fits(tuple(shape), declared := inputs[name].shape):
            raise UsageError(f"input '{name}' is declared as {list(declared or ())}, so it cannot be {list(shape)}")
