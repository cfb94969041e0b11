"""A model, ready to run."""

import warnings
import weakref
from collections.abc import Collection, Mapping, Sequence
from copy import copy, deepcopy
from functools import partial
from typing import Any, Self, cast

from arrayort import errors
from arrayort.api.background import Callback, run_in_background
from arrayort.api.batches import run_batched
from arrayort.api.batches.runner import Run, Runner
from arrayort.api.description import Description, Interface, interface_of
from arrayort.api.engine import ClosedEngine, Engine, no_shortcut, refuse_closed
from arrayort.api.io_binding import IOBinding, run_with_binding, run_with_values
from arrayort.api.logs import Log
from arrayort.api.optimizers import disabled_rewrites
from arrayort.api.options import (
    RunOptions,
    SessionOptions,
    added_requests,
    config_of,
    cpu_settings,
    load_settings,
    save_settings,
    selection_policy,
)
from arrayort.api.ort_value import OrtValue
from arrayort.api.pickling import options_in, state_of
from arrayort.api.process import session_threads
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
from arrayort.eps.devices import CPU
from arrayort.eps.registry import BUILT_IN
from arrayort.errors import EPFail, message_of
from arrayort.garbage import collection_paused
from arrayort.graph.load import Model, ModelMetadata
from arrayort.graph.source import ModelSource
from arrayort.reports.explanation import members_of
from arrayort.reports.members import node_sizes
from arrayort.reports.profile import Profile, profile_with
from arrayort.runtime.profiling import Profiler
from arrayort.runtime.route import Strayed
from arrayort.storage.saving import save_optimized
from arrayort.storage.stored import StoredModel, open_model

_CONTEXT_MODEL = "ep.context_enable"


class InferenceSession(Description):
    """Loads a model from a path, bytes or an `onnx.ModelProto`. Several threads may run it at once.

    `providers` lists names or (name, options) pairs in order of priority. Other keywords are accepted and ignored.
    """

    @collection_paused()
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
        self._log = Log(options.log_severity_level, options.logid)
        self._fallback = bool(int(enable_fallback))
        self._disabled = disabled_rewrites(disabled_optimizers or (), config_of(options))
        requests = requested_providers(providers, provider_options, fallback=self._fallback)
        self._profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        stored, model = open_model(path_or_bytes, load_settings(options), _may_have_plugins(requests, options))
        self._interface = Interface(model.inputs, model.overridable, model.outputs)
        self._metadata = model.metadata
        # These names, and `_providers`, are private in ONNX Runtime too, but many programs read them.
        self._model_path = None if stored.path is None else str(stored.path)
        self._inputs_meta, self._outputs_meta = self.get_inputs(), self.get_outputs()
        self._model_meta, self._sess_options = self.get_modelmeta(), self.get_session_options()
        self._start(stored, model, requests)
        if options.optimized_model_filepath:
            save_optimized(stored, save_settings(options, self._disabled), self._log)
        if self._profiler:
            weakref.finalize(self, self._profiler.end)

    def _start(self, stored: StoredModel, model: Model, requests: Sequence[Request]) -> None:
        options = self._options
        requests = requests or _implied_requests(options, model.metadata)
        providers = create_providers(
            requests,
            threads=session_threads(options),
            cpu_settings=cpu_settings(options),
            deterministic=options.use_deterministic_compute,
            fallback=self._fallback,
            cpu_forbidden=config_of(options).get(NO_CPU_FALLBACK) == "1",
        )
        sizes = node_sizes(model.graph)
        self._engine = Engine(stored, model, providers, options, self._disabled, self._profiler)
        # These fields are copied out of the engine so that a closed session can still describe itself.
        self._requests, self._records = requests, self._engine.executable.records
        self._assignments, self._node_sizes, self._latest_profile = self._records.assignments, sizes, None
        self._provider_options = {active.name: dict(active.options) for active in providers}
        self._provider_devices = {active.name: active.devices for active in providers}
        self._providers = self.get_providers()
        self._log.placement(self._model_path or "a model", self._assignments)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Computes the named values of the main graph, or the outputs for None or [].

        Feeds are only read; results are new.
        """
        engine = self._engine
        try:
            if run_options is None and (results := engine.shortcut(output_names, input_feed)) is not None:
                return results
        except Strayed:  # The model's branches depend on the data, so drop the shortcut: it would often run in vain.
            engine.shortcut, engine.may_have_shortcut = no_shortcut, False
        except MemoryError:  # The usual way names the node or the output.
            pass
        feeds = engine.feeds.checked(input_feed)
        if output_names is None:
            execute, names = engine.execute, engine.output_names
        else:
            execute, names = engine.select(output_names, run_options)
        try:
            if run_options is None:
                results = execute(names, feeds)
                if execute is engine.execute and engine.may_have_shortcut:
                    engine.find_shortcut(output_names, names, feeds, input_feed)
                return results
            return engine.execute_with(run_options, execute, names, feeds)
        except EPFail as error:
            if not self._fall_back(engine, error):
                raise
        return self.run(output_names, input_feed, run_options)

    def _fall_back(self, engine: Engine, error: EPFail) -> bool:
        if not self._fallback or len(engine.providers) == 1 or config_of(self._options).get(NO_CPU_FALLBACK) == "1":
            return False
        if not all(assignment.is_defined for assignment in self._assignments):
            return False  # The CPU cannot run this model.
        warnings.warn(f"{message_of(error)}; the session moves to {CPU}", stacklevel=3)
        self.set_providers([(CPU, self._provider_options[CPU])])
        return True

    def run_batched(
        self,
        output_names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        batch_size: int | None = None,
        client: Any = None,
        *,
        shared: Collection[str] = (),
        progress: bool = True,
        check_rows: bool = True,
    ) -> list[Any]:
        """As `run`, in batches along the first axis: here, or on the cluster of a Dask `client`."""
        runner = Runner(self.run, self._engine, interface_of(self).feedable, self.__getstate__, _restored_run)
        return run_batched(runner, output_names, feeds, batch_size, client, shared, progress, check_rows)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callback,
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(results, user_data, error)`; `error` is "" on success."""
        self._engine.feeds.require(input_feed)
        run_in_background(partial(self.run, copy(output_names), dict(input_feed), run_options), callback, user_data)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return run_with_values(self._engine, output_names, input_dict_ort_values, run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id, vendor_id)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        run_with_binding(self._engine, iobinding, run_options)

    def set_providers(
        self, providers: ProviderList | None = None, provider_options: Sequence[ProviderOptions] | None = None
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        requests, stored = requested_providers(providers, provider_options, fallback=False), self._engine.stored
        self._start(stored, stored.load(), requests)

    def close(self) -> None:
        """Frees the weights and closes the providers, once any runs in progress have ended. Does not wait for them."""
        engine, self._engine = self._engine, cast(Engine, ClosedEngine())
        if type(engine) is Engine:
            engine.close()

    def __enter__(self) -> Self:
        if self.closed:
            refuse_closed()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, which may be edited: `state["options"]["intra_op_num_threads"]` sets a copy's threads."""
        state = state_of(self._engine.stored, self._options, self._requests, self._disabled)
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return state | {"enable_fallback": self._fallback, "attributes": own}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        options = options_in(state)
        keywords = {name: state[name] for name in ("enable_fallback", "disabled_optimizers")}
        InferenceSession.__init__(self, state["model"], options, **keywords)
        vars(self).update(state["attributes"])

    def profile(self, feeds: Mapping[str, Any], runs: int = 10) -> Profile:
        """Times `runs` runs, after a first run that compiles the kernels. Needs no option, and writes no file."""
        if runs < 1:
            raise ValueError(f"runs must be 1 or more, not {runs}")
        self.run(None, feeds)
        engine, profiler = self._engine, Profiler()
        execute, checked = engine.observed(profiler), engine.feeds.checked(feeds)
        for _ in range(runs):
            execute(engine.output_names, checked)
        self._latest_profile = profile_with(profiler.events(), members_of(self.explain()))
        return self._latest_profile

    def end_profiling(self) -> str:
        """Writes the trace of the runs so far, and gives its file name: "" if profiling is off or has ended."""
        return self._profiler.end() if self._profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_time_ns if self._profiler else 0

    def enable_fallback(self) -> None:
        """As by default: when a provider raises EPFail in `run`, the session warns and moves to the CPU for good."""
        self._fallback = True

    def disable_fallback(self) -> None:
        """The opposite of `enable_fallback`."""
        self._fallback = False

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """An empty list: no provider tunes itself as it runs."""
        return []

    def set_tuning_results(self, results: Sequence[Mapping[str, Any]], *, error_on_invalid: bool = False) -> None:
        """Accepted, without effect."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Accepted, without effect."""


def _restored_run(state: Mapping[str, Any]) -> Run:
    """The `run` of a new session that is built from a pickled state."""
    session = InferenceSession.__new__(InferenceSession)
    session.__setstate__(state)
    return session.run


def _implied_requests(options: SessionOptions, metadata: ModelMetadata) -> list[Request]:
    if requests := added_requests(options):
        return requests
    if (policy := selection_policy(options)) is None:
        return default_requests()
    described = {"producer_name": metadata.producer_name, "graph_name": metadata.graph_name}
    return requests_for(selected_devices(policy, described | metadata.custom_metadata_map), {})


def _may_have_plugins(requests: Sequence[Request], options: SessionOptions) -> bool:
    """Whether a plugin may be among the providers. A selection policy counts as a yes, as it needs the loaded model."""
    if not (requests := requests or added_requests(options)) and selection_policy(options) is not None:
        return True
    return any(request.name not in BUILT_IN for request in requests or default_requests())


def _private_options(options: SessionOptions | None) -> SessionOptions:
    if options is None:
        return SessionOptions()
    if not isinstance(options, SessionOptions):
        raise TypeError(f"sess_options must be a SessionOptions, not {type(options).__name__}")
    if config_of(options).get(_CONTEXT_MODEL) == "1":
        raise errors.NotImplemented(f"{_CONTEXT_MODEL} is not implemented: no provider saves what it has compiled")
    return deepcopy(options)
