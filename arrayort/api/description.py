"""What a session tells of its model and its providers."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

from arrayort.api.assignment import OrtEpAssignedSubgraph, assigned_subgraphs
from arrayort.api.engine import Engine
from arrayort.api.node_arg import NodeArg, node_arg
from arrayort.api.options import SessionOptions, config_of
from arrayort.eps.devices import OrtEpDevice, OrtMemoryInfo
from arrayort.errors import Fail
from arrayort.graph.interface import Port
from arrayort.graph.load import ModelMetadata
from arrayort.partition.records import Records
from arrayort.reports.explanation import Explanation
from arrayort.reports.members import NodeSize
from arrayort.reports.overview import Overview
from arrayort.reports.profile import Profile

_RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"


@dataclass(frozen=True)
class Interface:
    inputs: Sequence[Port]  # The inputs that have no default.
    overridable: Sequence[Port]  # The inputs that have a default.
    outputs: Sequence[Port]

    @property
    def feedable(self) -> list[Port]:
        return [*self.inputs, *self.overridable]


class Description:
    """The methods of InferenceSession that only read. Methods that need no engine still work on a closed session."""

    _engine: Engine
    _options: SessionOptions
    _model_path: str | None
    _metadata: ModelMetadata
    _interface: Interface
    _records: Records
    _node_sizes: Sequence[NodeSize]
    _latest_profile: Profile | None
    _provider_options: dict[str, dict[str, str]]
    _provider_devices: Mapping[str, Sequence[OrtEpDevice]]

    @property
    def closed(self) -> bool:
        return type(self._engine) is not Engine

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no default."""
        return list(map(node_arg, self._interface.inputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(map(node_arg, self._interface.overridable))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(node_arg, self._interface.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._metadata)

    def get_providers(self) -> list[str]:
        """The providers in use, in order of priority."""
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return deepcopy(self._provider_options)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        """Where each of `get_inputs()` is first read, and so where a feed needs no copy."""
        return [self._engine.executable.input_devices[port.name] for port in self._interface.inputs]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [device.memory_info() for device in self.get_input_epdevices()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        """Where each of `get_outputs()` is computed."""
        return [self._engine.executable.output_devices[port.name].memory_info() for port in self._interface.outputs]

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        if config_of(self._options).get(_RECORD_ASSIGNMENT) != "1":
            raise Fail(f"set the session config entry '{_RECORD_ASSIGNMENT}' to '1', or use explain()")
        return assigned_subgraphs(self._records)

    def explain(self) -> Explanation:
        """Where each node of the model runs, or what became of it, and why. After `profile`, with times."""
        return Explanation(self._records, self._provider_devices, self._node_sizes, self._latest_profile)

    def __repr__(self) -> str:
        # A session whose load failed has no records.
        return self._overview().text() if hasattr(self, "_records") else super().__repr__()

    def _repr_html_(self) -> str:
        return self._overview().html()

    def _overview(self) -> Overview:
        ports = {"input": self.get_inputs(), "optional": self.get_overridable_initializers()}
        ports["output"] = self.get_outputs()
        size = None if self.closed else self._engine.stored.size
        return Overview(self._model_path or self._metadata.graph_name, size, ports, self.get_providers(), self._records)

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was built with."""
        return deepcopy(self._options)


# How the rest of arrayort looks into a session. These are not methods, since a session's methods are public.


def interface_of(session: Description) -> Interface:
    return session._interface


def records_of(session: Description) -> Records:
    """Which provider took each node, and why the others did not."""
    return session._records


def engine_of(session: Description) -> Engine:
    """If the session is closed, any use of the result raises."""
    return session._engine
