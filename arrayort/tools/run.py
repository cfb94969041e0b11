"""`arrayort run`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from arrayort.api.session import InferenceSession
from arrayort.errors import ERRORS, InvalidArgument, attributed, message_of
from arrayort.graph.interface import Port
from arrayort.graph.types import Container, ValueType
from arrayort.ops.protocol import Array
from arrayort.ops.registry import Type
from arrayort.partition.records import Assignment
from arrayort.reports.text import duration, printable
from arrayort.tools import UsageError, demo
from arrayort.tools.archives import check_destination, read_arrays, write_arrays
from arrayort.tools.containers import flattened, gathered
from arrayort.tools.text import brief, signature

_SEED = 0
_UNNAMED = "arr_0"  # What `numpy.savez` calls its first positional array.


def run(model: Path | None, inputs: Path | None, outputs: Path | None) -> None:
    path = model or demo.MODEL
    if outputs is not None:
        check_destination(outputs, [path] if inputs is None else [path, inputs])
    given = None if inputs is None else read_arrays(inputs)

    started = perf_counter()
    session = InferenceSession(path)
    load_time = perf_counter() - started

    if given is not None:
        feeds, origin = _fitting(given, session, str(inputs)), f"from {inputs}"
    elif model is None:
        feeds, origin = demo.feeds(), demo.ORIGIN
    else:
        feeds, origin = _made_up(session._inputs), f"made up with seed {_SEED}; give your own with --inputs"

    started = perf_counter()
    try:
        values = session.run(None, feeds)
    except ERRORS as error:
        raise attributed(error, f"cannot run {path} on the inputs ({origin})") from error
    run_time = perf_counter() - started

    results = {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}
    if outputs is not None:
        write_arrays(outputs, flattened(results))
    _row("model", demo.TITLE if model is None else str(model))
    _row("inputs", origin, *(signature(name, feed) for name, feed in feeds.items()))
    _row(
        "outputs", *(line for name, value in results.items() for line in (signature(name, value), f"  {brief(value)}"))
    )
    _row("provider", *_placement(session.get_providers(), session._assignments))
    _row("time", f"{duration(run_time)} for the first run, after {duration(load_time)} to load")
    if outputs is not None:
        _row("written", str(outputs))
    if model is None and inputs is None:
        print(f"\n{demo.drawing(*values)}")


def _fitting(arrays: Mapping[str, Array], session: InferenceSession, file: str) -> dict[str, Any]:
    try:
        return session._feeds.checked(gathered(arrays, session._inputs))
    except (InvalidArgument, RuntimeError, ValueError) as error:
        hint = " Save each array under its input's name: np.savez(file, name=array)." if _UNNAMED in arrays else ""
        raise UsageError(f"{file} does not fit the model: {message_of(error)}{hint}") from error


def _made_up(ports: Sequence[Port]) -> dict[str, Any]:
    rng = np.random.default_rng(_SEED)
    return {port.name: _example(port.type, rng) for port in ports}


def _example(value_type: ValueType, rng: np.random.Generator) -> Any:
    """Free sizes, lengths and whole numbers are 1, which is nearly always a valid length, mask and index."""
    if isinstance(value_type, Container):
        element = _example(value_type.element, rng)
        if value_type.kind == "map":
            return {_example(Type(value_type.key), rng).item(): element.item(0)}
        return [element] if value_type.kind == "seq" else element
    dtype, shape = np.dtype(value_type.dtype), [size if isinstance(size, int) else 1 for size in value_type.shape or ()]
    if "float" in dtype.name:
        return rng.random(shape).astype(dtype)
    return np.full(shape, "1" if dtype.hasobject else 1, dtype)


def _placement(providers: Sequence[str], assignments: Sequence[Assignment]) -> list[str]:
    nodes = Counter(a.provider for a in assignments)
    native = Counter(a.provider for a in assignments if a.kernel.startswith("native"))
    return [f"{name}: {native[name]} of {nodes[name]} nodes on native kernels" for name in providers]


def _row(title: str, *lines: str) -> None:
    for index, line in enumerate(lines):
        print(f"{'' if index else title:10}{printable(line)}")
