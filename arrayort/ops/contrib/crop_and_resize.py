"""TensorFlow's crop_and_resize, as tf2onnx writes it."""

from collections.abc import Sequence

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.cropping import resized_crops_shape
from arrayort.ops.contrib.domain import Attributes, Types, contrib, size
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type


def _coordinates(xp: ArrayModule, starts: Array, ends: Array, count: int, length: int) -> tuple[Array, Array]:
    """[boxes, count]: where the samples lie along an axis, or 0 outside the image; and whether they are inside."""
    last = length - 1
    if count == 1:
        places = 0.5 * (starts + ends) * last
    else:
        steps = xp.arange(count, dtype=INT64).astype(starts.dtype)
        places = starts * last + steps * ((ends - starts) * last / (count - 1))
        # Rounding must not take a box that ends at the edge beyond it.
        places = xp.where(steps == count - 1, ends * last, xp.where(steps == 0, starts * last, places))
    is_inside = (places >= 0) & (places <= last)
    return xp.where(is_inside, places, 0.0), is_inside


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    x, boxes = inputs[:2]
    return [Type(x.dtype, (size(boxes, 0), size(x, 1), None, None))]


@contrib("CropAndResize", host=("crop_size",), infer=_infer)
@in_accumulator
def crop_and_resize(
    xp: ArrayModule,
    x: Array,
    boxes: Array,
    batch_indices: Array,
    crop_size: Sequence[int],
    *,
    mode: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Array:
    """A box is (top, left, bottom, right), from 0 at the first pixel to 1 at the last."""
    check_choice("mode", mode := mode.lower(), ("bilinear", "nearest"))
    shape = resized_crops_shape(x.shape, boxes.shape, batch_indices.shape, crop_size)
    check_size(shape, x.dtype.itemsize)
    xp.check_positions("batch index", batch_indices, len(x))
    if x.size == 0:
        return xp.full(shape, extrapolation_value, x.dtype)
    top, left, bottom, right = (widen(boxes)[:, side, None, None, None] for side in range(4))
    rows, has_row = (y.transpose(0, 1, 3, 2) for y in _coordinates(xp, top, bottom, shape[2], x.shape[2]))
    columns, has_column = _coordinates(xp, left, right, shape[3], x.shape[3])
    images, channels = batch_indices[:, None, None, None], xp.arange(shape[1], dtype=INT64)[:, None, None]

    def pixels(row: Array, column: Array) -> Array:
        return x[images, channels, row.astype(INT64), column.astype(INT64)]

    above, before = xp.floor(rows), xp.floor(columns)
    if mode == "nearest":
        y = pixels(xp.where(rows - above < 0.5, above, above + 1), xp.where(columns - before < 0.5, before, before + 1))
    else:
        upper, lower = (
            _between(pixels(row, before), pixels(row, xp.ceil(columns)), columns - before)
            for row in (above, xp.ceil(rows))
        )
        y = _between(upper, lower, rows - above)
    return xp.where(has_row & has_column, y, extrapolation_value)


def _between(first: Array, second: Array, share: Array) -> Array:
    return first + (second - first) * share
