"""Batches of ordinary feeds on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from arrayort.api.batches.job import Job
from arrayort.api.batches.runner import Feeds, Run, Runner
from arrayort.api.batches.splitting import Rows
from arrayort.api.batches.workers import lease, remote_run

_AHEAD = 4  # Batches in flight for each thread of the cluster. Bounds how much of the feeds is in memory.


def cluster_results(runner: Runner, job: Job, rows: Rows, whole: Feeds, client: Any) -> Iterator[list[Any]]:
    """Each batch's results, in order. A task carries its own rows, so the scheduler can repeat it if a worker dies."""
    held = lease(runner, client)
    window = _AHEAD * max(sum(client.nthreads().values()), 1)
    pending: deque[Any] = deque()
    try:
        for batch in rows.batches(job.size):
            task = partial(_one_batch, job, remote_run(held), batch, whole)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                pending.append(client.submit(task, pure=False))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.release()


def _one_batch(job: Job, run: Run, batch: Rows, whole: Feeds) -> list[Any]:
    return next(job.results(run, batch, whole))
