"""An If whose condition is a constant becomes the branch that it takes."""

from arrayort.graph.ir import Node
from arrayort.graph.provenance import Fate, Rewrite
from arrayort.optimize.editor import Editor


def inline_decided_branch(editor: Editor, node: Node) -> list[Node]:
    """Returns the added nodes, in order. The graph then needs sorting."""
    condition = node.present_inputs[0].constant if (node.domain, node.op_type) == ("", "If") else None
    if condition is None or condition.size != 1:
        return []
    taken = "then_branch" if condition.item() else "else_branch"
    branch, why = node.bodies[taken], Rewrite(Fate.INLINED, "ConstantFolding", taken)
    for inner, outer in node.captured(branch).items():
        branch.replace_uses(inner, outer)
    added = list(branch.nodes)
    for moved in added:
        branch.remove(moved)
        editor.add(moved)
    for old, new in zip(node.outputs, branch.outputs.values(), strict=False):
        editor.replace_uses(old, new)
    editor.remove(node, why)
    editor.prune(added, why.rule)
    return added
