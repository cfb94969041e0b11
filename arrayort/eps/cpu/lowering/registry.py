"""What a lowering is, and the table of them.

A rule looks at a node once, at load, and declines it or returns a Lowering that handles every valid input. The
Lowering must not hold on to the node, or the weights that it packs could not be freed.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import DType
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import DataLayout, Node
from arrayort.ops.checks import Shape
from arrayort.ops.registry import MODERN_OPSET, Kind


class Declined(Exception):
    """Why a node stays with NumPy."""


class Unfinished(NamedTuple):
    """A result that is launched only once its epilogue is known. The epilogue's operands broadcast to `shape`."""

    shape: Shape
    finish: Callable[[Epilogue], Tensor]


class Lowering(NamedTuple):
    """`emit` takes the node's inputs as its definition does, but as recorded tensors."""

    kernel: str
    emit: Callable[..., Tensor | Unfinished | Sequence[Tensor]]
    takes_epilogue: bool = False  # Then `emit` returns an Unfinished.
    # `pack` rearranges the inputs at the positions `weights`: at load if they are constant, and else in each run.
    # `emit` reads only their shapes, and calls its keyword argument `packed` to get the result.
    weights: tuple[int, ...] = ()
    pack: Callable[..., Tensor] | None = None
    on_host: tuple[int, ...] = ()  # Inputs that `emit` takes as Python values, beyond those that the definition does.
    # Nodes of equal attributes share their recordings. This tells apart those that the rule treats differently.
    variant: Hashable = None


Rule: TypeAlias = Callable[[Node], Lowering]
_RULES: dict[tuple[str, str] | Kind, Rule] = {}


def lowers(*operators: str | Kind, domain: str = "") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update({key if isinstance(key, Kind) else (domain, key): rule for key in operators})
        return rule

    return register


def has_rule(domain: str, op_type: str) -> bool:
    return (domain, op_type) in _RULES


def lower(node: Node) -> Lowering:
    """Raises Declined."""
    rule = _RULES.get((node.domain, node.op_type)) or _RULES.get(node.definition.kind)
    if rule is None:
        raise Declined(f"no native kernel for {node.op_type}")
    if not node.domain and node.opset < MODERN_OPSET:
        raise Declined(f"no native {node.op_type} for opset {node.opset}")
    lowering = rule(node)
    return (
        lowering._replace(emit=partial(_channels_last, lowering.emit)) if node.layout is DataLayout.NHWC else lowering
    )


def _channels_last(emit: Callable[..., Any], x: Tensor, *others: Any, **packed: Any) -> Tensor | Unfinished:
    """Lowerings and their checks name axes in the specification's order. Views bridge the two at no cost."""
    result = emit(x.moveaxis(-1, 1), *others, **packed)
    if isinstance(result, Tensor):
        return result.moveaxis(1, -1)
    shape = (result.shape[0], *result.shape[2:], result.shape[1])

    def finish(epilogue: Epilogue) -> Tensor:
        return result.finish(epilogue.viewed(lambda y: y.broadcast_to(shape).moveaxis(-1, 1))).moveaxis(1, -1)

    return Unfinished(shape, finish)


def require_dtype(node: Node, positions: Sequence[int], dtypes: Sequence[DType] = (FLOAT32,)) -> None:
    for value in map(node.input, positions):
        if value is not None and (value.dtype is None or value.dtype not in dtypes):
            raise Declined(f"no native {node.op_type} for {value.dtype or 'an unknown type'}")


def prepared(node: Node) -> Mapping[str, Any]:
    """The keywords that the definition makes of the node's attributes."""
    assert node.definition.prepare is not None
    try:
        return node.definition.prepare(**node.attributes)
    except Exception as error:  # The definition raises it again, with the node's name.
        raise Declined(str(error)) from None


def require_one_output(node: Node) -> None:
    if len(node.outputs) > 1:
        raise Declined(f"the native {node.op_type} gives only the first output")
