"""Options of a session and of a run."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from enum import Enum, IntEnum
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from onnx import numpy_helper

from arrayort import errors
from arrayort.api.optimizers import extras_in
from arrayort.api.ort_value import OrtValue
from arrayort.api.providers import ProviderOptions, Request, get_all_providers, requests_for
from arrayort.api.selection import Delegate, OrtExecutionProviderDevicePolicy
from arrayort.eps.devices import OrtEpDevice
from arrayort.eps.registry import as_strings, find_registered
from arrayort.errors import Fail, InvalidArgument, did_you_mean
from arrayort.graph.interface import DimensionOverrides
from arrayort.storage.saving import SaveSettings
from arrayort.storage.stored import LoadSettings

_SHRINKAGE = "memory.enable_memory_arena_shrinkage"


class _Choice(IntEnum):
    """Prints as its name, as ONNX Runtime's enums do."""

    __str__ = Enum.__str__

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class GraphOptimizationLevel(_Choice):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Choice):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Choice):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    """Accepts only the public attributes that the class declares, and only values of their default's type."""

    def __init__(self) -> None:
        self._config: dict[str, str] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value if name.startswith("_") else self._checked(name, value))

    def _checked(self, name: str, value: Any) -> Any:
        if not hasattr(type(self), name):
            advice = did_you_mean(name, [known for known in dir(self) if not known.startswith("_")])
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.{advice}")
        kind = type(getattr(self, name))
        if kind in (int, bool) and isinstance(value, int | np.integer | np.bool_):
            return kind(value)
        if kind is bool and value is None:  # Programs pass None for a setting that they lack.
            return False
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}")
        return value

    def _add_entry(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"a config entry's key and value must be strings, not {key!r} and {value!r}")
        if not key:
            raise RuntimeError("a config entry's key cannot be empty")
        self._config[key] = value

    def _entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._config[key]


class SessionOptions(_Options):
    """How a session is built. docs/api.md says which attributes have an effect."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    def __init__(self) -> None:
        super().__init__()
        self._overrides = DimensionOverrides()
        self._initializers: dict[str, bytes] = {}  # Serialised TensorProtos, so copies of the options share them.
        self._must_exist: set[str] = set()  # The names among `_initializers` that the model is required to have.
        self._files: dict[str, bytes] = {}
        self._requests: list[Request] = []
        self._policy: OrtExecutionProviderDevicePolicy | Delegate | None = None

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """A copy of `value` replaces the model's initializer of this name, if it has one."""
        if not (isinstance(name, str) and isinstance(value, OrtValue)):
            raise TypeError(f"expected a name and an OrtValue, not {name!r} and a {type(value).__name__}")
        if name in self._initializers:
            raise InvalidArgument(f"an initializer named '{name}' has already been added")
        self._initializers[name] = numpy_helper.from_array(value.numpy(), name).SerializeToString()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """As `add_initializer`, but the model must have each name. The model's external files need not exist."""
        if len(names) != len(values):
            raise RuntimeError(f"there are {len(names)} names for {len(values)} values")
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
            self._must_exist.add(name)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """The first `lengths` bytes of `buffers` stand in for the external data files with these names."""
        if not len(names) == len(buffers) == len(lengths):
            raise RuntimeError(f"there are {len(names)} names, {len(buffers)} buffers and {len(lengths)} lengths")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[name] = bytes(buffer)[:length]

    def add_provider(self, provider_name: str, provider_options: ProviderOptions) -> None:
        """Adds a provider after the ones already added.

        A session's `providers` argument overrides all added providers.
        """
        if find_registered(provider_name) is None:
            raise InvalidArgument(f"Unknown provider name '{provider_name}'. There are {get_all_providers()}")
        self._add_request(Request(provider_name, as_strings(provider_options)))

    def add_provider_for_devices(self, ep_devices: Sequence[OrtEpDevice], provider_options: ProviderOptions) -> None:
        """As `add_provider`, but on the given devices, which come from `get_ep_devices()`."""
        if not all(isinstance(device, OrtEpDevice) for device in ep_devices):
            raise TypeError(f"ep_devices must be a list of OrtEpDevice from get_ep_devices(), not {ep_devices!r}")
        requests = requests_for(ep_devices, as_strings(provider_options))
        if len(requests) != 1:
            raise InvalidArgument(f"the devices must be of one provider, not of {[r.name for r in requests]}")
        self._add_request(requests[0])

    def _add_request(self, request: Request) -> None:
        if any(request.name == earlier.name for earlier in self._requests):
            raise Fail(f"Provider {request.name} has already been registered.")
        self._requests.append(request)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """For a session that is given no providers."""
        if not isinstance(policy, OrtExecutionProviderDevicePolicy):
            raise TypeError(f"policy must be an OrtExecutionProviderDevicePolicy, not {policy!r}")
        self._policy = policy

    def set_provider_selection_policy_delegate(self, delegate: Delegate) -> None:
        """`delegate(ep_devices, model_metadata, runtime_metadata, max_selections)` returns the devices to use."""
        if not callable(delegate):
            raise TypeError(f"the delegate must be callable, not {delegate!r}")
        self._policy = delegate

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise Fail(
            f"cannot load {path}: compiled operators need ONNX Runtime. Let it run just those nodes, with "
            "providers=[('OrtExecutionProvider', {'custom_ops_library': path})], or write them with arrayort.custom_op"
        )

    def has_providers(self) -> bool:
        return bool(self._requests) or self._policy is not None

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fix the size of each input dimension of this name."""
        self._overrides.by_name[name] = _checked_size(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fix the size of each input dimension with this denotation, such as DATA_BATCH."""
        self._overrides.by_denotation[denotation.lower()] = _checked_size(size)


class RunOptions(_Options):
    """Setting `terminate`, from any thread, ends the runs that were given these options at their next step."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise errors.NotImplemented("LoRA adapters are not implemented; feed their weights as overridable initializers")

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._add_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)


def config_of(options: SessionOptions) -> Mapping[str, str]:
    return options._config


def added_requests(options: SessionOptions) -> list[Request]:
    """From `add_provider` and `add_provider_for_devices`."""
    return options._requests


def selection_policy(options: SessionOptions) -> OrtExecutionProviderDevicePolicy | Delegate | None:
    return options._policy


def load_settings(options: SessionOptions) -> LoadSettings:
    return LoadSettings(options._config, options._overrides, options._initializers, options._must_exist, options._files)


def save_settings(options: SessionOptions, disabled: Collection[str]) -> SaveSettings:
    path, level = Path(options.optimized_model_filepath), options.graph_optimization_level.value
    return SaveSettings(path, options._config, level, disabled, extras_in(options._config))


def options_with(loading: LoadSettings, requests: Sequence[Request]) -> SessionOptions:
    """The reverse of `load_settings` and `added_requests`. The public attributes have their defaults."""
    options = SessionOptions()
    options._config, options._overrides = dict(loading.config), loading.overrides
    options._initializers, options._must_exist = dict(loading.initializers), set(loading.must_exist)
    options._files, options._requests = dict(loading.files), list(requests)
    return options


def without_entry(options: SessionOptions, key: str) -> SessionOptions:
    """A copy that lacks this config entry."""
    copy = deepcopy(options)
    copy._config.pop(key, None)
    return copy


def without_added_weights(options: SessionOptions) -> SessionOptions:
    """A copy that lacks the initializers and external files that were added."""
    copy = deepcopy(options)
    copy._initializers, copy._must_exist, copy._files = {}, set(), {}
    return copy


def cpu_settings(options: SessionOptions) -> dict[str, str]:
    """What a session's options mean to the CPU provider. The provider's own options override them."""
    optimizes = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
    # Winograd's filters are the only packed weights that take more memory than the model's own.
    winograd = optimizes and options._config.get("session.disable_prepacking") != "1"
    entries = {key: value for key, value in options._config.items() if key.startswith("session.")}
    return entries | {"winograd": str(winograd), "enable_cpu_mem_arena": str(options.enable_cpu_mem_arena)}


def shrinks_cpu_memory(run_options: RunOptions) -> bool:
    """Whether the run entry, a list such as "cpu:0;gpu:0", names the CPU."""
    devices = [device.partition(":")[0] for device in run_options._config.get(_SHRINKAGE, "").split(";") if device]
    if unknown := set(devices) - {"cpu", "gpu"}:
        raise InvalidArgument(f"{_SHRINKAGE} takes devices such as 'cpu:0', not {min(unknown)!r}")
    return "cpu" in devices


def termination(run_options: RunOptions | None) -> Callable[[], bool] | None:
    if not (run_options is None or isinstance(run_options, RunOptions)):
        raise TypeError(f"run_options must be a RunOptions, not {type(run_options).__name__}")
    return None if run_options is None else lambda: run_options.terminate


def _checked_size(size: int) -> int:
    if operator.index(size) < 0:
        raise ValueError(f"a dimension cannot have the size {size}")
    return int(size)
