"""The array protocol: all that a built-in definition may ask of `xp`, and of the arrays that `xp` makes.

It is a small part of NumPy, plus named members where libraries differ. The manual's list is made from these classes by
scripts/list_protocol.py. Long sums of floats go through `arrayort.array.sums`.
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


class ArrayMembers(Protocol):
    """What a definition may ask of an array. Definitions are annotated with NumPy's type, for its better stubs."""

    shape: tuple[int, ...]
    dtype: DType
    ndim: int
    size: int
    T: Array
    real: Array
    imag: Array

    def all(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> Array: ...
    def any(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> Array: ...
    def argmax(self, axis: int, *, keepdims: bool = False) -> Array: ...
    def argmin(self, axis: int, *, keepdims: bool = False) -> Array: ...
    def astype(self, dtype: Any, *, copy: bool = True) -> Array: ...
    def clip(self, min: Any = None, max: Any = None) -> Array: ...
    def copy(self) -> Array: ...
    def cumprod(self, axis: int | None = None, dtype: Any = None) -> Array: ...
    def cumsum(self, axis: int | None = None, dtype: Any = None) -> Array: ...
    def max(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> Array: ...
    def min(self, axis: int | Axes | None = None, *, keepdims: bool = False) -> Array: ...
    def nonzero(self) -> tuple[Array, ...]: ...
    def prod(self, axis: int | Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> Array: ...
    def ravel(self) -> Array: ...
    def repeat(self, repeats: int, axis: int | None = None) -> Array: ...
    def reshape(self, *shape: Any) -> Array: ...
    def sum(self, axis: int | Axes | None = None, dtype: Any = None, *, keepdims: bool = False) -> Array: ...
    def swapaxes(self, first: int, second: int) -> Array: ...
    def take(self, indices: Array, axis: int | None = None) -> Array: ...
    def tolist(self) -> Any: ...
    def transpose(self, *axes: Any) -> Array: ...
    def view(self, dtype: Any) -> Array: ...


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

    # Submodules, as in NumPy.
    fft: Fourier
    linalg: LinearAlgebra

    # Creation and movement, as in NumPy.
    def arange(self, start: float, stop: float | None = None, step: float = 1, dtype: Any = None) -> Array: ...
    def argsort(self, x: Array, axis: int = -1, kind: str = "stable") -> Array: ...
    def asarray(self, x: Any, dtype: Any = None) -> Array: ...
    def broadcast_to(self, x: Array, shape: Sequence[int]) -> Array: ...
    def concatenate(self, arrays: Sequence[Any], axis: int = 0) -> Array: ...
    def einsum(self, equation: str, *operands: Array, optimize: bool = True) -> Array: ...
    def empty(self, shape: int | Sequence[int], dtype: Any) -> Array: ...
    def flip(self, x: Array, axis: int | Axes) -> Array: ...
    def full(self, shape: int | Sequence[int], fill_value: Any, dtype: Any) -> Array: ...
    def searchsorted(self, table: Array, values: Array) -> Array: ...
    def stack(self, arrays: Sequence[Array], axis: int = 0) -> Array: ...
    def take_along_axis(self, x: Array, indices: Array, axis: int) -> Array: ...
    def where(self, condition: Array, a: Any, b: Any) -> Array: ...
    def zeros(self, shape: int | Sequence[int], dtype: Any) -> Array: ...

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


# The protocol's functions and submodules, by name.
MODULE_MEMBERS = tuple(name for name in (*ArrayModule.__annotations__, *vars(ArrayModule)) if not name.startswith("_"))
