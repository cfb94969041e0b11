"""`arrayort run`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import Any

from arrayort.api.description import records_of
from arrayort.api.session import InferenceSession
from arrayort.comparison.contestants import Values, outputs_of
from arrayort.eps.devices import CPU
from arrayort.errors import blaming
from arrayort.reports.text import duration
from arrayort.samples.archives import check_destination, write_arrays
from arrayort.samples.containers import flattened
from arrayort.tools import Exit, demo
from arrayort.tools.arguments import add_inputs, add_model, feeds_of, files_read, model_of, options_of
from arrayort.tools.providers import open_session
from arrayort.tools.text import as_json, brief, print_json, print_row, signature


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    parser.add_argument("--outputs", type=Path, metavar="FILE.npz", help="where to write the outputs, by name")


def main(arguments: Namespace) -> int:
    path, outputs = model_of(arguments), arguments.outputs
    if outputs is not None:
        check_destination(outputs, files_read(arguments))
    started = perf_counter()
    with open_session(arguments, options_of(arguments)) as session:
        load_time = perf_counter() - started
        feeds, origin = feeds_of(arguments, session)
        started = perf_counter()
        with blaming(f"cannot run {path} on the inputs ({origin})"):
            results = outputs_of(session, feeds)
        run_time = perf_counter() - started
    if outputs is not None:
        write_arrays(outputs, flattened(results))

    if arguments.json:
        print_json(
            model=str(path),
            inputs={name: as_json(feed, with_values=False) for name, feed in feeds.items()},
            outputs={name: as_json(value, with_values=outputs is None) for name, value in results.items()},
            providers=_placement(session),
            load_seconds=load_time,
            run_seconds=run_time,
        )
        return Exit.SUCCESS
    print_row("model", demo.TITLE if arguments.model is None else str(path))
    print_row("inputs", origin, *(signature(name, feed) for name, feed in feeds.items()))
    print_row("outputs", *_lines(results))
    print_row("provider", *map(_share, _placement(session)))
    print_row("time", f"{duration(run_time)} for the first run, after {duration(load_time)} to load")
    if outputs is not None:
        print_row("written", str(outputs) + ", as an .npz archive" * (outputs.suffix != ".npz"))
    if origin == demo.ORIGIN:
        print(f"\n{demo.drawing(*results.values())}")
    return Exit.SUCCESS


def _lines(results: Values) -> list[str]:
    return [line for name, value in results.items() for line in (signature(name, value), f"  {brief(value)}")]


def _placement(session: InferenceSession) -> list[dict[str, Any]]:
    nodes = Counter(a.provider for a in records_of(session).assignments)
    native = Counter(a.provider for a in records_of(session).assignments if a.kernel.startswith("native"))
    return [{"name": name, "nodes": nodes[name], "native_nodes": native[name]} for name in session.get_providers()]


def _share(provider: dict[str, Any]) -> str:
    line = (
        "{name}: {native_nodes} of {nodes} operations on native kernels"
        if provider["name"] == CPU
        else "{name}: {nodes} operations"
    )
    return line.format_map(provider)
