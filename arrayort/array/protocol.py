"""The array-module protocol: all that an operator may ask of `xp`.

It is the part of NumPy that CuPy also has, plus named members where the two differ. Arrays bring their own operators,
indexing and methods (`reshape`, `transpose`, `astype`, `sum`, `max` and the like). Long sums of floats go through
`arrayort.array.sums`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Axes: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Unary: TypeAlias = Callable[[Array], Array]
Binary: TypeAlias = Callable[[Array | float, Array | float], Array]
Function: TypeAlias = Callable[..., Array]


class Fourier(Protocol):
    fft: Function
    ifft: Function
    irfft: Function
    rfft: Function


class LinearAlgebra(Protocol):
    det: Unary


class Map(dict[Any, Any]):
    """A map that is fed. Its values are Python's own, which do not tell their element type."""

    def __init__(self, keys: Array, values: Array) -> None:
        super().__init__(zip(keys.tolist(), values.tolist(), strict=True))
        self.dtype = values.dtype


class FreshMaps(list[dict[Any, Any]]):
    """A sequence of maps that were made in this run, each a dict of its own. The caller can have them uncopied."""


class ArrayModule(Protocol):
    # Elementwise, as in NumPy.
    abs: Unary
    arccos: Unary
    arccosh: Unary
    arcsin: Unary
    arcsinh: Unary
    arctan: Unary
    arctanh: Unary
    ceil: Unary
    cos: Unary
    cosh: Unary
    exp: Unary
    expm1: Unary
    floor: Unary
    isnan: Unary
    log: Unary
    log1p: Unary
    rint: Unary
    sign: Unary
    sin: Unary
    sinh: Unary
    sqrt: Unary
    tan: Unary
    tanh: Unary
    fmax: Binary
    fmod: Binary
    logaddexp: Binary
    maximum: Binary
    minimum: Binary
    power: Binary
    remainder: Binary
    where: Function

    # Creation and movement, as in NumPy.
    arange: Function
    argsort: Function
    asarray: Function
    broadcast_to: Function
    concatenate: Function
    einsum: Function
    empty: Function
    flip: Function
    full: Function
    searchsorted: Function
    stack: Function
    take_along_axis: Function
    zeros: Function

    # Submodules, as in NumPy.
    fft: Fourier
    linalg: LinearAlgebra

    # Where the libraries differ.
    def erf(self, x: Array) -> Array:
        """Keeps the dtype."""

    def matmul(self, a: Array, b: Array) -> Array:
        """NumPy's shape rules. Narrow floats accumulate in float32, and integer products are exact."""

    def random_normal(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        """Standard normal float32 or float64 values, fresh unless seeded. Calls share no state."""

    def random_uniform(self, shape: Sequence[int], dtype: DType, seed: int | None) -> Array:
        """As `random_normal`, but uniform in [0, 1)."""

    def windows(self, x: Array, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Array:
        """A view [..., *positions, *kernel] of the windows that fit wholly in the last len(kernel) axes."""

    def check_indices(self, indices: Array, size: int) -> None:
        """Raises InvalidArgument unless all lie in [-size, size). Indexing alone may wrap them silently.

        A device may put off raising until the end of the run, here and in the next two checks.
        """

    def check_positions(self, name: str, positions: Array, count: int) -> None:
        """For indices that never count from the end: raises InvalidArgument unless all lie in [0, count)."""

    def check_divisor(self, divisor: Array) -> None:
        """Raises Fail if any of these integers is zero."""

    def scatter_reduce(self, target: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> None:
        """Folds every update into `target[index]` in place, repeated indices too, by "add", "mul", "max" or "min"."""

    def to_host(self, x: Array) -> Array:
        """The values as a NumPy array. On a device this synchronises."""
