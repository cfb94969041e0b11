"""The parts that Crop and CenterCropPad keep."""

from collections.abc import Sequence

from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import sizes, vector
from arrayort.ops.checks.axes import checked_axes
from arrayort.ops.checks.layouts import check_layout


def crop_slices(x: Shape, border: Sequence[int], scale: Sequence[int] = ()) -> tuple[slice, slice]:
    """The rows and columns that Crop keeps of images [batch, channels, height, width].

    `border` is what goes from the left, top, right and bottom. `scale`, a height and a width, overrides the last two.
    """
    if len(x) != 4:
        raise InvalidArgument(f"the input must have rank 4, but has shape {list(x)}")
    if len(border) != 4 or len(scale) not in (0, 2) or min((*border, *scale)) < 0:
        raise InvalidArgument(f"border {list(border)} needs 4 sizes, and scale {list(scale)} needs 2 or none")
    (left, top, right, bottom), (height, width) = border, x[2:]
    if top + bottom > height or left + right > width:
        raise InvalidArgument(f"border {list(border)} is larger than images of {height} by {width}")
    rows, columns = scale or (height - top - bottom, width - left - right)
    if top + rows > height or left + columns > width:
        raise InvalidArgument(f"scale {list(scale)} from row {top}, column {left} leaves images of {height} by {width}")
    return slice(top, top + rows), slice(left, left + columns)


def centring_pads(x: Shape, shape: Sequence[int], axes: Sequence[int] | None) -> list[int]:
    """CenterCropPad as Pad's widths: all the beginnings, then all the ends. The odd element goes at the end."""
    chosen = range(len(x)) if axes is None else checked_axes(axes, len(x))
    if len(sizes("shape", shape)) != len(chosen):
        raise Fail(f"shape {list(shape)} must have a size for each of {len(chosen)} axes")
    pads = [0] * (2 * len(x))
    for axis, size in zip(chosen, shape, strict=True):
        growth = size - x[axis]
        pads[axis] = growth // 2 if growth > 0 else -(-growth // 2)
        pads[len(x) + axis] = growth - pads[axis]
    return pads


def resized_crops_shape(x: Shape, boxes: Shape, batch_indices: Shape, crop_size: Sequence[int]) -> Shape:
    """CropAndResize's result, [boxes, channels, height, width]."""
    check_layout("X", x, ("batch", "channels", "height", "width"))
    check_layout("rois", boxes, ("boxes", 4))
    check_layout("batch_indices", batch_indices, boxes[:1])
    if len(vector("crop_size", crop_size)) != 2 or min(crop_size) < 1:
        raise InvalidArgument(f"crop_size must be a positive height and width, not {list(crop_size)}")
    return (boxes[0], x[1], *crop_size)
