"""The PyTorch provider on the CPU, beside PyTorch's own eager run of the models that the ONNX files came from."""

from pathlib import Path

import numpy as np

from bench.agreement import FLOAT_TOLERANCE, difference
from bench.models import MODELS
from bench.race import Contestant, race, speed
from bench.results import Table
from bench.runtimes import EAGER, TORCH_PROVIDER
from bench.workloads import Repeated

_REPOSITORIES = {"resnet50": "microsoft/resnet-50", "minilm": "sentence-transformers/all-MiniLM-L6-v2"}
_MOST_TIME = 1.5  # As a multiple of PyTorch's.


def against_eager(rounds: int) -> list[Table]:
    columns = {"case": "", "provider ms": ".4g", "eager ms": ".4g", "time": ".2f", "quartiles": ".2f"}
    table = Table("The PyTorch provider", columns | {"at most": ".2f", "difference": ".0e"})
    for name, repository in _REPOSITORIES.items():
        workload = Repeated(MODELS[name].feeds())
        with (
            Contestant(TORCH_PROVIDER, MODELS[name].fetch(), workload) as ours,
            Contestant(EAGER, Path(repository), workload) as eager,
        ):
            seconds = race([ours, eager], rounds)
            error = difference(ours.latest, eager.latest)
        low, ratio, high = speed(seconds[1], seconds[0])
        cells = *(np.median(seconds, 1) * 1e3), ratio, (low, high), _MOST_TIME, error
        table.add(name, *cells, time=ratio <= _MOST_TIME, difference=error <= FLOAT_TOLERANCE)
    return [table]
