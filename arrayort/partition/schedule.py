"""Gives each value of a graph a memory, and adds a copy for each other memory in which a claim reads it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arrayort.eps.contract import Claim
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice, OrtMemoryInfo
from arrayort.graph.ir import Graph, Value
from arrayort.ops.registry import Kind
from arrayort.partition.copies import is_direct


class Held(NamedTuple):
    """A value in one memory. Without a memory, only its shape is held."""

    value: Value
    memory: OrtMemoryInfo | None


class Copy(NamedTuple):
    value: Value
    source: OrtEpDevice
    target: OrtEpDevice | None  # None takes the shape alone.


@dataclass(frozen=True)
class Task:
    work: Claim | Copy
    provider: str
    inputs: Sequence[Held | None]
    outputs: Sequence[Held]
    bodies: Mapping[str, "Schedule"] = field(default_factory=dict)
    is_on_fallback: bool = False


class Placed(NamedTuple):
    """A granted claim, with its device and the schedules of its bodies."""

    claim: Claim
    provider: str
    device: OrtEpDevice
    bodies: Mapping[str, "Schedule"]
    is_on_fallback: bool

    def reads(self) -> Iterator[tuple[Value | None, OrtEpDevice | None]]:
        """Each input, and where it is wanted: None if only its shape is."""
        claim, inside = self.claim, set(self.claim.nodes)
        captured = [body.devices[value] for body in self.bodies.values() for value in body.graph.captures]
        operand_count = len(claim.inputs) - len(captured)
        for position, value in enumerate(claim.inputs[:operand_count]):
            device = claim.input_devices.get(position, self.device)
            readers = value.users.keys() & inside if value and device.memory == HOST_MEMORY else ()
            is_measured = readers and all(reader.definition.kind is Kind.SHAPE for reader in readers)
            yield value, None if is_measured else device
        yield from zip(claim.inputs[operand_count:], captured, strict=True)


class Schedule:
    """The tasks of one graph, in running order.

    For a body, `caller` is the device of the node that runs it: the body takes its inputs and gives its outputs there.
    The main graph's inputs, and the values that a body captures, arrive on the device that reads them.
    """

    def __init__(self, graph: Graph, placed: Sequence[Placed], caller: OrtEpDevice | None) -> None:
        self.graph = graph
        self.tasks: list[Task] = []
        self.devices: dict[Value, OrtEpDevice | None] = {}  # Where each value that is no constant first exists.
        self._copied: set[Held] = set()

        reads = [list(step.reads()) for step in placed]
        wanted: dict[Value | None, OrtEpDevice] = dict.fromkeys(graph.outputs.values(), caller or HOST_DEVICE)
        for value, device in (read for step in reversed(reads) for read in step):
            if device is not None and (value not in wanted or wanted[value].memory != HOST_MEMORY):
                wanted[value] = device  # The host if any claim reads it there, and else its first reader's device.
        self.devices |= {value: caller or wanted.get(value, HOST_DEVICE) for value in graph.inputs.values()}
        self.devices |= {value: wanted.get(value) for value in graph.captures}
        self.parameters = [_held(value, self.devices[value]) for value in graph.parameters]

        for (claim, provider, device, bodies, is_on_fallback), read in zip(placed, reads, strict=True):
            inputs = [None if value is None else self._fetched(value, where) for value, where in read]
            homes = {value: claim.output_devices.get(at, device) for at, value in enumerate(claim.outputs)}
            self.devices |= homes
            outputs = [_held(value, homes[value]) for value in claim.outputs]
            self.tasks.append(Task(claim, provider, inputs, outputs, bodies, is_on_fallback))
        self.result_devices = {name: caller or self._handover(value) for name, value in graph.outputs.items()}
        self.outputs = {name: self._fetched(value, self.result_devices[name]) for name, value in graph.outputs.items()}

    def _handover(self, output: Value) -> OrtEpDevice:
        """Where a run takes a result from: the host if a claim has needed it there, which spares a second copy."""
        return HOST_DEVICE if Held(output, HOST_MEMORY) in self._copied else self.home(output)

    def home(self, value: Value) -> OrtEpDevice:
        return self.devices.get(value) or HOST_DEVICE

    def _fetched(self, value: Value, target: OrtEpDevice | None) -> Held:
        source, wanted = self.home(value), _held(value, target)
        original = _held(value, self.devices.get(value, HOST_DEVICE))
        if source.memory == (wanted.memory or HOST_MEMORY):
            return original
        if wanted not in self._copied:
            if target is not None and not is_direct(source, target):
                original, source = self._fetched(value, HOST_DEVICE), HOST_DEVICE
            copier = target if target and source.memory == HOST_MEMORY else source
            self.tasks.append(Task(Copy(value, source, target), copier.ep_name, [original], [wanted]))
            self._copied.add(wanted)
        return wanted


def _held(value: Value, device: OrtEpDevice | None) -> Held:
    return Held(value, None if device is None else device.memory)
