"""Quantised models, as integer or packed products with elementwise arithmetic after them."""

from collections.abc import Callable, Collection

from arrayort.graph.ir import Node
from arrayort.graph.provenance import Origin
from arrayort.optimize.editor import Editor
from arrayort.optimize.integers import blocks, dequantized, qlinear
from arrayort.optimize.integers.rows import QUANTIZED_ROWS, fuse_quantized_rows
from arrayort.optimize.integers.unsigned import make_unsigned
from arrayort.optimize.rewriting import apply_rules

INTEGER_ARITHMETIC = "IntegerArithmetic"


def use_integers(
    editor: Editor,
    fold: Callable[[Editor, Callable[[Node], bool]], None],
    disabled: Collection[str],
    spared: Collection[Origin],
) -> None:
    """This pass comes before constant folding, which would turn the quantised weights into floats."""
    op_types = {node.op_type for node in editor.graph.nodes}
    if {"ReduceMin", "QuantizeLinear"} <= op_types and QUANTIZED_ROWS not in disabled:
        fuse_quantized_rows(editor, spared)
    if not any(op_type.startswith(("QLinear", "QGemm", "DequantizeLinear")) for op_type in op_types):
        return
    if "ConstantFolding" not in disabled:
        fold(editor, lambda node: dequantized.gives_weights(node) or blocks.gives_blocks(node))
    apply_rules(blocks.rules.without(disabled), editor, spared)
    apply_rules(qlinear.rules.without(disabled) | dequantized.rules.without(disabled), editor, spared)
    make_unsigned(editor)
