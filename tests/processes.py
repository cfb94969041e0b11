"""What the reliability tests share."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

ON_BOTH_PATHS = pytest.mark.parametrize("native", [False, True], ids=["numpy", "native"])
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, fork or a cap on the address space")


def cap_memory(spare):
    """Lets this process map that many more bytes."""
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + spare, resource.getrlimit(resource.RLIMIT_AS)[1]))


def python(*arguments, **environment):
    """Runs a new interpreter, which must exit with status 0 and nothing on stderr. Returns what it printed."""
    finished = subprocess.run(
        [sys.executable, *map(dedent, arguments)],
        cwd=Path(__file__).parents[1],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout + finished.stderr
    return finished.stdout
