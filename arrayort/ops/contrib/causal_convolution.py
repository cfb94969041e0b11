"""Depthwise convolutions along a sequence, which carry their last inputs over to the next call."""

from collections.abc import Sequence
from math import prod

from arrayort import errors
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.activation import swish
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.carried_state import check_capture, check_kept_steps, history_length, sequence_spans
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input, size
from arrayort.ops.contrib.kept_steps import captured, last_states
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import combined_in_pairs, widen
from arrayort.ops.registry import Type


def _convolved(
    xp: ArrayModule, inputs: Array, weight: Array, bias: Array | None, dilation: int, activation: str
) -> Array:
    """`inputs` is [..., channels, history + length]."""
    check_choice("activation", activation, ("none", "silu", "swish"))
    taps, wide = weight.shape[2], widen(inputs)
    length = inputs.shape[-1] - (taps - 1) * dilation
    terms = (wide[..., tap * dilation :][..., :length] * widen(weight[:, :, tap]) for tap in range(taps))
    y = combined_in_pairs(lambda a, b: a + b, terms)
    if bias is not None:
        y = y + widen(bias)[:, None]
    return (y if activation == "none" else swish(xp, y)).astype(inputs.dtype, copy=False)


def _infer_convolution(inputs: Types, attributes: Attributes) -> list[Type]:
    x = inputs[0]
    return [
        *same_as_input(inputs, attributes),
        Type(x.dtype, x.shape and (None,) * (len(x.shape) + bool(attributes.get("state_window")))),
    ]


@contrib("CausalConvWithState", infer=_infer_convolution)
def causal_convolution(
    xp: ArrayModule,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    channels_last: int = 0,
    ndim: int = 1,
    state_window: int = 0,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    input_channel_offset: int = 0,
    input_channels: int = 0,
) -> tuple[Array, Array]:
    if ndim != 1:
        raise errors.NotImplemented(f"ndim must be 1, not {ndim}")
    if state_channels_last != -1 or state_length or state_update_capacity or input_channel_offset or input_channels:
        raise errors.NotImplemented("the attributes that the schema marks as for CUDA only must have their defaults")
    check_kept_steps("state_window", state_window)
    check_layout("input", x.shape[:3] if channels_last else x.shape, ("batch", "channels or sequence", "the other"))
    batch, length = len(x), x.shape[1 if channels_last else 2]
    channels = prod(x.shape[2:]) if channels_last else x.shape[1]
    history = history_length(weight.shape, shape_of(bias), channels, dilation)
    state_shape = (batch, history, *x.shape[2:]) if channels_last else (batch, channels, history)
    check_layout("past_state", shape_of(past), (state_window, *state_shape) if state_window else state_shape)
    check_size(state_shape, x.dtype.itemsize)
    past = xp.zeros(state_shape, x.dtype) if past is None else past[-1] if state_window else past
    inputs = xp.concatenate([past, x], 1 if channels_last else 2)

    def state_after(count: int) -> Array:
        return inputs[:, count : count + history] if channels_last else inputs[:, :, count : count + history]

    if channels_last:
        by_channel = inputs.reshape(batch, history + length, channels).swapaxes(1, 2)
        y = _convolved(xp, by_channel, weight, bias, dilation, activation).swapaxes(1, 2).reshape(x.shape)
    else:
        y = _convolved(xp, inputs, weight, bias, dilation, activation)
    states = [state_after(count) for count in range(max(length - state_window, 0) + 1, length)]
    return y, last_states(xp, [*states, state_after(length)], state_window)


def _infer_packed(inputs: Types, attributes: Attributes) -> list[Type]:
    x, state = inputs[0], inputs[4]
    update = size(state, 0), attributes.get("state_update_capacity", 0), size(x, 1)
    return [Type(x.dtype, x.shape), Type(x.dtype, state.shape), Type(x.dtype, update)]


@contrib("VarlenCausalConvWithState", host=("offsets",), infer=_infer_packed)
def packed_causal_convolution(
    xp: ArrayModule,
    x: Array,
    weight: Array,
    offsets: Sequence[int],
    bias: Array | None,
    past: Array,
    capture_counts: Array | None = None,
    kernel_delta: Array | None = None,
    previous_mask: Array | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
    state_update_capacity: int = 0,
    delta_offset: int = 0,
    group_size: int = 1,
) -> tuple[Array, Array, Array]:
    """The sequences lie end to end in `x`, which is [tokens, channels]."""
    if kernel_delta is not None or previous_mask is not None:
        raise errors.NotImplemented("kernel_delta and previous_mask are for ONNX Runtime's CUDA provider only")
    check_layout("input", x.shape, ("tokens", "channels"))
    spans, history = sequence_spans(offsets, len(x)), history_length(weight.shape, shape_of(bias), x.shape[1], dilation)
    check_layout("initial_state", past.shape, (len(spans), x.shape[1], history))
    check_capture(state_update_capacity, shape_of(capture_counts), len(spans))
    inputs = [xp.concatenate([state.T, x[span]]) for state, span in zip(past, spans, strict=True)]
    y = xp.concatenate([_convolved(xp, each.T, weight, bias, dilation, activation).T for each in inputs])
    present = xp.stack([each[len(each) - history :].T for each in inputs])
    return y, present, captured(xp, [x[span] for span in spans], capture_counts, state_update_capacity)
