"""Normalisations. Statistics are computed in the input's accumulator, which is never narrower than `stash_type`."""

from collections.abc import Callable, Sequence
from math import prod

from arrayort.array.dtypes import from_onnx
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, Axes
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.axes import checked_axes, checked_axis
from arrayort.ops.checks.normalization import (
    check_parameters,
    checked_channels,
    checked_groups,
    checked_layer_norm,
    response_reach,
)
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.reduction import l1_norm_over, l2_norm_over, mean_over
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


def _moments(xp: ArrayModule, x: Array, axes: Axes) -> tuple[Array, Array, Array]:
    """A fresh array of the deviations from the mean, the mean and the variance."""
    mean = mean_over(xp, x, axes)
    deviations = x - mean
    return deviations, mean, mean_over(xp, deviations * deviations, axes)


def statistics_of(xp: ArrayModule, x: Array, axis: int, epsilon: float, centred: bool) -> tuple[Array, Array, Array]:
    """Over the axes from `axis` on: the deviations, the mean and the inverse deviation. Unless `centred`, about 0."""
    axes = tuple(range(axis, x.ndim))
    deviations, mean, variance = (
        _moments(xp, x, axes) if centred else (x, xp.zeros((), x.dtype), mean_over(xp, x * x, axes))
    )
    return deviations, mean, 1.0 / xp.sqrt(variance + epsilon)


@overridable
def standardized(
    xp: ArrayModule, x: Array, axis: int, epsilon: float, centred: bool
) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
    """`x` normalised over the axes from `axis` on, as a new array. Unless `centred`, the mean counts as 0.

    The second result is a function that gives the mean and the inverse deviation.
    """
    deviations, mean, inverse_deviation = statistics_of(xp, x, axis, epsilon, centred)
    return deviations * inverse_deviation, lambda: (mean, inverse_deviation)


def _by_channel(parameter: Array, x: Array) -> Array:
    """`parameter` in the dtype of `x`, aligned to start at its channel axis."""
    return parameter.astype(x.dtype, copy=False).reshape(*parameter.shape, *[1] * (x.ndim - 1 - parameter.ndim))


@op("LayerNormalization", since=17)
def layer_norm(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    output_count: int = 1,
) -> Array | tuple[Array, ...]:
    axis = checked_layer_norm(x.shape, scale.shape, shape_of(bias), axis)
    y, statistics = standardized(xp, widen(x), axis, epsilon, True)
    y *= widen(scale)
    if bias is not None:
        y += widen(bias)
    y = y.astype(x.dtype, copy=False)
    if output_count == 1:
        return y
    return (y, *[statistic.astype(from_onnx(stash_type), copy=False) for statistic in statistics()])[:output_count]


@op("RMSNormalization", since=23)
def rms_norm(
    xp: ArrayModule, x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    return rms_norm_and_factor(xp, x, scale, axis, epsilon)[0]


def rms_norm_and_factor(
    xp: ArrayModule, x: Array, scale: Array, axis: int, epsilon: float
) -> tuple[Array, Callable[[], Array]]:
    y, statistics = standardized(xp, widen(x), checked_layer_norm(x.shape, scale.shape, None, axis), epsilon, False)
    return (y * widen(scale)).astype(scale.dtype, copy=False), lambda: statistics()[1]


@in_accumulator
def _with_statistics(
    xp: ArrayModule, x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Array:
    y = x - _by_channel(mean, x)
    y *= _by_channel(scale, x) / xp.sqrt(_by_channel(variance, x) + epsilon)
    y += _by_channel(bias, x)
    return y


def _batch_norm(
    xp: ArrayModule, x: Array, parameters: Sequence[Array], epsilon: float, momentum: float | None, spatial: int = 1
) -> tuple[Array, ...]:
    """With a momentum it trains, and adds the running statistics, the batch's mean and its inverse deviation."""
    scale, bias, mean, variance = parameters
    shape = x.shape[1:] if not spatial else (1,) if x.ndim == 1 else (checked_channels(x.shape),)
    check_parameters(shape, scale=scale.shape, bias=bias.shape, mean=mean.shape, variance=variance.shape)
    if momentum is None:
        return (_with_statistics(xp, x, scale, bias, mean, variance, epsilon),)
    _, batch_mean, batch_variance = _moments(xp, widen(x), (0, *range(1 + len(shape), x.ndim)))
    batch_mean, batch_variance = batch_mean.reshape(shape), batch_variance.reshape(shape)
    statistics = (
        widen(mean) * momentum + batch_mean * (1 - momentum),
        widen(variance) * momentum + batch_variance * (1 - momentum),
        batch_mean,
        1.0 / xp.sqrt(batch_variance + epsilon),
    )
    y = _with_statistics(xp, x, scale, bias, batch_mean, batch_variance, epsilon)
    return y, *(statistic.astype(mean.dtype, copy=False) for statistic in statistics)


@op("BatchNormalization", since=14, light=True, traits=Trait.LAYOUT_SENSITIVE)
def batch_norm(
    xp: ArrayModule,
    x: Array,
    *parameters: Array,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    output_count: int = 1,
) -> tuple[Array, ...]:
    """The parameters are the scale, the bias, the mean and the variance."""
    return _batch_norm(xp, x, parameters, epsilon, momentum if training_mode else None)[:output_count]


@op("BatchNormalization", since=7, light=True)
def batch_norm_by_outputs(
    xp: ArrayModule,
    x: Array,
    *parameters: Array,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    output_count: int = 1,
) -> tuple[Array, ...]:
    """Before opset 14, further outputs ask for training. Opset 7 can have parameters for each position."""
    return _batch_norm(xp, x, parameters, epsilon, momentum if output_count > 1 else None, spatial)[:output_count]


@op("GroupNormalization", since=21, traits=Trait.LAYOUT_SENSITIVE)
@in_accumulator
def group_norm(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    group_size = checked_groups(x.shape, num_groups)
    check_parameters(x.shape[1:2], scale=scale.shape, bias=bias.shape)
    _, *moments = _moments(xp, x.reshape(x.shape[0], num_groups, group_size, prod(x.shape[2:])), (2, 3))
    # By channel, so that `x` is not reshaped and may keep its order in memory.
    mean, variance = (m.repeat(group_size, 2).reshape(*x.shape[:2], *[1] * (x.ndim - 2)) for m in moments)
    y = x - mean
    y *= _by_channel(scale, x) / xp.sqrt(variance + epsilon)
    y += _by_channel(bias, x)
    return y


@op("GroupNormalization", since=18)
def group_norm_with_shared_parameters(
    xp: ArrayModule, x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5
) -> Array:
    """Before opset 21, the channels of a group share one scale and one bias."""
    group_size = checked_groups(x.shape, num_groups)
    check_parameters((num_groups,), scale=scale.shape, bias=bias.shape)
    return group_norm(xp, x, scale.repeat(group_size), bias.repeat(group_size), num_groups=num_groups, epsilon=epsilon)


@op("InstanceNormalization", since=6, traits=Trait.LAYOUT_SENSITIVE)
def instance_norm(xp: ArrayModule, x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return group_norm(xp, x, scale, bias, num_groups=max(checked_channels(x.shape), 1), epsilon=epsilon)


@op("MeanVarianceNormalization", since=9, infer=lambda inputs, attributes: inputs)
@in_accumulator
def mean_variance_norm(xp: ArrayModule, x: Array, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    axes = checked_axes(axes or range(x.ndim), x.ndim)
    deviations, _, variance = _moments(xp, x, axes)
    return deviations / (xp.sqrt(variance) + epsilon)


@op("MeanVarianceNormalization", since=1, infer=lambda inputs, attributes: inputs)
@in_accumulator
def mean_variance_norm_of_images(
    xp: ArrayModule, x: Array, *, across_channels: int = 0, normalize_variance: int = 1
) -> Array:
    """The experimental operator of the opsets before 9."""
    axes = checked_axes((0, 1, 2, 3) if across_channels else (0, 2, 3), x.ndim)
    return mean_variance_norm(xp, x, axes=axes) if normalize_variance else x - mean_over(xp, x, axes)


@op("LpNormalization", since=1)
@in_accumulator
def lp_norm(xp: ArrayModule, x: Array, *, axis: int = -1, p: int = 2) -> Array:
    check_choice("p", str(p), ("1", "2"))
    norm_over = l1_norm_over if p == 1 else l2_norm_over
    norm = norm_over(xp, x, (checked_axis(axis, x.ndim),))
    return x / xp.where(norm == 0, 1.0, norm)


@op("LRN", since=1, traits=Trait.LAYOUT_SENSITIVE)
@in_accumulator
def local_response_norm(
    xp: ArrayModule, x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    channels = checked_channels(x.shape)
    before, after = response_reach(size)
    squares = x * x
    sums = squares.copy()
    for distance in range(1, min(before + 1, channels)):
        sums[:, distance:] += squares[:, :-distance]
    for distance in range(1, min(after + 1, channels)):
        sums[:, :-distance] += squares[:, distance:]
    return x / xp.power(bias + alpha / size * sums, beta)
