"""The optimisers of ai.onnx.preview.training. Its Gradient needs the graph, and is expanded by the loader."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import check_choice, scalar
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.checks.training import by_variable
from arrayort.ops.registry import Type, op

TRAINING_DOMAIN = "ai.onnx.preview.training"

_optimizer = partial(op, since=1, domain=TRAINING_DOMAIN, host=("rate", "step"))
# The schemas' defaults, which are float32 values.
_EPSILON, _ALPHA, _BETA = 9.999999974752427e-07, 0.8999999761581421, 0.9990000128746033


def _updated_types(states: int, inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    """The tensors of a variable broadcast, so its results have a known shape only where all of theirs agree."""
    groups = by_variable(inputs[2:], states + 2)
    return [Type(x.dtype, x.shape if set(others) == {x} else None) for x, *others in groups] * (states + 1)


def _update_each(
    update: Callable[..., tuple[Array, ...]], tensors: Sequence[Array], states: int, norm_coefficient: float
) -> tuple[Array, ...]:
    """`update` maps a variable, its regularised gradient and its states to the new variable and states."""
    results = []
    for x, gradient, *state in by_variable(tensors, states + 2):
        broadcast_shapes(x.shape, gradient.shape, *[tensor.shape for tensor in state])
        results.append([y.astype(x.dtype, copy=False) for y in update(x, norm_coefficient * x + gradient, *state)])
    return tuple(y for role in zip(*results, strict=True) for y in role)


@_optimizer("Adagrad", infer=partial(_updated_types, 1))
def adagrad(
    xp: ArrayModule,
    rate: float,
    step: int,
    *tensors: Array,
    decay_factor: float = 0.0,
    epsilon: float = _EPSILON,
    norm_coefficient: float = 0.0,
) -> tuple[Array, ...]:
    rate = float(np.divide(scalar("R", rate), 1 + scalar("T", step) * decay_factor))  # Python would raise at 0.

    def update(x: Array, gradient: Array, squares: Array) -> tuple[Array, ...]:
        squares = squares + gradient * gradient
        return x - rate * gradient / (xp.sqrt(squares) + epsilon), squares

    return _update_each(update, tensors, 1, norm_coefficient)


@_optimizer("Momentum", infer=partial(_updated_types, 1))
def momentum(
    xp: ArrayModule,
    rate: float,
    step: int,
    *tensors: Array,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> tuple[Array, ...]:
    check_choice("mode", mode, ("standard", "nesterov"))
    rate, share = scalar("R", rate), beta if scalar("T", step) > 0 else 1.0

    def update(x: Array, gradient: Array, velocity: Array) -> tuple[Array, ...]:
        velocity = alpha * velocity + share * gradient
        return x - rate * (velocity if mode == "standard" else gradient + alpha * velocity), velocity

    return _update_each(update, tensors, 1, norm_coefficient)


@_optimizer("Adam", infer=partial(_updated_types, 2))
def adam(
    xp: ArrayModule,
    rate: float,
    step: int,
    *tensors: Array,
    alpha: float = _ALPHA,
    beta: float = _BETA,
    epsilon: float = _EPSILON,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> tuple[Array, ...]:
    rate, step = scalar("R", rate), scalar("T", step)
    if step > 0:
        rate *= float(np.sqrt(1 - np.power(beta, step)) / (1 - np.power(alpha, step)))  # It may be NaN or infinite.

    def update(x: Array, gradient: Array, mean: Array, mean_square: Array) -> tuple[Array, ...]:
        mean = alpha * mean + (1 - alpha) * gradient
        mean_square = beta * mean_square + (1 - beta) * gradient * gradient
        moved = x - rate * mean / (xp.sqrt(mean_square) + epsilon)
        return (1 - norm_coefficient_post) * moved, mean, mean_square

    return _update_each(update, tensors, 2, norm_coefficient)
