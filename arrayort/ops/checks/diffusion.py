"""The inputs of ONNX Runtime's fused layers for diffusion models."""

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.encoder_layers import check_bias_gelu
from arrayort.ops.checks.layouts import check_layout


def check_group_norm(x: Shape, activation: int) -> None:
    if len(x) < 3:
        raise InvalidArgument(f"the input needs a batch, channels and a spatial axis, but has shape {list(x)}")
    if activation not in (0, 1):
        raise InvalidArgument(f"activation must be 0 for none or 1 for SiLU, not {activation}")


def skip_shape(x: Shape, skip: Shape, bias: Shape | None, channel_axis: int) -> Shape:
    """That in which SkipGroupNorm's skip broadcasts against the input. It may have one value for each channel."""
    by_channel = tuple(size if axis in (0, channel_axis) else 1 for axis, size in enumerate(x))
    check_layout("skip", skip, x, by_channel, (x[0], x[channel_axis]))
    check_layout("bias", bias, (x[channel_axis],))
    return x if skip == x else by_channel


def checked_half_width(x: Shape, bias: Shape) -> int:
    """Where BiasSplitGelu splits the last axis."""
    check_bias_gelu(x, bias)
    if x[-1] % 2:
        raise InvalidArgument(f"the last axis must split into halves, but has size {x[-1]}")
    return x[-1] // 2


def check_bias_add(x: Shape, bias: Shape, skip: Shape) -> None:
    check_bias_gelu(x, bias)
    check_layout("skip", skip, x)
