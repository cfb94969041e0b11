"""From a new process to MiniLM's first result."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import arrayort
from bench.models import MINILM
from bench.race import speed
from bench.results import Table

_PROGRAM = """
import importlib, sys, time
import numpy as np
session = importlib.import_module(sys.argv[1]).InferenceSession(sys.argv[2])
session.run(None, {x.name: np.ones((1, 128), np.int64) for x in session.get_inputs()})
print(time.time())
"""
_MOST_TIME = {"warm": 2.5, "cold": 6}  # As multiples of ONNX Runtime's.


def _seconds(library: str, model: Path, kernels: Path) -> float:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "ARRAYORT_CACHE_DIR": str(kernels)}
    start = time.time()
    return float(subprocess.check_output([sys.executable, "-c", _PROGRAM, library, model], env=environment)) - start


def first_result(rounds: int) -> list[Table]:
    columns = {"kernel cache": "", "arrayort s": ".2f", "ONNX Runtime s": ".2f", "ratio": ".2f", "target": ".1f"}
    table, model, times = Table("From a new process to MiniLM's first result", columns), MINILM(), []
    compileall.compile_dir(Path(arrayort.__file__).parent, quiet=1)  # As pip does, except for an editable install.
    with tempfile.TemporaryDirectory() as folder:
        for number in range(rounds):  # The cold start fills the cache for the warm one.
            kernels = Path(folder, str(number))
            times.append([_seconds(library, model, kernels) for library in ("arrayort", "onnxruntime", "arrayort")])
    cold, peer, warm = np.array(times).T
    for name, ours in (("warm", warm), ("cold", cold)):
        ratio, target = speed(peer, ours)[1], _MOST_TIME[name]
        table.add(name, np.median(ours), np.median(peer), ratio, target, ratio=ratio <= target)
    return [table]
