"""ONNX Runtime's process-wide functions. Functions that tune something arrayort lacks are accepted and do nothing."""

import operator
import platform
from collections.abc import Mapping
from dataclasses import dataclass

from arrayort.api.options import SessionOptions, config_of
from arrayort.api.providers import get_available_providers
from arrayort.eps.devices import HOST_MEMORY, OrtMemoryInfo
from arrayort.version import __version__


@dataclass
class _Settings:
    threads: int = 0
    arena_bytes: int = 0


_SETTINGS = _Settings()


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"arrayort {__version__}, Python {platform.python_version()}, {platform.machine()}"


def print_debug_info() -> None:
    print(f"{get_build_info()}\nProviders: {', '.join(get_available_providers())}\nFor more, run `arrayort doctor`.")


def has_collective_ops() -> bool:
    return False


def disable_telemetry_events() -> None:
    """There is no telemetry."""


def enable_telemetry_events() -> None:
    """There is no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """CuPy finds its own libraries."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """For the sessions that are created later."""
    _SETTINGS.threads = operator.index(intra_op_num_threads)


def session_threads(options: SessionOptions) -> int:
    """The number of threads for a new session, or 0 for the default."""
    own = options.intra_op_num_threads
    return own if own and options.use_per_session_threads else _SETTINGS.threads or own


class OrtArenaCfg:
    """From a dict, or from `max_mem` followed by other settings. Only `max_mem` has an effect."""

    def __init__(self, settings: int | Mapping[str, int] = 0, /, *others: int) -> None:
        self.max_mem = operator.index(settings.get("max_mem", 0) if isinstance(settings, Mapping) else settings)


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """For the sessions that are created later with `session.use_env_allocators`."""
    if memory_info.name == HOST_MEMORY.name:
        _SETTINGS.arena_bytes = 0 if arena is None else max(arena.max_mem, 0)


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    create_and_register_allocator(memory_info, arena)


def arena_limit(options: SessionOptions) -> int:
    """In bytes, or 0 for none."""
    return _SETTINGS.arena_bytes if config_of(options).get("session.use_env_allocators") == "1" else 0
