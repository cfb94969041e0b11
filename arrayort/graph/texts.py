"""Names that are not UTF-8, as exporters with another locale write them. Protobuf gives such names as bytes."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from onnx import ModelProto


def with_readable_texts(model: ModelProto) -> ModelProto:
    """The model, or a copy in which names that are not UTF-8 are escaped."""
    if next(_unreadable(model), None) is None:
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    for message, name in list(_unreadable(copy)):
        texts = getattr(message, name)
        if isinstance(texts, bytes):
            setattr(message, name, _readable(texts))
        else:
            texts[:] = list(map(_readable, texts))
    return copy


def _readable(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode(errors="backslashreplace")


def _unreadable(model: ModelProto) -> Iterator[tuple[Any, str]]:
    """Each message and field name that holds such bytes. Avoids recursion, as the model's depth is not yet checked."""
    pending: list[Any] = [model]
    while pending:
        message = pending.pop()
        texts, text_lists, parts, part_lists = _fields(message.DESCRIPTOR)
        yield from [(message, name) for name in texts if type(getattr(message, name)) is bytes]
        yield from [(message, name) for name in text_lists if bytes in map(type, getattr(message, name)[:])]
        pending += [getattr(message, name) for name in parts if message.HasField(name)]
        for name in part_lists:
            pending += getattr(message, name)[:]


@cache
def _fields(descriptor: Any) -> list[list[str]]:
    return [
        [field.name for field in descriptor.fields if field.type == kind and field.is_repeated == repeated]
        for kind in (descriptor.fields[0].TYPE_STRING, descriptor.fields[0].TYPE_MESSAGE)
        for repeated in (False, True)
    ]
