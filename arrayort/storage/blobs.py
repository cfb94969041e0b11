"""The bytes of a model's files as they were at load, without a large copy in memory."""

import io
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np

from arrayort.array.protocol import Array
from arrayort.errors import Fail

# Files up to these sizes are copied into memory: the first if a descriptor could be held, the second if not.
_SMALL_BYTES, _TINY_BYTES = 1 << 20, 4096
_LONGEST_READ = 1 << 30  # macOS refuses to read 2 GiB in one call.


def checksum(content: bytes | memoryview) -> int:
    from xxhash import xxh3_64_intdigest  # Imported late: only large files need it.

    return xxh3_64_intdigest(content)


class DiskFile:
    """A file whose reads give the same bytes as at first, or else raise. A `held` file stays readable when deleted.

    A change can keep a file's size and times, so spans are compared by checksum. The checksums are taken from the bytes
    that the load gets, so loading reads the file only once.
    """

    def __init__(self, path: Path, *, held: bool) -> None:
        self._path, self._descriptor = path.resolve(), None
        if held and os.name == "posix":  # Windows cannot delete an open file.
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
        self._size = os.stat(path if self._descriptor is None else self._descriptor).st_size
        self._checksums: dict[tuple[int, int], int] = {}  # By the start and stop of each span that was read.

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        """`span` must be the whole file, or a span that the load read in one piece."""
        start, stop, _ = span.indices(self._size)
        with self._unchecked(start) as file:
            content = file.read(stop - start)
        if stop - start == self._size and (start, stop) not in self._checksums:
            for first, last in list(self._checksums):
                self._check(first, last, memoryview(content)[first:last])
        self._check(start, stop, memoryview(content))
        return content

    def read_into(self, buffer: memoryview, start: int) -> int:
        stop = min(start + len(buffer), self._size)
        with self._unchecked(start) as file:
            count = file.readinto(buffer[: max(stop - start, 0)])
        self._check(start, stop, buffer[:count])
        return count

    def matches(self, path: Path) -> bool:
        """Whether the file at `path` has the same bytes, as far as they have been read."""
        with path.open("rb") as file:
            for (start, stop), expected in list(self._checksums.items()):
                file.seek(start)
                if checksum(file.read(stop - start)) != expected:
                    return False
        return True

    def _check(self, start: int, stop: int, content: memoryview) -> None:
        found = checksum(content)
        if len(content) < stop - start or self._checksums.setdefault((start, stop), found) != found:
            self._refuse("has changed since it was first read")

    @contextmanager
    def _unchecked(self, start: int) -> Iterator[io.BufferedReader]:
        try:
            with self._path.open("rb") if self._descriptor is None else _opened(self._read_held) as file:
                file.seek(start)
                yield file
        except OSError as error:
            self._refuse(f"can no longer be read: {error.strerror}")

    def _read_held(self, buffer: memoryview, start: int) -> int:
        """Reads at an explicit position, since threads and forked processes would move a shared file offset."""
        assert self._descriptor is not None
        return os.preadv(self._descriptor, [buffer[:_LONGEST_READ]], start)

    def _refuse(self, cause: str) -> NoReturn:
        raise Fail(f"{self._path} {cause}. A session that has loaded it still runs, but this needs its model again")


class _Cursor(io.RawIOBase):
    """A file object with a position of its own, over a function that reads at a given position."""

    def __init__(self, read_into: Callable[[memoryview, int], int]) -> None:
        self._read_into, self._position = read_into, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._read_into(memoryview(buffer), self._position)
        self._position += count
        return count


def _opened(read_into: Callable[[memoryview, int], int]) -> Any:
    return io.BufferedReader(_Cursor(read_into))


Blob: TypeAlias = bytes | DiskFile


def snapshot(path: Path, *, held: bool = True) -> Blob:
    is_small = path.stat().st_size <= (_SMALL_BYTES if held else _TINY_BYTES)
    return path.read_bytes() if is_small else DiskFile(path, held=held)


def is_content_of(path: Path, blob: Blob) -> bool:
    if not path.is_file() or path.stat().st_size != len(blob):
        return False
    return path.read_bytes() == blob if isinstance(blob, bytes) else blob.matches(path)


def as_file(content: DiskFile) -> io.BufferedReader:
    return _opened(content.read_into)


def array_from(blob: Blob, offset: int, size: int) -> Array:
    """A copy of these bytes."""
    if offset + size > len(blob):
        raise Fail(f"it needs {size} bytes at offset {offset}, but its external file has {len(blob)}")
    if isinstance(blob, bytes):
        return np.frombuffer(blob, np.uint8, size, offset).copy()
    array = np.empty(size, np.uint8)
    blob.read_into(array.data, offset)
    return array
