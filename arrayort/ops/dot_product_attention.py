"""The attention operator that the optimiser creates."""

from math import inf

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.activation import softmax
from arrayort.ops.checks.attention import attention_scores_shape
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import FUSED_DOMAIN, Type, op


@op("DotProductAttention", since=1, domain=FUSED_DOMAIN, infer=lambda inputs, attributes: [Type(inputs[0].dtype)])
@in_accumulator
def dot_product_attention(
    xp: ArrayModule,
    query: Array,
    key_t: Array,
    value: Array,
    bias: Array | None = None,
    keep: Array | None = None,
    *,
    scale: float = 1.0,
    fill: float = -inf,
    invert_keep: int = 0,
    nan_to_zero: int = 0,
) -> Array:
    """query [..., L, D], key_t [..., D, S] and value [..., S, E] give [..., L, E].

    Scores become `fill` where `keep` is false (true, with `invert_keep`), and then `bias` is added. A row that is
    masked wholly with -inf has NaN for probabilities, which `nan_to_zero` clears.
    """
    attention_scores_shape(query.shape, key_t.shape, value.shape, shape_of(bias), shape_of(keep))
    scores = xp.matmul(query, widen(key_t))
    if scale != 1:
        scores *= scale
    if keep is not None:
        scores = xp.where(keep, fill, scores) if invert_keep else xp.where(keep, scores, fill)
    if bias is not None:
        scores = scores + widen(bias)
    probabilities = softmax(xp, scores)
    if nan_to_zero:
        probabilities = xp.where(xp.isnan(probabilities), 0.0, probabilities)
    return xp.matmul(probabilities, widen(value))
