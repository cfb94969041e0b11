"""`arrayort explain`."""

from argparse import ArgumentParser, Namespace

from arrayort.tools import Exit
from arrayort.tools.arguments import add_model, add_virtual_gpu
from arrayort.tools.providers import planned_session


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_virtual_gpu(parser)
    parser.add_argument("--all", action="store_true", help="list every node, and not only a summary")


def main(arguments: Namespace) -> int:
    with planned_session(arguments) as session:
        explanation = session.explain()
    print(explanation.to_json() if arguments.json else explanation.details() if arguments.all else explanation)
    return Exit.SUCCESS
