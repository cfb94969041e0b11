"""Whole models beside both peers: speed, share of the arithmetic peak and memory, and then bfloat16."""

from collections.abc import Mapping
from contextlib import ExitStack
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from bench.agreement import choices_agree, difference, tolerance
from bench.machine import peak_gflops
from bench.models import Model
from bench.race import Contestant, race, speed
from bench.results import Table
from bench.runtimes import PEERS
from bench.workloads import Repeated

_MOST_MEMORY = 1.5  # As a multiple of ONNX Runtime's.


class Targets(NamedTuple):
    """Speeds over the faster peer."""

    least: float
    mean: float


def _compare(model: Model, ours: Contestant, peer: Contestant) -> tuple[float, bool]:
    """The largest difference over all the model's inputs, and whether each was within tolerance."""
    differences, agrees = [], True
    for make_feeds in (model.feeds, *model.other_feeds):
        feeds = make_feeds()
        expected = peer.outputs(feeds)
        actual = ours.outputs(feeds)
        differences.append(difference(actual[0], expected[0]))
        agrees &= differences[-1] <= tolerance(model, feeds, expected[0]) and choices_agree(actual, expected)
    return max(differences), agrees


def against_peers(title: str, models: Mapping[str, Model], targets: Targets, runtime: str, rounds: int) -> list[Table]:
    times = {f"{name} ms": ".1f" for name in (runtime, "ONNX Runtime", "OpenVINO")}
    ratios = {"speed": ".2f", "quartiles": ".2f", "target": ".2f", "of peak": ".0%", "difference": ".0e"}
    sizes = {f"{name} MB": ".0f" for name in (runtime, "ONNX Runtime", "OpenVINO")}
    speeds = Table(title, {"model": ""} | times | ratios)
    shares = {"ratio": ".2f", "target": ".2f", "ratio while compiling": ".2f"}
    memory = Table(f"{title}: peak memory", {"model": ""} | sizes | shares)
    for name, model in models.items():
        path, workload = model.fetch(), Repeated(model.feeds())
        with ExitStack() as stack:
            cache = {"ARRAYORT_CACHE_DIR": stack.enter_context(TemporaryDirectory())}
            with Contestant(runtime, path, workload, 0, **cache) as first:  # It fills the kernel cache for the next.
                compiling = first.peak_megabytes()
            field = [stack.enter_context(Contestant(each, path, workload, 0, **cache)) for each in (runtime, *PEERS)]
            race(field, 1)  # Arenas grow in the second run, and the larger inputs of the comparison must not count.
            peaks = [contestant.peak_megabytes() for contestant in field]
            error, agrees = _compare(model, *field[:2])
            seconds = race(field, rounds)
        medians = np.median(seconds, 1)
        low, ratio, high = min((speed(seconds[0], peer) for peer in seconds[1:]), key=lambda quartiles: quartiles[1])
        cells = *(medians * 1e3), ratio, (low, high), targets.least, model.gflop / medians[0] / peak_gflops(), error
        speeds.add(name, *cells, speed=ratio >= targets.least, difference=agrees)
        warm, cold = peaks[0] / peaks[1], compiling / peaks[1]
        met = {"ratio": warm <= _MOST_MEMORY, "ratio while compiling": cold <= _MOST_MEMORY}
        memory.add(name, *peaks, warm, _MOST_MEMORY, cold, **met)
    if len(models) > 1:
        mean = geometric_mean(row["speed"] for row in speeds.rows)
        speeds.add("geometric mean", *[None] * len(times), mean, None, targets.mean, speed=mean >= targets.mean)
    return [speeds, memory]


def in_bfloat16(models: Mapping[str, Model], rounds: int) -> list[Table]:
    columns = {"model": "", "float32 ms": ".1f", "bfloat16 ms": ".1f", "gain": ".2f"}
    table = Table("bfloat16 weights", columns | {"float32 MB": ".0f", "bfloat16 MB": ".0f", "difference": ".0e"})
    for name, model in models.items():
        path, workload = model.fetch(), Repeated(model.feeds())
        with Contestant("arrayort", path, workload) as full, Contestant("bfloat16", path, workload) as short:
            seconds = race([full, short], rounds)
            peaks, error = (full.peak_megabytes(), short.peak_megabytes()), difference(short.latest, full.latest)
        table.add(name, *(np.median(seconds, 1) * 1e3), speed(seconds[1], seconds[0])[1], *peaks, error)
    return [table]
