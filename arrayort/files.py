"""The one way in which arrayort writes a file."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that appears at `path` whole, once the block ends, or not at all.

    A link is written through, and a file that is replaced keeps its permissions. Failures are OSErrors.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise FileExistsError(errno.EEXIST, "it is not a regular file", os.fspath(path))
    # A scratch folder, unlike a temporary file, lets the draft get the permissions of any other new file.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".arrayort-") as scratch:
        draft = Path(scratch) / "draft"
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
