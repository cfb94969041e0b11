"""A model compiled for one list of providers."""

import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, TypeAlias

import numpy as np

from arrayort.api.feeds import FeedChecker
from arrayort.api.optimizers import extras_in
from arrayort.api.options import RunOptions, SessionOptions, config_of, shrinks_cpu_memory, termination
from arrayort.api.process import arena_limit
from arrayort.api.providers import NO_CPU_FALLBACK
from arrayort.array.protocol import Array
from arrayort.eps.cpu.threads import blas_limited_to
from arrayort.eps.devices import HOST_MEMORY
from arrayort.eps.registry import ActiveProvider
from arrayort.errors import Fail, InvalidArgument, did_you_mean
from arrayort.graph.ir import Graph
from arrayort.graph.load import Model
from arrayort.limits import tensors_limited_to
from arrayort.optimize.editor import Editor
from arrayort.optimize.pipeline import remove_dead_code
from arrayort.partition.records import Assignment
from arrayort.runtime.executable import Executable, within
from arrayort.runtime.profiling import Profiler
from arrayort.runtime.route import Route
from arrayort.runtime.stages import Settings, build_executable
from arrayort.storage.stored import StoredModel

Execute: TypeAlias = Callable[..., list[Any]]  # As `Executable.run`.
# A quick way from `run`'s output names and feeds to its results. Gives None if the run must take the usual way, and
# raises Strayed if an If takes another branch than before.
Shortcut: TypeAlias = Callable[[Any, Any], list[Any] | None]
_form = attrgetter("__class__", "dtype", "shape", "strides", "flags.aligned")

# Bounds on the plans for intermediates, each of which has its own copy of the weights. The latest plan is always kept.
_KEPT_PLANS, _KEPT_BYTES = 8, 256 << 20


def refuse_closed() -> NoReturn:
    raise Fail("this InferenceSession is closed")


class ProviderLease:
    """Closes providers when their engine is closed or dropped, but never during a run."""

    def __init__(self, providers: Sequence[ActiveProvider]) -> None:
        self._has_devices = not all(active.provider.is_fallback for active in providers)
        self._close_providers = weakref.finalize(self, _close_all, providers)
        self._close_providers.atexit = False  # A daemon thread may still be running.
        self._lock, self._users, self._is_closed = threading.Lock(), 0, False

    def guarding(self, execute: Execute) -> Execute:
        """Wraps `execute` to count the runs in progress.

        A run on the CPU alone holds all it needs, and is not counted.
        """
        return (lambda *arguments: self.call(execute, *arguments)) if self._has_devices else execute

    def call(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            if self._is_closed:
                refuse_closed()
            self._users += 1
        try:
            return work(*arguments)
        finally:
            with self._lock:
                self._users -= 1
            self._close_if_idle()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._close_if_idle()

    def _close_if_idle(self) -> None:
        if self._is_closed and not self._users:
            self._close_providers()


def _close_all(providers: Sequence[ActiveProvider]) -> None:
    for active in providers:
        active.close()


class Engine:
    """Runs one model on one list of providers.

    Intermediates come from a second plan, in which they are outputs, so that the main plan keeps its fusions.
    """

    def __init__(
        self,
        stored: StoredModel,
        model: Model,
        providers: Sequence[ActiveProvider],
        options: SessionOptions,
        disabled: Collection[str],
        profiler: Profiler | None,
    ) -> None:
        """Changes `model` as it compiles it, so the caller must not use `model` again."""
        self.providers, self.stored, self._options, self._disabled = providers, stored, options, disabled
        self._lease, self._profiler = ProviderLease(providers), profiler
        self.value_names = dict.fromkeys(model.values).keys()
        model.values.clear()  # These references would keep alive each weight that is folded or packed.
        self.output_names = [port.name for port in model.outputs]
        # Intermediates are added once they are asked for.
        self.value_types = {port.name: port.type for port in model.outputs}
        self._known_outputs = frozenset(self.output_names)
        try:
            forbid_cpu = config_of(options).get(NO_CPU_FALLBACK) == "1"
            self.executable = self._compiled(model.graph, lambda: stored.load().graph, forbid_cpu=forbid_cpu)
        except BaseException:
            self._lease.close()
            raise
        self.devices = [device for active in providers for device in active.devices if device.memory != HOST_MEMORY]
        self.feeds = FeedChecker(model.inputs, model.overridable, self.devices, self.executable.adopt)
        self._arena_limit = arena_limit(options)
        self.execute = self._guarded(self.executable)
        self.shortcut: Shortcut = no_shortcut
        self.may_have_shortcut = profiler is None and self.executable.may_have_route
        self._probes: dict[frozenset[str], Execute] = {}  # The most recently used comes last.
        # One lock for each process id: a forked child must not wait for a thread that it lacks.
        self._probing: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def select(self, output_names: Sequence[str], run_options: RunOptions | None = None) -> tuple[Execute, list[str]]:
        """The function that computes the named values, and their names.

        An empty list stands for the model's outputs.
        """
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list of names or None, not the string {output_names!r}")
        names = list(output_names) or self.output_names
        for name in names:
            if not (isinstance(name, str) and name in self._known_outputs):
                return self._probe(frozenset(map(self.checked_name, names))), names
        if isinstance(run_options, RunOptions) and run_options.only_execute_path_to_fetches:
            # Evicting a plan would make a caller that alternates between outputs load the model for each run.
            has_room = (wanted := frozenset(names)) in self._probes or len(self._probes) < self._room()
            if wanted != self._known_outputs and has_room:
                return self._probe(wanted), names
        return self.execute, names

    def find_shortcut(
        self, asked: Sequence[str] | None, names: Sequence[str], feeds: Mapping[str, Any], given: Mapping[str, Any]
    ) -> None:
        """Sets up a shortcut, if possible, after a run that succeeded. `feeds` is the checked form of `given`."""
        if not (asked is None or type(asked) in (list, tuple)) or type(given) is not dict:
            return  # Later runs could not be compared with this run: an iterator of names is used up by now.
        are_plain = all(type(feed) is np.ndarray and feed is feeds.get(name) for name, feed in given.items())
        if are_plain and (found := self.executable.route(names, feeds)):
            self.shortcut = shortcut(*found, asked, feeds)

    def execute_with(
        self, run_options: RunOptions | None, execute: Execute, names: Sequence[str], feeds: object, *targets: object
    ) -> list[Any]:
        """Calls the `execute` that `select` gave, and applies the run options."""
        terminated = termination(run_options)
        shrinks = run_options is not None and shrinks_cpu_memory(run_options)
        try:
            return execute(names, feeds, terminated, *targets)
        finally:
            for active in self.providers if shrinks else ():
                active.provider.release_memory()

    def synchronize(self) -> None:
        for active in self.providers:
            self._lease.call(active.provider.synchronize)

    def checked_name(self, name: object) -> str:
        if not isinstance(name, str):
            raise TypeError(f"output_names must hold strings, not {name!r}")
        if name not in self.value_names:
            advice = did_you_mean(name, self._known_outputs) or did_you_mean(name, self.value_names)
            raise InvalidArgument(f"Invalid output name: {name!r}.{advice} The model's outputs are {self.output_names}")
        return name

    def close(self) -> None:
        self._lease.close()

    def observed(self, profiler: Profiler) -> Execute:
        """As `execute`, but timed by `profiler` and not by the session's own."""
        return self._guarded(self.executable, profiler)

    def _guarded(self, executable: Executable, profiler: Profiler | None = None) -> Execute:
        profiler = profiler or self._profiler
        run: Execute = (executable.observed(profiler) if profiler else executable).run
        if self._arena_limit:
            run = partial(within, [partial(tensors_limited_to, self._arena_limit)], run)
        if self._options.use_deterministic_compute:
            run = partial(within, [_one_blas_thread], run)
        return self._lease.guarding(run)

    def _room(self) -> int:
        """How many plans for intermediates or chosen outputs are kept."""
        return max(min(_KEPT_PLANS, _KEPT_BYTES // max(self.stored.size, 1)), 1)

    def _probe(self, names: frozenset[str]) -> Execute:
        with self._probing[os.getpid()]:
            if (execute := self._probes.pop(names, None)) is None:
                while len(self._probes) >= self._room():
                    del self._probes[next(iter(self._probes))]
                load = partial(self._graph_giving, names)
                execute = self._guarded(self._lease.call(self._compiled, load(), load))
            self._probes[names] = execute
            return execute

    def _graph_giving(self, names: frozenset[str]) -> Graph:
        model = self.stored.load()
        self.value_types |= {name: model.values[name].type for name in names - self._known_outputs}
        model.graph.set_outputs({name: value for name, value in model.values.items() if name in names})
        remove_dead_code(Editor(model.graph, None))  # At every level of optimisation.
        return model.graph

    def _compiled(self, graph: Graph, reload: Callable[[], Graph], *, forbid_cpu: bool = False) -> Executable:
        level, extras = self._options.graph_optimization_level.value, extras_in(config_of(self._options))
        folding_scope = _one_blas_thread if self._options.use_deterministic_compute else nullcontext
        settings = Settings(level, self._disabled, extras, folding_scope)
        return build_executable(graph, reload, self.providers, settings, _refuse_fallback if forbid_cpu else None)


class ClosedEngine:
    """Takes an engine's place, so that no run has to ask whether its session is closed."""

    def __getattr__(self, name: str) -> NoReturn:
        refuse_closed()


def _one_blas_thread() -> AbstractContextManager[None]:
    """BLAS splits its sums by its number of threads, which other sessions' runs may lower at any time."""
    return blas_limited_to(1)


def _refuse_fallback(assignments: Sequence[Assignment]) -> None:
    if left := [a for a in assignments if a.is_on_fallback and not a.is_shape_arithmetic]:
        fallback, first = left[0].provider, left[0].origins[0].name
        reasons = "".join(f"; {name}: {reason}" for name, reason in left[0].declined.items() if name != fallback)
        raise Fail(f"{len(left)} nodes, from '{first}' on, need {fallback}, but {NO_CPU_FALLBACK} forbids it{reasons}")


def no_shortcut(output_names: object, feeds: object) -> None:
    return None


def shortcut(route: Route, wanted: list[int], asked: Sequence[str] | None, passed: Mapping[str, Array]) -> Shortcut:
    """Goes straight to the native calls, since the layers above them would take most of a tiny model's time.

    Serves runs that want the `asked` outputs, and whose feeds have the dtypes, shapes and strides of the `passed` ones.
    """
    names, forms, asked = list(passed), [*map(_form, passed.values())], copy(asked)
    kind, (first_call, first_inputs), value_count = type(asked), route.calls[0], len(route.samples)
    is_one_call = len(route.calls) == 1 and first_inputs + wanted == list(range(value_count))
    route.samples.clear()  # The samples include the user's feeds, which must not be kept alive.

    def run(output_names: Any, feeds: Any) -> list[Any] | None:
        if not (type(output_names) is kind and output_names == asked and type(feeds) is dict):
            return None
        inputs: list[Any] = [*map(feeds.get, names)]
        try:
            if len(feeds) != len(names) or [*map(_form, inputs)] != forms:
                return None
        except AttributeError:  # A feed is missing or not an array.
            return None
        return first_call(inputs) if is_one_call else [*map(route.follow(inputs).__getitem__, wanted)]

    return run
