"""CenterCropPad, and the experimental Crop that old models have in the default domain."""

from collections.abc import Mapping, Sequence
from typing import Any

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.cropping import centring_pads, crop_slices
from arrayort.ops.padding import pad
from arrayort.ops.registry import Kind, Type, op


@op("CenterCropPad", since=18, host=("shape",))
def center_crop_pad(xp: ArrayModule, x: Array, shape: Sequence[int], *, axes: Sequence[int] | None = None) -> Array:
    return pad(xp, x, centring_pads(x.shape, shape, axes))


def _cropped_type(inputs: Sequence[Type], attributes: Mapping[str, Any]) -> list[Type]:
    dtype, shape = inputs[0]
    return [Type(dtype, (*(shape[:2] if shape and len(shape) == 4 else (None, None)), None, None))]


@op("Crop", since=1, kind=Kind.VIEW, infer=_cropped_type)
def crop(xp: ArrayModule, x: Array, *, border: Sequence[int] = (), scale: Sequence[int] = ()) -> Array:
    return x[:, :, *crop_slices(x.shape, border, scale)]
