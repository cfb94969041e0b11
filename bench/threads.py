"""How the work scales with threads, and what is left of it when the cores are crowded."""

from contextlib import ExitStack

import numpy as np

from bench.machine import CORES
from bench.models import MODELS
from bench.race import Contestant, race, speed
from bench.results import Table
from bench.workloads import Repeated, Sustained

_LEAST_SHARE = 0.7  # Of a lone session's throughput. Less counts as a collapse.


def scaling(runtime: str, rounds: int) -> list[Table]:
    columns = {"model": "", "one thread ms": ".1f", "all ms": ".1f", "gain": ".2f", "ONNX Runtime's gain": ".2f"}
    table = Table(f"One thread against {CORES}", columns)
    for name in ("minilm", "minilm-short", "resnet50", "mobilenet-v2"):
        path, workload = MODELS[name].fetch(), Repeated(MODELS[name].feeds())
        with ExitStack() as stack:
            entries = [(each, threads) for each in (runtime, "onnxruntime") for threads in (1, 0)]
            seconds = race([stack.enter_context(Contestant(each, path, workload, n)) for each, n in entries], rounds)
        gains = (speed(many, one)[1] for one, many in (seconds[:2], seconds[2:]))
        table.add(name, *(np.median(seconds[:2], 1) * 1e3), *gains)
    return [table]


def _crowded_shares(runtime: str, rounds: int) -> list[float]:
    path, feeds = MODELS["minilm"].fetch(), MODELS["minilm"].feeds()
    with (
        Contestant(runtime, path, Sustained(feeds)) as alone,
        Contestant(runtime, path, Sustained(feeds)) as neighbour,
        Contestant(runtime, path, Sustained(feeds, sessions=2)) as pair,
        Contestant(runtime, path, Sustained(feeds), 4 * CORES) as oversubscribed,
    ):
        lone, *crowded = race([alone, pair, [alone, neighbour], oversubscribed], rounds)
    return [speed(seconds, lone)[1] for seconds in crowded]


def crowding(runtime: str, rounds: int) -> list[Table]:
    columns = {"case": "", "share": ".2f", "ONNX Runtime's share": ".2f", "target": ".2f"}
    table = Table("MiniLM's throughput on crowded cores, as a share of one session's alone", columns)
    cases = "two sessions in one process", "two processes", f"{4 * CORES} threads asked for"
    for case, ours, theirs in zip(
        cases, _crowded_shares(runtime, rounds), _crowded_shares("onnxruntime", rounds), strict=True
    ):
        table.add(case, ours, theirs, _LEAST_SHARE, share=ours >= _LEAST_SHARE)
    return [table]
