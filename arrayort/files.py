"""Saving a file so that a failure leaves the old one as it was."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that appears at `path` whole, once the block ends, or not at all.

    A link is written through. A new file gets its folder's usual permissions, and outside Windows a file that is
    replaced keeps its own. Failures are OSErrors.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise FileExistsError(errno.EEXIST, "it is not a regular file", os.fspath(path))
    # Not from `tempfile`: on Windows a file keeps the owner-only access list of the scratch folder that it was made in.
    draft = target.with_name(f".arrayort-{os.urandom(8).hex()}")
    keeps_mode = os.name != "nt" and target.exists()
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if keeps_mode else 0o666)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keeps_mode:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()
