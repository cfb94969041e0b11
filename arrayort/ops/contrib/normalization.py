"""Layer normalisations that are fused with the sum before them."""

from arrayort.array.dtypes import FLOAT32, INT32, from_onnx
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.encoder_layers import check_skip_layer_norm, embed_layer_norm_shape
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input, size
from arrayort.ops.normalization import layer_norm, rms_norm_and_factor
from arrayort.ops.operands import shapes
from arrayort.ops.precision import widen
from arrayort.ops.registry import Type, op

FUSED_EPSILON = 1e-12


def _rows_of(xp: ArrayModule, name: str, table: Array, ids: Array) -> Array:
    xp.check_positions(name, ids, len(table))
    return widen(table[ids])


def _infer_simplified(inputs: Types, attributes: Attributes) -> list[Type]:
    x, scale = inputs
    return [Type(scale.dtype, x.shape), Type(from_onnx(attributes.get("stash_type", 1)))]


@op("SimplifiedLayerNormalization", since=1, infer=_infer_simplified)
def simplified_layer_norm(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    output_count: int = 2,
) -> tuple[Array, ...]:
    """RMSNormalization, which also gives the factor that it applied."""
    y, factor = rms_norm_and_factor(xp, x, scale, axis, epsilon)
    return (y,) if output_count == 1 else (y, factor().astype(from_onnx(stash_type), copy=False))


def _infer_layer_norm(inputs: Types, attributes: Attributes) -> list[Type]:
    statistic = Type(from_onnx(attributes.get("stash_type", 1)))
    return [*same_as_input(inputs, attributes), statistic, statistic]


# ONNX Runtime had this operator before opset 17 did, and its optimiser writes it into older models.
op("LayerNormalization", since=1, infer=_infer_layer_norm)(layer_norm)


def _infer_skip(inputs: Types, attributes: Attributes) -> list[Type]:
    x = Type(inputs[0].dtype, inputs[0].shape)
    statistic = Type(FLOAT32, x.shape and (*x.shape[:-1], 1))
    return [x, statistic, statistic, x]


def _residual(x: Array, skip: Array, gamma: Array, beta: Array | None, bias: Array | None) -> Array:
    check_skip_layer_norm(*shapes(x, skip, gamma, beta, bias))
    total = widen(x) + widen(skip)
    if bias is not None:
        total += widen(bias)
    return total


@contrib("SkipLayerNormalization", infer=_infer_skip)
def skip_layer_norm(
    xp: ArrayModule,
    x: Array,
    skip: Array,
    gamma: Array,
    beta: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = FUSED_EPSILON,
) -> tuple[Array, ...]:
    total = _residual(x, skip, gamma, beta, bias)
    y, mean, factor = layer_norm(xp, total, gamma, beta, epsilon=epsilon, output_count=3)
    return y.astype(x.dtype, copy=False), mean, factor, total.astype(x.dtype, copy=False)


@contrib("SkipSimplifiedLayerNormalization", infer=_infer_skip)
def skip_simplified_layer_norm(
    xp: ArrayModule, x: Array, skip: Array, gamma: Array, bias: Array | None = None, *, epsilon: float = FUSED_EPSILON
) -> tuple[Array, ...]:
    total = _residual(x, skip, gamma, None, bias)
    y, factor = simplified_layer_norm(xp, total, gamma, epsilon=epsilon)
    return y.astype(x.dtype, copy=False), xp.zeros(factor.shape, FLOAT32), factor, total.astype(x.dtype, copy=False)


def _infer_embedding(inputs: Types, attributes: Attributes) -> list[Type]:
    ids, _, words = inputs[:3]
    embedded = Type(words.dtype, (size(ids, 0), size(ids, 1), size(words, 1)))
    return [embedded, Type(INT32, (size(ids, 0),)), embedded]


@contrib("EmbedLayerNormalization", infer=_infer_embedding)
def embed_layer_norm(
    xp: ArrayModule,
    ids: Array,
    segment_ids: Array | None,
    words: Array,
    positions: Array,
    segments: Array | None,
    gamma: Array,
    beta: Array,
    mask: Array | None = None,
    position_ids: Array | None = None,
    *,
    epsilon: float = FUSED_EPSILON,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    inputs = shapes(ids, segment_ids, words, positions, segments, gamma, beta, mask, position_ids)
    batch, length, _ = embed_layer_norm_shape(*inputs)
    total = _rows_of(xp, "input id", words, ids)
    total += widen(positions[:length]) if position_ids is None else _rows_of(xp, "position", positions, position_ids)
    if segments is not None and segment_ids is not None:
        total += _rows_of(xp, "segment", segments, segment_ids)
    y, _ = layer_norm(xp, total, gamma, beta, epsilon=epsilon, output_count=2)
    lengths = xp.zeros((batch,), INT32) if mask is None else (mask == 1).sum(1, INT32)
    return y.astype(words.dtype, copy=False), lengths, total.astype(words.dtype, copy=False)
