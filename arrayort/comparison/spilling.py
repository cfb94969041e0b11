"""Keeps the weights and the intermediate values of a search in temporary files, and not in memory."""

import os
import pickle
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import IO, Any

from onnx import ModelProto, TensorProto, numpy_helper

from arrayort.storage.saving import move_out
from arrayort.storage.stored import StoredModel, byte_size

_WEIGHTS_FILE = "weights.bin"
_LARGE_BYTES = 32 << 10  # ONNX Runtime cannot infer shapes from external data, so small tensors stay in the model.


def with_external_weights(stored: StoredModel, folder: Path) -> ModelProto:
    """The model, for saving in `folder`. Its large weights are written to a file there."""
    model, apart = stored.parsed()
    with (folder / _WEIGHTS_FILE).open("wb") as file:
        for tensor in stored.completed(model).graph.initializer:
            if tensor.data_type != TensorProto.STRING and byte_size(tensor) >= _LARGE_BYTES:
                if not tensor.HasField("raw_data"):
                    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
                move_out(tensor, file, _WEIGHTS_FILE)
        for name in list(apart):
            move_out(tensor := numpy_helper.from_array(apart.pop(name), name), file, _WEIGHTS_FILE)
            model.graph.initializer.append(tensor)
    return ModelProto.FromString(model.SerializeToString())  # A message keeps the memory of its cleared fields.


class SpilledValues(MutableMapping[str, Any]):
    """Values by name. Each look-up reads a new copy from `file`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._positions: dict[str, int] = {}

    def __setitem__(self, name: str, value: Any) -> None:
        self._positions[name] = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, name: str) -> Any:
        self._file.seek(self._positions[name])
        return pickle.load(self._file)

    def __delitem__(self, name: str) -> None:
        del self._positions[name]

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
