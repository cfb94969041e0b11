"""Checks and times the CUDA provider on a GPU, with no network. The exit status is 1 if any part fails or misses."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import arrayort
from arrayort.eps.cpu.threads import usable_threads
from arrayort.eps.hardware import processor
from arrayort.eps.registry import find_registered
from bench.gpu.bandwidth import against_copy
from bench.gpu.cores import race_on_cores
from bench.gpu.host import on_stubbed_driver
from bench.gpu.networks import TINY, Scale
from bench.gpu.race import race_decoding, race_networks
from bench.gpu.report import Report
from bench.gpu.suite import run_tests
from bench.gpu.whole_models import CUDA, against_cpu

_USUAL_PARTS = ("tests", "models", "bandwidth", "race", "decoding", "cpu")
_PARTS = (*_USUAL_PARTS, "host")  # The last one downloads its models.
_SECONDS = 450  # With the time that a part has to wind up, this is under eight minutes.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(_PARTS)}; by default all but host")
    parser.add_argument("--rounds", type=int, default=21, help="timed runs of each racer")
    parser.add_argument("--seconds", type=float, default=_SECONDS, help="after which each part is stopped")
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that the command works")
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="where to write the results as they come")
    return parser


def main(command_line: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(command_line)
    names = arguments.parts or _USUAL_PARTS
    if unknown := [name for name in names if name not in _PARTS]:
        parser.error(f"no part {', '.join(unknown)}; there are {', '.join(_PARTS)}")
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    machine = {"arrayort": arrayort.__version__, "CPU": processor().metadata["name"], "cores": usable_threads(0)}
    if set(names) - {"cpu", "host"}:
        registered = find_registered(CUDA)
        assert registered is not None
        if registered.unavailable_reason:
            parser.error(registered.unavailable_reason)
        machine |= {**registered.devices[0].device.metadata, "CuPy": sys.modules["cupy"].__version__}

    scale, rounds = TINY if arguments.tiny else Scale(), arguments.rounds
    parts: dict[str, Callable[[Report], object]] = {
        "tests": run_tests,
        "models": partial(against_cpu, scale),
        "bandwidth": partial(against_copy, scale, rounds),
        "race": partial(race_networks, scale, rounds),
        "decoding": partial(race_decoding, scale, rounds),
        "cpu": partial(race_on_cores, scale, rounds),
        "host": partial(on_stubbed_driver, scale, rounds),
    }
    report = Report(machine, arguments.output)
    print(report.heading, flush=True)
    for name in names:
        report.run(name, parts[name], arguments.seconds)
    return 0 if all(table.passed for table in report.tables) else 1


if __name__ == "__main__":
    sys.exit(main())
