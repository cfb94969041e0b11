"""`arrayort compile`."""

import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from arrayort.api.description import interface_of
from arrayort.api.session import InferenceSession
from arrayort.eps.cpu.staging import cache
from arrayort.errors import ERRORS, Fail, blaming
from arrayort.samples.made_up import Recipe
from arrayort.tools import Exit
from arrayort.tools.arguments import add_inputs, add_model, feeds_of, model_of, options_of, sizes_of
from arrayort.tools.providers import open_session
from arrayort.tools.text import print_json, print_row

# Some kernels serve only small or only large tensors, so free dimensions get several sizes.
_OTHER_SIZES = (Recipe(1, 16), Recipe(3, 37), Recipe(1, 224))


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--share", action="store_true", help="let all users read the cache; they trust it if root's")


def main(arguments: Namespace) -> int:
    folder = cache.folder()
    try:  # Elsewhere a cache that cannot be written only costs time.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Fail(f"cannot write to the kernel cache {folder}: {error.strerror}") from error
    before = cache.nbytes()
    with open_session(arguments, options_of(arguments)) as session:
        runs = _exercise(session, arguments)
    if arguments.share:
        cache.share()
    if arguments.json:
        print_json(model=str(model_of(arguments)), folder=str(folder), runs=runs, added_bytes=cache.nbytes() - before)
    else:
        print_row("cache", str(folder))
        print_row("added", f"{cache.nbytes() - before:,} bytes, in {runs} run{'s' * (runs > 1)}")
    return Exit.SUCCESS


def _exercise(session: InferenceSession, arguments: Namespace) -> int:
    """Runs the model on the given inputs, or else on made-up ones of all sizes that it accepts, and counts the runs."""
    feeds, origin = feeds_of(arguments, session)
    runs, ports = 0, interface_of(session).inputs
    is_free = any(not isinstance(size, int) for port in ports for size in port.shape or ())
    for recipe in _OTHER_SIZES if is_free and not arguments.inputs else ():
        with suppress(*ERRORS, MemoryError):
            session.run(None, recipe.feeds(ports, sizes_of(arguments), arguments.seed))
            runs += 1
    with suppress(*ERRORS) if runs else blaming(f"cannot run {model_of(arguments)} on the inputs ({origin})"):
        session.run(None, feeds)
        runs += 1
    return runs
