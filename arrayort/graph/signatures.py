"""Checks a node against its definition's signature, for operators and faults that onnx's schemas do not cover."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from arrayort import errors
from arrayort.graph.ir import Node
from arrayort.graph.operators import find_schema
from arrayort.graph.types import type_name
from arrayort.ops import registry
from arrayort.ops.contrib.input_types import check_input_types

_SINGLE = {int: (int,), float: (int, float), str: (str,), np.ndarray: (np.ndarray,)}
# The type of an attribute and, for a list, the type of its items.
_Form = tuple[type, type | None]


def check_before_inference(node: Node) -> None:
    """The checks that arrayort's own inference rules rely on.

    A schema's checks give better errors, so they go first.
    """
    if node.bodies:
        _check(node)
    elif find_schema(node.domain, node.op_type, node.opset) is None:
        check_after_inference(node)
        if not node.definition.is_custom:
            _check_types(node)
    elif None in node.inputs and (found := registry.find(node.domain, node.op_type, node.opset)) and found.infer:
        _check(node)  # A schema lets any of a list of inputs be omitted.


def check_after_inference(node: Node) -> None:
    """Refuses attributes that the definition does not know, since ignoring one could change the result."""
    if unknown := node.definition.unknown_attributes(node.attributes):
        raise errors.NotImplemented(f"{node.label}: attribute {unknown[0]!r} is not implemented")
    _check(node)


def _check(node: Node) -> None:
    definition = node.definition
    forms = tuple((name, _form(value)) for name, value in node.attributes.items())
    present = tuple(value is not None for value in node.operands)
    is_typed = not definition.is_custom
    fault = _input_fault(definition.function, present, is_typed) or (
        _attribute_fault(definition.prepare or definition.function, forms, tuple(node.bodies), is_typed)
    )
    if fault:
        raise errors.InvalidGraph(f"{node.label}: {fault}")


def _check_types(node: Node) -> None:
    with errors.blaming(node.label):
        if containers := [value.container for value in node.present_inputs if value.container]:
            raise errors.InvalidGraph(f"it takes tensors, not {type_name(containers[0])}")
        check_input_types(node.domain, node.op_type, [None if value is None else value.dtype for value in node.inputs])


def _form(value: Any) -> _Form:
    return type(value), type(value[0]) if isinstance(value, tuple) and value else None


@lru_cache(maxsize=1024)
def _input_fault(function: Callable[..., Any], present: tuple[bool, ...], is_typed: bool) -> str | None:
    _, *inputs = (p for p in signature(function).parameters.values() if p.kind < Parameter.KEYWORD_ONLY)
    if inputs and inputs[-1].kind is Parameter.VAR_POSITIONAL:
        inputs[-1:] = inputs[-1:] * (len(present) - len(inputs) + 1)
    if len(present) > len(inputs):
        return f"it has too many inputs: {len(present)}, where {len(inputs)} are the most"
    for position, formal in enumerate(inputs):
        if position >= len(present):
            is_missing = formal.default is formal.empty
        else:
            may_be_omitted = not is_typed or {NoneType, Any, formal.empty} & {*_alternatives(formal.annotation)}
            is_missing = not (present[position] or may_be_omitted)
        if is_missing:
            return f"input {position}, {formal.name!r}, is missing"
    return None


@lru_cache(maxsize=1024)
def _attribute_fault(
    function: Callable[..., Any], forms: tuple[tuple[str, _Form], ...], bodies: tuple[str, ...], is_typed: bool
) -> str | None:
    formals, given = _attributes_of(signature(function).parameters), dict(forms)
    for name, formal in formals.items():
        if name in given and is_typed and not any(_fits(given[name], t) for t in _alternatives(formal.annotation)):
            kind, item = given[name]
            described = kind.__name__ if kind is not tuple else f"a list of {item.__name__ if item else 'nothing'}"
            return f"attribute {name!r} cannot be {described}"
        # For a node with bodies, the inference rules report what is missing.
        if name not in given and formal.default is formal.empty and name != "output_count" and not bodies:
            return f"attribute {name!r} is missing"
    return None


def _attributes_of(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """All the parameters of a `prepare` function, and the keywords of a definition."""
    kinds = {Parameter.KEYWORD_ONLY, Parameter.KEYWORD_ONLY if "xp" in parameters else Parameter.POSITIONAL_OR_KEYWORD}
    return {name: formal for name, formal in parameters.items() if formal.kind in kinds}


def _alternatives(annotation: Any) -> Sequence[Any]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _fits(form: _Form, annotation: Any) -> bool:
    """An annotation that is not one of ONNX's types of attribute takes anything."""
    (kind, item), outer = form, get_origin(annotation) or annotation
    if outer in (Sequence, tuple):
        return kind is tuple and (item is None or _fits((item, None), get_args(annotation)[0]))
    return outer is not NoneType and kind in _SINGLE.get(outer, (kind,))
