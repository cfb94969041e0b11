"""Statically quantised models, as exact integer products with elementwise arithmetic after them."""

from collections.abc import Callable, Collection

from arrayort.graph.ir import Node
from arrayort.graph.provenance import Origin
from arrayort.optimize.editor import Editor
from arrayort.optimize.integers import dequantized, qlinear
from arrayort.optimize.integers.unsigned import make_unsigned
from arrayort.optimize.rewriting import apply_rules

INTEGER_ARITHMETIC = "IntegerArithmetic"


def use_integers(
    editor: Editor,
    fold: Callable[[Editor, Callable[[Node], bool]], None],
    disabled: Collection[str],
    spared: Collection[Origin],
) -> None:
    """It comes before the constants are folded, which would turn the quantised weights into floats."""
    if not any(node.op_type.startswith(("QLinear", "QGemm", "DequantizeLinear")) for node in editor.graph.nodes):
        return
    if "ConstantFolding" not in disabled:
        fold(editor, dequantized.gives_weights)
    apply_rules(qlinear.rules.without(disabled) | dequantized.rules.without(disabled), editor, spared)
    make_unsigned(editor)
