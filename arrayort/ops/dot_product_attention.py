"""The attention operator that the optimiser creates."""

from dataclasses import dataclass
from math import inf

from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, Unary
from arrayort.ops.activation import softmax
from arrayort.ops.checks import Shape
from arrayort.ops.checks.attention import attention_scores_shape
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import FUSED_DOMAIN, Type, op
from arrayort.ops.traits import Trait


@op(
    "DotProductAttention",
    since=1,
    domain=FUSED_DOMAIN,
    infer=lambda inputs, attributes: [Type(inputs[0].dtype)],
    traits=Trait.MULTIPLIES,
)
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
    shape = attention_scores_shape(query.shape, key_t.shape, value.shape, shape_of(bias), shape_of(keep))
    scoring = Scoring(xp, scale, bias, keep, fill, bool(invert_keep))
    return attended(xp, query, widen(key_t), widen(value), shape, scoring, bool(nan_to_zero))


@dataclass(frozen=True, eq=False)
class Scoring:
    """From products to scores. An override may call it, or read its fields."""

    xp: ArrayModule
    scale: float
    bias: Array | None
    keep: Array | None
    fill: float
    invert_keep: bool

    def __call__(self, scores: Array) -> Array:
        if self.scale != 1:
            scores *= self.scale
        if self.keep is not None:
            scores = self.xp.where(self.keep, *((self.fill, scores) if self.invert_keep else (scores, self.fill)))
        return scores if self.bias is None else scores + widen(self.bias)


@overridable
def attended(
    xp: ArrayModule, query: Array, key_t: Array, value: Array, shape: Shape, scoring: Unary, nan_to_zero: bool
) -> Array:
    """`softmax(scoring(query @ key_t)) @ value`. The scores have `shape`.

    `scoring` is elementwise, and may write to its argument. Its fields say what it does: it multiplies by `scale`, puts
    `fill` where `keep` is false (true with `invert_keep`), and adds `bias`. With `nan_to_zero`, NaN weights become 0.
    """
    probabilities = softmax(xp, scoring(xp.matmul(query, key_t)))
    if nan_to_zero:
        probabilities = xp.where(xp.isnan(probabilities), 0.0, probabilities)
    return xp.matmul(probabilities, value)
