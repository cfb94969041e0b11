"""Convolutions and pools on images whose last axis has the channels."""

from typing import Any

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_rank_as_input
from arrayort.ops.contrib.forwarding import passing_attributes_to, to_channels_first, to_channels_last
from arrayort.ops.convolution import conv
from arrayort.ops.pooling import max_pool
from arrayort.ops.quantized_products import qlinear_conv
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait


@contrib("NhwcConv", infer=same_rank_as_input)
@passing_attributes_to(conv)
def nhwc_conv(xp: ArrayModule, x: Array, w: Array, bias: Array | None = None, **attributes: Any) -> Array:
    """The filters have their channels last too."""
    return to_channels_last(conv(xp, to_channels_first(x), to_channels_first(w), bias, **attributes))


@contrib("NhwcMaxPool", infer=same_rank_as_input)
@passing_attributes_to(max_pool, without=("output_count", "storage_order"))
def nhwc_max_pool(xp: ArrayModule, x: Array, **attributes: Any) -> Array:
    y = max_pool(xp, to_channels_first(x), output_count=1, **attributes)
    assert not isinstance(y, tuple)
    return to_channels_last(y)


def _infer_quantized(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(inputs[7].dtype, same_rank_as_input(inputs, attributes)[0].shape)]


@contrib("QLinearConv", infer=_infer_quantized, traits=Trait.USES_FLOAT64)
@passing_attributes_to(qlinear_conv)
def qlinear_conv_in_either_layout(
    xp: ArrayModule,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Array:
    """The filters keep their standard layout."""
    x = to_channels_first(x) if channels_last else x
    y = qlinear_conv(xp, x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, bias, **attributes)
    return to_channels_last(y) if channels_last else y
