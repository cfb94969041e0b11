"""The CPU provider on one to all cores, as a machine with a GPU often has many."""

import time
from functools import partial
from importlib.util import find_spec

import numpy as np

import arrayort
from arrayort.eps.cpu.threads import usable_threads
from bench.agreement import FLOAT_TOLERANCE, difference
from bench.gpu import racers
from bench.gpu.networks import NETWORKS, Scale
from bench.gpu.onnx_layers import written
from bench.gpu.report import Report
from bench.gpu.timing import median_seconds

_CPU = "CPUExecutionProvider"
_RACERS = "arrayort", "ONNX Runtime", "PyTorch"
_LONGEST_PAUSE = 0.3  # In seconds, for the last racer's idle threads to stop spinning.


def thread_counts(cores: int) -> list[int]:
    return sorted({1 << power for power in range(cores.bit_length())} | {cores})


def race_on_cores(scale: Scale, rounds: int, report: Report) -> None:
    """Each rival that is installed takes part. Racers run one after another, since each has its own threads."""
    columns = {"model": "", "threads": "d", "kernels": ""} | dict.fromkeys([*_RACERS, "speed", "gain"], ".2f")
    title = "Milliseconds on the CPU. The speed is against the faster rival, and the gain against one thread"
    table, peer = report.table(title, columns | {"difference": ".1e"}), racers.peer_with(_CPU)
    libraries = {"arrayort": arrayort} | ({"ONNX Runtime": peer} if peer else {})
    for name, network in NETWORKS.items():
        (model, weights), example = written(network, scale, np.float32), network.example(scale, 1, np.float32)
        for threads in thread_counts(usable_threads(0)):
            sessions = {racer: racers.opened(library, model, _CPU, {}, threads) for racer, library in libraries.items()}
            entrants = {racer: partial(racers.running, libraries[racer], sessions[racer], "cpu") for racer in sessions}
            if find_spec("torch"):
                from bench.gpu import torch_layers

                torch_layers.use_threads(threads)
                placed = torch_layers.placed(weights, "cpu")
                entrants["PyTorch"] = partial(torch_layers.running, network, scale, placed, as_graph=False)
            seconds, results = {}, []
            for racer, start in entrants.items():
                (seconds[racer],) = median_seconds([run := start(example)], rounds)
                results.append(run()())
                time.sleep(min(seconds[racer] * rounds, _LONGEST_PAUSE))
            if threads == 1:
                alone, first_result = seconds["arrayort"], results[0]
            ours, *rivals = seconds.values()
            gap = float(np.max([difference(result, first_result) for result in results]))
            is_native = any("native" in assignment.kernel for assignment in sessions["arrayort"]._assignments)
            times = [1000 * seconds[racer] if racer in seconds else None for racer in _RACERS]
            cells = *times, min(rivals) / ours if rivals else None, alone / ours, gap
            table.add(name, threads, "native" if is_native else "NumPy", *cells, difference=gap <= FLOAT_TOLERANCE)
