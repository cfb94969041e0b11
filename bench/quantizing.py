"""`arrayort.quantize` beside ONNX Runtime's quantiser, on real text and photographs."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx

from bench.models import MODELS, Feeds
from bench.race import Contestant, race, speed
from bench.real_inputs import passages, photographs
from bench.results import Table
from bench.workloads import Repeated

MAX_ERROR = 0.05
_GIVEN, _UNSEEN = 48, 16  # Feeds: for the quantisers, and for the error in the table.
_MOST_SECONDS = 300


class Case(NamedTuple):
    model: str
    feeds: Callable[[int], Iterator[Feeds]]
    target: float  # The least speed over ONNX Runtime's float32.
    is_convolutional: bool = False


CASES = {
    "quantize-minilm": Case("minilm", partial(passages, "Xenova/all-MiniLM-L6-v2", 128, segments=True), 3),
    "quantize-resnet50": Case(
        "resnet50", partial(photographs, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)), 2, True
    ),
    "quantize-vit": Case("vit", partial(photographs, mean=(0.5,) * 3, deviation=(0.5,) * 3), 2),
    "quantize-distilgpt2": Case("distilgpt2", partial(passages, "distilbert/distilgpt2", 64, segments=False), 2),
}


def _by_arrayort(case: Case, source: Path, feeds: Sequence[Feeds], path: Path) -> None:
    import arrayort

    arrayort.quantize(source, feeds, path, max_error=MAX_ERROR)


def _by_onnxruntime(case: Case, source: Path, feeds: Sequence[Feeds], path: Path) -> None:
    """As its manual advises: static for convolutions and dynamic for transformers, with weights by channel."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import quantization

    onnx.save(onnx.load(source), path)  # In one file, as the next step loses external data.
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    if not case.is_convolutional:
        quantization.quantize_dynamic(path, path, ["MatMul", "Gather"], per_channel=True)
        return
    batches = iter(feeds)
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantization.quantize_static(path, path, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8)


def _error(reference: Contestant, other: Contestant, feeds: Sequence[Feeds]) -> float:
    """The relative root mean square of the first output."""
    squares = np.zeros(2)
    for feed in feeds:
        expected, actual = (each.outputs(feed)[0].astype(np.float64) for each in (reference, other))
        squares += np.square(actual - expected).sum(), np.square(expected).sum()
    return float(np.sqrt(squares[0] / squares[1]))


def _megabytes(model: Path) -> float:
    """With the weights that an exporter wrote beside it."""
    return sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*")) / 1e6


def against_onnxruntime(cases: Mapping[str, Case], runtime: str, rounds: int) -> list[Table]:
    columns = {"case": "", "quantiser": "", "runtime": "", "MB": ".0f", "error": ".1%", "ms": ".1f", "speed": ".2f"}
    table = Table("Quantising within a budget", columns | {"quartiles": ".2f", "target": ".2f", "s to write": ".0f"})
    for name, case in cases.items():
        source, feeds = MODELS[case.model].fetch(), list(case.feeds(_GIVEN + _UNSEEN))
        with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
            paths, seconds = {"none": source}, {}
            for quantiser, write in (("arrayort", _by_arrayort), ("onnxruntime", _by_onnxruntime)):
                paths[quantiser], start = Path(folder, f"{quantiser}.onnx"), time.perf_counter()
                write(case, source, feeds[:_GIVEN], paths[quantiser])
                seconds[quantiser] = time.perf_counter() - start
            pairs = [("none", "onnxruntime"), ("arrayort", runtime), ("arrayort", "onnxruntime"), ("onnxruntime",) * 2]
            racers = [running.enter_context(Contestant(by, paths[of], Repeated(feeds[-1]))) for of, by in pairs]
            times = race(racers, rounds)
            for place, (quantiser, runner) in enumerate(pairs):
                error, (low, ratio, high) = (
                    _error(racers[0], racers[place], feeds[_GIVEN:]),
                    speed(times[place], times[0]),
                )
                cells = _megabytes(paths[quantiser]), error, np.median(times[place]) * 1e3, ratio, (low, high)
                met = {"error": quantiser != "arrayort" or error <= MAX_ERROR}
                if is_judged := place == 1:
                    met |= {"speed": ratio >= case.target, "s to write": seconds[quantiser] <= _MOST_SECONDS}
                target = case.target if is_judged else None
                table.add(name, quantiser, runner, *cells, target, seconds.get(quantiser), **met)
    return [table]
