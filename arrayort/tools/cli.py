"""The `arrayort` command, and how failures become messages and exit codes."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from arrayort.errors import ERRORS, message_of
from arrayort.reports.text import printable
from arrayort.samples import UsageError
from arrayort.tools import (
    Exit,
    ProviderError,
    bench,
    compare,
    conformance,
    doctor,
    execute,
    explain,
    info,
    precompile,
    profile,
    quantize,
    run,
)
from arrayort.tools.providers import register_libraries, unregister_libraries
from arrayort.version import __version__

_COMMANDS = {
    "run": (run, "run a model once, and show its outputs, provider and time"),
    "info": (info, "show a model's inputs, outputs, operators and metadata"),
    "explain": (explain, "show where each node runs, and why"),
    "profile": (profile, "show where the time of a run goes"),
    "compare": (compare, "check that providers, or two models, agree, and name the node where they do not"),
    "quantize": (quantize, "write a model in fewer bits, within a budget for its error"),
    "conformance": (conformance, "run onnx's backend cases on one provider, and count what it gets right"),
    "bench": (bench, "time a model on one provider, or on several side by side"),
    "compile": (precompile, "fill the kernel cache for a model, as in the build of a container"),
    "exec": (execute, "run a Python program with arrayort in the place of onnxruntime"),
    "doctor": (doctor, "report the CPU, threads, memory, kernel cache and providers"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="arrayort", description="An ONNX runtime written in Python.")
    parser.add_argument("--version", action="version", version=f"arrayort {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(command=module)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if arguments.command is execute:
        # The program's output, warnings and exceptions are its own.
        return _guarded(lambda: execute.prepare(arguments)) or execute.main(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A model's names may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with ExitStack() as undo:

        def command() -> int:
            undo.callback(unregister_libraries, register_libraries(arguments))
            return arguments.command.main(arguments)

        return _guarded(command)


def _guarded(work: Callable[[], int]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: _say("warning", str(message))
            return work()
    except UsageError as error:
        return _failure(str(error), Exit.MISUSED)
    except ProviderError as error:
        return _failure(str(error), Exit.NO_PROVIDER)
    except ERRORS as error:
        return _failure(f"{type(error).__name__}: {message_of(error)}", Exit.FAILED)
    except MemoryError as error:
        return _failure(f"out of memory: {error}", Exit.FAILED)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED


def _failure(message: str, code: Exit) -> int:
    _say("error", message)
    return code


def _say(kind: str, message: str) -> None:
    print(f"arrayort: {kind}: {printable(message)}", file=sys.stderr)
