"""Tree ensembles. A row goes down several trees at once, without a branch, so that their loads overlap."""

from functools import reduce
from operator import and_

from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.epilogue import Lines
from arrayort.eps.cpu.kernels.tree_tables import NODE_BYTES, TREES_AT_ONCE, TreeTables
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import isnan, maximum, minimum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.ops.ml.forest import AGGREGATES

# The keys and scores of a block of rows, which all go down one group of trees before the next group.
_BLOCK_BYTES = 64 * 1024
_LEVELS_BETWEEN_TESTS = 2
_WALK_WORK = 300
_COMBINE = {"add": Staged.__add__, "min": minimum, "max": maximum}


def _write_keys(k: Builder, row: Pointer, stride: Staged, columns: Pointer, count: Staged, keys: Pointer) -> None:
    """As `tree_tables.ordered_keys`."""
    for column in k.range(count):
        x = row[columns[2 * column].convert("zext", "i64") * stride] + 0.0
        bits = x.convert("bitcast", "i32")
        keys[column] = isnan(x).select(columns[2 * column + 1], bits ^ ((bits >> 31) & 0x7FFFFFFF))


def _leaves(k: Builder, nodes: Pointer, roots: Pointer, keys: Pointer) -> list[Staged]:
    walks = [Variable(roots[tree].convert("sext", "i64")) for tree in range(TREES_AT_ONCE)]
    with k.repeat_while(lambda: reduce(and_, [walk.get() for walk in walks]) >= 0):
        for walk in walks * _LEVELS_BETWEEN_TESTS:
            node = (nodes + walk.get()).cast("i32")
            is_above = keys[node[0].convert("zext", "i64")] > node[1]
            walk.set((node + 2)[is_above.convert("zext", "i64")].convert("sext", "i64"))
    return [walk.get() for walk in walks]


def _forest(
    k: TaskBuilder,
    x: Lines,
    feature_stride: Staged,
    tables: tuple[Pointer, Pointer, Pointer, Pointer],
    counts: tuple[Staged, Staged, Staged, Staged, Staged],
    out: Pointer,
    sizes: tuple[Staged, Staged, Staged],
    *,
    aggregate: str,
) -> None:
    """A task is a block of rows. Each row's scores have a spare slot, which takes the votes that only pad a leaf."""
    (columns, nodes, roots, votes), (rows, targets, block_rows) = tables, sizes
    (column_count, leaf_count, root_count, trees, most_votes), (reduction, neutral) = counts, AGGREGATES[aggregate]
    top, inner_nodes = k.task * block_rows, nodes.cast("i8") + leaf_count * NODE_BYTES
    count, keys, scores = (rows - top).at_most(block_rows), k.scratch.cast("i32"), k.scratch + block_rows * column_count
    for row in k.range(count):
        _write_keys(k, x.at(0, top + row), feature_stride, columns, column_count, keys + row * column_count)
    for place in k.range(count * (targets + 1)):
        scores[place] = k.vector(neutral).first()

    for first in k.range(root_count, step=TREES_AT_ONCE):
        for row in k.range(count):
            sums = scores + row * (targets + 1)
            for leaf in _leaves(k, inner_nodes, roots + first, keys + row * column_count):
                ballot = votes + (leaf + leaf_count * NODE_BYTES) // NODE_BYTES * 2 * most_votes
                for vote in k.range(2 * most_votes, step=2):
                    target = ballot[vote].convert("zext", "i64")
                    sums[target] = _COMBINE[reduction](sums[target], ballot.cast("float")[vote + 1])

    for row in k.range(count):
        line = out + (top + row) * targets
        for target in k.range(targets):
            score = scores[row * (targets + 1) + target]
            if aggregate == "AVERAGE":
                line[target] = score / trees.at_least(1).convert("sitofp", "float")
            else:
                line[target] = (score == neutral).select(0, score)


def forest_scores(x: Tensor, tables: TreeTables, targets: int, aggregate: str) -> Tensor:
    """[rows, targets] for a matrix that has all the features which the trees test."""
    recorder, rows = x.recorder, x.shape[0]
    out, row_bytes = recorder.empty((rows, targets)), 4 * (len(tables.columns) + targets + 1)
    tasks = recorder.task_count(rows * len(tables.roots) * _WALK_WORK)
    block_rows = max(1, min(ceil_div(rows, tasks), _BLOCK_BYTES // row_bytes))
    recorder.launch(
        _forest,
        ceil_div(rows, block_rows),
        Lines(x, 0, x.strides[0]),
        x.strides[1],
        tuple(map(recorder.constant, (tables.columns, tables.nodes, tables.roots, tables.votes))),
        (len(tables.columns), len(tables.votes), len(tables.roots), tables.trees, tables.votes.shape[1]),
        out,
        (rows, targets, block_rows),
        scratch_bytes=block_rows * row_bytes,
        aggregate=aggregate,
    )
    return out
