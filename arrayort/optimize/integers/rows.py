"""The eleven nodes that quantise each row with a range of its own, as one QuantizeRows.

A rule cannot do this, as the three results come from different nodes.
"""

from collections.abc import Collection
from typing import Any

from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Origin, Rewrite, note
from arrayort.ops.quantized_rows import LEAST_STEP, STEP_OF_RANGE
from arrayort.ops.registry import FUSED_DOMAIN
from arrayort.optimize.editor import Editor
from arrayort.optimize.patterns import Again, Constant, Match, Op, Var, exactly

QUANTIZED_ROWS = "quantized_rows"

_BALANCED = Op("Mul", Op("Sub", Var("x"), Constant("centres")), Constant("factors"), name="balanced")
_ABOVE_LOWEST = Op("Sub", _BALANCED, Op("ReduceMin", Again("balanced"), name="lowest"))
_RANGE = Op("Sub", Op("ReduceMax", Again("balanced"), name="highest"), Again("lowest"))
_STEP = Op("Max", Op("Mul", _RANGE, Constant("share")), Constant("least"), name="step")
_ROWS = Op("QuantizeLinear", Op("Mul", _ABOVE_LOWEST, Op("Reciprocal", _STEP)), exactly(1), exactly(0), name="bytes")


def _is_number(value: Value, number: float) -> bool:
    return value.constant is not None and value.shape == () and bool(value.constant == FLOAT32.type(number))


def _reduces_rows(node: Node) -> bool:
    given = node.input(1)
    axes = node.attributes.get("axes") if given is None or given.constant is None else given.constant.tolist()
    return list(axes or ()) == [-1] and bool(node.attributes.get("keepdims", 1))


def _holds(found: dict[str, Any]) -> bool:
    centres, quantizer = found["centres"], found["bytes"]
    return (
        found["x"].dtype == FLOAT32
        and centres.rank == 1
        and centres.shape[0] > 0
        and centres.shape == found["factors"].shape
        and _is_number(found["share"], STEP_OF_RANGE)
        and _is_number(found["least"], LEAST_STEP)
        and len(found["step"].inputs) == 2
        and _reduces_rows(found["lowest"])
        and _reduces_rows(found["highest"])
        and quantizer.outputs[0].dtype == UINT8
        and quantizer.inputs[1].dtype == FLOAT32
        and not quantizer.attributes
    )


def fuse_quantized_rows(editor: Editor, spared: Collection[Origin]) -> None:
    """If another node reads one of the pattern's inner values, the nodes that compute that value stay too."""
    for node in editor.sweep():
        match = next(_ROWS.matches(node.outputs[0], Match({}, ())), None) if node.outputs else None
        if match is None or not _holds(found := dict[str, Any](match.bindings)):
            continue
        origins = tuple(dict.fromkeys(origin for each in match.nodes for origin in each.origins))
        if any(origin in spared for origin in origins):
            continue
        why, replaced = Rewrite(Fate.FUSED, QUANTIZED_ROWS), [found[name] for name in ("bytes", "step", "lowest")]
        note(origins, why)
        inputs, results = [found[name] for name in ("x", "centres", "factors")], [n.outputs[0] for n in replaced]
        editor.add(Node(node.name, "QuantizeRows", inputs, results, {}, 1, FUSED_DOMAIN, origins))
        for each in replaced:
            if each in editor.graph.nodes:
                editor.remove(each, why)
    editor.graph.sort()
