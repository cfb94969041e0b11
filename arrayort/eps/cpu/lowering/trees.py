"""The tree ensembles, with their post-transforms and a classifier's labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.eps.cpu.kernels import rows
from arrayort.eps.cpu.kernels.elementwise import apply, map_into
from arrayort.eps.cpu.kernels.tree_tables import tree_tables
from arrayort.eps.cpu.kernels.trees import Choice, forest_scores
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, prepared, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.features import rows_shape
from arrayort.ops.expression import record
from arrayort.ops.ml.scores import TRANSFORMS, Transform, ignored_magnitude, softmax_zero_factor, unchanged

_DOMAIN = "ai.onnx.ml"
_SOFTMAX, _SOFTMAX_ZERO = TRANSFORMS["SOFTMAX"], TRANSFORMS["SOFTMAX_ZERO"]


def _applied(function: Callable[..., Any], x: Tensor, *others: Tensor) -> Tensor:
    return apply(record(function, *[FLOAT32] * (1 + len(others))), x.shape, x, *others)


def _transformed(scores: Tensor, transform: Transform) -> Tensor:
    if transform is _SOFTMAX:
        return rows.softmax(scores)
    if transform is _SOFTMAX_ZERO:
        weights = _applied(
            lambda xp, share, score: share * softmax_zero_factor(xp, score), rows.softmax(scores), scores
        )
        means = rows.mean(weights).reshape((scores.shape[0], 1))
        return _applied(lambda xp, weight, mean: weight / mean / scores.shape[1], weights, means)
    return scores if transform is unchanged else _applied(transform, scores)


def _both_classes(scores: Tensor, transform: Transform, total: float) -> Tensor:
    """As the operators' `both_classes`. The first column holds the second class's score."""
    function = unchanged if transform in (_SOFTMAX, _SOFTMAX_ZERO) else transform
    first = scores[:, :1]
    map_into(scores[:, 1:], record(function, FLOAT32), first)
    map_into(first, record(lambda xp, score: function(xp, total - score), FLOAT32), first)
    return scores


@lowers("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor", domain=_DOMAIN)
def tree_ensemble(node: Node) -> Lowering:
    require_dtype(node, [0])
    if node.attributes.get("classlabels_strings"):
        raise Declined("native kernels give no strings")
    settings = prepared(node)
    forest, transform, labels, has_one_score = map(settings.get, ("forest", "transform", "labels", "has_one_score"))
    assert forest is not None and transform is not None
    tables, base, total = (
        tree_tables(forest),
        settings.get("base", np.zeros(forest.targets)),
        settings.get("total", 0.0),
    )
    check_input, aggregate = forest.check_input, forest.aggregate  # Not the forest, whose own tables can go.

    def emit(x: Tensor) -> list[Tensor]:
        recorder, matrix = x.recorder, x.reshape(rows_shape(x.shape, None))
        check_input(x.shape)
        offsets = recorder.tensor(base.astype(FLOAT32))
        if labels is None:
            return [_transformed(forest_scores(matrix, tables, offsets, aggregate), transform)]
        winners, bound = recorder.empty(matrix.shape[:1], INT64), total / 2 if has_one_score else None
        choice = Choice(winners, recorder.tensor(labels), bound, ignored_magnitude(transform))
        scores = forest_scores(matrix, tables, offsets, aggregate, choice)
        reported = _both_classes(scores, transform, total) if has_one_score else _transformed(scores, transform)
        return [choice.winners, reported]

    return Lowering("trees", emit)
