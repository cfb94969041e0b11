"""From what the user passes as a model to a ModelProto."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError
from onnx import ModelProto

from arrayort import errors, limits

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | ModelProto

# What often stands in a model's place after a download, by its first bytes in lower case.
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file itself",
    b"<?xml": "an XML document, such as a server's error, not an ONNX model",
    b"<": "an HTML page, not an ONNX model",
    b"{": "JSON, not a binary ONNX model",
    b"pk\x03\x04": "a zip archive, such as a PyTorch checkpoint, not an ONNX model",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}
_ORT_FORMAT_MARK, _ORT_FORMAT_MARK_AT = b"ORTM", 4
OPENING_BYTES = 256
LARGEST_MESSAGE = 2**31


def path_of(source: ModelSource) -> Path | None:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, bytes | ModelProto):
        return None
    raise TypeError(f"a model must be a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def parse(source: ModelSource) -> ModelProto:
    if isinstance(source, ModelProto):
        model = source
    else:
        model = _decode(source if isinstance(source, bytes) else read_model_file(Path(source)))
    if not model.HasField("graph"):
        raise errors.InvalidArgument("the model is empty: it has no graph")
    return model


def _decode(data: bytes) -> ModelProto:
    try:
        return ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:  # The second comes from protobuf's build in pure Python.
        # Try protobuf first, since an ONNX file's producer name may spell the .ort format's mark.
        if data.startswith(_ORT_FORMAT_MARK, _ORT_FORMAT_MARK_AT):
            from arrayort.graph.ort_format import read_ort_format  # Only this format needs flatbuffers.

            return read_ort_format(data)
        if "MaxDepth" in str(error):
            raise errors.InvalidProtobuf(
                f"protobuf parsing failed: its subgraphs or types are nested deeper than the limit of "
                f"{limits.BODY_DEPTH} levels"
            ) from error
        raise _not_a_model(data[:OPENING_BYTES], len(data)) from error


def lookalike(opening: bytes) -> str | None:
    """What kind of file begins with these bytes, if that can be told."""
    text = opening.removeprefix(BOM_UTF8).lstrip().lower()
    return next((kind for start, kind in _LOOKALIKES.items() if text.startswith(start)), None)


def _not_a_model(opening: bytes, size: int) -> Exception:
    if kind := lookalike(opening):
        cause = f"it is {kind}"
    elif size > LARGEST_MESSAGE:
        cause = f"it has {size:,} bytes, but a model over 2 GB must keep its weights as external data"
    else:
        cause = f"its {size} bytes are not an ONNX model, or are a truncated one; they begin with {opening[:24]!r}"
    return errors.InvalidProtobuf(f"protobuf parsing failed: {cause}")


def read_model_file(path: Path) -> bytes:
    try:
        if path.is_char_device():  # Reading a device may never end.
            raise errors.InvalidProtobuf("it is a device, not an ONNX file")
        with path.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > LARGEST_MESSAGE:
                raise _not_a_model(file.read(OPENING_BYTES), size)
            return file.read()
    except (FileNotFoundError, NotADirectoryError, ValueError):  # ValueError is for a null character in the name.
        raise errors.NoSuchFile("the file does not exist") from None
    except OSError as error:
        if os.path.isdir(path):  # Windows says only that access is denied.
            raise errors.InvalidProtobuf("it is a directory, not an ONNX file") from None
        raise errors.Fail(f"the file cannot be read: {error.strerror}") from error
