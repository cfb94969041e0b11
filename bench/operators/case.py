"""A case is a small model of one operator, with its feeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from onnx import GraphProto, ModelProto, TensorProto, TypeProto, helper, numpy_helper, parser

from bench.operators.inputs import Input, as_input, brief

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
_OPSET = 21  # ONNX Runtime lacks the newer versions of some operators.
_Nodes = Callable[[Generator], GraphProto]  # The graph has only its nodes and outputs.


@dataclass(frozen=True)
class Case:
    name: str
    op_type: str
    domain: str
    build: Callable[[], tuple[ModelProto, dict[str, Any]]]  # The same model and feeds each time.
    is_random: bool = False  # Then only the shapes and dtypes of its outputs can be compared.
    is_rounded: bool = False  # Its integers are rounded floats, so two right results can be one apart.
    on_strings: bool = False


def qualified(domain: str, op_type: str) -> str:
    """com.microsoft repeats names of the standard, so its operators carry their domain."""
    return f"{domain}.{op_type}" if domain == MICROSOFT else op_type


def _type_of(feed: Any) -> TypeProto:
    """The first of several axes is free, as a batch is."""
    if isinstance(feed, dict):
        key = TensorProto.STRING if isinstance(next(iter(feed)), str) else TensorProto.INT64
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    shape = [None, *feed.shape[1:]] if feed.ndim > 1 else feed.shape
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(feed.dtype), shape)


def _build(nodes: _Nodes, inputs: Mapping[str, Input], opset: int) -> tuple[ModelProto, dict[str, Any]]:
    rng = np.random.default_rng(0)
    graph, feeds = nodes(rng), {}
    for name, source in inputs.items():
        value = source.draw(rng)
        if source.is_constant:
            graph.initializer.append(numpy_helper.from_array(value, name))
        else:
            graph.input.append(helper.make_value_info(name, _type_of(value)))
            feeds[name] = value
    opsets = [helper.make_opsetid(*each) for each in (("", opset), (ML, 3), (MICROSOFT, 1))]
    if graph.node[0].op_type == "TreeEnsemble":  # The opset that brought it withdrew the older ensembles.
        opsets[1].version = 5
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def case(
    op_type: str,
    *inputs: Any,
    domain: str = "",
    opset: int = _OPSET,
    outputs: int = 1,
    label: str | None = None,
    tables: Callable[[Generator], dict[str, Any]] = lambda rng: {},
    is_random: bool = False,
    is_rounded: bool = False,
    on_strings: bool = False,
    **attributes: Any,
) -> Case:
    """One node. An input is an `Input`, a plain constant, or None to omit it.

    `tables` draws the attributes that are too large to write out. The name lists the inputs and the other attributes,
    unless `label` says it shorter.
    """
    names = ["" if x is None else f"x{place}" for place, x in enumerate(inputs)]
    sources = {name: as_input(x) for name, x in zip(names, inputs, strict=True) if name}

    def nodes(rng: Generator) -> GraphProto:
        results = [f"y{place}" for place in range(outputs)]
        node = helper.make_node(op_type, names, results, domain=domain, **attributes, **tables(rng))
        return helper.make_graph([node], op_type, [], list(map(helper.make_empty_tensor_value_info, results)))

    details = [*(x.label for x in sources.values()), *(f"{name}={brief(x)}" for name, x in attributes.items())]
    name = f"{qualified(domain, op_type)} {label or ' '.join(details)}"
    return Case(name, op_type, domain, lambda: _build(nodes, sources, opset), is_random, is_rounded, on_strings)


def composite(op_type: str, label: str, text: str, **inputs: Any) -> Case:
    """For an operator that needs other nodes. `text` has them in ONNX's textual syntax, and their result is `y`."""
    sources = {name: as_input(x) for name, x in inputs.items()}

    def nodes(rng: Generator) -> GraphProto:
        return parser.parse_graph(f"{op_type} () => (y) {{ {text} }}")

    return Case(f"{op_type} {label}", op_type, "", lambda: _build(nodes, sources, _OPSET))
