"""Compiled kernels on disk. The cache is disposable: whatever goes wrong with it costs time only."""

import hashlib
import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES, _KEY_DIGITS = 32, 64


def folder() -> Path:
    if chosen := os.environ.get("ARRAYORT_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or _platforms_caches()) / "arrayort"


def _platforms_caches() -> str:
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
    return os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user or root can write the file. Anyone who can write a kernel can run code as this user."""
    if os.name == "nt":
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def read(key: str) -> bytes | None:
    try:
        with open(folder() / key, "rb") as file:
            stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch) / key
            draft.touch(0o600)
            draft.write_bytes(_checksum(key, code) + code)
            draft.replace(folder() / key)


def _entries() -> list[Path]:
    """The cache's files. The folder may hold other files too."""
    return list(folder().glob("[0-9a-f]" * _KEY_DIGITS))


def nbytes() -> int:
    return sum(entry.stat().st_size for entry in _entries())


def share() -> None:
    """Lets every user read the entries."""
    folder().chmod(folder().stat().st_mode | 0o055)
    for entry in _entries():
        entry.chmod(0o644)
