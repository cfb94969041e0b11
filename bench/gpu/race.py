"""arrayort with its default options against PyTorch at its best, and against ONNX Runtime where that has CUDA."""

import traceback
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from onnx import ModelProto

import arrayort
from bench.agreement import FLOAT_TOLERANCE, difference
from bench.gpu import racers
from bench.gpu.decoder import DTYPE, written_decoder
from bench.gpu.networks import NETWORKS, Scale
from bench.gpu.onnx_layers import written
from bench.gpu.racers import Racer
from bench.gpu.report import Report
from bench.gpu.timing import median_seconds
from bench.gpu.whole_models import CUDA
from bench.results import Table

_EAGER, _TORCH_GRAPH, _PEER, _OURS, _OUR_GRAPH = (
    "PyTorch",
    "PyTorch graph",
    "ONNX Runtime",
    "arrayort",
    "arrayort graph",
)
_RACERS = _EAGER, _TORCH_GRAPH, _PEER, _OURS, _OUR_GRAPH
_COLUMNS = {"model": "", "type": "", "batch": "d"} | dict.fromkeys([*_RACERS, "speed", "target"], ".2f")
_FLOAT16_TOLERANCE = 0.03  # Enough to show that the racers compute the same network.
_TRANSFORMER_TARGET, _LARGE_BATCH_TARGET = 2.0, 1.0


def _sessions(model: ModelProto) -> dict[str, tuple[Any, Any]]:
    """Each with its library. TF32 is off for all."""
    options = {_OURS: {}, _OUR_GRAPH: {"enable_cuda_graph": "1"}}
    sessions = {name: (arrayort, racers.opened(arrayort, model, CUDA, chosen)) for name, chosen in options.items()}
    if peer := racers.peer_with(CUDA):
        try:
            sessions[_PEER] = peer, racers.opened(peer, model, CUDA, {"use_tf32": "0"})
        except Exception:
            traceback.print_exc()
    return sessions


def _race(
    table: Table,
    cells: tuple[str, Any, int],
    entrants: Mapping[str, Callable[[], Racer]],
    target: float | None,
    rounds: int,
    steps: int = 1,
) -> None:
    """Only PyTorch eager and arrayort's default must run. Another racer that fails leaves its cell empty."""
    started, results = {}, {}
    for name, start in entrants.items():
        try:
            results[name] = (racer := start())()().astype(np.float32)
            started[name] = racer
        except Exception:
            if name in (_EAGER, _OURS):
                raise
            traceback.print_exc()
    seconds = dict(zip(started, median_seconds(list(started.values()), rounds), strict=True))
    results |= {f"{name}, replayed": racer()().astype(np.float32) for name, racer in started.items()}
    gap = float(np.max([difference(result, results[_EAGER]) for result in results.values()]))
    (model, dtype, batch), speed = cells, seconds[_EAGER] / seconds[_OURS]
    times = [1000 * seconds[name] / steps if name in seconds else None for name in _RACERS]
    met = {"speed": speed >= (target or 0), _OUR_GRAPH: _OUR_GRAPH in seconds}
    met["difference"] = gap <= (FLOAT_TOLERANCE if dtype is np.float32 else _FLOAT16_TOLERANCE)
    table.add(model, np.dtype(dtype).name, batch, *times, speed, target, gap, **met)


def _table(report: Report, what: str) -> Table:
    title = f"Milliseconds for {what}. The speed is PyTorch eager's time over arrayort's, with default options"
    return report.table(title, _COLUMNS | {"difference": ".1e"})


def race_networks(scale: Scale, rounds: int, report: Report, torch_device: str = "cuda") -> None:
    from bench.gpu import torch_layers

    table = _table(report, "a run")
    for (name, network), dtype in product(NETWORKS.items(), (np.float16, np.float32)):
        model, weights = written(network, scale, dtype)
        sessions, placed = _sessions(model), torch_layers.placed(weights, torch_device)
        targets = {1: _TRANSFORMER_TARGET if network.is_transformer else None, scale.large_batch: _LARGE_BATCH_TARGET}
        for batch, target in targets.items():
            example = network.example(scale, batch, dtype)
            in_torch = partial(torch_layers.running, network, scale, placed, example)
            entrants = {_EAGER: partial(in_torch, as_graph=False), _TORCH_GRAPH: partial(in_torch, as_graph=True)}
            entrants |= {racer: partial(racers.running, *opened, "cuda", example) for racer, opened in sessions.items()}
            _race(table, (name, dtype, batch), entrants, target, rounds)


def race_decoding(scale: Scale, rounds: int, report: Report, torch_device: str = "cuda") -> None:
    from bench.gpu import torch_decoder

    decoder = written_decoder(scale.decoder)
    table = _table(report, f"a token, after a prompt of {scale.decoder.prompt}")
    in_torch = partial(torch_decoder.generating, decoder, torch_device)
    entrants = {_EAGER: partial(in_torch, as_graph=False), _TORCH_GRAPH: partial(in_torch, as_graph=True)}
    for racer, opened in _sessions(decoder.model).items():
        entrants[racer] = partial(racers.generating, *opened, "cuda", decoder)
    _race(table, ("decoder", DTYPE, 1), entrants, _TRANSFORMER_TARGET, rounds, len(decoder.steps))
