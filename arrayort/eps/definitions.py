"""Running nodes by their operators' one definition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from arrayort.array.dtypes import FLOAT8_TYPES, FLOAT8E8M0, FLOAT64, PACKED_BITS, is_integer, to_onnx
from arrayort.array.host import NumPyModule
from arrayort.array.overriding import REPLACEABLE
from arrayort.array.protocol import ArrayModule
from arrayort.compiler.slots import Step, in_turn
from arrayort.eps.contract import Claim, ExecutionProvider, Offer
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice
from arrayort.errors import EPFail, attributed, blaming
from arrayort.graph.ir import Node, Value
from arrayort.graph.operators import refuse_undefined
from arrayort.graph.types import tensor_within
from arrayort.ops.registry import Kernel
from arrayort.ops.traits import Trait

_NARROWEST = {*FLOAT8_TYPES, FLOAT8E8M0, *PACKED_BITS}
_PRECISION_ATTRIBUTES = ("softmax_precision", "stash_type")  # Each names the type in which an operator computes.


def definition_kernel(node: Node, xp: ArrayModule) -> Kernel:
    """The operator's one definition, bound to the node and naming it in errors."""
    if not node.is_defined:
        refuse_undefined([node])
    with blaming(label := node.label):
        function = node.bind(xp)

    def kernel(*inputs: Any, **bodies: Any) -> Sequence[Any]:
        try:
            return function(*inputs, **bodies)
        except Exception as error:
            raise attributed(error, label) from error

    return kernel


def claim_definition(
    node: Node, xp: ArrayModule, kernel: str = "definition", device: OrtEpDevice | None = None
) -> Claim:
    """Inputs that the definition takes as Python values, such as shapes and axes, are asked for on the host."""
    on_host = dict.fromkeys(node.host_inputs, HOST_DEVICE)
    return Claim([node], node.inputs, node.outputs, partial(definition_kernel, node, xp), kernel, device, on_host)


def group_kernel(
    nodes: Sequence[Node],
    inputs: Sequence[Value | None],
    outputs: Sequence[Value],
    kernel_of: Callable[[Node], Kernel],
) -> Kernel:
    """Runs one kernel for each of `nodes` in turn. A constant that is not among `inputs` is passed as it is."""
    slots: dict[Value | None, int] = {}

    def numbered(values: Sequence[Value | None]) -> list[int]:
        return [slots.setdefault(value, len(slots)) for value in values]

    given, wanted = numbered(inputs), numbered(outputs)
    steps = [Step(kernel_of(node), numbered(node.inputs), numbered(node.outputs)) for node in nodes]
    constants = {slot: value.constant for value, slot in slots.items() if value is not None and value not in inputs}
    return in_turn(steps, given, wanted, constants)


class ArrayProvider(ExecutionProvider):
    """Inherits every operator from an array module, or from a library with NumPy's names or the Array API's."""

    def __init__(self, xp: Any) -> None:
        self.xp = cast(ArrayModule, xp if hasattr(xp, "to_host") else _module_over(xp))
        named = {key for key in getattr(self.xp, "overrides", ()) if isinstance(key, str)}
        if unknown := sorted(named - REPLACEABLE.keys()):
            raise EPFail(f"the module overrides {unknown}, but only these can be replaced: {', '.join(REPLACEABLE)}")

    def refusal(self, node: Node) -> str | None:
        """Why this provider leaves the node to others, if it does."""
        if not node.is_defined:
            return f"arrayort has no definition of {node.op_type}"
        if node.definition.host_only:
            return f"{node.op_type} needs NumPy on the host"
        dtypes = [tensor_within(value.type).dtype for value in (*node.present_inputs, *node.outputs)]
        if any(dtype is not None and dtype.hasobject for dtype in dtypes):
            return "strings stay on the host"
        if missing := set(map(np.dtype, getattr(self.xp, "missing_dtypes", ()))):
            if any(dtype is None for dtype in dtypes):
                return "its element types are not known at load"
            if lacking := [dtype for dtype in dtypes if dtype in missing]:
                return f"the device has no arrays of {lacking[0]}"
            if FLOAT64 in missing and _uses_float64(node):
                return f"{node.op_type} computes in float64 here, which the device lacks"
        return None

    def capability(self, offer: Offer) -> Iterator[Claim]:
        # In host memory tensors are NumPy's, so another library's arrays last only as long as a node runs.
        converts = getattr(self.xp, "has_own_arrays", False) and offer.devices[0].memory == HOST_MEMORY
        for node in offer.nodes:
            if reason := self.refusal(node):
                offer.decline(node, reason)
            elif not converts:
                yield claim_definition(node, self.xp)
            elif node.bodies:
                offer.decline(node, "its bodies take NumPy's arrays")
            else:
                yield replace(claim_definition(node, self.xp), compile=partial(self._converting_kernel, node))

    def copy(self, tensor: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        """For arrays that lie in a memory of their own. A module knows one device, so all go through the host."""
        on_host = np.array(tensor if source == HOST_DEVICE else self.xp.to_host(tensor))
        return on_host if target == HOST_DEVICE else self.xp.asarray(on_host)

    def _converting_kernel(self, node: Node) -> Kernel:
        run, host_inputs, xp = definition_kernel(node, self.xp), node.host_inputs, self.xp
        weights = {
            position: xp.asarray(value.constant)
            for position, value in enumerate(node.inputs)
            if value is not None and value.constant is not None and position not in host_inputs
        }

        def kernel(*inputs: Any) -> Sequence[Any]:
            given = (
                x if at in host_inputs else weights[at] if at in weights else _each_tensor(xp.asarray, x)
                for at, x in enumerate(inputs)
            )
            return _each_tensor(lambda y: np.array(xp.to_host(y)), list(run(*given)))

        return kernel


def _uses_float64(node: Node) -> bool:
    first = node.input(0)
    takes_integers = first is not None and first.dtype is not None and is_integer(first.dtype)
    if node.has(Trait.USES_FLOAT64) or (takes_integers and node.has(Trait.USES_FLOAT64_FOR_INTEGERS)):
        return True
    # Casts to the types of a byte or less are rounded from float64.
    is_narrowing = node.has(Trait.TYPE_BOUND) and any(value.dtype in _NARROWEST for value in node.outputs)
    return is_narrowing or any(node.attributes.get(name) == to_onnx(FLOAT64) for name in _PRECISION_ATTRIBUTES)


def _each_tensor(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [_each_tensor(convert, item) for item in value]
    return value if value is None or isinstance(value, dict) else convert(value)


def _module_over(library: Any) -> Any:
    if isinstance(library.asarray(0), np.ndarray):
        return NumPyModule(library)
    from arrayort.array.standard import ArrayApiModule

    return ArrayApiModule(library)
