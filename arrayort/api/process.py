"""ONNX Runtime's functions for the whole process. Those that tune what arrayort lacks are accepted and do nothing."""

import platform
from collections.abc import Mapping

from arrayort.api.providers import get_available_providers
from arrayort.eps.devices import OrtMemoryInfo
from arrayort.version import __version__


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
    """Sessions always share one pool, and each says how many of its threads it uses."""


class OrtArenaCfg:
    """There are no arenas to configure."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        pass


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena: OrtArenaCfg | None, /) -> None:
    """Each provider has its own allocator."""


def create_and_register_allocator_v2(
    provider: str, memory_info: OrtMemoryInfo, options: Mapping[str, str], arena: OrtArenaCfg | None, /
) -> None:
    """Each provider has its own allocator."""
