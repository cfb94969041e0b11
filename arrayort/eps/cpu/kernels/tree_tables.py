"""A forest as the tree kernel reads it, where every node asks one question: is this integer key above this bound?

A feature's key is ordered as its float32 value is. A missing value gets the least key or the greatest, whichever leads
to the correct child, so a feature may have two columns of keys.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32, INT64
from arrayort.array.protocol import Array
from arrayort.ops.ml.forest import MEMBER, Forest, ForestTables

TREES_AT_ONCE = 8
NODE_BYTES = 16
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(MEMBER)
_LEAST, _GREATEST, _INFINITY = -(2**31), 2**31 - 1, 0x7F800000


class TreeTables(NamedTuple):
    """All arrays are int32. A node is named by its byte offset from the first inner node, so leaves are negative."""

    columns: Array  # [columns, 2]: a feature, and its key if it is missing.
    nodes: Array  # [nodes, 4]: a column, a bound, and the two children. Leaves lead to themselves.
    roots: Array  # Padded to whole groups of trees with a leaf that has no votes.
    votes: Array  # [leaves, most votes, 2]: a target, and the bits of a weight.
    trees: int


def ordered_keys(values: Array) -> Array:
    bits = (values + FLOAT32.type(0)).view(INT32).astype(INT64)  # Adding 0 turns -0.0 into 0.0.
    return np.where(bits < 0, bits ^ _GREATEST, bits)


def _bounds(thresholds: Array) -> tuple[Array, Array]:
    """Bounds for `x < threshold` and for `x <= threshold`, which are exact for float64 thresholds too."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(FLOAT32)
    return ordered_keys(rounded) - (rounded >= thresholds), ordered_keys(rounded) - (rounded > thresholds)


def _comparisons(tables: ForestTables) -> Array:
    """A row for each node: its feature, whether missing is above the bound, the bound, and the two children."""
    (below, at_most), children = _bounds(tables.thresholds), tables.children.reshape(-1, 2)
    holds_above = np.isin(tables.modes, (_GTE, _GT))
    bounds = np.where(np.isin(tables.modes, (_LT, _GTE)), below, at_most)
    bounds = np.where(np.isnan(tables.thresholds), np.where(holds_above, _INFINITY, _LEAST), bounds)
    children = np.where(holds_above[:, None], children, children[:, ::-1])
    return np.column_stack([tables.features, tables.missing_is_true == holds_above, bounds, children])


def _with_searches(tables: ForestTables, tests: Array) -> Array:
    """Each test for equality or membership becomes a binary search, in nodes that are added at the end."""
    members, added = defaultdict[int, list[float]](list), list[list[int]]()
    for node, place in zip(*np.divmod(tables.member_keys[:-1], len(tables.distinct_members)), strict=True):
        members[node].append(tables.distinct_members[place])

    def search(feature: int, bounds: Sequence[int], ends: Sequence[int]) -> int:
        """The node that leads to `ends[i]` for a key that is above i of the bounds."""
        if not bounds:
            return ends[0]
        half = len(bounds) // 2
        sides = search(feature, bounds[:half], ends[: half + 1]), search(feature, bounds[half + 1 :], ends[half + 1 :])
        added.append([feature, True, bounds[half], *sides])
        return len(tests) + len(added) - 1

    for node in np.flatnonzero(tables.is_inner & (tables.modes >= _EQ)).tolist():
        mode, sides = tables.modes[node], tables.children[2 * node : 2 * node + 2].tolist()
        values = np.array(members[node] if mode == MEMBER else [tables.thresholds[node]], np.float64)
        bounds = np.column_stack(_bounds(np.unique(values[~np.isnan(values)]))).ravel()
        outside, inside = sides[::-1] if mode == _NEQ else sides
        ends = [*[outside, inside] * (len(bounds) // 2), outside, sides[int(tables.missing_is_true[node])]]
        search(tables.features[node], [*bounds.tolist(), _INFINITY], ends)
        tests[node] = added.pop()
    return np.concatenate([tests, np.array(added, INT64).reshape(-1, tests.shape[1])])


def tree_tables(forest: Forest) -> TreeTables:
    tables = forest.tables
    tests = _with_searches(tables, _comparisons(tables))
    leaves = np.flatnonzero(~tables.is_inner)
    inner = np.concatenate([np.flatnonzero(tables.is_inner), np.arange(len(tables.is_inner), len(tests))])
    offsets, spare_leaf = np.empty(len(tests), INT64), -(len(leaves) + 1) * NODE_BYTES
    offsets[np.concatenate([leaves, inner])] = np.arange(-len(leaves), len(inner)) * NODE_BYTES
    sources, columns = np.unique(2 * tests[inner, 0] + tests[inner, 1], return_inverse=True)

    nodes = np.zeros((len(tests) + 1, 4), INT32)
    nodes[: len(leaves) + 1, 2:] = np.arange(spare_leaf, 0, NODE_BYTES)[:, None]
    nodes[len(leaves) + 1 :] = np.column_stack([columns, tests[inner, 2], offsets[tests[inner, 3:]]])
    votes = np.full((len(leaves) + 1, tables.vote_targets.shape[1], 2), forest.targets, INT32)
    votes[0, :, 1], votes[1:, :, 0] = 0, tables.vote_targets[leaves]
    with np.errstate(over="ignore"):
        votes[1:, :, 1] = tables.vote_weights[leaves].astype(FLOAT32).view(INT32)
    return TreeTables(
        np.column_stack([sources // 2, np.where(sources % 2, _GREATEST, _LEAST)]).astype(INT32),
        nodes,
        np.array([*offsets[tables.roots], *[spare_leaf] * (-len(tables.roots) % TREES_AT_ONCE)], INT32),
        votes,
        len(tables.roots),
    )
