"""Linear models."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.features import check_length, matrix_shape
from arrayort.ops.ml.rows import ml_op, model_rows, row_count
from arrayort.ops.ml.scores import Transform, both_classes, classifier_types, label_count, likeliest, named_transform
from arrayort.ops.ml.tables import table
from arrayort.ops.registry import Type


class Affine(NamedTuple):
    weights: Array  # [features, scores]
    intercepts: Array

    @staticmethod
    def of(coefficients: Sequence[float], intercepts: Sequence[float], scores: int) -> "Affine":
        weights = np.array(coefficients, FLOAT32).reshape(matrix_shape("coefficients", coefficients, scores))
        check_length("intercepts", intercepts, 0, scores)
        return Affine(weights.T, np.array(intercepts or [0] * scores, FLOAT32))

    def scores(self, xp: ArrayModule, x: Array) -> Array:
        rows = model_rows(x, len(self.weights)).astype(FLOAT32, copy=False)
        return xp.matmul(rows, xp.asarray(self.weights)) + xp.asarray(self.intercepts)


def _prepare_regressor(
    coefficients: Sequence[float] = (), intercepts: Sequence[float] = (), targets: int = 1, post_transform: str = "NONE"
) -> dict[str, Any]:
    return {"model": Affine.of(coefficients, intercepts, targets), "transform": named_transform(post_transform)}


def _regressor_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, (row_count(inputs[0]), attributes.get("targets", 1)))]


@ml_op("LinearRegressor", prepare=_prepare_regressor, infer=_regressor_types)
def linear_regressor(xp: ArrayModule, x: Array, *, model: Affine, transform: Transform) -> Array:
    return transform(xp, model.scores(xp, x))


def _prepare_classifier(
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,  # How the model was trained. What that means for the scores is in `post_transform`.
    post_transform: str = "NONE",
) -> dict[str, Any]:
    labels = table(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    scores = 1 if len(labels) == 2 and len(intercepts) == 1 else len(labels)
    model = Affine.of(coefficients, intercepts, scores)
    return {"model": model, "labels": labels, "transform": named_transform(post_transform)}


def _classifier_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return classifier_types(inputs[0], attributes, label_count(attributes))


@ml_op("LinearClassifier", host_only=True, prepare=_prepare_classifier, infer=_classifier_types)
def linear_classifier(
    xp: ArrayModule, x: Array, *, model: Affine, labels: Array, transform: Transform
) -> tuple[Array, Array]:
    scores = model.scores(xp, x)
    if scores.shape[1] < len(labels):
        winners, reported = (scores[:, 0] > 0).astype(INT64), both_classes(xp, scores, transform, total=1)
    else:
        winners, reported = likeliest(xp, scores, transform), transform(xp, scores)
    return xp.asarray(labels).take(winners), reported
