"""The `arrayort` command: its arguments, and how failures become messages and exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from arrayort.errors import ERRORS, message_of
from arrayort.reports.text import printable
from arrayort.tools import UsageError
from arrayort.tools.run import run
from arrayort.version import __version__

_FAILED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="arrayort", description="An ONNX runtime written in Python.")
    parser.add_argument("--version", action="version", version=f"arrayort {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    summary = "run a model once, and show its outputs, provider and time"
    command = commands.add_parser("run", help=summary, description=f"{summary.capitalize()}.")
    command.add_argument(
        "model", nargs="?", type=Path, metavar="MODEL", help="an ONNX file (default: a built-in digit classifier)"
    )
    command.add_argument("--inputs", type=Path, metavar="FILE.npz", help="arrays by input name (default: made up)")
    command.add_argument("--outputs", type=Path, metavar="FILE.npz", help="where to write the outputs, by name")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A model's names may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        run(arguments.model, arguments.inputs, arguments.outputs)
    except UsageError as error:
        return _report(str(error), _MISUSED)
    except ERRORS as error:
        return _report(f"{type(error).__name__}: {message_of(error)}", _FAILED)
    except MemoryError as error:
        return _report(f"out of memory: {error}", _FAILED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return 0


def _report(message: str, code: int) -> int:
    print(f"arrayort: error: {printable(message)}", file=sys.stderr)
    return code
