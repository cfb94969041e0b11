"""Weights stored in files beside the model."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeAlias

import numpy as np
from onnx import TensorProto

from arrayort.array.protocol import Array
from arrayort.errors import Fail
from arrayort.graph.source import OPENING_BYTES, lookalike
from arrayort.limits import check_size

_SHARED_BLOBS_MARKER = ".huggingface-shared-blobs"
_MOST_DIGITS = 64

# Takes a location, its file, an offset and a size; returns the bytes.
Reader: TypeAlias = Callable[[str, Path, int, int], Array]


def _read_plainly(location: str, file: Path, offset: int, size: int) -> Array:
    return np.fromfile(file, np.uint8, size, offset=offset)


_reader: ContextVar[Reader] = ContextVar("reader", default=_read_plainly)


@contextmanager
def external_data_read_by(reader: Reader) -> Iterator[None]:
    """Makes loads in this thread read external data through `reader`, which can record the bytes."""
    token = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(token)


def read_external(tensor: TensorProto, size: int, model_path: Path | None) -> Array:
    """The tensor's `size` bytes. They are read, not mapped, so a later change to the file cannot reach the session."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if model_path is None:
        raise Fail(f"its data is in the external file {location!r}, so the model must be loaded from its path")
    offset, length = _count(entries, "offset"), _count(entries, "length")
    if length not in (0, size):
        raise Fail(f"its length in {location!r} is given as {length} bytes, but its shape and type need {size}")
    try:
        file = locate(location, model_path)
        if (available := file.stat().st_size) < offset + size:
            shortage = f"it needs {size} bytes at offset {offset}, but {location!r} has only {available}"
            with file.open("rb") as opened:
                raise Fail(f"{shortage}: it is {lookalike(opened.read(OPENING_BYTES)) or 'truncated, or another file'}")
        check_size((size,), 1)
        return _reader.get()(location, file, offset, size)
    except OSError as error:
        raise Fail(f"the external data file {location!r} cannot be read: {error.strerror}") from error


def _count(entries: dict[str, str], key: str) -> int:
    text = entries.get(key) or "0"
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise Fail(f"the {key} of its external data must be a whole number of bytes, not {text!r}")
    return int(text)


def locate(location: str, model_path: Path) -> Path:
    if "\0" in location:
        raise Fail(f"the external data path {location!r} is not a file name")
    if Path(location).anchor:
        raise Fail(f"the external data path {location!r} is absolute; it must be relative to the model's folder")
    folder = model_path.parent.resolve()
    file = Path(os.path.realpath(folder / location))
    if not file.is_relative_to(folder) and (os.pardir in Path(location).parts or not _is_blob(file, model_path)):
        raise Fail(f"the external data path {location!r} leads outside the model's folder, {folder}")
    if not file.is_file():
        raise Fail(f"the external data file {location!r} does not exist in {folder}")
    return file


def _is_blob(file: Path, model_path: Path) -> bool:
    """Whether `file` is in a model hub's cache, where the model and its data are both links into a folder of blobs.

    Hugging Face links some blobs a second time, from `cache/repository/blobs/name` to `cache/blobs/prefix/name`.
    """
    if not model_path.is_symlink():
        return False
    blobs = (model_path.parent / model_path.readlink()).parent.resolve()
    shared = blobs.parent.parent / "blobs"
    if file.parent.parent == shared:
        return (shared / _SHARED_BLOBS_MARKER).is_file()
    return file.parent in (blobs, model_path.resolve().parent)
