"""The classification losses."""

from arrayort.array.dtypes import BOOL
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.activation import log_softmax
from arrayort.ops.checks.losses import checked_classes
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op


@op("NegativeLogLikelihoodLoss", since=12)
@in_accumulator
def negative_log_likelihood(
    xp: ArrayModule,
    x: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Array:
    classes = checked_classes(x.shape, labels.shape, shape_of(weights), reduction)
    counted = xp.full(labels.shape, True, BOOL) if ignore_index is None else labels != ignore_index
    labels = xp.where(counted, labels, 0)
    xp.check_indices(labels, classes)
    shares = counted.astype(x.dtype) if weights is None else xp.where(counted, widen(weights)[labels], 0)
    losses = xp.where(counted, -xp.take_along_axis(x, labels[:, None], 1)[:, 0] * shares, 0)
    if reduction == "none":
        return losses
    axes = tuple(range(labels.ndim))
    total = summed(losses, axes)
    return total if reduction == "sum" else total / summed(shares, axes)


@op("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    xp: ArrayModule,
    scores: Array,
    labels: Array,
    weights: Array | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
    output_count: int,
) -> tuple[Array, ...]:
    logs = log_softmax(xp, widen(scores), axis=1)
    loss = negative_log_likelihood(xp, logs, labels, weights, ignore_index=ignore_index, reduction=reduction)
    return tuple(y.astype(scores.dtype, copy=False) for y in (loss, logs)[:output_count])
