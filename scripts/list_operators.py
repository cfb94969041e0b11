"""Writes docs/operators.md from the registry of definitions, and from what a sample of each operator compiles to."""

import warnings
from collections.abc import Iterator
from functools import cache, partial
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
from bench.operators.case import MICROSOFT
from bench.operators.case import case as timed_case
from bench.operators.inputs import fed, floats, weights

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
PLAIN_TYPES = (*range(TensorProto.FLOAT, TensorProto.STRING), *range(TensorProto.BOOL, TensorProto.COMPLEX64))
INTRODUCTION = """\
# Operators

arrayort has every operator of ai.onnx and ai.onnx.ml. Of those in ONNX Runtime's CPU provider, it lacks
[a few of com.microsoft](#missing-operators). [Differences from ONNX Runtime](differences.md) are listed apart.

An operator whose last column says NumPy is slower, and splits the native calls around it. All others compile. That
column is what [`explain()`](explain.md) says of one sample, on float32 where there is one, in a default session on the CPU.
Other types, attributes and neighbours may give other kernels: a pool after a convolution gets a hand kernel, for example.
`python scripts/list_operators.py` generates this page.

| Column | Entry | Meaning |
|---|---|---|
| Compiles to | elementwise, copy, gather, reduction, scan, scatter, selection | Generated kernels, which fuse with their neighbours. Only the chief one is named. |
| | view | Only the strides that the next kernel reads by. |
| | shape | A value that is computed once for each set of input shapes, or at load. |
| | nothing | The optimiser removes the node. |
| | its bodies | They compile like any graph, and Python calls them. A steady [loop](api.md#control-flow) runs in one native call. |
| | NumPy | Nothing, for the reason given. |
| | Any other | A hand kernel. |
| Definitions | Opsets | Where each definition starts. It serves until the next, for all types that the operator allows. |
| | host only | The definition needs NumPy, so a provider over another array library leaves it to the CPU. |
| | function body | onnx's own expansion into other operators replaces the node at load. |
| | at load | The loader replaces the node: Constant by its value, Gradient by the nodes that compute it. |
"""  # noqa: E501

Sample = tuple[ModelProto, dict]
contrib = partial(timed_case, domain=MICROSOFT)
ROWS, IMAGE, BIAS, FLAGS = floats(1, 8, 320), floats(1, 8, 8, 320), weights(320), fed(np.zeros((1, 8), np.int32))
PROJECTION, CACHE = (weights(320, 960), weights(960)), floats(1, 5, 16, 64)
BLOCKS, LENGTHS = (np.int32([[0, 1]]), np.int32([[0]])), (np.int32(8), fed(np.int32([8])))
# The benchmark races only what ONNX Runtime can do in a plain run on the CPU, and onnx has no cases for these.
OTHER_CASES = [
    contrib("BiasAdd", ROWS, BIAS, ROWS),
    contrib("BiasSplitGelu", ROWS, BIAS),
    contrib("GroupNorm", IMAGE, BIAS, BIAS, groups=32, activation=1),
    contrib("SkipGroupNorm", IMAGE, BIAS, BIAS, IMAGE, groups=32, activation=1),
    contrib("NhwcConv", IMAGE, weights(16, 1, 1, 320)),
    contrib("LongformerAttention", ROWS, *PROJECTION, floats(1, 8), *PROJECTION, FLAGS, num_heads=5, window=2),
    contrib(
        "SparseAttention",
        *(ROWS, ROWS, ROWS, CACHE, CACHE, *BLOCKS, *LENGTHS),
        outputs=3,
        num_heads=5,
        kv_num_heads=5,
        sparse_block_size=16,
    ),
]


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
    if node.op_type == "If":  # A constant condition would leave only a branch.
        names.clear()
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


def sample(domain: str, op_type: str) -> Sample:
    """The benchmark's first case has a real model's types, so it goes before a backend case on float64."""
    timed = next((each for each in (*CASES, *OTHER_CASES) if (each.domain, each.op_type) == (domain, op_type)), None)
    if standard := backend_cases().get((domain, op_type)):
        is_double = any(info.type.tensor_type.elem_type == TensorProto.DOUBLE for info in standard.model.graph.output)
        if not (is_double and timed):
            return with_constant_arguments(standard)
    if timed is None:
        raise LookupError(f"{op_type} has no sample: give it a case in bench/operators, or in OTHER_CASES")
    return timed.build()


def compiles_to(domain: str, op_type: str) -> str:
    model, feeds = sample(domain, op_type)
    session = arrayort.InferenceSession(model, providers=["CPUExecutionProvider"])
    own = [
        a for a in records_of(session).assignments if not a.is_added and any(x.op_type == op_type for x in a.origins)
    ]
    if not own:
        fates = {node["fate"] for node in session.explain().to_dict()["nodes"] if node["op_type"] == op_type}
        return "shape" if fates == {"folded"} else "nothing"
    if any("not traced" in a.kernel for a in own):  # As a rule loading traces it, which spares compiling.
        session.run(None, feeds)
    if on_numpy := [a for a in own if a.kernel == "numpy"]:
        reason = on_numpy[-1].declined[on_numpy[-1].provider]
        return "its bodies" if "runs its bodies" in reason else f"NumPy: {reason}"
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
