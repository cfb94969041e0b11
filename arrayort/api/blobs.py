"""The bytes of a model's files as they were at load, without a large copy in memory."""

import mmap
import os
import weakref
from pathlib import Path
from typing import TypeAlias

from arrayort.errors import Fail

_SMALL_BYTES, _TINY_BYTES = 1 << 20, 4096  # Copied where a file would be held open, and where it would not.


class DiskFile:
    """A file that is `held` open outlives its deletion or replacement. A change to its content is an error."""

    def __init__(self, path: Path, *, held: bool) -> None:
        self._path, self._descriptor = path.resolve(), None
        if held and os.name == "posix":  # Windows cannot delete an open file.
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()

    def __len__(self) -> int:
        return self._version[0]

    def __getitem__(self, span: slice) -> bytes:
        try:
            # Mapped, as forked processes would move each other's position in the file.
            with open(self._path if self._descriptor is None else os.dup(self._descriptor), "rb") as file:
                if self._current_version() == self._version:
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                        return content[span]
            cause = "has changed since the session was created"
        except OSError as error:
            cause = f"can no longer be read: {error.strerror}"
        raise Fail(f"{self._path} {cause}. The session still runs, but this needs its model again")

    def _current_version(self) -> tuple[int, int, int]:
        status = os.stat(self._path if self._descriptor is None else self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ino


Blob: TypeAlias = bytes | DiskFile


def snapshot(path: Path, *, held: bool = True) -> Blob:
    is_small = path.stat().st_size <= (_SMALL_BYTES if held else _TINY_BYTES)
    return path.read_bytes() if is_small else DiskFile(path, held=held)
