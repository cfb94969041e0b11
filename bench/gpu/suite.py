"""The CUDA provider's tests, on the GPU."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from arrayort.eps.cpu.threads import usable_threads
from bench.gpu.report import Report

_ROOT = Path(__file__).resolve().parents[2]
_MOST_WORKERS = 16
_SECONDS_TO_SUM_UP = 15
# A background job starts with Ctrl-C ignored, and pytest sums up a stopped run only if it gets that.
_PYTEST = """
import signal, sys, pytest
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(pytest.main())
"""
_OUTCOME = re.compile(r"\[gw\d+\] \[ *\d+%\] ([A-Z]+) (.*\S)")


def run_tests(report: Report, selection: Sequence[str] = ("--gpu", "tests/eps/cuda")) -> None:
    """In several processes, as most of the time goes into compiling kernels."""
    workers = min(usable_threads(0), _MOST_WORKERS)
    command = [
        sys.executable,
        "-u",
        "-c",
        _PYTEST,
        "--verbosity=1",  # A line for each test, whatever PYTEST_ADDOPTS says.
        "--tb=short",
        "--color=no",
        f"-n{workers}",
        *selection,
    ]
    command += [f"--junitxml={report.folder.resolve() / 'tests.xml'}"] if report.folder else []
    # For the programs that tests start, if arrayort is not installed.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))}
    table, counts = report.table("The backend suite and the kernel tests", {"tests": "", "outcome": ""}), Counter[str]()
    with open(report.folder / "tests.log" if report.folder else os.devnull, "wb", buffering=0) as log:
        tests = subprocess.Popen(command, cwd=_ROOT, env=variables, stdout=subprocess.PIPE, start_new_session=True)
        try:
            for line in tests.stdout or ():
                log.write(line)
                if outcome := _OUTCOME.match(text := line.decode(errors="replace")):
                    counts[outcome[1].lower()] += 1
                    if outcome[1] in ("FAILED", "ERROR"):
                        table.add(outcome[2], outcome[1].lower(), outcome=False)
                elif text.strip() and not text.startswith("tests/"):
                    sys.stderr.write(text)
            tests.wait()
        finally:
            log.write(_ended(tests))
            summary = ", ".join(f"{count} {name}" for name, count in counts.items()) or "none ran"
            table.add(summary, f"status {tests.returncode}", outcome=tests.returncode == 0)


def _ended(tests: "subprocess.Popen[bytes]") -> bytes:
    """The rest of the output. After Ctrl-C, pytest still explains the failures so far and writes its XML."""
    if tests.poll() is None:
        os.killpg(tests.pid, signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        return tests.communicate(timeout=_SECONDS_TO_SUM_UP)[0]
    os.killpg(tests.pid, signal.SIGKILL)
    return tests.communicate()[0]
