"""The tree ensembles, each of which reads its attributes into a `Forest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.activation import sigmoid
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.features import check_length, common_length
from arrayort.ops.checks.trees import NodeIds, check_range, checked_branching, child_positions
from arrayort.ops.ml.forest import AGGREGATES, COMPARISONS, MEMBER, Forest, Tests, Votes
from arrayort.ops.ml.rows import ml_op, row_count
from arrayort.ops.ml.scores import (
    TRANSFORMS,
    Transform,
    both_classes,
    classifier_types,
    label_count,
    likeliest,
    named_transform,
)
from arrayort.ops.ml.tables import table
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait

_NAMED_MODES = {name: mode for mode, name in enumerate([*COMPARISONS, "LEAF"])}


def _fields(attributes: Mapping[str, Any], prefix: str, *names: str) -> list[Any]:
    """Attributes that have an entry for each node, leaf or vote."""
    fields = {f"{prefix}_{name}": attributes.get(f"{prefix}_{name}", ()) for name in names}
    common_length(**fields)
    return list(fields.values())


def _numbers(attributes: Mapping[str, Any], name: str, *lengths: int) -> Array:
    """From version 3, numbers that need double precision come as a tensor."""
    tensor = attributes.get(f"{name}_as_tensor")
    values = np.array(attributes.get(name, ()), FLOAT32) if tensor is None or not tensor.size else tensor.ravel()
    check_length(name, values, *lengths)
    return values


def _missing_is_true(attributes: Mapping[str, Any], node_count: int) -> Sequence[int]:
    flags = attributes.get("nodes_missing_value_tracks_true", ())
    check_length("nodes_missing_value_tracks_true", flags, 0, node_count)
    return flags


def _forest_by_ids(attributes: Mapping[str, Any], prefix: str, targets: int, aggregate: str) -> tuple[Forest, Votes]:
    """The encoding of the classifier and the regressor, whose attributes for votes differ only in `prefix`."""
    trees, nodes, modes, features, if_true, if_false = _fields(
        attributes, "nodes", "treeids", "nodeids", "modes", "featureids", "truenodeids", "falsenodeids"
    )
    for mode in set(modes):
        check_choice("nodes_modes", mode, _NAMED_MODES)
    ids, is_leaf = NodeIds(trees, nodes), [mode == "LEAF" for mode in modes]

    def children(name: str, listed: Sequence[int]) -> list[int]:
        own_if_leaf = [node if leaf else child for node, leaf, child in zip(nodes, is_leaf, listed, strict=True)]
        return ids.positions(name, trees, own_if_leaf)

    sides = children("nodes_truenodeids", if_true), children("nodes_falsenodeids", if_false)
    thresholds = _numbers(attributes, "nodes_values", len(nodes))
    tests = Tests(
        [_NAMED_MODES[mode] for mode in modes], features, thresholds, _missing_is_true(attributes, len(nodes))
    )
    *voters, voted = _fields(attributes, prefix, "treeids", "nodeids", "ids")
    check_range(f"{prefix}_ids", voted, targets)
    weights = _numbers(attributes, f"{prefix}_weights", len(voted))
    votes = Votes(ids.positions(f"{prefix}_nodeids", *voters), voted, weights)
    return Forest(checked_branching(ids.roots, *sides, is_leaf), tests, votes, targets, aggregate), votes


def _target_count(attributes: Mapping[str, Any]) -> int:
    if (count := attributes.get("n_targets", 0)) < 1:
        raise Fail(f"n_targets must be positive, not {count}")
    check_size((count,), FLOAT32.itemsize)
    return count


def _base_values(attributes: Mapping[str, Any], count: int, *also_allowed: int) -> Array:
    values = _numbers(attributes, "base_values", 0, count, *also_allowed)
    return np.pad(values, (0, count - len(values)))


def _scores_from(xp: ArrayModule, forest: Forest, x: Array, base: Array) -> Array:
    scores = forest.scores(xp, x)
    return scores + xp.asarray(base, scores.dtype)


def _prepare_regressor(**attributes: Any) -> dict[str, Any]:
    targets, aggregate = _target_count(attributes), attributes.get("aggregate_function", "SUM")
    check_choice("aggregate_function", aggregate, AGGREGATES)
    return {
        "forest": _forest_by_ids(attributes, "target", targets, aggregate)[0],
        "base": _base_values(attributes, targets),
        "transform": named_transform(attributes.get("post_transform", "NONE")),
    }


def _regressor_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, (row_count(inputs[0]), _target_count(attributes)))]


@ml_op(
    "TreeEnsembleRegressor", prepare=_prepare_regressor, infer=_regressor_types, traits=Trait.JUMPS | Trait.USES_FLOAT64
)
def tree_regressor(xp: ArrayModule, x: Array, *, forest: Forest, base: Array, transform: Transform) -> Array:
    return transform(xp, _scores_from(xp, forest, x, base)).astype(FLOAT32, copy=False)


def _prepare_classifier(**attributes: Any) -> dict[str, Any]:
    labels = table(**{name: attributes.get(name) for name in ("classlabels_int64s", "classlabels_strings")})
    forest, votes = _forest_by_ids(attributes, "class", len(labels), "SUM")
    binary, transform = len(labels) == 2, named_transform(attributes.get("post_transform", "NONE"))
    return {
        "forest": forest,
        "base": _base_values(attributes, len(labels), 1 if binary else 0),
        "labels": labels,
        "transform": transform,
        "has_one_score": binary and set(votes.targets) == {0},
        "total": float(transform is not sigmoid and (votes.weights >= 0).all()),
    }


def _classifier_types(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return classifier_types(inputs[0], attributes, label_count(attributes))


@ml_op("TreeEnsembleClassifier", host_only=True, prepare=_prepare_classifier, infer=_classifier_types)
def tree_classifier(
    xp: ArrayModule,
    x: Array,
    *,
    forest: Forest,
    base: Array,
    labels: Array,
    transform: Transform,
    has_one_score: bool,
    total: float,
) -> tuple[Array, Array]:
    """Converters give a binary model's votes all to the first class, and mean the score of the second.

    That score is a probability if no weight is negative and no logistic function follows, and otherwise a margin: the
    two classes' scores have a `total` of 1 or 0.
    """
    scores = _scores_from(xp, forest, x, base)
    if has_one_score:
        winners, reported = scores[:, 0] > total / 2, both_classes(xp, scores[:, :1], transform, total=total)
    else:
        winners, reported = likeliest(xp, scores, transform), transform(xp, scores)
    return xp.asarray(labels).take(winners.astype(INT64, copy=False)), reported.astype(FLOAT32, copy=False)


def _member_sets(modes: Array, listed: Array) -> tuple[list[int], list[float]]:
    """Pairs of a node and a member, from sets that each end in NaN. The last NaN may be missing."""
    nodes, ends = np.flatnonzero(modes == MEMBER), np.isnan(listed)
    if (count := ends.sum() + (listed.size > 0 and not ends[-1])) != len(nodes):
        raise Fail(f"membership_values has {count} sets, but {len(nodes)} nodes test membership")
    return nodes[ends.cumsum()[~ends]].tolist(), listed[~ends].tolist()


def _prepare_ensemble(aggregate_function: int = 1, post_transform: int = 0, **attributes: Any) -> dict[str, Any]:
    modes, features, splits, true_ids, true_leaves, false_ids, false_leaves = _fields(
        attributes, "nodes", "modes", "featureids", "splits", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"
    )
    voted, weights = _fields(attributes, "leaf", "targetids", "weights")
    roots, targets = attributes["tree_roots"], _target_count(attributes)
    check_range("tree_roots", roots, len(modes))
    check_range("nodes_modes", modes.tolist(), MEMBER + 1)
    check_range("leaf_targetids", voted, targets)
    check_range("aggregate_function", [aggregate_function], len(AGGREGATES))
    check_range("post_transform", [post_transform], len(TRANSFORMS))
    leaves = range(len(modes), len(modes) + len(voted))
    branching = checked_branching(
        roots,
        [*child_positions("nodes_truenodeids", true_ids, true_leaves, len(leaves)), *leaves],
        [*child_positions("nodes_falsenodeids", false_ids, false_leaves, len(leaves)), *leaves],
        [False] * len(modes) + [True] * len(leaves),
    )
    sets = _member_sets(modes, np.ravel(attributes.get("membership_values", ())))
    tests = Tests(modes, features, splits, _missing_is_true(attributes, len(modes)), *sets)
    forest = Forest(branching, tests, Votes(leaves, voted, weights), targets, list(AGGREGATES)[aggregate_function])
    return {"forest": forest, "transform": list(TRANSFORMS.values())[post_transform]}


@ml_op("TreeEnsemble", since=5, prepare=_prepare_ensemble, traits=Trait.JUMPS | Trait.USES_FLOAT64)
def tree_ensemble(xp: ArrayModule, x: Array, *, forest: Forest, transform: Transform) -> Array:
    return transform(xp, forest.scores(xp, x)).astype(x.dtype, copy=False)
