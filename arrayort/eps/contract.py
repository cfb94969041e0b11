"""What the runtime asks of a provider library. Later versions only add fields and hooks, each with a default."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

from onnx import ModelProto

from arrayort.compiler.reporting import Note
from arrayort.compiler.reporting import Span as Span
from arrayort.eps.devices import OrtEpDevice
from arrayort.eps.hardware import OrtHardwareDevice
from arrayort.errors import EPFail
from arrayort.graph.ir import DataLayout, Node, Value
from arrayort.ops.registry import Kernel

CONTRACT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Claim:
    """Nodes that a provider will run as one step.

    `compile` is called once the claim is granted, and never for a virtual device. Its kernel takes `inputs` (None
    where omitted), gives `outputs` as a sequence, writes to no input, and may be called from several threads at once.
    A constant among `inputs` is copied to its device at load. Any other is the kernel's own business.

    A node with bodies is claimed alone. Its kernel takes the node's `operands`, and each body as a callable keyword,
    whose inputs and outputs are on the claim's device.
    """

    nodes: Sequence[Node]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    compile: Callable[[], Kernel]
    kernel: str | Mapping[Node, str] = "kernel"  # For people: what runs the nodes, or each of them.
    device: OrtEpDevice | None = None  # By default the provider's first.
    # By position: one of the provider's devices, or HOST_DEVICE. By default the claim's own.
    input_devices: Mapping[int, OrtEpDevice] = field(default_factory=dict)
    output_devices: Mapping[int, OrtEpDevice] = field(default_factory=dict)
    notes: Mapping[Node, Note] = field(default_factory=dict)  # The compiler's, which take the place of `kernel`.
    # Whether `compile` may fail. It is then called at once, and if it raises, later providers get the nodes.
    is_tentative: bool = False

    def kernel_of(self, node: Node) -> str:
        return self.kernel if isinstance(self.kernel, str) else self.kernel.get(node, "kernel")

    def note_of(self, node: Node) -> Note:
        return self.notes.get(node) or Note(self.kernel_of(node))


class Offer(Protocol):
    """The nodes of one graph or body that no earlier provider took."""

    nodes: Sequence[Node]  # In topological order.
    shape_arithmetic: Sequence[Node]  # Not among `nodes`. A group may take some in, rather than be cut in two by them.
    devices: Sequence[OrtEpDevice]  # The provider's own, with the default for its claims first.

    def decline(self, node: Node, reason: str) -> None:
        """Tells users why the node is left, or gets no tuned kernel."""

    def groups(self, nodes: Iterable[Node], key: Callable[[Node], Hashable] = ...) -> list[list[Node]]:
        """`nodes` in few groups, each in topological order and of one `key`, that together make no cycle."""

    def boundary(self, nodes: Iterable[Node]) -> tuple[list[Value], list[Value]]:
        """What a group reads from outside, constants apart, and what the rest of the graph reads from it."""

    def to_onnx(self, nodes: Iterable[Node]) -> ModelProto:
        """A group as a model with its constants. Its inputs and outputs are those of `boundary`, in order."""


class ExecutionProvider(ABC):
    """One session's use of some devices. Its tensors may be any objects that have a `shape` and a NumPy `dtype`."""

    preferred_layout = DataLayout.DEFAULT
    # Whether it takes whatever other providers leave, by running definitions in host memory. It alone is offered shape
    # arithmetic and may extend a bound cache in place. It keeps nothing that `close` could take from under a run.
    is_fallback = False
    # The optimiser's rules that pay only on some processors. They run if this provider comes first and names them.
    wanted_rewrites: Sequence[str] = ()

    @property
    def unwanted_rewrites(self) -> Sequence[str]:
        """The optimiser's rules to leave out when this provider comes first, as it has kernels for what they undo."""
        return ()

    @abstractmethod
    def capability(self, offer: Offer) -> Iterable[Claim]:
        """Claims any of the offered nodes. It is asked again if their layout or their fusions then change."""

    def should_convert_data_layout_for_op(self, domain: str, op_type: str, target_layout: DataLayout) -> bool | None:
        """None leaves it to the runtime, which converts the layout-sensitive operators."""
        return None

    def copy(self, tensor: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        """A new tensor on `target`. Each device is HOST_DEVICE or the provider's own, and they may be the same."""
        raise EPFail(f"it has memory of its own but no `copy` from {source.memory} to {target.memory}")

    def adopt(self, feed: object) -> tuple[Any, OrtEpDevice] | None:
        """For a feed that already lies in this provider's memory: the tensor, without a copy, and its device."""
        return None

    def byte_bounds(self, tensor: Any) -> tuple[int, int] | None:
        """Not public. Where a tensor begins and ends, if this provider's kernels take an `OverwritableTensor`."""
        return None

    def run_scope(self) -> AbstractContextManager[object]:
        """Entered around each run with its copies, and once around compiling and the copies of constants."""
        return nullcontext()

    def synchronize(self) -> None:  # noqa: B027
        """Waits for all work on the provider's devices, whoever queued it. `IOBinding.synchronize_inputs` calls it."""

    def release_memory(self) -> None:  # noqa: B027
        """Gives back what is kept for later runs, after a run whose options ask for that."""

    def close(self) -> None:  # noqa: B027
        """The session has ended."""


class EpFactory(ABC):
    """A library's `create_ep_factories(registration_name)` returns one for each provider that it has."""

    name: str
    vendor: str = ""
    contract_version: int = 1  # The oldest that has all that the library needs.

    def set_environment_options(self, options: Mapping[str, str]) -> None:  # noqa: B027
        """Called once, before the devices are listed."""

    @abstractmethod
    def get_supported_devices(
        self, hardware_devices: Sequence[OrtHardwareDevice]
    ) -> Iterable[OrtEpDevice | OrtHardwareDevice]:
        """All the provider's devices, which may be on hardware that it finds itself. Bare hardware uses host memory."""

    @abstractmethod
    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> ExecutionProvider:
        """For one session, on some or all of the devices."""

    def unavailable_reason(self) -> str | None:
        """If the provider cannot be used here: the cause and the fix. It is asked after the devices are listed."""
        return None
