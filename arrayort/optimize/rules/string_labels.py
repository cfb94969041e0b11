"""Makes a tree classifier give numbers and look its string labels up afterwards, since kernels hold no strings."""

import numpy as np

from arrayort.array.dtypes import STRING
from arrayort.graph.emitting import Emit, standard
from arrayort.graph.ir import Node, Value
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion


@fusion(Op("TreeEnsembleClassifier", Var("x"), name="node", domain="ai.onnx.ml"))
def numbered_labels(x: Value, node: Node) -> Outcome:
    attributes = dict(node.attributes)
    labels = attributes.pop("classlabels_strings", ())
    if not labels or attributes.get("classlabels_int64s"):
        return Declined("its labels are not just strings")
    attributes["classlabels_int64s"] = tuple(range(len(labels)))
    numbers, scores = Emit(node.op_type, x, opset=node.opset, domain=node.domain, **attributes).results(2)
    results = standard("Gather", np.array(labels, STRING), numbers), standard("Identity", scores)
    return dict(enumerate(results[: len(node.outputs)]))
