"""On a real cluster of two worker processes, which listens on loopback only."""

import gc
import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from arrayort.errors import InvalidArgument
from tests.api.batches.models import NOT_BY_ROW, classifier, scaled, zip_map
from tests.support import assert_same, floats, peer, session

X = floats(203, 4)
EXPECTED = peer(classifier()).run(None, {"x": X})


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    where["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status pages would take a fixed port.
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster, set_as_default=False) as c,
    ):
        yield c


def copies(client):
    """For each worker: the identity and the threads of each model's session, or None if it is not loaded."""

    def look(dask_worker):
        runs = [plugin._run for name, plugin in dask_worker.plugins.items() if name.startswith("arrayort")]
        found = [run and run.__self__ for run in runs]
        return [s and (id(s), s.get_session_options().intra_op_num_threads) for s in found]

    return list(client.run(look).values())


def wait_until_no_model_is_left(client):
    deadline = time.monotonic() + 30
    while any(copies(client)):
        assert time.monotonic() < deadline
        gc.collect()
        time.sleep(0.05)


def never_computed(shape, chunks):
    return da.zeros(shape, dtype=np.float32, chunks=chunks).map_blocks(lambda _: 1 / 0, meta=np.float32([[]]))


def test_each_worker_loads_the_model_once_with_its_share_of_threads(client):
    with session(classifier(), native=False) as runner:
        assert_same(runner.run_batched(None, {"x": X}, 8, client), EXPECTED)
        loaded = copies(client)
        assert [[threads for _, threads in models] for models in loaded] == [[1], [1]]
        lazy = runner.run_batched(None, {"x": da.from_array(X, 50)}, batch_size=8, client=client)
        assert_same(client.compute(lazy, sync=True), EXPECTED)
        assert copies(client) == loaded
        del lazy
    wait_until_no_model_is_left(client)


def test_lazy_results_outlive_their_session(client):
    lazy = session(classifier(), native=False).run_batched(None, {"x": da.from_array(X, 50)}, client=client)
    gc.collect()
    assert_same(client.compute(lazy, sync=True), EXPECTED)
    del lazy
    wait_until_no_model_is_left(client)


def test_a_memory_map_on_the_cluster(client, tmp_path):
    np.save(tmp_path / "x.npy", X)
    feeds = {"x": np.load(tmp_path / "x.npy", "r")}
    assert_same(session(classifier(), native=False).run_batched(None, feeds, 64, client), EXPECTED)


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(InvalidArgument, match="output 'y' does not follow the batch axis"):
        session(NOT_BY_ROW["transposed"]("n"), native=False).run_batched(None, {"x": X}, 4, client)


class Fatal:
    """Rows that kill a worker when the middle of them is read."""

    def __init__(self, victim):
        self.victim = victim

    def __len__(self):
        return len(X)

    def __getitem__(self, span):
        if span.start == 100:
            os.kill(self.victim, signal.SIGKILL)
        return X[span]


def test_a_worker_killed_midway_loses_and_doubles_no_row(client):
    victim = min(client.run(os.getpid).values())
    assert_same(session(classifier(), native=False).run_batched(None, {"x": Fatal(victim)}, 4, client), EXPECTED)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_a_worker_killed_under_lazy_results(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 10 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    feeds = {"x": da.from_array(X, (10, 4)).map_blocks(die_once, meta=X[:0])}
    lazy = session(classifier(), native=False).run_batched(None, feeds, 4, client)
    assert_same(client.compute(lazy, sync=True), EXPECTED)
    assert (tmp_path / "died").exists()


def test_nothing_is_computed_until_asked():
    scores, label = session(classifier()).run_batched(None, {"x": never_computed((100, 4), (30, 2))}, 8)
    assert (scores.chunks, scores.dtype) == (((30, 30, 30, 10), (3,)), np.float32)
    assert (label.shape, label.dtype) == ((100,), np.int64)


@pytest.mark.parametrize("batch", ["n", 8])
@pytest.mark.parametrize("chunks", [-1, (50, 3), ((0, 1, 202), (4,))])
def test_dask_arrays_without_a_cluster(batch, chunks):
    lazy = session(classifier(batch)).run_batched(None, {"x": da.from_array(X, chunks)}, 8)
    assert_same(da.compute(*lazy), EXPECTED)


@pytest.mark.parametrize(("declared", "k"), [([4], floats(4)), (["n", 1], floats(203, 1))])
@pytest.mark.parametrize("lazy", ["x", "k", "xk"])
def test_dask_and_numpy_feeds_mix(declared, k, lazy):
    feeds = {name: da.from_array(a, a.size // 9 + 2) if name in lazy else a for name, a in {"x": X, "k": k}.items()}
    assert_same(da.compute(*session(scaled(declared)).run_batched(None, feeds, 16)), [X * k])


def test_a_lazy_sequence_is_an_array_of_objects():
    [maps] = session(zip_map()).run_batched(None, {"x": da.from_array(X, 50)})
    assert maps.compute().tolist() == peer(zip_map()).run(None, {"x": X})[0]


def test_lazy_results_are_checked():
    with pytest.raises(InvalidArgument, match="does not follow the batch axis"):
        session(NOT_BY_ROW["transposed"]("n")).run_batched(None, {"x": never_computed((8, 4), 4)}, 4)
    [mixed] = session(NOT_BY_ROW["running sum"]("n")).run_batched(None, {"x": da.from_array(X, 50)}, 4)
    with pytest.raises(InvalidArgument, match="depend on the other rows"):
        mixed.compute()


def test_mistakes():
    runner, x = session(classifier()), da.from_array(X, 50)
    with pytest.raises(InvalidArgument, match="compute_chunk_sizes"):
        runner.run_batched(None, {"x": x[x[:, 0] > 0]})
    with pytest.raises(TypeError, match=r"must be a dask\.distributed\.Client, not str"):
        runner.run_batched(None, {"x": X}, client="scheduler")
