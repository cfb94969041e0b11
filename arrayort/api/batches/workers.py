"""A session's copy on each worker of a Dask cluster.

The copy is a worker plugin, not a task's result. So the scheduler sends it once to every worker, including workers that
start later, and does not crowd the batches onto the workers that already have the model.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

from distributed import Client, SchedulerPlugin, WorkerPlugin, get_worker

from arrayort.api.batches.runner import Feeds, Restore, Run, Runner
from arrayort.api.batches.seats import Seats, seat_of, seated
from arrayort.eps.cpu.threads import usable_threads

_PREFIX = "arrayort-model-"


class _Copy(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, state: dict[str, Any], restore: Restore) -> None:
        self._state, self._restore = state, restore

    def setup(self, worker: Any) -> None:
        options = self._state["options"]
        share = worker.state.nthreads
        options["intra_op_num_threads"] = min(options["intra_op_num_threads"] or usable_threads(0), share)
        self._run: Run | None = None
        self._turn, self._seat_among = threading.Lock(), partial(seat_of, worker)

    def run(self, names: Sequence[str], feeds: Feeds) -> list[Any]:
        """A run takes all the worker's threads, so the worker's tasks take turns. The first task loads the model."""
        with self._turn:
            if self._run is None:
                providers = [seated(provider, self._seat_among) for provider in self._state["providers"]]
                self._run, self._state = self._restore(self._state | {"providers": providers}), {}
            return self._run(names, feeds)


class _Collector(SchedulerPlugin):  # type: ignore[misc]
    """Removes the copies of a model once nothing needs its lease."""

    name = "arrayort-collector"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "forgotten" and key in self._scheduler.worker_plugins and key.startswith(_PREFIX):
            self._scheduler.loop.add_callback(self._scheduler.unregister_worker_plugin, None, key)


@dataclass(frozen=True)
class RemoteRun:
    """`session.run`, for a task on a worker."""

    token: str

    def __call__(self, names: Sequence[str], feeds: Feeds) -> list[Any]:
        copy: Any = get_worker().plugins[_PREFIX + self.token]
        return copy.run(names, feeds)


_leases: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()  # By a session's engine and a client's id.


def remote_run(future: Any) -> RemoteRun:
    """The `RemoteRun` that a lease's future will give, so that tasks need not wait for the future."""
    return RemoteRun(future.key.removeprefix(_PREFIX))


def lease(runner: Runner, client: Client) -> Any:
    """A future whose result is a `RemoteRun`.

    Workers keep the model while the future, or a task that needs it, lives.
    """
    if not isinstance(client, Client):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    leases = _leases.setdefault(runner.engine, {})
    if client.id not in leases or leases[client.id].cancelled():  # A restart of the cluster cancels it.
        token = uuid4().hex
        client.register_plugin(_Collector())
        client.register_plugin(Seats())
        future = client.submit(RemoteRun, token, key=_PREFIX + token)
        client.register_plugin(_Copy(runner.state(), runner.restore), name=future.key)
        leases[client.id] = future
    return leases[client.id]
