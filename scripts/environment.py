"""The environments of the scripts beside this file. As a program, it makes one and prints its folder of commands."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def _folder(name):
    return ROOT / f".venv-{name}"


def stamp():
    """An environment is made again only when this changes, so later calls need no network."""
    return f"{ROOT} {zlib.crc32((ROOT / 'pyproject.toml').read_bytes())}".encode()


def is_current(name):
    installed = _folder(name) / "installed"
    return installed.exists() and installed.read_bytes() == stamp()


def check(*command, **options):
    """Runs a step of a set-up. If the step fails, so does the script, after the step's own message."""
    if status := subprocess.call(command, stdout=sys.stderr, **options):
        sys.exit(f"{Path(command[0]).name} failed with status {status}")


def python_of(name, extra=None):
    """The Python of .venv-NAME, which has the checkout installed in it."""
    folder = _folder(name)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not is_current(name):
        if sys.version_info < (3, 11):  # noqa: UP036
            sys.exit("arrayort needs Python 3.11 or later")
        print(f"Installing arrayort and its dependencies into {folder}", file=sys.stderr, flush=True)
        check(sys.executable, "-m", "venv", "--clear", folder)
        checkout = f".[{extra}]" if extra else "."
        check(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", checkout, cwd=ROOT)
        (folder / "installed").write_bytes(stamp())
    return python


def hand_over(python, *arguments):
    """Ends this script with a run of `python`, whose environment's commands come first on the PATH."""
    os.environ["PATH"] = os.pathsep.join([str(python.parent), os.environ.get("PATH", "")])
    if os.name == "nt":  # Its `exec` would return to the shell at once.
        sys.exit(subprocess.call([python, *arguments]))
    os.execv(python, [python, *arguments])


if __name__ == "__main__":
    print(python_of(*sys.argv[1:]).parent)
