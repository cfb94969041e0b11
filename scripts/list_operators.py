"""Writes docs/operators.md from the registries of definitions and kernels."""

from collections.abc import Iterator
from pathlib import Path

from onnx import defs

from arrayort.eps.cpu.chains import QUANTIZATIONS
from arrayort.eps.cpu.lowering.registry import has_rule
from arrayort.graph.functions import has_function
from arrayort.graph.operators import IMPLICIT_OPSETS, NEWEST_OPSET
from arrayort.ops import registry
from arrayort.optimize.integers import qlinear
from arrayort.optimize.patterns import root_op_types

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
INTRODUCTION = """\
# Operators

`python scripts/list_operators.py` generates this page. Both columns belong to `CPUExecutionProvider`.

| Column | Entry | Meaning |
|---|---|---|
| NumPy | Opsets | Where each definition starts. It serves until the next, for all the types that the operator allows. |
| | host only | The definition needs NumPy on the host. All others run on any array module. |
| | function body | onnx's own expansion into other operators replaces the node at load. |
| | at load | The loader replaces the node: Constant by its value, Gradient by the nodes that compute it. |
| Native | kernel | It has a compiled kernel. |
| | fused | It is compiled into one expression with its neighbours, if its definition can be recorded as one. |
| | rewritten | With constant scales, it [becomes operators](optimizer.md#static-quantisation) that have kernels. |
| | view | It only changes the strides that the next kernel reads by. |
| | shape | It is computed once for each set of input shapes. |

Native kernels cover some types and attributes, chiefly float32 ([architecture](architecture.md)). Other nodes run on
NumPy. [Differences from ONNX Runtime](differences.md) are listed apart.
"""
BY_KIND = {registry.Kind.ELEMENTWISE: "fused", registry.Kind.VIEW: "view", registry.Kind.SHAPE: "shape"}


def support(domain: str, op_type: str, versions: list[int]) -> tuple[str, str]:
    if op_type in ("Constant", "Gradient"):
        return "at load", ""
    if not versions:
        return "function body" if has_function(domain, op_type, NEWEST_OPSET) else "not implemented", ""
    newest = registry.find(domain, op_type, versions[-1])
    assert newest is not None
    numpy = ", ".join(map(str, versions)) + (" (host only)" if newest.host_only else "")
    if op_type in QUANTIZATIONS:
        return numpy, "fused"
    if any(op_type in root_op_types(rule.pattern) for rule in qlinear.rules.rules):
        return numpy, "rewritten"
    return numpy, "kernel" if has_rule(domain, op_type) else BY_KIND.get(newest.kind, "")


def sections() -> Iterator[str]:
    operators = {(schema.domain, schema.name): [] for schema in defs.get_all_schemas()} | registry.registered()
    for domain in ("", *IMPLICIT_OPSETS):
        names = sorted(op_type for owner, op_type in operators if owner == domain)
        yield f"\n## {domain or 'ai.onnx'} ({len(names)})\n\n| Operator | NumPy | Native |\n|---|---|---|\n"
        for op_type in names:
            yield f"| {' | '.join((op_type, *support(domain, op_type, operators[domain, op_type])))} |\n"


def page() -> str:
    return INTRODUCTION + "".join(sections())


if __name__ == "__main__":
    PAGE.write_text(page())
