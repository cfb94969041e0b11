"""The evaluator of every tree ensemble. All rows go down all trees together, one level at a time."""

import operator
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8
from arrayort.array.overriding import leave_to_numpy, overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import refusing_as
from arrayort.ops.checks.features import check_features
from arrayort.ops.checks.trees import Branching
from arrayort.ops.ml.rows import as_rows, in_blocks

# Both are in the order in which TreeEnsemble numbers them.
COMPARISONS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
AGGREGATES = {"AVERAGE": ("add", 0.0), "SUM": ("add", 0.0), "MIN": ("min", inf), "MAX": ("max", -inf)}
MEMBER = len(COMPARISONS)

_COMPARISON_OF_MODE = list(COMPARISONS.values())
# Setting aside the walks that have ended costs about as much as one level.
_LEVELS_BETWEEN_SWEEPS = 4


class Tests(NamedTuple):
    """What the inner nodes ask, by position. Entries for leaves are ignored, and may be left off the end."""

    modes: Sequence[int]
    features: Sequence[int]
    thresholds: Array
    missing_is_true: Sequence[int]
    member_nodes: Sequence[int] = ()  # With `members`: pairs of a node and a value that is in its set.
    members: Sequence[float] = ()


class Votes(NamedTuple):
    """What leaves add to targets. A leaf may have any number of votes."""

    leaves: Sequence[int]
    targets: Sequence[int]
    weights: Array


class ForestTables(NamedTuple):
    roots: Array
    children: Array  # Twice a node's position, plus one if its test holds, leads to the next node.
    is_inner: Array
    modes: Array
    features: Array
    thresholds: Array
    missing_is_true: Array
    distinct_members: Array  # Sorted, with a final NaN.
    member_keys: Array  # Sorted: a node's position times the number of distinct members, plus a member's place.
    vote_targets: Array  # [nodes, most votes of a leaf]. Unused places name a spare target after the last.
    vote_weights: Array


class Forest:
    def __init__(self, branching: Branching, tests: Tests, votes: Votes, targets: int, aggregate: str) -> None:
        self._depth, self.targets, self.aggregate = branching.depth, targets, aggregate
        inner = ~np.array(branching.is_leaf, BOOL)

        def of_inner_nodes(values: Sequence[int] | Array, dtype: np.dtype) -> Array:
            column = np.zeros(len(inner), dtype)
            column[: len(values)] = values
            column[~inner] = 0
            return column

        modes, features = of_inner_nodes(tests.modes, UINT8), of_inner_nodes(tests.features, INT64)
        self._modes: list[int] = np.unique(modes[inner]).tolist()
        self.check_input = partial(_check_input, (int(features.min()), int(features.max())) if inner.any() else None)
        self.tables = ForestTables(
            np.array(branching.roots, INT64),
            np.array([branching.if_false, branching.if_true], INT64).T.ravel(),
            inner,
            modes,
            features,
            of_inner_nodes(tests.thresholds, np.promote_types(tests.thresholds.dtype, FLOAT32)),
            of_inner_nodes(tests.missing_is_true, BOOL),
            *_member_tables(tests, len(inner)),
            *_vote_tables(votes, len(inner), targets),
        )

    def scores(self, xp: ArrayModule, x: Array) -> Array:
        """[rows, targets], in float64 for an input of that type and otherwise in float32."""
        rows = as_rows(x).astype(FLOAT64 if x.dtype == FLOAT64 else FLOAT32, copy=False)
        self.check_input(x.shape)
        return aggregated_votes(xp, self, rows)

    def aggregated(self, xp: ArrayModule, tables: ForestTables, rows: Array) -> Array:
        leaves, (reduction, neutral) = self._leaves(xp, tables, rows), AGGREGATES[self.aggregate]
        width = self.targets + 1
        scores = xp.full(len(rows) * width, neutral, rows.dtype)
        places = tables.vote_targets.take(leaves, 0) + xp.arange(0, scores.size, width)[:, None, None]
        weights = tables.vote_weights.take(leaves, 0).astype(rows.dtype, copy=False)
        xp.scatter_reduce(scores, (places.ravel(),), weights.ravel(), reduction)
        scores = scores.reshape(len(rows), width)[:, :-1]
        if self.aggregate == "AVERAGE":
            return scores / max(len(tables.roots), 1)
        return xp.where(scores == neutral, 0, scores)  # A target without votes scores 0.

    def _leaves(self, xp: ArrayModule, tables: ForestTables, rows: Array) -> Array:
        """[rows, trees]"""
        shape, values = (len(rows), len(tables.roots)), rows.ravel()
        has_missing = bool(xp.isnan(values).any())
        leaves = xp.broadcast_to(tables.roots, shape).copy().ravel()
        # For each walk that goes on: its place in `leaves`, its node, and the start of its row in `values`.
        walks, nodes, starts = xp.arange(leaves.size), leaves, (xp.arange(len(rows)) * rows.shape[1]).repeat(shape[1])
        for level in range(self._depth):
            stop_if_terminated()
            if level and level % _LEVELS_BETWEEN_SWEEPS == 0:
                leaves[walks] = nodes
                (going,) = tables.is_inner.take(nodes).nonzero()
                walks, nodes, starts = walks.take(going), nodes.take(going), starts.take(going)
                if not going.size:
                    break
            tested = values.take(starts + tables.features.take(nodes))
            holds = self._holds(xp, tables, nodes, tested)
            if has_missing:
                holds = xp.where(xp.isnan(tested), tables.missing_is_true.take(nodes), holds)
            nodes = tables.children.take(2 * nodes + holds)
        leaves[walks] = nodes
        return leaves.reshape(shape)

    def _holds(self, xp: ArrayModule, tables: ForestTables, nodes: Array, tested: Array) -> Array:
        thresholds = tables.thresholds.take(nodes)
        holds, *others = (
            _is_member(xp, tables, nodes, tested) if mode == MEMBER else _COMPARISON_OF_MODE[mode](tested, thresholds)
            for mode in self._modes
        )
        for mode, other in zip(self._modes[1:], others, strict=True):
            holds = xp.where(tables.modes.take(nodes) == mode, other, holds)
        return holds


@overridable
def aggregated_votes(xp: ArrayModule, forest: Forest, rows: Array) -> Array:
    leave_to_numpy(xp, f"the kernel for trees takes no {rows.dtype}")
    tables = ForestTables(*map(xp.asarray, forest.tables))
    width = len(tables.roots) * tables.vote_targets.shape[1]
    return in_blocks(xp, partial(forest.aggregated, xp, tables), rows, width)


def _check_input(feature_range: tuple[int, int] | None, shape: Shape) -> None:
    if feature_range:
        with refusing_as(Fail):
            check_features(*feature_range, shape)


def _member_tables(tests: Tests, node_count: int) -> tuple[Array, Array]:
    """Each ends in an entry that matches nothing, so that a search never lands beyond it."""
    distinct, places = np.unique([*tests.members, np.nan], return_inverse=True)
    return distinct, np.sort(np.array([*tests.member_nodes, node_count]) * len(distinct) + places)


def _is_member(xp: ArrayModule, tables: ForestTables, nodes: Array, tested: Array) -> Array:
    places = xp.searchsorted(tables.distinct_members, tested)
    keys = nodes * len(tables.distinct_members) + places
    listed = tables.member_keys.take(xp.searchsorted(tables.member_keys, keys)) == keys
    return listed & (tables.distinct_members.take(places) == tested)


def _vote_tables(votes: Votes, node_count: int, spare_target: int) -> tuple[Array, Array]:
    leaves = np.array(votes.leaves, INT64)
    order = np.argsort(leaves, kind="stable")
    leaves = leaves[order]
    places = np.arange(len(leaves)) - np.searchsorted(leaves, leaves)
    targets = np.full((node_count, places.max(initial=0) + 1), spare_target, INT64)
    weights = np.zeros(targets.shape, votes.weights.dtype)
    targets[leaves, places], weights[leaves, places] = np.array(votes.targets, INT64)[order], votes.weights[order]
    return targets, weights
