"""Feeds and results that are bound to their places ahead of a run."""

import weakref
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from arrayort.api.description import engine_of
from arrayort.api.engine import Engine
from arrayort.api.memories import Memory, memory_named
from arrayort.api.options import RunOptions
from arrayort.api.ort_value import OrtValue, element_dtype, held_by, memory_holding, result_value, value_at
from arrayort.eps.devices import HOST_DEVICE, OrtEpDevice
from arrayort.errors import ERRORS, did_you_mean, message_of
from arrayort.graph.types import Container, content
from arrayort.runtime.executable import Resident

# ONNX Runtime reports all these errors as RuntimeError in a run with a binding.
_FAILURES: tuple[type[Exception], ...] = (ValueError, *ERRORS)


class IOBinding:
    """A bound input is read anew in each run. An output that is bound to a buffer is written into it."""

    def __init__(self, session: Any) -> None:
        engine, self._session = engine_of(session), weakref.ref(session)
        self._input_names, self._value_names, self._devices = engine.feeds.names, engine.value_names, engine.devices
        self._inputs: dict[str, Any] = {}
        # For each output: its buffer, or the memory to make it in.
        self._outputs: dict[str, OrtValue | Memory | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[_known(name, self._input_names, "input")] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The caller keeps the buffer alive."""
        memory = memory_named(device_type, device_id, self._devices)
        self.bind_ortvalue_input(name, value_at(buffer_ptr, memory, shape, element_dtype(element_type)))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value on the device."""
        memory = memory_named(device_type, device_id, self._devices)
        if buffer_ptr is None:
            self._bind_output(name, memory)
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` are needed with `buffer_ptr`")
        else:
            self._bind_output(name, value_at(buffer_ptr, memory, shape, element_dtype(element_type)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _checked(ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """In the order of binding."""
        if unset := [name for name in self._outputs if name not in self._results]:
            raise RuntimeError(f"the outputs {unset} have no values yet: call run_with_iobinding first")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy() if memory_holding(value) else deepcopy(value.numpy()) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's devices, such as a kernel on another stream that fills a buffer."""
        if (session := self._session()) is not None:
            engine_of(session).synchronize()

    synchronize_outputs = synchronize_inputs

    def _bind_output(self, name: str, place: OrtValue | Memory | None) -> None:
        self._outputs[_known(name, self._value_names, "output")] = place
        if isinstance(place, OrtValue):
            self._results[name] = place


def run_with_binding(engine: Engine, binding: IOBinding, run_options: RunOptions | None) -> None:
    """No buffer is written unless every result fits its buffer, except for a cache that is appended to in place."""
    if not (outputs := binding._outputs):
        raise RuntimeError("Error in execution: at least one output must be bound")
    memories = [memory_holding(place) if isinstance(place, OrtValue) else place for place in outputs.values()]
    buffers = {
        name: Resident(held_by(place), memory.device) if memory else held_by(place)
        for (name, place), memory in zip(outputs.items(), memories, strict=True)
        if isinstance(place, OrtValue) and (memory or isinstance(held_by(place), np.ndarray))
    }
    try:
        results = _run_into(engine, list(outputs), binding._inputs, run_options, memories, buffers)
    except _FAILURES as error:
        raise RuntimeError(f"Error in execution: {message_of(error)}") from error
    # Leave out the buffers that the run has filled in place.
    pending = [
        (name, place, result)
        for (name, place), result in zip(outputs.items(), results, strict=True)
        if not (isinstance(place, OrtValue) and held_by(result) is held_by(place))
    ]
    for name, place, result in pending:
        if isinstance(place, OrtValue) and not _fits(result, place):
            raise RuntimeError(f"output '{name}' is {result!r}, but is bound to {place!r}")
    for name, place, result in pending:
        if isinstance(place, OrtValue):
            place.update_inplace(result)
        else:
            binding._results[name] = result


def run_with_values(
    engine: Engine, names: Sequence[str] | None, feeds: Mapping[str, OrtValue], run_options: RunOptions | None
) -> list[OrtValue]:
    """A result stays on its device if a feed lies there too."""
    names, homes = names or engine.output_names, engine.executable.output_devices
    fed = {memory.device.memory: memory for value in feeds.values() if (memory := memory_holding(_checked(value)))}
    memories = [fed.get(homes[name].memory) if name in homes else None for name in names]
    return _run_into(engine, names, feeds, run_options, memories)


def _run_into(
    engine: Engine,
    names: Sequence[str],
    feeds: Mapping[str, Any],
    run_options: RunOptions | None,
    memories: Sequence[Memory | None],
    buffers: Mapping[str, Any] | None = None,
) -> list[OrtValue]:
    checked, (execute, names) = engine.feeds.checked(feeds), engine.select(names, run_options)
    types = [engine.value_types[name] for name in names]
    # Sequences and maps are handed over on the host.
    memories = [None if isinstance(content(t), Container) else m for t, m in zip(types, memories, strict=True)]
    targets = [_device_for(memory, engine.devices) for memory in memories]
    results = engine.execute_with(run_options, execute, names, checked, targets, buffers)
    return list(map(result_value, results, types, memories))


def _device_for(memory: Memory | None, devices: Sequence[OrtEpDevice]) -> OrtEpDevice:
    """The session's device that has this memory, or the host if no provider has it."""
    return next((device for device in devices if memory and device.memory == memory.device.memory), HOST_DEVICE)


def _fits(result: OrtValue, buffer: OrtValue) -> bool:
    return result.data_type() == buffer.data_type() and result.shape() == buffer.shape()


def _known(name: str, names: Collection[str], role: str) -> str:
    if name not in names:
        raise RuntimeError(f"Invalid {role} name: {name!r}.{did_you_mean(name, names)}")
    return name


def _checked(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(f"expected an OrtValue, not a {type(value).__name__}")
    return value
