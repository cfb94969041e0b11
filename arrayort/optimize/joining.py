"""Products of one input with several weights, such as attention's Q, K and V, as one product and a Split.

On a GPU that spares launches. On a CPU it gains nothing, so a provider must ask for it.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from arrayort.array.dtypes import FLOAT_TYPES, INT64
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Origin, Rewrite, note
from arrayort.optimize.editor import Editor

JOINING = "JoinedProducts"
_OPSET = 21


def join_products(editor: Editor, spared: Collection[Origin] = ()) -> None:
    siblings: dict[Hashable, list[Node]] = defaultdict(list)
    for node in editor.sweep():
        if (node.domain, node.op_type) == ("", "MatMul") and not any(origin in spared for origin in node.origins):
            x, w = node.present_inputs
            # A weight that another node reads too would be held twice.
            if (
                x.constant is None
                and w.constant is not None
                and w.rank == 2
                and w.dtype in FLOAT_TYPES
                and len(w.users) == 1
            ):
                siblings[x, w.dtype, len(w.constant)].append(node)
    while siblings:
        if len(products := siblings.popitem()[1]) > 1:
            _join(editor, products)
    editor.graph.sort()


def _join(editor: Editor, products: Sequence[Node]) -> None:
    name, parts = f"{products[0].name}/joined", [node.outputs[0] for node in products]
    weights = [constant for node in products if (constant := node.present_inputs[1].constant) is not None]
    origins = tuple(dict.fromkeys(origin for node in products for origin in node.origins))
    note(origins, Rewrite(Fate.FUSED, JOINING))
    for node in products:
        editor.graph.remove(node)
    joined, widths = Value(f"{parts[0].name}/joined"), np.array([w.shape[1] for w in weights], INT64)
    operands = [products[0].inputs[0], Value.of(f"{name}/weights", np.concatenate(weights, 1))]
    editor.add(Node(name, "MatMul", operands, [joined], {}, _OPSET, "", origins))
    inputs: list[Value | None] = [joined, Value.of(f"{name}/widths", widths)]
    editor.add(Node(f"{name}/split", "Split", inputs, parts, {"axis": -1}, _OPSET, "", origins))
