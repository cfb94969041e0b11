"""Support vector machines, in libsvm's layout. Without support vectors they are linear models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import comb
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.activation import sigmoid
from arrayort.ops.checks.arguments import check_choice, sizes
from arrayort.ops.checks.features import check_length, matrix_shape
from arrayort.ops.ml.linear import Affine
from arrayort.ops.ml.rows import as_rows, in_blocks, ml_op, model_rows, row_count
from arrayort.ops.ml.scores import (
    Transform,
    both_classes,
    classifier_types,
    label_count,
    likeliest,
    named_transform,
    unchanged,
)
from arrayort.ops.ml.tables import table
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait

# With fewer rows at a time, a product would spend its time reading the support vectors.
_LEAST_ROWS = 64
# libsvm's, on which its probabilities depend.
_LEAST_PROBABILITY = 1e-7
_COUPLING_TOLERANCE = 0.005
_COUPLING_ROUNDS = 100


class _Kernel:
    """Works in float64: distances come from products, which cancel badly for features far from the origin."""

    def __init__(self, kind: str, parameters: Sequence[float], vectors: Sequence[float], count: int) -> None:
        check_choice("kernel_type", kind, ("LINEAR", "POLY", "RBF", "SIGMOID"))
        check_length("kernel_params", parameters, 0, 3)
        self.kind, self.count = kind, count
        self.gamma, self.coef0, self.degree = parameters or (0.0, 0.0, 0.0)
        self.vectors = np.array(vectors, FLOAT64).reshape(matrix_shape("support_vectors", vectors, count)).T
        self.squares = np.square(self.vectors).sum(0)

    def values(self, xp: ArrayModule, rows: Array) -> Array:
        """[rows, support vectors]"""
        rows = model_rows(rows, len(self.vectors)).astype(FLOAT64, copy=False)
        products = xp.matmul(rows, xp.asarray(self.vectors))
        if self.kind == "LINEAR":
            return products
        if self.kind == "RBF":
            distances = summed(rows * rows, 1, keepdims=True) + xp.asarray(self.squares) - 2 * products
            return xp.exp(-self.gamma * distances)
        shifted = self.gamma * products + self.coef0
        return shifted**self.degree if self.kind == "POLY" else xp.tanh(shifted)


@dataclass(frozen=True)
class _Expansion:
    """One score: a weighted sum of kernel values."""

    kernel: _Kernel
    coefficients: Array  # [support vectors, 1]
    rho: float

    def scores(self, xp: ArrayModule, x: Array) -> Array:
        def block(rows: Array) -> Array:
            return xp.matmul(self.kernel.values(xp, rows), xp.asarray(self.coefficients)) + self.rho

        return in_blocks(xp, block, as_rows(x), self.kernel.count, least=_LEAST_ROWS).astype(FLOAT32)


def _prepare_regressor(
    coefficients: Sequence[float] = (),
    rho: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    one_class: int = 0,
    post_transform: str = "NONE",
) -> dict[str, Any]:
    check_length("rho", rho, 1)
    model: Affine | _Expansion
    if n_supports:
        check_length("coefficients", coefficients, n_supports)
        kernel = _Kernel(kernel_type, kernel_params, support_vectors, n_supports)
        model = _Expansion(kernel, np.array(coefficients, FLOAT64)[:, None], rho[0])
    else:
        model = Affine.of(coefficients, rho, 1)
    return {"model": model, "one_class": one_class, "transform": named_transform(post_transform)}


def _regressor_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, (row_count(inputs[0]), 1))]


@ml_op("SVMRegressor", prepare=_prepare_regressor, infer=_regressor_types, traits=Trait.USES_FLOAT64)
def svm_regressor(
    xp: ArrayModule, x: Array, *, model: Affine | _Expansion, one_class: int, transform: Transform
) -> Array:
    scores = model.scores(xp, x)
    return xp.where(scores > 0, 1, -1).astype(FLOAT32) if one_class else transform(xp, scores)


class _Duels:
    """One score for each pair of classes, which is positive where the first of the two wins."""

    def __init__(
        self, kernel: _Kernel, vectors_per_class: Sequence[int], coefficients: Sequence[float], rho: Sequence[float]
    ) -> None:
        self.kernel, self.classes = kernel, len(vectors_per_class)
        self.first, self.second = np.triu_indices(self.classes, 1)
        check_length("coefficients", coefficients, (self.classes - 1) * kernel.count)
        check_length("rho", rho, len(self.first))
        self.spans = [slice(*ends) for ends in pairwise(accumulate(vectors_per_class, initial=0))]
        # A support vector has one coefficient for each class but its own.
        self.coefficients = np.array(coefficients, FLOAT64).reshape(self.classes - 1, kernel.count).T
        self.rho = np.array(rho, FLOAT64)

    def scores(self, xp: ArrayModule, x: Array) -> Array:
        def block(rows: Array) -> Array:
            values = self.kernel.values(xp, rows)
            against = np.stack([values[:, span] @ self.coefficients[span] for span in self.spans], 1)
            return against[:, self.first, self.second - 1] + against[:, self.second, self.first] + self.rho

        return in_blocks(xp, block, as_rows(x), self.kernel.count, least=_LEAST_ROWS).astype(FLOAT32)

    def winners(self, scores: Array) -> Array:
        votes = np.zeros((len(scores), self.classes), int)
        np.add.at(votes, (np.arange(len(scores))[:, None], np.where(scores > 0, self.first, self.second)), 1)
        return votes.argmax(1)

    def probabilities(self, xp: ArrayModule, log_odds: Array) -> Array:
        first_wins = sigmoid(xp, log_odds).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        beats = np.zeros((len(log_odds), self.classes, self.classes), FLOAT32)
        beats[:, self.first, self.second], beats[:, self.second, self.first] = first_wins, 1 - first_wins
        return _coupled(beats)


def _coupled(beats: Array) -> Array:
    """The p that best explains `beats[:, i, j]` as p[i] / (p[i] + p[j]): Wu, Lin and Weng's second method.

    It minimises p Q p over distributions, one class at a time. Each row stops by itself, where libsvm would.
    """
    rows, classes, _ = beats.shape
    q, diagonal = -beats * beats.transpose(0, 2, 1), np.arange(classes)
    q[:, diagonal, diagonal] = np.square(beats).sum(1)
    p = np.full((rows, classes), 1 / classes, FLOAT32)

    def residuals() -> Array:
        slopes = np.einsum("rij,rj->ri", q, p)
        return (p * slopes).sum(1, keepdims=True) - slopes

    for _ in range(_COUPLING_ROUNDS):
        unsettled = np.abs(residuals()).max(1) >= _COUPLING_TOLERANCE / classes
        if not unsettled.any():
            break
        for index in range(classes):
            step = np.where(unsettled, residuals()[:, index] / q[:, index, index], 0)
            p[:, index] += step
            p /= 1 + step[:, None]
    return p


def _prepare_classifier(
    coefficients: Sequence[float] = (),
    rho: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
) -> dict[str, Any]:
    labels = table(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    model: Affine | _Duels
    if count := sum(sizes("vectors_per_class", vectors_per_class)):
        check_length("vectors_per_class", vectors_per_class, len(labels))
        check_length("prob_a", prob_a, 0, comb(len(labels), 2))
        model = _Duels(
            _Kernel(kernel_type, kernel_params, support_vectors, count), vectors_per_class, coefficients, rho
        )
    else:
        model = Affine.of(coefficients, [*rho[:1]] * len(labels), len(labels))
    check_length("prob_b", prob_b, len(prob_a))
    calibration = np.array([prob_a, prob_b], FLOAT32) if prob_a else None
    return {"model": model, "calibration": calibration, "labels": labels, "transform": named_transform(post_transform)}


def _classifier_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    classes = label_count(attributes)
    by_pair = classes > 2 and any(attributes.get("vectors_per_class", ())) and not attributes.get("prob_a")
    return classifier_types(inputs[0], attributes, comb(classes, 2) if by_pair else classes)


@ml_op("SVMClassifier", host_only=True, prepare=_prepare_classifier, infer=_classifier_types)
def svm_classifier(
    xp: ArrayModule, x: Array, *, model: Affine | _Duels, calibration: Array | None, labels: Array, transform: Transform
) -> tuple[Array, Array]:
    """The label is that with the most votes, which need not be the most probable."""
    scores = model.scores(xp, x)
    if isinstance(model, Affine):
        return labels[likeliest(xp, scores, transform)], transform(xp, scores)
    winners = labels[model.winners(scores)]
    if calibration is not None:
        log_odds = -(scores * calibration[0] + calibration[1])
        scores = in_blocks(xp, partial(model.probabilities, xp), log_odds, len(labels) ** 2, least=_LEAST_ROWS)
    elif len(labels) == 2:
        return winners, both_classes(xp, scores, transform, total=0 if transform is unchanged else 1)
    return winners, transform(xp, scores)
