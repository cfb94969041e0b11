"""From a model's raw scores, a row for each sample, to those that it reports."""

from collections.abc import Callable, Mapping
from math import inf, pi, sqrt
from typing import Any, TypeAlias

from arrayort.array.dtypes import FLOAT32, INT64, STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.activation import sigmoid, softmax
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.ml.rows import row_count
from arrayort.ops.registry import Type

Transform: TypeAlias = Callable[[ArrayModule, Array], Array]

_NEGLIGIBLE_SCORE = 1e-7
_WINITZKI_CONSTANT = 0.147


def unchanged(xp: ArrayModule, scores: Array) -> Array:
    return scores


def softmax_zero_factor(xp: ArrayModule, scores: Array) -> Array:
    return xp.where(xp.abs(scores) > _NEGLIGIBLE_SCORE, 1, scores)


def _softmax_of_nonzero(xp: ArrayModule, scores: Array) -> Array:
    weights = xp.exp(scores - scores.max(1, keepdims=True)) * softmax_zero_factor(xp, scores)
    return weights / summed(weights, 1, keepdims=True)


def _probit(xp: ArrayModule, scores: Array) -> Array:
    """By Winitzki's approximation of the inverse error function, as in ONNX Runtime."""
    centred = 2 * scores - 1
    logarithm = xp.log((1 - centred) * (1 + centred))
    offset = 2 / (pi * _WINITZKI_CONSTANT) + logarithm / 2
    magnitude = sqrt(2) * xp.sqrt(xp.sqrt(offset * offset - logarithm / _WINITZKI_CONSTANT) - offset)
    return xp.where(centred < 0, -magnitude, magnitude)


# In the order in which TreeEnsemble numbers them.
TRANSFORMS: dict[str, Transform] = {
    "NONE": unchanged,
    "SOFTMAX": softmax,
    "LOGISTIC": sigmoid,
    "SOFTMAX_ZERO": _softmax_of_nonzero,
    "PROBIT": _probit,
}


def named_transform(name: str) -> Transform:
    check_choice("post_transform", name, TRANSFORMS)
    return TRANSFORMS[name]


def ignored_magnitude(transform: Transform) -> float:
    """A score no larger than this has no share of the probability. It is negative where every score has a share."""
    return _NEGLIGIBLE_SCORE if transform is _softmax_of_nonzero else -1.0


def likeliest(xp: ArrayModule, scores: Array, transform: Transform) -> Array:
    """Each row's best class after `transform`. The raw scores decide, as a transform can round two of them alike."""
    if (ignored := ignored_magnitude(transform)) >= 0:
        scores = xp.where(xp.abs(scores) <= ignored, -inf, scores)
    return scores.argmax(1)


def both_classes(xp: ArrayModule, positive: Array, transform: Transform, *, total: float) -> Array:
    """Two columns from the scores of a binary classifier's second class, by ONNX Runtime's conventions.

    Under the logistic function the scores are log-odds. Otherwise a row adds up to `total`, and takes no softmax.
    """
    pair = xp.concatenate([-positive if transform is sigmoid else total - positive, positive], 1)
    return transform(xp, pair) if transform in (sigmoid, _probit) else pair


def classifier_types(x: Type, attributes: Mapping[str, Any], columns: int) -> list[Type]:
    labels = STRING if attributes.get("classlabels_strings") else INT64
    return [Type(labels, (row_count(x),)), Type(FLOAT32, (row_count(x), columns))]


def label_count(attributes: Mapping[str, Any]) -> int:
    return sum(len(values) for name, values in attributes.items() if name.startswith("classlabels_"))
