"""Dask arrays in, Dask arrays out, with one task for each chunk of rows."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler

from arrayort.api.batches.checks import check_row_shape
from arrayort.api.batches.job import Job, joined
from arrayort.api.batches.runner import Feeds, Run, Runner
from arrayort.api.batches.splitting import Rows, is_lazy
from arrayort.graph.types import tensor_within


def lazy_results(runner: Runner, job: Job, rows: Rows, whole: Feeds, client: Any) -> list[Any]:
    """Builds Dask arrays without computing any feed. The results' shapes and types come from a run on a row of ones."""
    dtypes = {port.name: tensor_within(port.type).dtype for port in runner.ports}
    sizes = next((feed.chunks[0] for feed in rows.feeds.values() if is_lazy(feed)), None)
    sizes = tuple(filter(None, sizes or map(len, rows.batches(job.size)))) or (0,)
    arrays = {name: _chunked(feed, sizes, dtypes[name]) for name, feed in rows.feeds.items()}
    one_row = Rows({name: _ones((1, *array.shape[1:]), array.dtype) for name, array in arrays.items()})
    settings = {name: _ones(feed.shape, feed.dtype) if is_lazy(feed) else feed for name, feed in whole.items()}
    unchecked = Job(job.names, job.size, job.is_fixed, checks_values=False)
    examples = list(map(_as_array, next(unchecked.results(runner.run, one_row, settings))))

    run = _delayed_run(runner, client or getattr(get_scheduler(), "__self__", None))  # Where `compute()` would run.
    shared = dask.delayed(dict)([(name, feed if is_lazy(feed) else _constant(feed)) for name, feed in whole.items()])
    work = dask.delayed(partial(_run_chunk, job, list(arrays), examples), name=f"run-batched-{uuid4().hex}")
    blocks = [array.to_delayed().ravel() for array in arrays.values()]
    chunks = [work(run, shared, *chunk) for chunk in zip(accumulate(sizes, initial=0), *blocks, strict=False)]
    return [
        da.concatenate(
            [
                da.from_delayed(chunk[position], (size, *example.shape[1:]), example.dtype)
                for chunk, size in zip(chunks, sizes, strict=True)
            ]
        )
        for position, example in enumerate(examples)
    ]


def _delayed_run(runner: Runner, client: Any) -> Any:
    if client is None:
        return _constant(runner.run)
    from arrayort.api.batches.workers import lease  # Dask's arrays may be installed without `distributed`.

    return lease(runner, client)


def _chunked(feed: Any, sizes: tuple[int, ...], dtype: Any) -> Any:
    array: Any = feed if is_lazy(feed) else np.asarray(feed, dtype if isinstance(feed, list) else None)
    chunks = (sizes, *((size,) for size in array.shape[1:]))
    return array.rechunk(chunks) if is_lazy(array) else da.from_array(array, chunks, name=False)


def _constant(value: object) -> Any:
    """A task's argument that Dask neither searches nor hashes."""
    return dask.delayed(value, name=f"constant-{uuid4().hex}", traverse=False)


def _ones(shape: tuple[int, ...], dtype: Any) -> Any:
    """A sample feed. The value 1 is nearly always a valid length, mask and index."""
    return np.full(shape, "1" if dtype.kind in "OSTU" else 1, dtype)


def _as_array(result: Any) -> Any:
    return np.fromiter(result, object, len(result)) if isinstance(result, list) else result


def _run_chunk(
    job: Job, inputs: Sequence[str], examples: list[Any], run: Run, whole: Feeds, start: int, *blocks: Any
) -> list[Any]:
    rows = Rows(dict(zip(inputs, blocks, strict=True)), start)
    results = list(map(_as_array, joined(job.names, job.results(run, rows, whole), rows)))
    for name, result, example in zip(job.names, results, examples, strict=True):
        check_row_shape(name, result, example)
    return results
