"""A flat list of steps over numbered slots, with all lookups and lifetimes settled at load."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.compiled import CompiledKernel
from arrayort.eps.contract import Claim
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice
from arrayort.errors import ERRORS, EPFail, attributed
from arrayort.graph.ir import Node
from arrayort.interruption import CURRENT, stop_if_terminated
from arrayort.ops.control_flow import Cycle
from arrayort.ops.registry import Kernel
from arrayort.partition.copies import Copier, shape_only
from arrayort.partition.schedule import Copy, Held, Schedule
from arrayort.runtime.closure import Closure, Signature
from arrayort.runtime.profiling import Profiler, Work
from arrayort.runtime.repeating import Slots, repeated
from arrayort.runtime.route import NoRoute, Route

_OMITTED = 0  # The slot of inputs that are left out.
_SEQUENCES = (list, tuple)


class Step(NamedTuple):
    kernel: Kernel
    inputs: list[int]
    outputs: list[int]
    expired: list[int]  # Slots that no later step reads.
    label: str


class Uploads:
    """Copies a weight to a memory once, however many bodies read it.

    Weights are told apart by their addresses, which are reused after the load. So one instance serves one load.
    """

    def __init__(self, copier: Copier) -> None:
        self.copier = copier
        self._done: dict[Hashable, Any] = {}

    def __call__(self, weight: Array, target: OrtEpDevice) -> Any:
        key = (weight.ctypes.data, weight.dtype, weight.shape, weight.strides, target.memory)
        if key not in self._done:
            self._done[key] = self.copier.moved(weight, HOST_DEVICE, target)
        return self._done[key]


class Plan:
    """Keeps no reference to the graph, so a weight that kernels have repacked is freed with it."""

    def __init__(self, schedule: Schedule, upload: Uploads) -> None:
        slots: dict[Held, int] = {}
        graph, initial = schedule.graph, dict[int, Any]()

        def slot(held: Held | None) -> int:
            if held is None:
                return _OMITTED
            number = slots.setdefault(held, _OMITTED + 1 + len(slots))
            if held.memory == HOST_MEMORY and held.value.constant is not None:
                initial[number] = held.value.constant
            return number

        self._parameters = list(map(slot, schedule.parameters))
        self._inputs = dict(zip(graph.inputs, self._parameters, strict=False))
        self._outputs = {name: slot(held) for name, held in schedule.outputs.items()}
        self._steps: list[Step] = []
        self._works: list[Work] = []  # For each step.
        for task in schedule.tasks:
            work = task.work
            if isinstance(work, Copy) and work.value.constant is not None and work.target is not None:
                initial[slot(task.outputs[0])] = upload(work.value.constant, work.target)
                continue
            kernel = _kernel(work, upload.copier)
            if task.bodies:
                assert isinstance(work, Claim)
                plans = {name: Plan(body, upload) for name, body in task.bodies.items()}
                kernel = (_If if work.nodes[0].op_type == "If" else _WithBodies)(kernel, work.nodes[0], plans)
            self._works.append(Work.of(work, task.provider, task.is_on_fallback))
            inputs, outputs = list(map(slot, task.inputs)), list(map(slot, task.outputs))
            self._steps.append(Step(kernel, inputs, outputs, [], _label(work)))
        last_use = {index: step for step in self._steps for index in (*step.inputs, *step.outputs)}
        for index in last_use.keys() - self._outputs.values():
            last_use[index].expired.append(index)
        for name, default in graph.defaults.items():
            initial[self._inputs[name]] = upload(default, schedule.home(graph.inputs[name]))
        self._initial: list[Any] = [initial.get(number) for number in range(_OMITTED + 1 + len(slots))]

    def observed(self, profiler: Profiler) -> "Plan":
        """The same kernels and weights, timed. Of a node with bodies, the steps within are what a profile shows."""

        def timed(kernel: Kernel, work: Work) -> Kernel:
            return kernel.observed(profiler) if isinstance(kernel, _WithBodies) else profiler.observing(kernel, work)

        plan = copy(self)
        plan._steps = [s._replace(kernel=timed(s.kernel, w)) for s, w in zip(self._steps, self._works, strict=True)]
        return plan

    def run(self, output_names: Sequence[str], feeds: Mapping[str, Any]) -> list[Any]:
        """`feeds` and the names are already checked, and each value is on its own device."""
        values = self._initial.copy()
        for name, feed in feeds.items():
            values[self._inputs[name]] = feed
        self._execute(values)
        return [values[self._outputs[name]] for name in output_names]

    @property
    def may_have_route(self) -> bool:
        return all(isinstance(step.kernel, CompiledKernel | _If) for step in self._steps)

    def lay_route(self, route: Route, output_names: Sequence[str], feed_names: Sequence[str]) -> list[int]:
        """Adds the latest run's calls to a route that has only its feeds. Gives the numbers of the outputs."""
        numbers = {self._inputs[name]: number for number, name in enumerate(feed_names)}
        return self._lay_steps(route, numbers, [self._outputs[name] for name in output_names])

    def lay_body(self, route: Route, arguments: Sequence[int]) -> list[int]:
        return self._lay_steps(route, dict(zip(self._parameters, arguments, strict=True)), [*self._outputs.values()])

    def _lay_steps(self, route: Route, numbers: dict[int, int], wanted: list[int]) -> list[int]:
        def numbered(slots: list[int]) -> list[int]:
            if not numbers.keys() >= set(slots):  # The step reads a constant, or an input's default.
                raise NoRoute
            return [numbers[slot] for slot in slots]

        for kernel, inputs, outputs, *_ in self._steps:
            if isinstance(kernel, CompiledKernel) and kernel.is_steady:
                numbers.update(zip(outputs, route.add_call(kernel, numbered(inputs)), strict=False))
            elif isinstance(kernel, _If):
                numbers.update(zip(outputs, kernel.lay_branch(route, numbered(inputs)), strict=False))
            else:
                raise NoRoute
        return numbered(wanted)

    def call(self, *arguments: Any) -> list[Any]:
        """Runs a body on its inputs followed by the values that it captures."""
        stop_if_terminated()  # A loop's body may have no steps.
        values = self._initial.copy()
        for index, argument in zip(self._parameters, arguments, strict=True):
            values[index] = argument
        self._execute(values)
        return [values[index] for index in self._outputs.values()]

    def repeat(self, arguments: Sequence[Any], cycle: Cycle) -> tuple[int, list[Any]] | None:
        """As `Body.repeat`, where the body is one compiled kernel."""
        stop_if_terminated()
        if len(self._steps) != 1 or not isinstance(kernel := self._steps[0].kernel, CompiledKernel):
            return None
        values = self._initial.copy()
        for index, argument in zip(self._parameters, arguments, strict=True):
            values[index] = argument
        _, inputs, outputs, *_ = self._steps[0]
        return repeated(kernel, values, Slots(self._parameters, inputs, outputs, [*self._outputs.values()]), cycle)

    def _execute(self, values: list[Any]) -> None:
        may_be_terminated, read = CURRENT.get() is not None, values.__getitem__
        for kernel, inputs, outputs, expired, label in self._steps:
            if may_be_terminated:
                stop_if_terminated()
            try:
                results = kernel(*map(read, inputs))
            except ERRORS:
                raise
            except Exception as error:
                raise attributed(error, label) from error
            if not isinstance(results, _SEQUENCES) or len(results) < len(outputs):
                raise EPFail(f"{label}: its kernel must return a list of {len(outputs)} results")
            for position, index in enumerate(outputs):
                values[index] = results[position]
            for index in expired:
                values[index] = None


def _label(work: Claim | Copy) -> str:
    if isinstance(work, Copy):
        return f"the copy of '{work.value.name}'"
    return work.nodes[0].label if len(work.nodes) == 1 else f"the group that ends with {work.nodes[-1].label}"


def _kernel(work: Claim | Copy, copier: Copier) -> Kernel:
    if isinstance(work, Copy):
        _, source, target = work
        return lambda value: [shape_only(value) if target is None else copier.copied(value, source, target)]
    try:
        return work.compile()
    except ERRORS:
        raise
    except Exception as error:
        raise attributed(error, f"compiling {_label(work)}") from error


class _WithBodies:
    """Wraps a kernel that takes bodies as keywords. The wrapper takes the operands, then the captured values."""

    def __init__(self, kernel: Kernel, node: Node, plans: Mapping[str, Plan]) -> None:
        self._kernel, self._operand_count = kernel, len(node.operands)
        self._bodies = {
            name: (plans[name], Signature(body), node.capture_positions(body)) for name, body in node.bodies.items()
        }

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        closures = {name: Closure(plan, form, inputs[at]) for name, (plan, form, at) in self._bodies.items()}
        return self._kernel(*inputs[: self._operand_count], **closures)

    def observed(self, profiler: Profiler) -> "_WithBodies":
        timed = copy(self)
        timed._bodies = {name: (plan.observed(profiler), form, at) for name, (plan, form, at) in self._bodies.items()}
        return timed


class _If(_WithBodies):
    _condition: Any = None  # Of the latest run.

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        results = super().__call__(*inputs)
        self._condition = inputs[0].item() if isinstance(inputs[0], np.ndarray) else None
        return results

    def lay_branch(self, route: Route, inputs: list[int]) -> list[int]:
        if (condition := self._condition) is None:
            raise NoRoute
        route.add_check(inputs[0], condition)
        plan, _, captures = self._bodies["then_branch" if condition else "else_branch"]
        return plan.lay_body(route, inputs[captures])
