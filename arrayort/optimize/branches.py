"""An If whose condition is a constant becomes the branch that it takes."""

from arrayort.graph.ir import Node
from arrayort.graph.provenance import Fate, Rewrite
from arrayort.optimize.editor import Editor


def inline_decided_branches(editor: Editor) -> bool:
    """Returns whether there was one."""
    found = False
    for node in editor.sweep():
        condition = node.present_inputs[0].constant if (node.domain, node.op_type) == ("", "If") else None
        if condition is not None and condition.size == 1:
            _inline(editor, node, "then_branch" if condition.item() else "else_branch")
            found = True
    if found:
        editor.graph.sort()
    return found


def _inline(editor: Editor, node: Node, taken: str) -> None:
    branch, why = node.bodies[taken], Rewrite(Fate.INLINED, "ConstantFolding", taken)
    for inner, outer in node.captured(branch).items():
        branch.replace_uses(inner, outer)
    added = [editor.add(inner) for inner in branch.nodes]
    for old, new in zip(node.outputs, branch.outputs.values(), strict=False):
        editor.replace_uses(old, new)
    editor.remove(node, why)
    editor.prune(added, why.rule)
