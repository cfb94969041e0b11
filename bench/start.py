"""From a new process to a model's first result."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import arrayort
from bench.models import MODELS
from bench.race import speed
from bench.results import Table

_PROGRAM = """
import importlib, sys, time
import numpy as np
session = importlib.import_module(sys.argv[1]).InferenceSession(sys.argv[2])
session.run(None, dict(np.load(sys.argv[3])))
print(time.time())
"""
_MODELS = ("minilm", "distilgpt2", "vit", "resnet50", "mobilenet-v2", "piper", "detector")
# As multiples of ONNX Runtime's time.
_MOST_MEAN_WARM, _MOST_MEAN_COLD, _MOST_COLD = 1.4, 3, 5


def _seconds(library: str, model: Path, feeds: Path, kernels: Path) -> float:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "ARRAYORT_CACHE_DIR": str(kernels)}
    command, start = [sys.executable, "-c", _PROGRAM, library, str(model), str(feeds)], time.time()
    return float(subprocess.check_output(command, env=environment)) - start


def first_result(rounds: int) -> list[Table]:
    columns = {"model": "", "warm s": ".2f", "cold s": ".2f", "ONNX Runtime s": ".2f", "warm": ".2f", "cold": ".2f"}
    table = Table("From a new process to the first result, by the state of the kernel cache", columns)
    compileall.compile_dir(Path(arrayort.__file__).parent, quiet=1)  # As pip does, except for an editable install.
    for name in _MODELS:
        model, times = MODELS[name].fetch(), []
        with tempfile.TemporaryDirectory() as folder:
            np.savez(feeds := Path(folder, "feeds.npz"), allow_pickle=False, **MODELS[name].feeds())
            for number in range(rounds):  # The cold start fills the cache for the warm one.
                libraries, kernels = ("arrayort", "onnxruntime", "arrayort"), Path(folder, str(number))
                times.append([_seconds(library, model, feeds, kernels) for library in libraries])
        cold, peer, warm = np.array(times).T
        ratios = [speed(peer, ours)[1] for ours in (warm, cold)]
        table.add(name, *np.median([warm, cold, peer], 1), *ratios, cold=ratios[1] <= _MOST_COLD)
    means = [geometric_mean(row[column] for row in table.rows) for column in ("warm", "cold")]
    met = {"warm": means[0] <= _MOST_MEAN_WARM, "cold": means[1] <= _MOST_MEAN_COLD}
    table.add("geometric mean", None, None, None, *means, **met)
    return [table]
