"""A kernel's cache key that can be found without staging: its description, and a hash of the code that stages it."""

import hashlib
from enum import Enum
from functools import cache
from pathlib import Path
from types import FunctionType

import numpy as np

from arrayort.eps.cpu.staging.jit import LLVM_VERSION
from arrayort.eps.cpu.staging.target import Target

_PACKAGE = Path(__file__).parents[3]
_STAGING_PACKAGES = ("eps/cpu", "compiler", "array", "ops")  # All from which a kernel takes code or constants.
_MODULES = tuple(f"arrayort.{folder.replace('/', '.')}." for folder in _STAGING_PACKAGES)


class _Indescribable(Exception):
    pass


@cache
def _sources_digest() -> str:
    files = sorted(file for folder in _STAGING_PACKAGES for file in (_PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest() if files else ""


@cache
def _described_target(target: Target) -> str:
    return hashlib.sha256(repr(target).encode()).hexdigest()


def _described(part: object) -> str:
    """A text that is the same in every process, and differs for parts that could stage differently."""
    if part is None or isinstance(part, int | float | str | Enum):
        return repr(part)
    if isinstance(part, np.dtype):
        return f"{part.type.__name__}{part.str}"
    if isinstance(part, Target):
        return _described_target(part)
    if isinstance(part, tuple):
        return f"{_described(type(part))}({','.join(map(_described, part))})"
    if isinstance(part, type | FunctionType):
        name = f"{part.__module__}.{part.__qualname__}"
        if name.startswith((*_MODULES, "builtins.")) and "<" not in name and not getattr(part, "__closure__", None):
            return name
    raise _Indescribable


def description_key(kernel: tuple[object, ...]) -> str | None:
    """The kernel's key, or None if only its staged source can tell it from other kernels, as when it holds a lambda."""
    try:
        description = f"{LLVM_VERSION} {_sources_digest()} {_described(kernel)}"
    except (_Indescribable, OSError):
        return None
    return hashlib.sha256(description.encode()).hexdigest() if _sources_digest() else None
