"""Writes docs/operators.md from the registry of definitions, and from what a sample of each operator compiles to."""

import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, defs, numpy_helper
from onnx.backend.test.loader import load_model_tests

import arrayort
from arrayort.api.description import records_of
from arrayort.graph.functions import has_function
from arrayort.graph.operators import IMPLICIT_OPSETS, NEWEST_OPSET
from arrayort.ops import registry
from bench.operators import CASES

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
PLAIN_TYPES = (*range(TensorProto.FLOAT, TensorProto.STRING), *range(TensorProto.BOOL, TensorProto.COMPLEX64))
INTRODUCTION = """\
# Operators

`python scripts/list_operators.py` generates this page. It fills the last column by loading a sample of each operator,
on float32 where it can, into `CPUExecutionProvider`. Other types and attributes may get other kernels:
[`explain()`](explain.md) tells for your model. [Differences from ONNX Runtime](differences.md) are listed apart.

| Column | Entry | Meaning |
|---|---|---|
| Definitions | Opsets | Where each definition starts. It serves until the next, for all types that the operator allows. |
| | host only | The definition needs NumPy, so other providers leave it to the CPU. All others run on any array module. |
| | function body | onnx's own expansion into other operators replaces the node at load. |
| | at load | The loader replaces the node: Constant by its value, Gradient by the nodes that compute it. |
| Compiles to | elementwise, copy, gather, reduction, scan, scatter, selection | Generated kernels, which fuse with their neighbours. |
| | view | Only the strides that the next kernel reads by. |
| | shape | A value that is computed once for each set of input shapes. |
| | NumPy | Nothing, for the reason given. |
| | Any other | A hand kernel. |
"""  # noqa: E501


Sample = tuple[ModelProto, dict]


def preference(case) -> tuple:
    """For a case on plain, non-empty float32 tensors."""
    tensors = [info.type.tensor_type for info in (*case.model.graph.input[:1], case.model.graph.output[0])]
    size = max((x.size for x in case.data_sets[0][0] if isinstance(x, np.ndarray)), default=0)
    plain, floats = (sum(x.elem_type in types for x in tensors) for types in (PLAIN_TYPES, [TensorProto.FLOAT]))
    return plain, min(size, 4), floats, min(size, 16), -len(case.name), case.name


@cache
def backend_cases() -> dict:
    """The most telling of onnx's cases for each operator."""
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]
    return {
        (node.domain, node.op_type): case for case in sorted(cases, key=preference) for node in case.model.graph.node
    }


def with_constant_arguments(case) -> Sample:
    """Shapes, axes and the like become constants, as they are in real models."""
    model = ModelProto.FromString(case.model.SerializeToString())
    (node,), opsets = model.graph.node, {entry.domain: entry.version for entry in model.opset_import}
    definition = registry.find(node.domain, node.op_type, opsets[node.domain])
    names = {name for position, name in enumerate(node.input) if definition and position in definition.valued_inputs}
    feeds = {}
    for info, given in list(zip(model.graph.input, case.data_sets[0][0], strict=True)):
        value = numpy_helper.to_array(given) if isinstance(given, TensorProto) else given
        value = np.asarray(value) if isinstance(value, np.generic) else value
        if info.name in names:
            model.graph.initializer.append(numpy_helper.from_array(value, info.name))
            model.graph.input.remove(info)
        else:
            feeds[info.name] = value
    return model, feeds


def sample(domain: str, op_type: str) -> Sample | None:
    if case := backend_cases().get((domain, op_type)):
        return with_constant_arguments(case)
    return next((case.build() for case in CASES if (case.domain, case.op_type) == (domain, op_type)), None)


def compiles_to(domain: str, op_type: str) -> str:
    if (found := sample(domain, op_type)) is None:
        return "(not tried)"
    options = arrayort.SessionOptions()
    options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = arrayort.InferenceSession(found[0], options, providers=["CPUExecutionProvider"])
    own = [
        a for a in records_of(session).assignments if not a.is_added and any(x.op_type == op_type for x in a.origins)
    ]
    if any("not traced" in a.kernel for a in own):  # As a rule loading traces it, which spares compiling.
        session.run(None, found[1])
    if on_numpy := [a for a in own if a.kernel == "numpy"]:
        return f"NumPy: {on_numpy[-1].declined[on_numpy[-1].provider]}"
    kernels = sorted({a.kernel.removeprefix("native ") for a in own})
    return ", ".join([kernel for kernel in kernels if kernel not in ("view", "shape")] or kernels[-1:])


def support(domain: str, op_type: str, versions: list[int]) -> tuple[str, str]:
    if op_type in ("Constant", "Gradient"):
        return "at load", ""
    if not versions:
        has_body = has_function(domain, op_type, NEWEST_OPSET)
        return ("function body", compiles_to(domain, op_type)) if has_body else ("not implemented", "")
    newest = registry.find(domain, op_type, versions[-1])
    assert newest is not None
    return ", ".join(map(str, versions)) + (" (host only)" if newest.host_only else ""), compiles_to(domain, op_type)


def sections() -> Iterator[str]:
    operators = {(schema.domain, schema.name): [] for schema in defs.get_all_schemas()} | registry.registered()
    for domain in ("", *IMPLICIT_OPSETS):
        names = sorted(op_type for owner, op_type in operators if owner == domain)
        yield f"\n## {domain or 'ai.onnx'} ({len(names)})\n\n| Operator | Definitions | Compiles to |\n|---|---|---|\n"
        for op_type in names:
            yield f"| {' | '.join((op_type, *support(domain, op_type, operators[domain, op_type])))} |\n"


@cache
def page() -> str:
    written_by_hand = PAGE.read_text().partition("\n## Missing operators\n")[1:]
    return INTRODUCTION + "".join([*sections(), *written_by_hand])


if __name__ == "__main__":
    PAGE.write_text(page())
