"""Checks and times the CUDA provider on a GPU, with no network. The exit status is 1 if any part fails or misses."""

import argparse
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import arrayort
from arrayort.eps.registry import find_registered
from bench.gpu.bandwidth import against_copy
from bench.gpu.networks import TINY, Scale
from bench.gpu.whole_models import CUDA, against_cpu, against_pytorch
from bench.results import Table, to_json

_PARTS = ("tests", "models", "bandwidth", "race")
_MOST_WORKERS = 16
_ROOT = Path(__file__).resolve().parents[2]


def run_tests(folder: Path | None) -> Table:
    """In several processes, as most of the time goes into CuPy's compiling of its own kernels."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    command = [sys.executable, "-m", "pytest", "--gpu", "-q", "--tb=short", f"-n{workers}", "tests/cuda"]
    report = [f"--junitxml={folder.resolve() / 'tests.xml'}"] if folder else []
    # For the programs that tests start, if arrayort is not installed.
    paths = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    start = time.perf_counter()
    status = subprocess.run([*command, *report], cwd=_ROOT, env={**os.environ, "PYTHONPATH": paths}).returncode
    table = Table("The backend suite and the kernel tests", {"command": "", "seconds": ".0f", "status": "d"})
    table.add(" ".join(command[2:]), time.perf_counter() - start, status, status=status == 0)
    return table


def _guarded(name: str, part: Callable[[], Table]) -> Table:
    """Time on a GPU is scarce, so one part's crash must not cost the others' findings."""
    try:
        return part()
    except Exception as error:
        traceback.print_exc()
        table = Table(name, {"error": ""})
        table.add(repr(error), error=False)
        return table


def main(command_line: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(_PARTS)}")
    parser.add_argument("--rounds", type=int, default=21, help="timed runs of each racer")
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that the command works")
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="where to write gpu.md, gpu.json and tests.xml")
    arguments = parser.parse_args(command_line)
    if unknown := [name for name in arguments.parts if name not in _PARTS]:
        parser.error(f"no part {', '.join(unknown)}; there are {', '.join(_PARTS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    registered = find_registered(CUDA)
    assert registered is not None
    if registered.unavailable_reason:
        parser.error(registered.unavailable_reason)

    scale, rounds = TINY if arguments.tiny else Scale(), arguments.rounds
    parts: dict[str, Callable[[], Table]] = {
        "tests": partial(run_tests, arguments.output),
        "models": partial(against_cpu, scale),
        "bandwidth": partial(against_copy, scale, rounds),
        "race": partial(against_pytorch, scale, rounds),
    }
    machine = {**registered.devices[0].device.metadata, "CuPy": sys.modules["cupy"].__version__}
    machine["arrayort"] = arrayort.__version__
    report, tables = [", ".join(f"{key}: {value}" for key, value in machine.items()) + "\n"], []
    print(report[0], flush=True)
    for name in arguments.parts or _PARTS:
        tables.append(_guarded(name, parts[name]))
        report.append(tables[-1].to_markdown())
        print(report[-1], flush=True)
        if folder := arguments.output:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "gpu.md").write_text("\n".join(report))
            (folder / "gpu.json").write_text(to_json(machine, tables))
    return 0 if all(table.passed for table in tables) else 1


if __name__ == "__main__":
    sys.exit(main())
