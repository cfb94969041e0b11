"""Arrays by name in .npz files.

The archive is handled directly, because `numpy.savez` changes the path's suffix and mistakes some names for its own
parameters. Nothing is ever pickled.
"""

import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from arrayort.files import atomic_write
from arrayort.ops.protocol import Array
from arrayort.tools import UsageError

_SUFFIX = ".npy"


def read_arrays(path: Path) -> dict[str, Array]:
    arrays = {}
    try:
        with ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(_SUFFIX)] = np.lib.format.read_array(member, allow_pickle=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise UsageError(f"cannot read {path} as an .npz file: {error}") from error
    return arrays


def check_destination(path: Path, sources: Iterable[Path]) -> None:
    """Finds the usual mistakes before any time is spent on the model."""
    if not os.path.isdir(path.parent):
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist")
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if os.path.realpath(path) in map(os.path.realpath, sources):
        raise UsageError(f"cannot write {path}: this run reads it")


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """The file appears whole or not at all."""
    if unstorable := [name for name in arrays if "\0" in name]:
        raise UsageError(f"cannot write {path}: an .npz file cannot hold the name {unstorable[0]!r}")
    try:
        with atomic_write(path) as file, ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, _storable(array), allow_pickle=False)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _storable(array: Array) -> Array:
    if array.dtype.kind in "OU":
        return array.astype(str)
    # The format knows only NumPy's own types. Those of ml_dtypes, such as bfloat16, all fit in float32 exactly.
    return array if issubclass(array.dtype.type, np.number | np.bool_) else array.astype(np.float32)
