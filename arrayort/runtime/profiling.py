"""Times each kernel of each run, and writes a trace that Chrome and Perfetto open."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from arrayort.compiler.reporting import Note
from arrayort.eps.contract import Claim, Span
from arrayort.files import atomic_write
from arrayort.graph.provenance import Origin
from arrayort.ops.registry import Kernel
from arrayort.partition.schedule import Copy
from arrayort.runtime.arithmetic import operation_counter

GROUP = "Group"  # The operator of several nodes that a provider times as one.
_MOST_EVENTS = 1_000_000  # A profile that is never ended must not take all memory.


class Part(NamedTuple):
    """What a profile needs of one node of a claim. It keeps no reference to the graph."""

    op_type: str
    note: Note
    origins: Sequence[Origin]
    operations: Callable[[Sequence[Any], Sequence[Any]], int]


class Work(NamedTuple):
    """What a profile says of a claim or a copy."""

    provider: str
    parts: list[Part]
    is_plain: bool  # Whether its kernel takes exactly one node's inputs.
    copied: str = ""  # The value, if it is a copy.
    is_on_fallback: bool = False

    @staticmethod
    def of(work: Claim | Copy, provider: str, is_on_fallback: bool) -> "Work":
        if isinstance(work, Copy):
            note = Note(f"to {work.target.memory}" if work.target else "shape only")
            return Work(provider, [Part("Memcpy", note, (), operation_counter("Memcpy", {}))], False, work.value.name)
        parts = [
            Part(node.op_type, work.note_of(node), node.origins, operation_counter(node.op_type, node.attributes))
            for node in work.nodes
        ]
        is_plain = len(work.nodes) == 1 and list(work.inputs) == work.nodes[0].inputs
        return Work(provider, parts, is_plain, is_on_fallback=is_on_fallback)


class Profiler:
    def __init__(self, prefix: str = "") -> None:
        self.start_time_ns = time.time_ns()
        self._prefix, self._origin = prefix, time.perf_counter_ns()
        self._events: list[dict[str, Any]] | None = []

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self._add("Session", name, start, time.perf_counter_ns(), {})

    def observing(self, kernel: Kernel, work: Work) -> Kernel:
        timed = getattr(kernel, "timed", None) or _as_one_span(kernel, work)

        def observed(*inputs: Any) -> Sequence[Any]:
            if self._events is None:
                return kernel(*inputs)
            results, spans = timed(*inputs)
            for span in spans:
                name, details = _described(work, span)
                self._add("Node", f"{name}_kernel_time", span.start_ns, span.end_ns, details)
            return results

        return observed

    def events(self) -> list[dict[str, Any]]:
        return list(self._events or ())

    def end(self) -> str:
        """Gives the trace's file name, or "" if it has ended already. If writing fails, it can be tried again."""
        if self._events is None:
            return ""
        stem = f"{self._prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
        names = (f"{stem}_{number}.json" if number else f"{stem}.json" for number in count())
        name = next(name for name in names if not os.path.exists(name))
        with atomic_write(Path(name)) as file:
            file.write(json.dumps(self._events.copy()).encode())
        self._events = None
        return name

    def _add(self, category: str, name: str, start_ns: int, end_ns: int, details: dict[str, Any]) -> None:
        if (events := self._events) is not None and len(events) < _MOST_EVENTS:
            times = {"ts": (start_ns - self._origin) / 1000, "dur": (end_ns - start_ns) / 1000}
            thread = {"pid": os.getpid(), "tid": threading.get_native_id()}
            events.append({"cat": category, "name": name, "ph": "X", **thread, **times, "args": details})


def _described(work: Work, span: Span) -> tuple[str, dict[str, Any]]:
    """An event's name and details.

    A fused kernel of the fallback provider is named after its first operation, which does most of the work. Another
    provider's span may cover anything, so it is shown as a group.
    """
    covered = work.parts[span.nodes.start : span.nodes.stop]
    names = list(dict.fromkeys(origin.name for part in covered for origin in part.origins))
    is_group = len(covered) > 1 and not work.is_on_fallback
    details = {
        "op_name": GROUP if is_group else covered[0].op_type,
        "provider": work.provider,
        "kernel": covered[0].note.kernel,
        "nodes": names,
        "operators": list(dict.fromkeys(part.op_type for part in covered)),
        "flops": covered[0].operations(span.input_shapes, span.output_shapes),
    }
    return f"group from {names[0]}" if is_group else names[0] if names else work.copied, details


def _as_one_span(kernel: Kernel, work: Work) -> Callable[..., tuple[Sequence[Any], list[Span]]]:
    def timed(*inputs: Any) -> tuple[Sequence[Any], list[Span]]:
        start, results, end = time.perf_counter_ns(), kernel(*inputs), time.perf_counter_ns()
        read, written = ([getattr(x, "shape", None) for x in side if work.is_plain] for side in (inputs, results))
        return results, [Span(range(len(work.parts)), start, end, read, written)]

    return timed
