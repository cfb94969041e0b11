"""Which passes run at which level, and in what order."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from arrayort.graph.ir import Graph
from arrayort.graph.provenance import Origin
from arrayort.optimize.counted_slices import COUNTED_SLICES, gather_counted_slices
from arrayort.optimize.editor import Admits, Editor
from arrayort.optimize.extras import NO_EXTRAS, Extras
from arrayort.optimize.folding import Folder
from arrayort.optimize.integers import INTEGER_ARITHMETIC, use_integers
from arrayort.optimize.joining import JOINING, join_products
from arrayort.optimize.rewriting import apply_rules
from arrayort.optimize.rules import fusion, repair, simplification
from arrayort.optimize.subexpressions import merge_subexpressions
from arrayort.optimize.widening import WIDENING, widen_float16


def optimize(
    graph: Graph,
    level: int,
    disabled: Collection[str] = (),
    admits: Admits = None,
    spared: Collection[Origin] = (),
    extras: Extras = NO_EXTRAS,
) -> None:
    """Rewrite a sorted graph and its bodies in place, and leave it sorted.

    Level 0 does only what right results need, 1 folds and simplifies, and higher levels also fuse. `disabled` names
    passes or rules, and no fusion touches the model's nodes that are `spared`.
    """
    _optimize(graph, level, disabled, Folder(graph, extras), admits, spared, extras.enabled)


def _optimize(
    graph: Graph,
    level: int,
    disabled: Collection[str],
    fold_constants: Folder,
    admits: Admits,
    spared: Collection[Origin],
    enabled: Collection[str],
) -> None:
    simplify = partial(apply_rules, simplification.without(disabled))
    passes: list[tuple[int, str, Callable[[Editor], None]]] = [
        (1, "DeadCodeElimination", remove_dead_code),
        (2, INTEGER_ARITHMETIC, partial(use_integers, fold=fold_constants, disabled=disabled, spared=spared)),
        (1, "ConstantFolding", fold_constants),
        (1, "Simplification", simplify),
        (1, "CommonSubexpressionElimination", merge_subexpressions),
        (0, "Repair", partial(apply_rules, repair.without(disabled))),
        (0, WIDENING, widen_float16),
        (2, "Fusion", partial(apply_rules, fusion.without(disabled, enabled), spared=spared)),
        (2, "Simplification", simplify),
    ]
    if JOINING in enabled:
        passes.append((2, JOINING, partial(join_products, spared=spared)))
    editor = Editor(graph, admits)
    with np.errstate(all="ignore"):  # Constants may hold, or give, infinity and NaN.
        for least_level, name, run in passes:
            if level >= least_level and name not in disabled:
                run(editor)
    # Bodies come last, once every captured value that can be folded is a constant.
    for node in editor.sweep():
        if node.bodies:
            for body in node.bodies.values():
                _optimize(body, level, disabled, fold_constants, admits, spared, enabled)
            if level >= 1:
                producers = node.producers
                graph.release_captures(node)
                editor.prune(producers, "DeadCodeElimination")
            if level >= 2 and admits is None and COUNTED_SLICES not in disabled:
                gather_counted_slices(editor, node)


def remove_dead_code(editor: Editor) -> None:
    editor.prune(editor.graph.nodes, "DeadCodeElimination")
