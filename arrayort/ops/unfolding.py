"""Col2Im and MaxUnpool, which put windows back into an image."""

from collections.abc import Sequence
from itertools import product
from math import prod

from arrayort.array.dtypes import zero_of
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks import Shape
from arrayort.ops.checks.unfolding import column_windows, unpooled_shape
from arrayort.ops.pooling import tap_slices
from arrayort.ops.precision import in_accumulator
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("Col2Im", since=18, host=("image_shape", "block_shape"))
@in_accumulator
def columns_to_image(
    xp: ArrayModule,
    x: Array,
    image_shape: Sequence[int],
    block_shape: Sequence[int],
    *,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    windows = column_windows(x.shape, image_shape, block_shape, dilations=dilations, pads=pads, strides=strides)
    taps = x.reshape(len(x), x.shape[1] // prod(block_shape), prod(block_shape), *windows.output)
    extents = map(sum, zip(windows.pads_begin, image_shape, windows.pads_end, strict=True))
    padded = xp.full((*taps.shape[:2], *extents), zero_of(x.dtype), x.dtype)
    for tap, target in enumerate(product(*(tap_slices(windows, axis) for axis in range(len(image_shape))))):
        padded[:, :, *target] += taps[:, :, tap]
    return padded[
        :, :, *(slice(begin, begin + size) for begin, size in zip(windows.pads_begin, image_shape, strict=True))
    ]


@op("MaxUnpool", since=9, host=("output_shape",), traits=Trait.LAYOUT_SENSITIVE)
def max_unpool(
    xp: ArrayModule,
    x: Array,
    indices: Array,
    output_shape: Sequence[int] | None = None,
    *,
    kernel_shape: Shape,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    shape = unpooled_shape(x.shape, indices.shape, output_shape, kernel_shape=kernel_shape, pads=pads, strides=strides)
    xp.check_positions("index", indices, prod(shape))
    y = xp.zeros(prod(shape), x.dtype)
    y[indices] = x
    return y.reshape(shape)
