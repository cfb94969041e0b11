"""An optimised graph, bound to providers: it takes feeds from wherever they lie and hands over results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.overwriting import Overwritable, OverwritableTensor
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice
from arrayort.eps.registry import ActiveProvider
from arrayort.errors import Fail
from arrayort.interruption import CURRENT, Terminated
from arrayort.partition.copies import Copier
from arrayort.partition.partitioner import Partition
from arrayort.partition.schedule import Schedule
from arrayort.runtime.appending import Buffers, appendable_inputs, bound_caches, bound_device_caches, is_same_memory
from arrayort.runtime.ownership import lent, owned_by_caller
from arrayort.runtime.plan import Plan, Uploads
from arrayort.runtime.profiling import Profiler
from arrayort.runtime.route import NoRoute, Route

Scope: TypeAlias = Callable[[], AbstractContextManager[object]]


class Resident(NamedTuple):
    """A tensor in a provider's own memory."""

    tensor: Any
    device: OrtEpDevice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)


def _held_in(device: OrtEpDevice, values: Mapping[str, Any]) -> dict[str, Any]:
    residents = {name: x for name, x in values.items() if isinstance(x, Resident)}
    return {name: x.tensor for name, x in residents.items() if x.device is device or x.device.memory == device.memory}


def within(scopes: Sequence[Scope], work: Callable[..., Any], *arguments: Any) -> Any:
    with scopes[0]():
        return work(*arguments) if len(scopes) == 1 else within(scopes[1:], work, *arguments)


class Executable:
    """A partitioned graph, which can run once `compile` has been called."""

    def __init__(self, partition: Partition, providers: Sequence[ActiveProvider]) -> None:
        self._providers, self._copier = providers, Copier(providers)
        schedule, self.records = partition
        self.input_devices, self.output_devices = self.records.inputs, self.records.outputs
        self._result_devices = schedule.result_devices
        devices = (*self.input_devices.values(), *self.output_devices.values())
        self._ends_on_host = all(device.memory == HOST_MEMORY for device in devices)
        self._virtual = next((a for a in self.records.assignments if a.device and a.device.device.is_virtual), None)
        self._scopes: list[Scope] = [active.provider.run_scope for active in providers]
        appendable = appendable_inputs(
            schedule.graph, {a.name for a in self.records.assignments if not a.is_on_fallback}
        )
        self._appendable = {x: y for x, y in appendable.items() if self.input_devices[x].memory == HOST_MEMORY}
        self._appendable_on_devices: dict[OrtEpDevice, dict[str, str]] = {}
        for x, y in appendable_inputs(schedule.graph, ()).items():
            if (device := self.input_devices[x]).memory != HOST_MEMORY and device == self.output_devices[y]:
                self._appendable_on_devices.setdefault(device, {})[x] = y
        self._plan: Plan | None = None

    def compile(self, schedule: Schedule) -> None:
        """Compiles each claim of the partition's schedule, and uses its graph up."""
        if self._virtual is None:
            self._plan = within(self._scopes, Plan, schedule, Uploads(self._copier))
        schedule.graph.dismantle()  # Frees each weight that a kernel has repacked.

    def observed(self, profiler: Profiler) -> "Executable":
        """Once compiled: the same kernels and weights, timed by `profiler`."""
        timed = copy(self)
        timed._plan = self._plan and self._plan.observed(profiler)
        timed._scopes = [partial(profiler.timing, "model_run"), *self._scopes]
        return timed

    @property
    def may_have_route(self) -> bool:
        return len(self._providers) == 1 and self._plan is not None and self._plan.may_have_route

    def route(self, names: Sequence[str], feeds: Mapping[str, Any]) -> tuple[Route, list[int]] | None:
        """What can replace `run` for feeds of these forms, and the numbers of the results among its values."""
        assert self._plan is not None
        try:
            wanted = self._plan.lay_route(route := Route(list(feeds.values())), names, list(feeds))
        except (NoRoute, MemoryError):
            return None
        are_new = len(set(wanted)) == len(wanted) and min(wanted, default=-1) >= len(feeds)
        return (route, wanted) if are_new else None

    def adopt(self, feed: object) -> Resident | None:
        """If `feed` lies in the memory of one of the providers."""
        found = (active.provider.adopt(feed) for active in self._providers)
        return next((Resident(*pair) for pair in found if pair is not None), None)

    def run(
        self,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        terminated: Terminated = None,
        targets: Sequence[OrtEpDevice] | None = None,
        buffers: Buffers | None = None,
    ) -> list[Any]:
        """Feeds are checked host values or `Resident`s. A result is a `Resident` if its target is not the host.

        `buffers` has the arrays or `Resident`s to which outputs are bound. A buffer that is also fed, as a cache, is
        extended in place and returned as its output's result.
        """
        token = None if terminated is None else CURRENT.set(terminated)
        try:
            if len(self._scopes) > 1:
                return within(self._scopes, self._run, names, feeds, targets, buffers)
            with self._scopes[0]():
                return self._run(names, feeds, targets, buffers)
        finally:
            if token is not None:
                CURRENT.reset(token)

    def _run(
        self,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        targets: Sequence[OrtEpDevice] | None,
        buffers: Buffers | None,
    ) -> list[Any]:
        if self._plan is None:
            assert self._virtual is not None
            raise Fail(
                f"{self._virtual.provider} is on a virtual device, which can be partitioned for but not run on; "
                "explain() shows what it would take"
            )
        if buffers:
            return self._run_bound(self._plan, names, feeds, targets or [HOST_DEVICE] * len(names), buffers)
        results = self._plan.run(names, {name: self._placed(name, feed) for name, feed in feeds.items()})
        if self._ends_on_host and targets is None:
            return owned_by_caller(names, results)
        return owned_by_caller(names, list(map(self._delivered, names, results, targets or [HOST_DEVICE] * len(names))))

    def _run_bound(
        self,
        plan: Plan,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        targets: Sequence[OrtEpDevice],
        buffers: Buffers,
    ) -> list[Any]:
        """The result for a buffer that has been filled in place is that buffer."""
        if buffers.judged_by is not self._appendable_on_devices:
            self._find_device_caches(feeds, buffers)
        caches, extended = buffers.device_caches, buffers.extended
        placed = {name: caches.get(name) or self._placed(name, feed) for name, feed in feeds.items()}
        arrays = {name: buffer for name, buffer in buffers.items() if type(buffer) is not Resident}
        placed |= {name: feeds[name].view(Overwritable) for name in bound_caches(feeds, arrays, self._appendable)}
        others = {}
        for name, result, target in zip(names, plan.run(names, placed), targets, strict=True):
            if name not in extended or result is not extended[name]:
                result = self._delivered(name, result, target)
                if not (name in arrays and is_same_memory(result, arrays[name])):
                    others[name] = result
        owned = dict(zip(others, owned_by_caller(list(others), list(others.values()), arrays.values()), strict=True))
        return [owned[name] if name in owned else buffers[name] for name in names]

    def _find_device_caches(self, feeds: Mapping[str, Any], buffers: Buffers) -> None:
        caches, extended = {}, {}
        for device, appendable in self._appendable_on_devices.items():
            provider = next(active.provider for active in self._providers if active.name == device.ep_name)
            tensors = _held_in(device, feeds)
            for name in bound_device_caches(tensors, _held_in(device, buffers), appendable, provider):
                caches[name], extended[appendable[name]] = OverwritableTensor(tensors[name]), tensors[name]
        buffers.device_caches, buffers.extended, buffers.judged_by = caches, extended, self._appendable_on_devices

    def _placed(self, name: str, feed: Any) -> Any:
        if isinstance(feed, Resident):
            return self._copier.moved(*feed, self.input_devices[name])
        return (
            lent(feed) if self._ends_on_host else self._copier.moved(lent(feed), HOST_DEVICE, self.input_devices[name])
        )

    def _delivered(self, name: str, result: Any, target: OrtEpDevice) -> Any:
        source = self._result_devices[name]
        if target.memory == HOST_MEMORY:
            return self._copier.moved(result, source, target)
        # Copied even within one memory, since a provider's tensor may be a view of a weight or of a feed.
        return Resident(self._copier.copied(result, source, target), target)
