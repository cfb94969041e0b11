"""`arrayort compare`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from time import monotonic

from arrayort.api.providers import PEER, default_provider_names
from arrayort.comparison.comparing import compare_providers, write_reference
from arrayort.comparison.contestants import contestants_named
from arrayort.comparison.findings import ProviderResult, Status
from arrayort.comparison.models import MAX_ERROR, compare_models
from arrayort.comparison.report import Comparison
from arrayort.comparison.subject import NUMPY, Subject
from arrayort.errors import Fail
from arrayort.reports.text import printable
from arrayort.samples import UsageError
from arrayort.samples.archives import check_destination, writing
from arrayort.tools import Exit, ProviderError
from arrayort.tools.arguments import add_inputs, add_model, files_read, input_files, model_of, options_of, sizes_of
from arrayort.tools.providers import session_providers
from arrayort.tools.text import print_json, print_row

_EXITS = {
    Status.UNAVAILABLE: Exit.NO_PROVIDER,
    Status.IDLE: Exit.NO_PROVIDER,
    Status.DIFFERS: Exit.MISMATCH,
    Status.FAILED: Exit.FAILED,
}
_QUIET_SECONDS = 5  # Before the first line of progress, and between two.


class _Display:
    """Prints the verdict as soon as it is known, and progress to standard error."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json, self._last_time = as_json, monotonic()
        self._waiting: list[str] = []  # Lines to print before the next progress.
        self._shown: list[ProviderResult] = []

    def verdict(self, comparison: Comparison) -> None:
        if self._as_json:  # Standard output gets only the one object.
            self._waiting = [comparison.verdict]
        else:
            self._shown = comparison.results
            print(comparison, flush=True)

    def progress(self, text: str) -> None:
        if monotonic() - self._last_time >= _QUIET_SECONDS:
            print(*map(printable, [*self._waiting, f"... {text}"]), sep="\n", file=sys.stderr, flush=True)
            self._waiting, self._last_time = [], monotonic()

    def end(self, comparison: Comparison) -> None:
        if self._as_json:
            print(comparison.to_json())
            return
        for before, result in zip(self._shown, comparison.results, strict=True):
            if result.explanation != before.explanation:
                print(printable(f"{result.provider}: {result.explanation}"))


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, "the reference, then those to check, which may include onnxruntime")
    add_inputs(parser)
    parser.add_argument("--rtol", type=float, metavar="X", help="the relative tolerance (default: by dtype)")
    parser.add_argument("--atol", type=float, metavar="X", help="the absolute tolerance (default: by dtype and scale)")
    parser.add_argument("--junit", type=Path, metavar="FILE.xml", help="where to write a JUnit report")
    saved = parser.add_mutually_exclusive_group()
    saved.add_argument("--against", type=Path, metavar="OTHER.onnx", help="a second model, to measure against MODEL")
    parser.add_argument("--max-error", type=float, metavar="X", help=f"with --against (default: {MAX_ERROR})")
    saved.add_argument("--reference", type=Path, metavar="FILE.npz", help="check against these inputs and outputs")
    saved.add_argument("--save-reference", type=Path, metavar="FILE.npz", help="save the first provider's outputs")


def main(arguments: Namespace) -> int:
    read = [*files_read(arguments), *filter(None, [arguments.reference, arguments.against])]
    for destination in filter(None, (arguments.junit, arguments.save_reference)):
        check_destination(destination, read)
        read.append(destination)
    if arguments.against is not None:
        return _compare_models(arguments)
    if arguments.max_error is not None:
        raise UsageError("--max-error goes with --against; providers are held to --rtol and --atol")
    if arguments.save_reference is not None:
        contestants = contestants_named(arguments.providers or default_provider_names()) or [NUMPY]
        if len(contestants) == 1 and arguments.junit is not None:
            raise UsageError("--junit needs a comparison, but one provider with --save-reference only saves")
        subject = Subject(model_of(arguments), options_of(arguments))
        feeds = input_files(arguments), sizes_of(arguments), arguments.seed
        _check_saved(write_reference(arguments.save_reference, subject, contestants[0], *feeds))
        if len(contestants) == 1:
            if arguments.json:
                print_json(written=str(arguments.save_reference), provider=contestants[0].label)
            else:
                print_row("written", f"{arguments.save_reference}, with the outputs of {contestants[0].label}")
            return Exit.SUCCESS
    display = _Display(as_json=arguments.json)
    comparison = compare_providers(
        model_of(arguments),
        input_files(arguments),
        arguments.providers,
        reference=arguments.reference,
        rtol=arguments.rtol,
        atol=arguments.atol,
        sizes=sizes_of(arguments),
        seed=arguments.seed,
        sess_options=options_of(arguments),
        on_verdict=display.verdict,
        progress=display.progress,
    )
    if arguments.junit is not None:
        with writing(arguments.junit) as file:
            file.write(comparison.to_junit().encode())
    display.end(comparison)
    return _exit_code(comparison.results)


def _compare_models(arguments: Namespace) -> Exit:
    if arguments.rtol is not None or arguments.atol is not None:
        raise UsageError("--rtol and --atol are for providers; two models are held to --max-error")
    if any(contestant.is_peer for contestant in contestants_named(arguments.providers)):
        raise UsageError(f"--against runs both models on arrayort's own providers, so it cannot use {PEER}")
    comparison = compare_models(
        model_of(arguments),
        arguments.against,
        input_files(arguments),
        max_error=MAX_ERROR if arguments.max_error is None else arguments.max_error,
        providers=session_providers(arguments),
        sizes=sizes_of(arguments),
        seed=arguments.seed,
        sess_options=options_of(arguments),
        progress=_Display(as_json=arguments.json).progress,
    )
    if arguments.junit is not None:
        with writing(arguments.junit) as file:
            file.write(comparison.to_junit().encode())
    print(comparison.to_json() if arguments.json else comparison)
    return Exit.SUCCESS if comparison else Exit.MISMATCH


def _check_saved(result: ProviderResult) -> None:
    if not result.passed:
        error = Fail if result.status == Status.FAILED else ProviderError
        raise error(f"no reference was saved: {result.provider}: {result.status}: {result.reason}")


def _exit_code(results: Iterable[ProviderResult]) -> Exit:
    return max(_EXITS.get(result.status, Exit.SUCCESS) for result in results)
