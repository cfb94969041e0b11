"""Derivatives of products, convolutions and losses."""

from arrayort.graph.derivatives.quantities import Quantity
from arrayort.graph.derivatives.reductions import through_log_softmax
from arrayort.graph.derivatives.rules import Step, rule, summed_to


def _transposed(x: Quantity, first: int, second: int, rank: int) -> Quantity:
    order = list(range(rank))
    order[first], order[second] = order[second], order[first]
    return x.apply("Transpose", perm=tuple(order))


def _product_share(a: Quantity, b: Quantity, gradient: Quantity, position: int, other_rank: int) -> Quantity:
    """The gradient of `a @ b` at the operand `position`. Both operands have rank 2 or more."""
    if position == 0:
        return summed_to(gradient.apply("MatMul", _transposed(b, -1, -2, other_rank)), a)
    return summed_to(_transposed(a, -1, -2, other_rank).apply("MatMul", gradient), b)


@rule("MatMul")
def _matmul(step: Step) -> Quantity:
    a, b, gradient = step[0], step[1], step.gradient
    if step.rank(1) == 1:
        b, gradient = b.apply("Unsqueeze", [-1]), gradient.apply("Unsqueeze", [-1])
    if step.rank(0) == 1:
        a, gradient = a.apply("Unsqueeze", [0]), gradient.apply("Unsqueeze", [-2])
    return _product_share(a, b, gradient, step.position, max(step.rank(1 - step.position), 2)).reshape(step.x.shape)


@rule("Gemm")
def _gemm(step: Step) -> Quantity:
    if step.position == 2:
        return summed_to(step.gradient * step.attribute("beta", 1.0), step.x)
    flips = step.attribute("transA"), step.attribute("transB")
    a, b = (_transposed(step[side], -1, -2, step.rank(side)) if flips[side] else step[side] for side in (0, 1))
    share = _product_share(
        a, b, step.gradient * step.attribute("alpha", 1.0), step.position, step.rank(1 - step.position)
    )
    return _transposed(share, -1, -2, step.rank(step.position)) if flips[step.position] else share


def _margins(step: Step, strides: list[int], dilations: list[int]) -> Quantity:
    """The pads with which a Conv's windows cover its input exactly.

    A pad is negative where no window reaches the end.
    """
    sizes, kernel, outputs = (quantity.apply("Shape", start=2) for quantity in (step[0], step[1], step.y))
    total = (outputs - 1) * strides + (kernel - 1) * dilations + 1 - sizes
    if (auto_pad := step.attribute("auto_pad", "")).startswith("SAME"):
        before = (total.apply("Max", 0) + int(auto_pad == "SAME_LOWER")) / 2
    else:
        before = total * 0 + list(step.attribute("pads", [0] * len(strides))[: len(strides)])
    return before.apply("Concat", total - before, axis=0)


@rule("Conv")
def _conv(step: Step) -> Quantity:
    rank, group, gradient = step.rank(1), step.attribute("group", 1), step.gradient
    spatial = list(range(2, rank))
    if step.position == 2:
        return gradient.apply("ReduceSum", [0, *spatial], keepdims=0)
    strides, dilations = (step.attribute(name, (1,) * len(spatial)) for name in ("strides", "dilations"))
    margins = _margins(step, list(strides), list(dilations))
    if step.position == 0:
        covered = gradient.apply("ConvTranspose", step[1], strides=strides, dilations=dilations, group=group)
        return covered.apply("Pad", -margins, 0, spatial)
    # A convolution of the input with the gradient, in which samples and channels swap roles, as do strides and
    # dilations. The input goes from [samples, groups * channels, ...] to [channels, groups * samples, ...].
    covered = step[0].apply("Pad", margins, 0, spatial)
    samples, channels = covered.apply("Shape", end=1), step[1].apply("Shape", start=1, end=2)
    sizes = covered.apply("Shape", start=2)
    grouped = _transposed(covered.reshape(samples.apply("Concat", [group], channels, sizes, axis=0)), 0, 2, rank + 1)
    images = grouped.reshape(channels.apply("Concat", samples * group, sizes, axis=0))
    share = images.apply("Conv", _transposed(gradient, 0, 1, rank), strides=dilations, dilations=strides, group=group)
    return _transposed(share, 0, 1, rank)


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def _loss(step: Step) -> Quantity:
    if step.position:
        raise step.declined("by the weights of the classes")
    scores, labels, class_weights = step[0], step[1], step.optional(2)
    weights = scores.like(1).apply("Expand", labels.shape)
    if (ignored := step.attribute("ignore_index")) is not None:
        counted = labels.apply("Equal", ignored).apply("Not")
        labels, weights = counted.where(labels), counted.where(weights)
    if class_weights:
        weights *= class_weights.apply("Gather", labels)
    if step.attribute("reduction", "mean") == "mean":
        weights /= weights.apply("ReduceSum", keepdims=0)
    places, shares = (quantity.apply("Unsqueeze", [1]) for quantity in (labels, -weights * step.gradient))
    share = scores.filled(0).apply("ScatterElements", places, shares, axis=1, reduction="add")
    if step.node.op_type == "NegativeLogLikelihoodLoss":
        return share
    return through_log_softmax(share, scores.apply("Softmax", axis=1), 1)
