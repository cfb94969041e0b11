"""Arrays by name in .npz files, and single ones in .npy files.

The archive is handled directly, because `numpy.savez` changes the path's suffix and mistakes some names for its own
parameters. Nothing is ever pickled.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

import numpy as np

from arrayort.array.protocol import Array, DType
from arrayort.files import atomic_write
from arrayort.samples import UsageError

_SUFFIX = ".npy"


@contextmanager
def reading(path: Path, kind: str, *failures: type[Exception]) -> Iterator[None]:
    """`failures` are what the format's library raises for a damaged file, beside the usual ones."""
    damage: tuple[type[Exception], ...] = (
        BadZipFile,
        EOFError,
        RuntimeError,
        TokenError,
        ValueError,
        zlib.error,
        *failures,
    )
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
    except damage as error:
        raise UsageError(f"cannot read {path} as {kind}: {error}") from error


def read_array(path: Path) -> Array:
    with reading(path, "an .npy file"), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_arrays(path: Path) -> dict[str, Array]:
    arrays = {}
    with reading(path, "an .npz file"), ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(_SUFFIX)] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def check_destination(path: Path, sources: Iterable[Path]) -> None:
    """Finds the usual mistakes before any time is spent on the model."""
    if not os.path.isdir(path.parent):
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if os.path.realpath(path) in map(os.path.realpath, sources):
        raise UsageError(f"cannot write {path}: this run reads it")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all."""
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    if unstorable := [name for name in arrays if "\0" in name]:
        raise UsageError(f"cannot write {path}: an .npz file cannot hold the name {unstorable[0]!r}")
    with writing(path) as file, ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def restored(array: Array, dtype: DType) -> Array:
    """A stored array in its value's `dtype`, where the format made it change its type. Else as it is."""
    if dtype.hasobject:
        return array.astype(object) if array.dtype.kind == "U" else array
    if _is_storable(dtype):
        return array
    if array.dtype == np.dtype((np.void, dtype.itemsize)):  # As `numpy.save` writes such a type.
        return array.view(dtype)
    return array.astype(dtype) if array.dtype == np.float32 else array


def _storable(array: Array) -> Array:
    if array.dtype.kind in "OU":
        return array.astype(str)
    return array if _is_storable(array.dtype) else array.astype(np.float32)


def _is_storable(dtype: DType) -> bool:
    """The format knows only NumPy's own types. Those of ml_dtypes, such as bfloat16, all fit in float32 exactly."""
    return issubclass(dtype.type, np.number | np.bool_)
