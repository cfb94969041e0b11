"""Times each step of each run, and writes a trace that Chrome and Perfetto open."""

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
from arrayort.ops.registry import Kernel
from arrayort.partition.schedule import Copy
from arrayort.runtime.arithmetic import operation_counter

_MOST_EVENTS = 1_000_000  # A profile that is never ended must not take all memory.


class _Part(NamedTuple):
    """A node of a claim, without the graph."""

    op_type: str
    note: Note
    origins: Sequence[str]
    operations: Callable[[Sequence[Any], Sequence[Any]], int]


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._prefix, self._origin = prefix, time.perf_counter_ns()
        self._events: list[dict[str, Any]] | None = []

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self._add("Session", name, start, time.perf_counter_ns(), {})

    def observing(self, kernel: Kernel, work: Claim | Copy, provider: str) -> Kernel:
        parts, timed = _parts(work), getattr(kernel, "timed", None) or _as_one_span(kernel, work)

        def observed(*inputs: Any) -> Sequence[Any]:
            if self._events is None:
                return kernel(*inputs)
            results, spans = timed(*inputs)
            for span in spans:
                covered = parts[span.nodes.start : span.nodes.stop]
                names = list(dict.fromkeys(name for part in covered for name in part.origins))
                details = {
                    "op_name": covered[0].op_type,
                    "provider": provider,
                    "kernel": covered[0].note.kernel,
                    "nodes": names,
                    "flops": covered[0].operations(span.input_shapes, span.output_shapes),
                }
                self._add("Node", f"{names[0]}_kernel_time", span.start_ns, span.end_ns, details)
            return results

        return observed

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


def _parts(work: Claim | Copy) -> list[_Part]:
    if isinstance(work, Copy):
        kernel = f"to {work.target.memory}" if work.target else "shape only"
        return [_Part("Memcpy", Note(kernel), [work.value.name], operation_counter("Memcpy", {}))]
    return [
        _Part(
            node.op_type,
            work.note_of(node),
            [origin.name for origin in node.origins],
            operation_counter(node.op_type, node.attributes),
        )
        for node in work.nodes
    ]


def _as_one_span(kernel: Kernel, work: Claim | Copy) -> Callable[..., tuple[Sequence[Any], list[Span]]]:
    nodes = range(1 if isinstance(work, Copy) else len(work.nodes))
    is_plain = isinstance(work, Claim) and len(work.nodes) == 1 and list(work.inputs) == work.nodes[0].inputs

    def timed(*inputs: Any) -> tuple[Sequence[Any], list[Span]]:
        start, results, end = time.perf_counter_ns(), kernel(*inputs), time.perf_counter_ns()
        read, written = ([getattr(x, "shape", None) for x in side if is_plain] for side in (inputs, results))
        return results, [Span(nodes, start, end, read, written)]

    return timed
