"""ONNX Runtime's exception classes. As there, each derives directly from Exception."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

# Every class below, for `except ERRORS`.
ERRORS: tuple[type[Exception], ...] = ()


def _status(code: int, label: str) -> Callable[[type[Exception]], type[Exception]]:
    def register(error: type[Exception]) -> type[Exception]:
        global ERRORS
        ERRORS += (error,)
        error.__str__ = lambda self: f"[ONNXRuntimeError] : {code} : {label} : {message_of(self)}"  # type: ignore[method-assign]
        return error

    return register


def message_of(error: BaseException) -> str:
    """The text without the status prefix."""
    return Exception.__str__(error)


@_status(1, "FAIL")
class Fail(Exception):
    """A model or a run that cannot go on, for a cause that has no class of its own."""


@_status(2, "INVALID_ARGUMENT")
class InvalidArgument(Exception):
    """A feed, a name or an operator's input is wrong."""


@_status(3, "NO_SUCHFILE")
class NoSuchFile(Exception):
    """The model file does not exist."""


@_status(4, "NO_MODEL")
class NoModel(Exception):
    """Defined for programs that catch it."""


@_status(5, "ENGINE_ERROR")
class EngineError(Exception):
    """Defined for programs that catch it."""


@_status(6, "RUNTIME_EXCEPTION")
class RuntimeException(Exception):
    """An unexpected fault inside a kernel."""


@_status(7, "INVALID_PROTOBUF")
class InvalidProtobuf(Exception):
    """The bytes are not an ONNX model."""


@_status(8, "MODEL_LOADED")
class ModelLoaded(Exception):
    """Defined for programs that catch it."""


@_status(9, "NOT_IMPLEMENTED")
class NotImplemented(Exception):
    """A valid model needs an operator or a type that no provider has."""


@_status(10, "INVALID_GRAPH")
class InvalidGraph(Exception):
    """The graph breaks the ONNX specification."""


@_status(11, "EP_FAIL")
class EPFail(Exception):
    """An execution provider broke its contract."""


@_status(14, "NOT_FOUND")
class NotFound(Exception):
    """Defined for programs that catch it."""


def attributed(error: Exception, culprit: str) -> Exception:
    """The exception a user sees when `culprit`, such as a node, raised `error`."""
    if isinstance(error, ERRORS):
        return type(error)(f"{culprit}: {message_of(error)}")
    if isinstance(error, MemoryError):
        return Fail(f"{culprit}: the process has run out of memory. {error}".strip())
    if isinstance(error, RecursionError):
        return Fail(f"{culprit}: its nesting does not fit in what is left of Python's recursion limit")
    return Fail(f"{culprit}: {type(error).__name__}: {error}")


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Names `culprit` in errors, and gives them one of ONNX Runtime's classes."""
    try:
        yield
    except ERRORS as error:
        raise attributed(error, culprit) from error.__cause__
    except Exception as error:
        raise attributed(error, culprit) from error


def did_you_mean(name: object, known: Collection[str]) -> str:
    """A sentence to follow a full stop, or nothing if no name is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
