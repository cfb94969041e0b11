"""Pad, and the padding that convolutions and pools need."""

from collections.abc import Sequence
from typing import Any

from arrayort.array.dtypes import zero_of
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.pads import pad_widths
from arrayort.ops.checks.windows import Windows
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("Pad", since=11, host=("pads", "constant_value", "axes"), traits=Trait.SELECTS)
def pad(
    xp: ArrayModule,
    x: Array,
    pads: Sequence[int],
    constant_value: Any = None,
    axes: Sequence[int] | None = None,
    *,
    mode: str = "constant",
) -> Array:
    begins, ends = pad_widths(x.shape, pads, axes, mode)
    if mode == "constant":
        fill = zero_of(x.dtype) if constant_value is None else scalar("constant_value", constant_value)
        return _pad_constant(xp, x, begins, ends, fill)
    y, kept = _framed(xp, x, begins, ends), _cropped(x, begins, ends)
    inside, is_first = tuple(map(_inside, y.shape, begins, ends)), True
    for axis in reversed(range(x.ndim)):  # The margins of each axis take in those of the later axes.
        before, begin, end = inside[:axis], max(begins[axis], 0), max(ends[axis], 0)
        source = kept if is_first else y[inside[: axis + 1]]
        for margin, first, stop in (
            (slice(begin), -begin, 0),
            (slice(y.shape[axis] - end, None), kept.shape[axis], kept.shape[axis] + end),
        ):
            if y.size and stop > first:
                y[(*before, margin)], is_first = _continued(xp, source, axis, first, stop, mode), False
    return y


@op("Pad", since=2)
def pad_by_attributes(
    xp: ArrayModule, x: Array, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0
) -> Array:
    return pad(xp, x, pads, value, mode=mode)


def padded_for_windows(xp: ArrayModule, x: Array, windows: Windows, fill: float) -> Array:
    """`x` grown or cropped to just what the windows cover."""
    reaches = (windows.reach(axis, count) for axis, count in enumerate(windows.output))
    ends = (reach - begin - size for reach, begin, size in zip(reaches, windows.pads_begin, x.shape[2:], strict=True))
    return _pad_constant(xp, x, (0, 0, *windows.pads_begin), (0, 0, *ends), fill)


def _pad_constant(xp: ArrayModule, x: Array, begins: Shape, ends: Shape, fill: object) -> Array:
    y = _framed(xp, x, begins, ends)
    for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        for margin in _margins(y.shape[axis], begin, end):
            y[(*[slice(None)] * axis, margin)] = xp.full((), fill, dtype=x.dtype)
    return y


def _framed(xp: ArrayModule, x: Array, begins: Shape, ends: Shape) -> Array:
    """`x`, cropped by the negative widths. If it needs margins, it is a fresh array in which they are still unset."""
    shape = tuple(map(sum, zip(begins, x.shape, ends, strict=True)))
    kept = _cropped(x, begins, ends)
    if kept.shape == shape:
        return kept
    y = xp.empty(shape, dtype=x.dtype)
    y[tuple(map(_inside, shape, begins, ends))] = kept
    return y


def _cropped(x: Array, begins: Shape, ends: Shape) -> Array:
    return x[tuple(map(_inside, x.shape, [-begin for begin in begins], [-end for end in ends]))]


def _margins(size: int, begin: int, end: int) -> list[slice]:
    return [
        part for part, width in ((slice(begin), begin), (slice(max(size - end, 0), None), end)) if size and width > 0
    ]


def _inside(size: int, begin: int, end: int) -> slice:
    """The part of an axis that lies between two margins, of which negative ones count as none."""
    return slice(max(begin, 0), max(size - end, 0))


def _continued(xp: ArrayModule, x: Array, axis: int, first: int, stop: int, mode: str) -> Array:
    """What stands at positions that lie just before the axis or just after it. The result may need broadcasting."""
    size, width, is_before, leading = x.shape[axis], stop - first, first < 0, (slice(None),) * axis
    if mode == "edge" or size == 1:
        return x[(*leading, slice(1) if is_before else slice(size - 1, None))]
    if width >= size:
        positions, last = xp.arange(first, stop), size - 1
        return x.take(positions % size if mode == "wrap" else last - xp.abs(positions % (2 * last) - last), axis)
    if mode == "wrap":
        return x[(*leading, slice(size - width, None) if is_before else slice(width))]
    return xp.flip(x[(*leading, slice(1, width + 1) if is_before else slice(size - 1 - width, size - 1))], axis)
