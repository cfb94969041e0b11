"""EmbedLayerNormalization with 8-bit tables, as ONNX Runtime's quantiser writes it."""

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.encoder_layers import embed_layer_norm_shape
from arrayort.ops.checks.layouts import check_together
from arrayort.ops.checks.quantization import check_single
from arrayort.ops.contrib.domain import Attributes, Types, contrib, size
from arrayort.ops.contrib.normalization import FUSED_EPSILON
from arrayort.ops.normalization import layer_norm
from arrayort.ops.operands import shape_of, shapes
from arrayort.ops.quantization import dequantize
from arrayort.ops.registry import Type


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    ids, _, words = inputs[:3]
    return [Type(FLOAT32, (size(ids, 0), size(ids, 1), size(words, 1))), Type(INT32, (size(ids, 0),))]


@contrib("QEmbedLayerNormalization", infer=_infer)
def quantized_embed_layer_norm(
    xp: ArrayModule,
    ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None,
    word_scale: Array,
    position_scale: Array,
    segment_scale: Array | None,
    gamma_scale: Array,
    beta_scale: Array,
    word_zero_point: Array,
    position_zero_point: Array,
    segment_zero_point: Array | None,
    gamma_zero_point: Array,
    beta_zero_point: Array,
    *,
    epsilon: float = FUSED_EPSILON,
) -> tuple[Array, Array]:
    """Only the rows that are looked up become floats."""

    def real(x: Array, scale: Array, zero_point: Array | None) -> Array:
        check_single(scale=scale.shape)
        return dequantize(xp, x, scale, zero_point).astype(FLOAT32, copy=False)

    inputs = shapes(ids, segment_ids, words, positions, segments, gamma, beta, mask)
    batch, length, _ = embed_layer_norm_shape(*inputs)
    check_together(segment_embedding=shape_of(segments), segment_embedding_scale=shape_of(segment_scale))
    xp.check_positions("input id", ids, len(words))
    total = real(words[ids], word_scale, word_zero_point)
    total = total + real(positions[:length], position_scale, position_zero_point)
    if segments is not None and segment_ids is not None and segment_scale is not None:
        xp.check_positions("segment", segment_ids, len(segments))
        total += real(segments[segment_ids], segment_scale, segment_zero_point)
    gamma, beta = real(gamma, gamma_scale, gamma_zero_point), real(beta, beta_scale, beta_zero_point)
    y, _ = layer_norm(xp, total, gamma, beta, epsilon=epsilon, output_count=2)
    return y, xp.zeros((batch,), INT32) if mask is None else (mask == 1).sum(1, INT32)
