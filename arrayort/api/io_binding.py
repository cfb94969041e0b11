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
from arrayort.graph.types import Container, ValueType, content
from arrayort.runtime.appending import Buffers
from arrayort.runtime.executable import Resident

# ONNX Runtime reports all these errors as RuntimeError in a run with a binding.
_FAILURES: tuple[type[Exception], ...] = (ValueError, *ERRORS)


class _Arrangement:
    """What runs on one engine reuse until a binding changes. A decoder binds dozens of caches once for all tokens."""

    def __init__(
        self, engine: Engine, inputs: Mapping[str, Any], outputs: Mapping[str, OrtValue | Memory | None]
    ) -> None:
        self._engine = weakref.ref(engine)
        memories = [memory_holding(place) if isinstance(place, OrtValue) else place for place in outputs.values()]
        self.types, self.memories, self.targets = _destinations(engine, list(outputs), memories)
        self.buffers = Buffers(
            (name, Resident(held_by(place), memory.device) if memory else held_by(place))
            for (name, place), memory in zip(outputs.items(), memories, strict=True)
            if isinstance(place, OrtValue) and (memory or isinstance(held_by(place), np.ndarray))
        )
        checked = engine.feeds.checked(inputs).items()
        # A bare array on a device is adopted anew in each run, as that orders the run after the array's stream.
        self.residents = {
            name: x for name, x in checked if isinstance(x, Resident) and isinstance(inputs[name], OrtValue)
        }
        self._tensors = [(x, held_by(x)) for x in (*inputs.values(), *outputs.values()) if isinstance(x, OrtValue)]
        self._has_bare_residents = any(isinstance(x, Resident) and name not in self.residents for name, x in checked)

    def holds_for(self, engine: Engine) -> bool:
        """An update gives a value a new tensor, if its provider's tensors cannot be assigned to."""
        is_same = self._engine() is engine and not self._has_bare_residents
        return is_same and all(held_by(value) is tensor for value, tensor in self._tensors)


class IOBinding:
    """A bound input is read anew in each run. An output that is bound to a buffer is written into it."""

    def __init__(self, session: Any) -> None:
        engine, self._session = engine_of(session), weakref.ref(session)
        self._input_names, self._value_names, self._devices = engine.feeds.names, engine.value_names, engine.devices
        self._inputs: dict[str, Any] = {}
        # For each output: its buffer, or the memory to make it in.
        self._outputs: dict[str, OrtValue | Memory | None] = {}
        self._results: dict[str, OrtValue] = {}
        self._arrangement: _Arrangement | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if not type(self._inputs.get(_known(name, self._input_names, "input"))) is type(arr_on_cpu) is np.ndarray:
            self._arrangement = None
        self._inputs[name] = arr_on_cpu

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
        self._inputs, self._arrangement = {}, None

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results, self._arrangement = {}, {}, None

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's devices, such as a kernel on another stream that fills a buffer."""
        if (session := self._session()) is not None:
            engine_of(session).synchronize()

    synchronize_outputs = synchronize_inputs

    def _bind_output(self, name: str, place: OrtValue | Memory | None) -> None:
        self._outputs[_known(name, self._value_names, "output")], self._arrangement = place, None
        if isinstance(place, OrtValue):
            self._results[name] = place


def run_with_binding(engine: Engine, binding: IOBinding, run_options: RunOptions | None) -> None:
    """No buffer is written unless every result fits its buffer, except for a cache that is appended to in place."""
    if not binding._outputs:
        raise RuntimeError("Error in execution: at least one output must be bound")
    try:
        execute, names = engine.select(list(binding._outputs), run_options)
        if (known := binding._arrangement) is None or not known.holds_for(engine):
            known = binding._arrangement = _Arrangement(engine, binding._inputs, binding._outputs)
        feeds = engine.feeds.checked(binding._inputs | known.residents)
        results = engine.execute_with(run_options, execute, names, feeds, known.targets, known.buffers)
        bound = [
            (output, result_value(result, value_type, memory))
            for output, result, value_type, memory in zip(
                binding._outputs.items(), results, known.types, known.memories, strict=True
            )
            if result is None or result is not known.buffers.get(output[0])  # A buffer was filled in place.
        ]
    except _FAILURES as error:
        raise RuntimeError(f"Error in execution: {message_of(error)}") from error
    for (name, place), result in bound:
        if isinstance(place, OrtValue) and not _fits(result, place):
            raise RuntimeError(f"output '{name}' is {result!r}, but is bound to {place!r}")
    for (name, place), result in bound:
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
    checked, (execute, names) = engine.feeds.checked(feeds), engine.select(names, run_options)
    types, memories, targets = _destinations(engine, names, memories)
    return list(map(result_value, engine.execute_with(run_options, execute, names, checked, targets), types, memories))


def _destinations(
    engine: Engine, names: Sequence[str], wanted: Sequence[Memory | None]
) -> tuple[list[ValueType], list[Memory | None], list[OrtEpDevice]]:
    """The type, the memory and the device of each result. Sequences and maps are handed over on the host."""
    types = [engine.value_types[name] for name in names]
    memories = [None if isinstance(content(t), Container) else m for t, m in zip(types, wanted, strict=True)]
    return types, memories, [_device_for(memory, engine.devices) for memory in memories]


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
