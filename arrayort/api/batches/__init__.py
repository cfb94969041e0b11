"""`InferenceSession.run_batched`. Dask is imported only for a client or for Dask arrays."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from arrayort.api.batches.job import Job, joined
from arrayort.api.batches.runner import Runner
from arrayort.api.batches.splitting import Rows, is_lazy, split_feeds

_QUIET_SECONDS = 1.0  # Shorter work shows no bar.


def run_batched(
    runner: Runner,
    output_names: Sequence[str] | None,
    feeds: Mapping[str, Any],
    batch_size: int | None,
    client: Any,
    shared: Collection[str],
    progress: bool,
    check_rows: bool,
) -> list[Any]:
    engine = runner.engine
    engine.feeds.require(feeds)
    names = engine.output_names if output_names is None else engine.select(output_names)[1]
    rows, whole, fixed_size = split_feeds(feeds, runner.ports, shared)
    job = Job.planned(engine.executable.records.assignments, names, batch_size, fixed_size, check_rows)
    if any(map(is_lazy, feeds.values())):
        from arrayort.api.batches.lazy import lazy_results

        return lazy_results(runner, job, rows, whole, client)
    if client is None:
        parts = job.results(runner.run, rows, whole)
    else:
        from arrayort.api.batches.cluster import cluster_results

        parts = cluster_results(runner, job, rows, whole, client)
    return _joined_with_bar(names, parts, rows, progress)


def _joined_with_bar(names: Sequence[str], parts: Iterable[list[Any]], rows: Rows, progress: bool) -> list[Any]:
    from tqdm import tqdm

    # Without `disable`, tqdm heeds TQDM_DISABLE.
    switch: dict[str, Any] = {} if progress else {"disable": True}
    with tqdm(total=len(rows), unit="row", delay=_QUIET_SECONDS, **switch) as bar:
        return joined(names, parts, rows, bar.update)
