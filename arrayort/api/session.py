"""A model, ready to run."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

from arrayort.api.assignment import OrtEpAssignedSubgraph, assigned_subgraphs
from arrayort.api.feeds import FeedChecker
from arrayort.api.node_arg import NodeArg, node_arg
from arrayort.api.options import RunOptions, SessionOptions
from arrayort.api.providers import (
    NO_CPU_FALLBACK,
    ProviderList,
    ProviderOptions,
    Request,
    create_providers,
    default_requests,
    requested_providers,
    requests_for,
)
from arrayort.api.selection import selected_devices
from arrayort.eps.devices import CPU, OrtEpDevice, OrtMemoryInfo
from arrayort.errors import Fail, InvalidArgument
from arrayort.graph.load import ModelMetadata, load_model
from arrayort.graph.source import ModelSource
from arrayort.optimize import optimize
from arrayort.partition.records import Assignment
from arrayort.reports.explanation import Explanation
from arrayort.runtime.executable import Executable

_RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"
# Options whose user waits for a file that would never come.
_UNIMPLEMENTED_OPTIONS = ("enable_profiling", "optimized_model_filepath")


class InferenceSession:
    """Loads a model from a path, bytes or an `onnx.ModelProto`. Several threads may run it at once.

    `providers` lists names or (name, options) pairs in order of priority. Other keywords are accepted and ignored.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: ProviderList | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        *,
        enable_fallback: bool | int | str = True,
        disabled_optimizers: Collection[str] | None = None,
        **kwargs: Any,
    ) -> None:
        options = self._options = _private_options(sess_options)
        self._fallback = bool(int(enable_fallback))
        requests = requested_providers(providers, provider_options, fallback=self._fallback)
        cpu_forbidden = options._config.get(NO_CPU_FALLBACK) == "1"
        model = load_model(path_or_bytes, options._overrides)
        self._providers = create_providers(
            requests or _implied_requests(options, model.metadata),
            threads=options.intra_op_num_threads,
            fallback=self._fallback,
            cpu_forbidden=cpu_forbidden,
        )
        optimize(model.graph, options.graph_optimization_level.value, disabled_optimizers or ())
        self._executable = Executable(model.graph, self._providers)
        self._assignments = self._executable.records.assignments
        if cpu_forbidden:
            _refuse_cpu(self._assignments)
        self._executable.compile()

        self._inputs, self._overridable, self._outputs = model.inputs, model.overridable, model.outputs
        self._metadata = model.metadata
        self._feeds = FeedChecker(model.inputs, model.overridable)
        self._output_names = [port.name for port in model.outputs]
        self._known_outputs = frozenset(self._output_names)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs named, or all of them for None or []. The feeds are only read; the results are the caller's."""
        feeds = self._feeds.checked(input_feed)
        names = self._checked_names(output_names) if output_names else self._output_names
        if not (run_options is None or isinstance(run_options, RunOptions)):
            raise TypeError(f"run_options must be a RunOptions, not {type(run_options).__name__}")
        terminated = None if run_options is None else lambda: run_options.terminate
        return self._executable.run(names, feeds, terminated)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return list(map(node_arg, self._inputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(map(node_arg, self._overridable))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(node_arg, self._outputs))

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._metadata)

    def get_providers(self) -> list[str]:
        """The providers in use, in order of priority."""
        return [provider.name for provider in self._providers]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider.name: dict(provider.options) for provider in self._providers}

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        """Where each of `get_inputs()` is first read, and so where a feed needs no copy."""
        return [self._executable.input_devices[port.name] for port in self._inputs]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [device.memory for device in self.get_input_epdevices()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each of `get_outputs()` is computed."""
        return [self._executable.output_devices[port.name].memory for port in self._outputs]

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        if self._options._config.get(_RECORD_ASSIGNMENT) != "1":
            raise Fail(f"set the session config entry '{_RECORD_ASSIGNMENT}' to '1', or use explain()")
        return assigned_subgraphs(self._executable.records)

    def explain(self) -> Explanation:
        """Where each node of the model runs, or what became of it, and why."""
        return Explanation(self._executable.records, {active.name: active.devices for active in self._providers})

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was built with."""
        return deepcopy(self._options)

    def enable_fallback(self) -> None:
        """Allow a run to move to the CPU provider when another fails. With the CPU alone it changes nothing."""
        self._fallback = True

    def disable_fallback(self) -> None:
        """The opposite of `enable_fallback`."""
        self._fallback = False

    def _checked_names(self, names: Sequence[str]) -> list[str]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names or None, not the string {names!r}")
        checked = list(names)
        for name in checked:
            if not isinstance(name, str):
                raise TypeError(f"output_names must hold strings, not {name!r}")
            if name not in self._known_outputs:
                raise InvalidArgument(f"Invalid output name: {name!r}. The model's outputs are {self._output_names}")
        return checked


def _implied_requests(options: SessionOptions, metadata: ModelMetadata) -> list[Request]:
    if options._requests:
        return options._requests
    if options._policy is None:
        return default_requests()
    described = {"producer_name": metadata.producer_name, "graph_name": metadata.graph_name}
    return requests_for(selected_devices(options._policy, described | metadata.custom_metadata_map), {})


def _refuse_cpu(assignments: Sequence[Assignment]) -> None:
    if on_cpu := [a for a in assignments if a.provider == CPU and not a.is_shape_arithmetic]:
        reasons = "".join(f"; {name}: {reason}" for name, reason in on_cpu[0].declined.items() if name != CPU)
        first = on_cpu[0].origins[0].name
        raise Fail(f"{len(on_cpu)} nodes, from '{first}' on, need {CPU}, but {NO_CPU_FALLBACK} forbids it{reasons}")


def _private_options(options: SessionOptions | None) -> SessionOptions:
    if options is None:
        return SessionOptions()
    if not isinstance(options, SessionOptions):
        raise TypeError(f"sess_options must be a SessionOptions, not {type(options).__name__}")
    for name in _UNIMPLEMENTED_OPTIONS:
        if getattr(options, name):
            warnings.warn(f"SessionOptions.{name} is not implemented and has no effect", stacklevel=3)
    return deepcopy(options)
