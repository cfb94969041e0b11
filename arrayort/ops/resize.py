"""Resize and Upsample, one axis at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, nextafter
from operator import iadd
from typing import NamedTuple

from arrayort import errors
from arrayort.array.dtypes import FLOAT32, FLOAT64, FLOAT_TYPES, INT64, UINT64, is_integer, limits
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.array.sums import summed
from arrayort.limits import check_size
from arrayort.ops.cast import convert
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice, vector
from arrayort.ops.checks.resize import ResizedAxis, check_enlarging, resized_axes
from arrayort.ops.operands import along
from arrayort.ops.precision import combined_in_pairs
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


def _half_pixel(i: Array, r: ResizedAxis) -> Array:
    return (i + 0.5) / r.scale - 0.5


def _half_pixel_symmetric(i: Array, r: ResizedAxis) -> Array:
    return (r.old_size - r.new_size / r.scale) / 2 + _half_pixel(i, r)


def _align_corners(i: Array, r: ResizedAxis) -> Array:
    return i * (r.old_size - 1) / max(r.new_size - 1, 1)


def _crop(i: Array, r: ResizedAxis) -> Array:
    first = r.start if r.new_size > 1 else (r.start + r.end) / 2
    return first * (r.old_size - 1) + _align_corners(i * (r.end - r.start), r)


# Where in the input each output position `i` lies.
_COORDINATES: dict[str, Callable[[Array, ResizedAxis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda i, r: _half_pixel(i, r) if r.new_size > 1 else i,
    "align_corners": _align_corners,
    "asymmetric": lambda i, r: i / r.scale,
    "tf_half_pixel_for_nn": lambda i, r: (i + 0.5) / r.scale,
    "tf_crop_and_resize": _crop,
}

# A position this close to halfway between two elements is a tie that rounding has disturbed.
TIE_WIDTH = 1e-6

_ROUNDINGS: dict[str, Callable[[ArrayModule, Array], Array]] = {
    "round_prefer_floor": lambda xp, position: xp.ceil(position - 0.5 - TIE_WIDTH),
    "round_prefer_ceil": lambda xp, position: xp.floor(position + 0.5 + TIE_WIDTH),
    "floor": lambda xp, position: xp.floor(position),
    "ceil": lambda xp, position: xp.ceil(position),
}

# The roundings with which a whole scale repeats each element equally often.
_REPEATING = {
    **dict.fromkeys(("asymmetric", "tf_half_pixel_for_nn"), ("floor",)),
    **dict.fromkeys(
        ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"), ("round_prefer_floor", "round_prefer_ceil")
    ),
}


class _Filter(NamedTuple):
    radius: int
    weight: Callable[[Array], Array]  # Of distances from 0 to the radius.


_LINEAR = _Filter(1, lambda distance: 1 - distance)


def cubic_weight(xp: ArrayModule, a: float, d: Array) -> Array:
    """Keys' kernel at distances `d` from 0 to 2. `a` is its slope at 1."""
    return xp.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2)


class Sampling(NamedTuple):
    """Resize's attributes that say how one axis is read."""

    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    antialias: int = 0
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0

    def check(self) -> None:
        check_choice("mode", self.mode, ("nearest", "linear", "cubic"))
        check_choice("nearest_mode", self.nearest_mode, _ROUNDINGS)
        check_choice("coordinate_transformation_mode", self.coordinate_transformation_mode, _COORDINATES)

    def whole_factor(self, r: ResizedAxis) -> int | None:
        """How many times each element appears, if the axis is only repeated."""
        if self.mode != "nearest" or self.nearest_mode not in _REPEATING.get(self.coordinate_transformation_mode, ()):
            return None
        factor = r.new_size // r.old_size
        return factor if r.new_size == factor * r.old_size and r.scale == factor else None

    def positions(self, xp: ArrayModule, r: ResizedAxis, dtype: DType) -> Array:
        return _COORDINATES[self.coordinate_transformation_mode](xp.arange(r.new_size, dtype=dtype), r)

    def taps(self, xp: ArrayModule, r: ResizedAxis, positions: Array) -> tuple[Array, Array | None]:
        """Indices and any weights, as [taps, new size]. Taps beyond an edge repeat it, unless they are excluded."""
        if self.mode == "nearest":
            return _clamped(_ROUNDINGS[self.nearest_mode](xp, positions), r)[None], None
        stretch = max(1 / r.scale, 1) if self.antialias else 1
        kernel = _LINEAR if self.mode == "linear" else _Filter(2, partial(cubic_weight, xp, self.cubic_coeff_a))
        reach = ceil(kernel.radius * stretch)
        taps = xp.floor(positions) + xp.arange(1 - reach, 1 + reach, dtype=positions.dtype)[:, None]
        weights = kernel.weight(xp.minimum(xp.abs(taps - positions) / stretch, kernel.radius))
        if self.exclude_outside:
            weights *= (taps >= 0) & (taps < r.old_size)
        weights /= summed(weights, 0)
        return _clamped(taps, r), weights


@op(
    "Resize", since=11, host=("roi", "scales", "sizes"), traits=Trait.LAYOUT_SENSITIVE | Trait.USES_FLOAT64_FOR_INTEGERS
)
def resize(
    xp: ArrayModule,
    x: Array,
    roi: Sequence[float] | None = None,
    scales: Sequence[float] | None = None,
    sizes: Sequence[int] | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    sampling = Sampling(mode, coordinate_transformation_mode, nearest_mode, antialias, cubic_coeff_a, exclude_outside)
    sampling.check()
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    resized = resized_axes(x.shape, (roi or []) if crops else None, scales, sizes, axes, keep_aspect_ratio_policy)
    new_sizes = {r.axis: r.new_size for r in resized}
    shape = [new_sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    if 0 in shape:
        return xp.empty(shape, dtype=x.dtype)
    check_size(shape, x.dtype.itemsize)
    factors = {r.axis: factor for r in resized if (factor := sampling.whole_factor(r))}
    if resized and len(factors) == len(resized):
        return enlarged(xp, x, tuple([factors.get(axis, 1) for axis in range(x.ndim)]))
    # Nearest positions are float32 for every input, so that ties fall as they do in ONNX Runtime.
    precision = FLOAT32 if mode == "nearest" else _interpolation_type(x.dtype)
    positions = {r: sampling.positions(xp, r, precision) for r in resized}
    # Floats cannot hold 64-bit integers, so those are interpolated as distances from the middle of their range.
    middle = x.min() // 2 + x.max() // 2 if mode != "nearest" and x.dtype in (INT64, UINT64) and resized else None
    y = x if middle is None else (x - middle).astype(INT64)
    # Shrinking first leaves less for the later passes. The last axis is the dearest, so it gets the smallest tensor.
    for r in sorted(resized, key=lambda r: (0, r.axis) if r.scale < 1 else (1, -r.axis)):
        taps, weights = sampling.taps(xp, r, positions[r])
        y = y.take(taps[0], r.axis) if weights is None else _interpolated(y, r.axis, taps, weights)
    if is_integer(x.dtype) and not is_integer(y.dtype):
        # ONNX Runtime rounds with antialias and truncates without. Rounding to a fine grid keeps flat areas flat.
        grid = 1 if antialias else 1024
        y = xp.rint(y * grid) / grid
        y = y.clip(*limits(x.dtype)) if middle is None else _moved(xp, middle, y)
    y = y.astype(x.dtype, copy=False)
    if crops:
        fill = xp.asarray(extrapolation_value, FLOAT32 if x.dtype in FLOAT_TYPES else FLOAT64)
        fill = convert(xp, fill.clip(*limits(x.dtype)) if is_integer(x.dtype) else fill, x.dtype)
        for r, position in positions.items():
            y = xp.where(along((position < 0) | (position > r.old_size - 1), r.axis, x.ndim), fill, y)
    return y


@overridable
def enlarged(xp: ArrayModule, x: Array, factors: Shape) -> Array:
    """Repeats each element along each axis. The last axis is the dearest, so it gets the smallest tensor."""
    for axis in reversed(range(x.ndim)):
        if factors[axis] > 1:
            x = x.take(xp.arange(x.shape[axis] * factors[axis]) // factors[axis], axis)
    return x


@op("Resize", since=10, host=("scales",))
def resize_from_origin(xp: ArrayModule, x: Array, scales: Sequence[float], *, mode: str = "nearest") -> Array:
    """This version leaves the sampling open. ONNX Runtime rounds down where it enlarges, and up where it shrinks."""
    check_choice("mode", mode, ("nearest", "linear"))
    sample = partial(resize, xp, mode=mode, coordinate_transformation_mode="asymmetric")
    if mode == "linear":
        return sample(x, scales=scales)
    shrunk = sample(x, scales=[min(scale, 1) for scale in vector("scales", scales)], nearest_mode="ceil")
    return sample(shrunk, scales=[max(scale, 1) for scale in scales], nearest_mode="floor")


@op("Upsample", since=9, host=("scales",), traits=Trait.LAYOUT_SENSITIVE | Trait.USES_FLOAT64_FOR_INTEGERS)
def upsample(xp: ArrayModule, x: Array, scales: Sequence[float], *, mode: str = "nearest") -> Array:
    check_enlarging(scales)
    return resize_from_origin(xp, x, scales, mode=mode)


@op("Upsample", since=7)
def upsample_by_attribute(xp: ArrayModule, x: Array, *, scales: Sequence[float], mode: str = "nearest") -> Array:
    return upsample(xp, x, scales, mode=mode)


def _interpolation_type(dtype: DType) -> DType:
    if dtype.kind in "bO":
        raise errors.NotImplemented(f"{dtype} can only be resized in mode 'nearest'")
    if is_integer(dtype):
        return FLOAT32 if dtype.itemsize == 1 else FLOAT64
    return FLOAT64 if dtype.name in ("float64", "complex128") else FLOAT32


def _moved(xp: ArrayModule, origin: Array, distances: Array) -> Array:
    """The 64-bit integer `origin` plus float64 `distances`, truncated toward zero and saturated."""
    lowest, highest = limits(origin.dtype)
    whole = xp.floor(distances).clip(-(2.0**63), nextafter(2.0**63, 0))
    y = origin + whole.astype(INT64).astype(origin.dtype)
    y = xp.where((whole > 0) & (y < origin), highest, y + ((y < 0) & (distances > whole)))
    return xp.where((whole < 0) & (y > origin), lowest, y)


def _clamped(taps: Array, r: ResizedAxis) -> Array:
    return taps.astype(INT64).clip(0, r.old_size - 1)


def _interpolated(x: Array, axis: int, taps: Array, weights: Array) -> Array:
    x = x if x.dtype.kind == "c" else x.astype(weights.dtype, copy=False)
    terms = zip(taps, weights, strict=True)
    return combined_in_pairs(iadd, (x.take(tap, axis) * along(weight, axis, x.ndim) for tap, weight in terms))
