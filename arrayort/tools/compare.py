"""`arrayort compare`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from arrayort.api.providers import default_provider_names
from arrayort.comparison.comparing import compare_providers, write_reference
from arrayort.comparison.contestants import contestants_named
from arrayort.comparison.findings import ProviderResult, Status
from arrayort.comparison.subject import NUMPY, Subject
from arrayort.errors import Fail
from arrayort.samples import UsageError
from arrayort.samples.archives import check_destination, writing
from arrayort.tools import Exit, ProviderError
from arrayort.tools.arguments import add_inputs, add_model, files_read, model_of, options_of, sizes_of
from arrayort.tools.text import print_json, print_row

_EXITS = {
    Status.UNAVAILABLE: Exit.NO_PROVIDER,
    Status.IDLE: Exit.NO_PROVIDER,
    Status.DIFFERS: Exit.MISMATCH,
    Status.FAILED: Exit.FAILED,
}


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, "the reference, then those to check, which may include onnxruntime")
    add_inputs(parser)
    parser.add_argument("--rtol", type=float, metavar="X", help="the relative tolerance (default: by dtype)")
    parser.add_argument("--atol", type=float, metavar="X", help="the absolute tolerance (default: by dtype and scale)")
    parser.add_argument("--junit", type=Path, metavar="FILE.xml", help="where to write a JUnit report")
    saved = parser.add_mutually_exclusive_group()
    saved.add_argument("--reference", type=Path, metavar="FILE.npz", help="check against these inputs and outputs")
    saved.add_argument("--save-reference", type=Path, metavar="FILE.npz", help="save the first provider's outputs")


def main(arguments: Namespace) -> int:
    read = [*files_read(arguments), *filter(None, [arguments.reference])]
    for destination in filter(None, (arguments.junit, arguments.save_reference)):
        check_destination(destination, read)
        read.append(destination)
    if arguments.save_reference is not None:
        contestants = contestants_named(arguments.providers or default_provider_names()) or [NUMPY]
        if len(contestants) == 1 and arguments.junit is not None:
            raise UsageError("--junit needs a comparison, but one provider with --save-reference only saves")
        subject = Subject(model_of(arguments), options_of(arguments))
        feeds = arguments.inputs, sizes_of(arguments), arguments.seed
        _check_saved(write_reference(arguments.save_reference, subject, contestants[0], *feeds))
        if len(contestants) == 1:
            if arguments.json:
                print_json(written=str(arguments.save_reference), provider=contestants[0].label)
            else:
                print_row("written", f"{arguments.save_reference}, with the outputs of {contestants[0].label}")
            return Exit.SUCCESS
    comparison = compare_providers(
        model_of(arguments),
        arguments.inputs,
        arguments.providers,
        reference=arguments.reference,
        rtol=arguments.rtol,
        atol=arguments.atol,
        sizes=sizes_of(arguments),
        seed=arguments.seed,
        sess_options=options_of(arguments),
    )
    if arguments.junit is not None:
        with writing(arguments.junit) as file:
            file.write(comparison.to_junit().encode())
    print(comparison.to_json() if arguments.json else comparison)
    return _exit_code(comparison.results)


def _check_saved(result: ProviderResult) -> None:
    if not result.passed:
        error = Fail if result.status == Status.FAILED else ProviderError
        raise error(f"no reference was saved: {result.provider}: {result.status}: {result.reason}")


def _exit_code(results: Iterable[ProviderResult]) -> Exit:
    return max(_EXITS.get(result.status, Exit.SUCCESS) for result in results)
