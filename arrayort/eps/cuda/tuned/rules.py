"""What a tuned kernel is, and the table of the rules that give them.

A rule looks at a node once, at load, and declines it or returns a Tuning.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32
from arrayort.array.protocol import DType
from arrayort.eps import DataLayout, Node
from arrayort.eps.cuda.faults import Refusal
from arrayort.ops.registry import MODERN_OPSET

FLOATS = (FLOAT32, FLOAT16, BFLOAT16)


class Declined(Exception):
    """Why a node gets no tuned kernel."""


class Unsuited(Exception):
    """Hands the inputs of one call to the operator's definition."""


class Tuning(NamedTuple):
    """`run` takes a Launcher and then the node's inputs, as its definition does. It gives an array or a tuple."""

    name: str
    run: Callable[..., Any]
    refusals: Sequence[Refusal] = ()  # What to raise for each check that the kernel makes on the device.
    # For inputs that are constants: the order of axes in which to lay them out in memory, once.
    memory_orders: Mapping[int, Sequence[int]] = {}
    # `run` gives a result and a bias that is still to be added, which the elementwise nodes after it can do.
    defers_bias: bool = False


Rule: TypeAlias = Callable[[Node], Tuning]
_RULES: dict[tuple[str, str], Rule] = {}
_IN_ANY_LAYOUT: set[Rule] = set()


def tunes(*op_types: str, domain: str = "", any_layout: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        if any_layout:
            _IN_ANY_LAYOUT.add(rule)
        _RULES.update({(domain, op_type): rule for op_type in op_types})
        return rule

    return register


def tuning_of(node: Node) -> Tuning:
    """Raises Declined."""
    rule = _RULES.get((node.domain, node.op_type))
    if rule is None:
        raise Declined(f"no tuned kernel for {node.op_type}")
    if not node.domain and node.opset < MODERN_OPSET:
        raise Declined(f"no tuned {node.op_type} for opset {node.opset}")
    if node.layout is DataLayout.NHWC and rule not in _IN_ANY_LAYOUT:
        raise Declined(f"no tuned {node.op_type} with the channels last")
    return rule(node)


def shared_dtype(node: Node, positions: Iterable[int], allowed: Collection[DType] = FLOATS) -> DType:
    """The one element type of the inputs at `positions`, of which some may be omitted."""
    dtypes = {value.dtype for value in map(node.input, positions) if value is not None}
    dtype = next(iter(dtypes))
    if len(dtypes) > 1 or dtype is None or dtype not in allowed:
        names = sorted(str(dtype or "an unknown type") for dtype in dtypes)
        raise Declined(f"no tuned {node.op_type} for {' with '.join(names)}")
    return dtype


def is_wanted(node: Node, output: int) -> bool:
    return output < len(node.outputs) and bool(node.outputs[output].name or node.outputs[output].users)


def choice(node: Node, attribute: str, choices: Collection[str], default: str) -> str:
    """The definition raises the error for a value that nobody knows."""
    value = node.attributes.get(attribute, default)
    if value not in choices:
        raise Declined(f"no tuned {node.op_type} for {attribute} {value!r}")
    return value
