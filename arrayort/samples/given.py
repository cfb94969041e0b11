"""The inputs that a user hands over in files and folders."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from arrayort.api.description import Interface, engine_of, interface_of
from arrayort.api.session import InferenceSession
from arrayort.errors import InvalidArgument, did_you_mean, message_of
from arrayort.graph.interface import Port
from arrayort.samples import UsageError
from arrayort.samples.archives import read_array, read_arrays, reading
from arrayort.samples.containers import gathered
from arrayort.samples.documents import read_document
from arrayort.samples.images import IMAGE_SUFFIXES, Scaling, read_image
from arrayort.samples.protos import input_named_by, is_numbered_input, read_proto
from arrayort.samples.tables import TABLE_SUFFIXES, read_table

FORMATS = ".npz, .npy, .pb, .json, a .csv or .tsv table, an image, a test_data_set folder, or a folder of these"
_SUFFIXES = (".npz", ".npy", ".pb", ".json", *TABLE_SUFFIXES, *IMAGE_SUFFIXES)
_LISTED_FILES = 4
_UNNAMED = "arr_0"  # What `numpy.savez` calls its first positional array.


class InputFile(NamedTuple):
    path: Path
    name: str | None = None  # Of the input, for a file that holds only one.
    scaling: Scaling | None = None  # For images, as is their height and width where the model leaves them free.
    image_size: tuple[int, int] | None = None
    columns: tuple[str, ...] = ()  # Of a table, for one input.

    @staticmethod
    def parsed(text: str) -> "InputFile":
        """From FILE or NAME=FILE."""
        name, equals, path = text.partition("=")
        return InputFile(Path(path), name) if equals and not os.path.exists(text) else InputFile(Path(text))


File: TypeAlias = str | os.PathLike[str] | InputFile
ManyInputs: TypeAlias = Mapping[str, Any] | File | Iterable[Mapping[str, Any]] | Iterable[File]


class _Part(NamedTuple):
    """Some or all of one feed."""

    values: dict[str, Any]
    source: str


def read_inputs(files: Sequence[InputFile], session: InferenceSession) -> dict[str, Any]:
    """One feed from all the files. Of two that give an input, the later counts."""
    values: dict[str, Any] = {}
    for file in files:
        first, *others = islice(_parts(file, session), 2)
        if others:
            warnings.warn(f"{file.path} holds several feeds, and only the first is used here", stacklevel=2)
        values |= first.values
    return fitting(values, session, listed(files))


def each_feed(inputs: ManyInputs, session: InferenceSession) -> Iterator[dict[str, Any]]:
    """From a feed, a file or a folder, or an iterable of feeds or of files. Each is read and checked in its turn."""
    items: Iterator[Any] = iter([inputs] if isinstance(inputs, Mapping | str | os.PathLike | InputFile) else inputs)
    if (first := next(items, None)) is None:
        raise UsageError("there are no feeds in the inputs")
    if isinstance(first, Mapping):
        return (plain_feeds(feeds, session) for feeds in chain([first], items))
    if not isinstance(first, str | os.PathLike | InputFile):
        raise TypeError(f"inputs must hold dicts from input names to arrays, or paths, not {type(first).__name__}")
    files = [each if isinstance(each, InputFile) else InputFile.parsed(os.fspath(each)) for each in (first, *items)]
    return _feeds_in(files, session)


def _feeds_in(files: Sequence[InputFile], session: InferenceSession) -> Iterator[dict[str, Any]]:
    """Files under one NAME= follow each other, and those under different names go side by side."""
    named: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        named[file.name].append(file)
    shared, series = [], []
    for group in named.values():
        parts = _joined(part for file in group for part in _parts(file, session))
        head = list(islice(parts, 2))
        if len(head) == 1:  # What is given once goes into each feed.
            shared += head
        else:
            series.append(chain(head, parts))
    for row in zip_longest(*series) if series else [()]:
        if None in row:
            raise UsageError(f"{listed(files)} do not hold the same number of values for each input")
        whole = _merged([*shared, *row])
        yield fitting(whole.values, session, whole.source)


def _joined(parts: Iterable[_Part]) -> Iterator[_Part]:
    """A feed ends where an input is given again."""
    gathering: list[_Part] = []
    for part in parts:
        if any(earlier.values.keys() & part.values.keys() for earlier in gathering):
            yield _merged(gathering)
            gathering = []
        gathering.append(part)
    yield _merged(gathering)


def _merged(parts: Sequence[_Part]) -> _Part:
    values = {name: value for part in parts for name, value in part.values.items()}
    return _Part(values, ", ".join(part.source for part in parts))


def _parts(file: InputFile, session: InferenceSession) -> Iterator[_Part]:
    """At least one."""
    if not os.path.isdir(file.path):
        yield from (_Part(values, str(file.path)) for values in _read(file, interface_of(session)))
        return
    with reading(file.path, "a folder"):
        paths = sorted((path for path in file.path.iterdir() if not path.name.startswith(".")), key=_natural_order)
    members = (
        [path for path in paths if path.name.startswith("test_data_set") and path.is_dir()]
        or list(filter(is_numbered_input, paths))
        # Notes and labels often lie beside the data.
        or [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
        or [path for path in paths if path.suffix.lower() in _SUFFIXES and path.suffix.lower() != ".txt"]
    )
    if not members:
        raise UsageError(f"the folder {file.path} holds no inputs. They may be {FORMATS}")
    yield from _joined(part for path in members for part in _parts(file._replace(path=path), session))


def _natural_order(path: Path) -> list[Any]:
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", path.name))]


def _read(file: InputFile, interface: Interface) -> Iterable[dict[str, Any]]:
    path, suffix = file.path, file.path.suffix.lower()
    if suffix == ".json":
        only = _port(file, interface) if file.name is not None or len(interface.inputs) == 1 else None
        return read_document(path, interface.feedable, only)
    if suffix in TABLE_SUFFIXES:
        ports = interface.inputs if file.name is None and interface.inputs else [_port(file, interface)]
        return read_table(path, ports, file.columns)
    if suffix in IMAGE_SUFFIXES:
        port = _port(file, interface)
        return [{port.name: read_image(path, port, file.scaling, file.image_size)}]
    if suffix == ".pb":
        name = file.name or input_named_by(path, interface.inputs, interface.overridable)
        port = _port(file._replace(name=name), interface)
        return [{port.name: read_proto(path, port.type)}]
    try:  # NumPy's files may have any name, as `--outputs` writes exactly the given path.
        if file.name is None and suffix != ".npy":
            return [read_arrays(path)]
        return [{file.name or _port(file, interface).name: read_array(path)}]
    except UsageError as error:
        if suffix in _SUFFIXES or isinstance(error.__cause__, OSError):
            raise
        raise UsageError(f"cannot read {path}: inputs may be {FORMATS}") from error


def _port(file: InputFile, interface: Interface) -> Port:
    """The input that a file of one value is for."""
    ports, names = {p.name: p for p in interface.feedable}, [p.name for p in interface.inputs]
    if file.name is None and len(names) != 1:
        raise UsageError(f"{file.path} holds one array; say which of the inputs {names} it is, as NAME={file.path}")
    if (name := names[0] if file.name is None else file.name) not in ports:
        raise UsageError(f"there is no input {name!r}.{did_you_mean(name, ports)} The model has {names}")
    return ports[name]


def described(inputs: ManyInputs) -> str:
    """Where they are from. An iterator is not looked into."""
    items = inputs if isinstance(inputs, list) or type(inputs) is tuple else [inputs]
    files = [each.path if isinstance(each, InputFile) else each for each in items]
    paths = [os.fspath(file) for file in files if isinstance(file, str | os.PathLike)]
    if len(paths) > _LISTED_FILES:
        return f"from {len(paths):,} files"
    return f"from {', '.join(paths) or 'the caller'}"


def listed(files: Sequence[InputFile]) -> str:
    return ", ".join(str(file.path) for file in files)


def fitting(arrays: Mapping[str, Any], session: InferenceSession, source: str) -> dict[str, Any]:
    """Checked, but in the form that any runtime takes."""
    try:
        feeds = gathered(arrays, interface_of(session).feedable)
        return plain_feeds(feeds, session)
    except (InvalidArgument, RuntimeError, ValueError) as error:
        hint = " Save each array under its input's name: np.savez(file, name=array)." if _UNNAMED in arrays else ""
        raise UsageError(f"{source} does not fit the model: {message_of(error)}{hint}") from error


def plain_feeds(feeds: Mapping[str, Any], session: InferenceSession) -> dict[str, Any]:
    """Tensors as NumPy arrays, and maps as dicts."""
    checked = engine_of(session).feeds.checked(feeds)
    return {name: feeds[name] if isinstance(value, dict) else value for name, value in checked.items()}
