"""`arrayort conformance`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arrayort.comparison.contestants import contestants_named
from arrayort.samples import UsageError
from arrayort.samples.archives import check_destination, writing
from arrayort.tools import Exit
from arrayort.tools.arguments import add_json, add_providers
from arrayort.tools.providers import require


def add_arguments(parser: ArgumentParser) -> None:
    add_providers(parser, "the one provider to check")
    parser.add_argument("--match", default="", metavar="REGEX", help="only cases with this in their name or operator")
    parser.add_argument("--junit", type=Path, metavar="FILE.xml", help="where to write a JUnit report")
    add_json(parser)


def main(arguments: Namespace) -> int:
    from tqdm import tqdm

    from arrayort.conformance.running import check_conformance

    if len(named := contestants_named(arguments.providers or arguments.loaded)) != 1:
        raise UsageError("name one provider with --providers, such as cuda or torch")
    require(named)
    if arguments.junit is not None:
        check_destination(arguments.junit, list(map(Path, arguments.plugin)))
    with tqdm(unit="case", leave=False, disable=None) as bar:  # Only on a terminal.

        def progress(done: int, count: int) -> None:
            bar.total = count
            bar.update()

        report = check_conformance(named[0].label, match=arguments.match, progress=progress)
    print(report.to_json() if arguments.json else report)
    if arguments.junit is not None:
        with writing(arguments.junit) as file:
            file.write(report.to_junit().encode())
    return Exit.SUCCESS if report else Exit.MISMATCH if report.counts["wrong"] else Exit.FAILED
