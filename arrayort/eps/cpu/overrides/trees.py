"""The scores of tree ensembles, on float32."""

from typing import Any
from weakref import WeakKeyDictionary

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.eps.cpu.kernels.tree_tables import TreeTables, tree_tables
from arrayort.eps.cpu.kernels.trees import forest_scores
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.ml.forest import Forest, aggregated_votes

_TABLES: WeakKeyDictionary[Forest, TreeTables] = WeakKeyDictionary()


@overrides(aggregated_votes)
def _aggregated_votes(xp: LazyModule, forest: Forest, rows: LazyArray) -> Any:
    if rows.dtype != FLOAT32:
        return NotImplemented
    if (tables := _TABLES.get(forest)) is None:
        tables = _TABLES.setdefault(forest, tree_tables(forest))
    xp.used("trees")
    xp.holds(tables.columns, tables.nodes, tables.roots, tables.votes)
    return xp.from_tensor(forest_scores(rows.tensor(), tables, forest.targets, forest.aggregate))
