"""The sizes and scales of a resized tensor."""

from collections.abc import Sequence
from ctypes import c_float
from math import floor, inf
from operator import mul
from typing import NamedTuple

from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice, vector
from arrayort.ops.checks.axes import checked_axes

_LARGEST_SIZE = 2**63


class ResizedAxis(NamedTuple):
    """How one axis is sampled."""

    axis: int
    old_size: int
    new_size: int
    scale: float
    start: float  # The region of interest, as fractions of the axis.
    end: float


def resized_axes(
    shape: Shape,
    roi: Sequence[float] | None,
    scales: Sequence[float] | None,
    sizes: Sequence[int] | None,
    axes: Sequence[int] | None,
    aspect_policy: str,
) -> list[ResizedAxis]:
    """The axes that change. `roi` is None unless the operator crops; empty `scales` or `sizes` count as omitted."""
    check_choice("keep_aspect_ratio_policy", aspect_policy, ("stretch", "not_larger", "not_smaller"))
    chosen = checked_axes(axes or range(len(shape)), len(shape))
    old = [shape[axis] for axis in chosen]
    if scales and not sizes:
        _check_length("scales", scales, len(old))
        if not all(0 < scale < inf for scale in scales):
            raise Fail(f"scales {list(scales)} must be positive and finite")
        if max(map(mul, old, scales), default=0) >= _LARGEST_SIZE:
            raise Fail(f"scales {list(scales)} make axes of sizes {old} larger than any tensor can be")
        # In float32, like the scales themselves: 10 elements at 0.7 become 7, although that 0.7 is a little less.
        new = [floor(c_float(size * scale).value) for size, scale in zip(old, scales, strict=True)]
    elif sizes and not scales:
        new, scales = _fitted(old, sizes, aspect_policy)
    else:
        raise Fail(f"exactly one of scales and sizes must be given, but they are {scales} and {sizes}")
    if roi is None:
        roi = [0.0] * len(old) + [1.0] * len(old)
    _check_length("roi", roi, 2 * len(old))
    resized = map(ResizedAxis, chosen, old, new, scales, roi, roi[len(old) :])
    return [r for r in resized if (r.new_size, r.scale, r.start, r.end) != (r.old_size, 1, 0, 1)]


def check_enlarging(scales: Sequence[float]) -> None:
    """Upsample, unlike Resize, takes no scale below 1."""
    if min(vector("scales", scales), default=1) < 1:
        raise Fail(f"scales {list(scales)} must be at least 1")


def _fitted(old: Sequence[int], sizes: Sequence[int], aspect_policy: str) -> tuple[list[int], list[float]]:
    _check_length("sizes", sizes, len(old))
    if any(wanted < 0 or (wanted and not size) for size, wanted in zip(old, sizes, strict=True)):
        raise InvalidArgument(f"cannot resize axes of sizes {list(old)} to {list(sizes)}")
    scales = [wanted / size if size else 1.0 for size, wanted in zip(old, sizes, strict=True)]
    if aspect_policy == "stretch":
        return list(sizes), scales
    scale = min(scales) if aspect_policy == "not_larger" else max(scales)
    return [floor(c_float(size * scale).value + 0.5) for size in old], [scale] * len(old)


def _check_length(name: str, values: Sequence[float], length: int) -> None:
    if len(vector(name, values)) != length:
        raise Fail(f"{name} must have {length} values, but is {list(values)}")
