"""DecoderMaskedMultiHeadAttention: MultiHeadAttention for one new token, with caches that are buffers."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import InvalidArgument
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.multi_head import checked_head_size
from arrayort.ops.contrib.attention import multi_head_attention
from arrayort.ops.contrib.domain import Attributes, Types, contrib, given, size
from arrayort.ops.contrib.heads import MASK_FILTER_VALUE
from arrayort.ops.operands import shape_of
from arrayort.ops.registry import Type


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    query, heads = inputs[0], attributes.get("num_heads")
    dtype, batch, past = query.dtype, size(query, 0), given(inputs, 5)
    present = Type(dtype, past.shape if past and attributes.get("past_present_share_buffer") else None)
    return [Type(dtype, (batch, 1, None)), present, present, Type(dtype, (batch, heads, 1, None))]


@contrib("DecoderMaskedMultiHeadAttention", host=("past_length", "beam_width"), infer=_infer)
def decoder_masked_multi_head_attention(
    xp: ArrayModule,
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: int | None = None,
    beam_width: int | None = None,
    cache_indirection: Array | None = None,
    bias: Array | None = None,
    *,
    num_heads: int,
    past_present_share_buffer: int = 0,
    output_qk: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    output_count: int,
) -> tuple[Array, ...]:
    check_layout("query", query.shape, ("batch", 1, "hidden"))
    if key is None and value is None:
        hidden = num_heads * checked_head_size("the packed query", query.shape[2], 3 * num_heads)
        query, key, value = (query[..., start : start + hidden] for start in range(0, 3 * hidden, hidden))
    if past_key is None:  # Attention to an encoder, whose keys all beams share.
        cache_indirection = None
    elif not past_present_share_buffer or past_length is None:
        raise InvalidArgument("a past needs past_present_share_buffer and the input past_sequence_length")
    elif (beams := 1 if beam_width is None else scalar("beam_width", beam_width)) > 1:
        if cache_indirection is None:
            raise InvalidArgument(f"{beams} beams need the input cache_indirection")
        check_layout("cache_indirection", shape_of(cache_indirection), ("batch", beams, "length"))
    else:
        cache_indirection = None
    return multi_head_attention(
        xp,
        *(query, key, value, bias, mask, attention_bias, past_key, past_value, past_length, cache_indirection),
        num_heads=num_heads,
        scale=scale,
        mask_filter_value=mask_filter_value,
        output_count=output_count,
    )
