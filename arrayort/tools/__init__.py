"""The command line. Each command is a module with `add_arguments(parser)` and `main(arguments)`."""

from enum import IntEnum


class Exit(IntEnum):
    SUCCESS = 0
    FAILED = 1
    MISUSED = 2
    MISMATCH = 3
    NO_PROVIDER = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class ProviderError(Exception):
    """A provider that the user named is unavailable."""
