"""The inputs that a user hands over in files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arrayort.api.session import InferenceSession
from arrayort.array.protocol import Array
from arrayort.errors import InvalidArgument, message_of
from arrayort.samples import UsageError
from arrayort.samples.archives import read_array, read_arrays
from arrayort.samples.containers import gathered

_UNNAMED = "arr_0"  # What `numpy.savez` calls its first positional array.


class InputFile(NamedTuple):
    path: Path
    name: str | None = None  # Of the input, for an .npy file.

    @staticmethod
    def parsed(text: str) -> "InputFile":
        """From FILE.npz, FILE.npy or NAME=FILE.npy."""
        name, equals, path = text.partition("=")
        return InputFile(Path(path), name) if equals and not os.path.exists(text) else InputFile(Path(text))


def read_inputs(files: Sequence[InputFile], session: InferenceSession) -> dict[str, Any]:
    arrays: dict[str, Array] = {}
    for path, name in files:
        if name is None and path.suffix.lower() != ".npy":
            arrays |= read_arrays(path)
            continue
        names = [name] if name is not None else [port.name for port in session._inputs]
        if len(names) != 1:
            raise UsageError(f"{path} holds one array; say which of the inputs {names} it is, as NAME={path}")
        arrays[names[0]] = read_array(path)
    return fitting(arrays, session, listed(files))


def listed(files: Sequence[InputFile]) -> str:
    return ", ".join(str(file.path) for file in files)


def fitting(arrays: Mapping[str, Array], session: InferenceSession, source: str) -> dict[str, Any]:
    """Checked, but in the form that any runtime takes."""
    try:
        feeds = gathered(arrays, [*session._inputs, *session._overridable])
        return plain_feeds(feeds, session)
    except (InvalidArgument, RuntimeError, ValueError) as error:
        hint = " Save each array under its input's name: np.savez(file, name=array)." if _UNNAMED in arrays else ""
        raise UsageError(f"{source} does not fit the model: {message_of(error)}{hint}") from error


def plain_feeds(feeds: Mapping[str, Any], session: InferenceSession) -> dict[str, Any]:
    """Tensors as NumPy arrays, and maps as dicts."""
    checked = session._engine.feeds.checked(feeds)
    return {name: feeds[name] if isinstance(value, dict) else value for name, value in checked.items()}
