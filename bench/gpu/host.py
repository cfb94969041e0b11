"""Launches and host time of the CUDA provider, with default options. It needs no GPU.

Real CuPy runs on the tests' stubbed driver, where kernels do nothing. The stubs cannot be taken out again, so the
measuring is a program of its own: `python -m bench.gpu.host ROUNDS [tiny]`, which prints its rows as JSON.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import arrayort
from bench.decoder import Decoder, token_feeds
from bench.gpu.networks import NETWORKS, TINY, Scale
from bench.gpu.onnx_layers import INPUT, written
from bench.gpu.report import Report
from bench.models import MODELS, SMOLLM, tokens

STEADY_TARGET, NEW_LENGTH_TARGET = 1.5, 3.0
_FIRST_LENGTH, _WARMING_LENGTHS, _CAPACITY = 40, 12, 512
_ROOT = Path(__file__).resolve().parents[2]

Runner = Callable[[int], Callable[[], object]]  # From a length to a run, whose feeds are ready.


class Case(NamedTuple):
    runner: Callable[[Scale], Runner]
    most_launches: int
    has_cache: bool = False


def _session(model: Any) -> arrayort.InferenceSession:
    return arrayort.InferenceSession(model, providers=["CUDAExecutionProvider"])


def _encoder(model: Any, feeds_of: Callable[[int], dict[str, np.ndarray]]) -> Runner:
    session = _session(model)

    def runner(length: int) -> Callable[[], object]:
        feeds = feeds_of(length)
        return lambda: session.run(None, feeds)

    return runner


def _minilm(name: str) -> Callable[[Scale], Runner]:
    return lambda scale: _encoder(MODELS[name].fetch(), lambda length: tokens(1, length))


def _bert(scale: Scale) -> Runner:
    model = written(NETWORKS["bert-base"], scale, np.float32).model
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    return _encoder(model, lambda length: {INPUT: np.zeros((1, length), np.int64)})


def decoding(decoder: Decoder) -> Runner:
    """One token, with each cache bound as both its past and its present."""
    session = _session(decoder.model)
    binding = session.io_binding()
    binding.bind_output("logits")
    for name in decoder.caches:
        empty = np.zeros((1, decoder.kv_heads, _CAPACITY, decoder.head_size), np.float32)
        binding.bind_ortvalue_input(f"past.{name}", cache := arrayort.OrtValue.ortvalue_from_numpy(empty, "cuda", 0))
        binding.bind_ortvalue_output(f"present.{name}", cache)

    def runner(length: int) -> Callable[[], object]:
        for name, feed in token_feeds([1], length).items():
            binding.bind_cpu_input(name, feed)
        return lambda: session.run_with_iobinding(binding)

    return runner


CASES = {
    "MiniLM": Case(_minilm("minilm"), 56),
    "BERT-base": Case(_bert, 105),
    "MiniLM, dynamically quantised": Case(_minilm("minilm-int8"), 130),
    "a token of SmolLM2, 4 bits": Case(lambda scale: decoding(Decoder(SMOLLM, four_bits=True)), 400, has_cache=True),
}


def _seconds(work: Callable[[], object]) -> float:
    """Of this thread on a CPU, which other work on the machine disturbs least."""
    start = time.thread_time()
    work()
    return time.thread_time() - start


def _bare_launches(launches: int) -> Callable[[], None]:
    """Of a kernel with three arrays and a size."""
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void bare(float*, float*, float*, long long) {}', "bare")
    arguments = (*[cupy.empty(1, np.float32) for _ in range(3)], 1)

    def launch_all() -> None:
        for _ in range(launches):
            kernel((1,), (32,), arguments)

    launch_all()
    return launch_all


def _measured(driver: Any, runner: Runner, rounds: int) -> dict[str, float]:
    """The three kinds of run take turns, so that a busy machine slows them alike."""
    lengths: Iterator[int] = count(_FIRST_LENGTH)
    runner(next(lengths))()
    compiles = driver.compiles
    for _ in range(_WARMING_LENGTHS):
        (run := runner(next(lengths)))()
    driver.launches = 0
    run()
    found = {"launches": driver.launches, "compiles": driver.compiles - compiles}
    bare, times = _bare_launches(driver.launches), []
    compiles = driver.compiles
    for _ in range(rounds):
        new = _seconds(run := runner(next(lengths)))
        run()
        times.append((new, _seconds(run), _seconds(bare)))
    found["compiles"] += driver.compiles - compiles
    return found | dict(zip(("new", "steady", "bare"), map(median, zip(*times, strict=True)), strict=True))


def on_stubbed_driver(scale: Scale, rounds: int, report: Report) -> None:
    command = [sys.executable, "-m", "bench.gpu.host", str(rounds), *["tiny"] * (scale == TINY)]
    rows = json.loads(subprocess.run(command, cwd=_ROOT, stdout=subprocess.PIPE, check=True).stdout)
    columns = {"batch 1": "", "launches": "d", "at most": "d", "bare, µs": ".0f", "steady": ".2f", "new length": ".2f"}
    title = f"Host time in bare launches, with targets of {STEADY_TARGET} and, for a new length, {NEW_LENGTH_TARGET}"
    table = report.table(title, columns | {"compiles": "d"})
    for name, row in rows.items():
        case, steady, new = CASES[name], row["steady"] / row["bare"], row["new"] / row["bare"]
        met = {"launches": row["launches"] <= case.most_launches, "steady": steady <= STEADY_TARGET}
        met |= {"new length": new <= NEW_LENGTH_TARGET, "compiles": not (case.has_cache and row["compiles"])}
        table.add(name, row["launches"], case.most_launches, row["bare"] * 1e6, steady, new, row["compiles"], **met)


def main(rounds: str, size: str = "") -> None:
    from tests.eps.cuda.stubbed_driver import Driver, stub_libraries

    os.environ["CUPY_ACCELERATORS"] = ""
    driver = Driver()
    driver.install()
    stub_libraries(driver, zeroes_memory=False)
    scale, names = (TINY, ["BERT-base"]) if size == "tiny" else (Scale(), CASES)
    print(json.dumps({name: _measured(driver, CASES[name].runner(scale), int(rounds)) for name in names}), flush=True)
    os._exit(0)  # At shutdown CuPy would call stubs that are gone.


if __name__ == "__main__":
    main(*sys.argv[1:])
