"""The base of providers for engines that compile whole ONNX models."""

import re
import warnings
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto

from arrayort.eps.contract import Claim, ExecutionProvider, Offer
from arrayort.errors import EPFail, attributed, message_of
from arrayort.graph.ir import Node
from arrayort.graph.types import shapeless, tensor_within
from arrayort.ops.registry import Kernel

EXCLUDED = "op_types_to_exclude"
_FROM_THE_SESSION = ("intra_op_num_threads", "use_deterministic_compute")


def warn_of_unknown(provider: str, given: Iterable[str], *known: str) -> None:
    """A misspelt option would otherwise leave a model on the default device unnoticed."""
    if unknown := sorted(set(given) - {*known, EXCLUDED, *_FROM_THE_SESSION}):
        warnings.warn(
            f"the {provider} provider ignores the options {unknown}; it has {[*known, EXCLUDED]}", stacklevel=2
        )


def exclusion(node: Node, options: Mapping[str, str]) -> str | None:
    """A refusal, if the provider's options name the node's operator or one that was fused into the node."""
    listed = re.findall(r"\w+", options.get(EXCLUDED, ""))
    named = [op_type for op_type in (node.op_type, *(origin.op_type for origin in node.origins)) if op_type in listed]
    return f"{EXCLUDED} names {named[0]}" if named else None


class EngineProvider(ExecutionProvider):
    """Claims the nodes that the engine takes, in few groups, and has the engine compile each group as a model."""

    def __init__(self, options: Mapping[str, str] | None = None) -> None:
        self.options = options or {}

    def refusal(self, node: Node) -> str | None:
        """Why the engine leaves the node to others, if it does."""
        return None

    def probe(self, model: ModelProto) -> None:
        """May raise for a model of one node, to leave all such nodes to others. It is asked once for each kind."""

    @abstractmethod
    def compile(self, model: ModelProto) -> Kernel:
        """A function from the model's inputs to a list of its outputs. If it fails, later providers get the nodes."""

    def capability(self, offer: Offer) -> Iterator[Claim]:
        taken = []
        for node in (*offer.nodes, *offer.shape_arithmetic):
            if reason := self._any_refusal(node, offer):
                offer.decline(node, reason)
            else:
                taken.append(node)
        arithmetic = set(offer.shape_arithmetic)
        for group in offer.groups(taken):
            inputs, outputs = offer.boundary(group)
            if outputs and not arithmetic.issuperset(group):
                yield Claim(group, inputs, outputs, partial(self._kernel, offer, group), "compiled", is_tentative=True)

    def _any_refusal(self, node: Node, offer: Offer) -> str | None:
        if node.bodies:
            return "arrayort runs it, and offers the nodes of its bodies"
        if node.is_defined and node.definition.is_custom:
            return "it is a custom operator written in Python"
        return exclusion(node, getattr(self, "options", {})) or self.refusal(node) or self._probed(node, offer)

    def _probed(self, node: Node, offer: Offer) -> str | None:
        if type(self).probe is EngineProvider.probe:
            return None
        if any(tensor_within(value.type).dtype is None for value in node.present_inputs):
            return None  # No model can have such an input, though its group may compute the value itself.
        # A subclass need not call `__init__`.
        answers: dict[Hashable, str | None] = vars(self).setdefault("_probe_answers", {})
        if (kind := _kind_of(node)) not in answers:
            try:
                self.probe(offer.to_onnx([node]))
                answers[kind] = None
            except Exception as error:
                answers[kind] = f"the engine cannot take it: {' '.join(message_of(error).split())}"
        return answers[kind]

    def _kernel(self, offer: Offer, group: Sequence[Node]) -> Kernel:
        run, label = self.compile(offer.to_onnx(group)), f"the group that ends with {group[-1].label}"
        if not callable(run):
            raise EPFail(f"`compile` must return a function, not {run!r}")

        def kernel(*inputs: Any) -> Sequence[Any]:
            try:
                return run(*map(_dense, inputs))
            except Exception as error:
                raise attributed(error, label) from error

        return kernel


def _kind_of(node: Node) -> Hashable:
    """What an engine's support for a node is likely to depend on."""
    values = [value and (shapeless(value.type), value.rank, value.constant is None) for value in node.inputs]
    choices = [(name, value if isinstance(value, str | int) else None) for name, value in node.attributes.items()]
    return node.domain, node.op_type, node.opset, len(node.outputs), *values, *choices


def _dense(value: Any) -> Any:
    """Other kernels give views with any strides, which an engine may misread."""
    if isinstance(value, list):
        return list(map(_dense, value))
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value
