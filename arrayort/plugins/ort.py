"""ONNX Runtime as a provider: for its own providers, and for its compiled libraries of custom operators."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from onnx import ModelProto

from arrayort.eps import EngineProvider, EpFactory, Kernel, Node, OrtEpDevice, OrtHardwareDevice
from arrayort.eps.engines import warn_of_unknown
from arrayort.errors import InvalidArgument

_FATAL_ONLY = 4  # Its errors arrive as exceptions.


class OrtProvider(EngineProvider):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self._open, self._settings = onnxruntime.InferenceSession, onnxruntime.SessionOptions()
        self._settings.log_severity_level = _FATAL_ONLY
        self._settings.intra_op_num_threads = int(options.get("intra_op_num_threads", 0))
        self._settings.use_deterministic_compute = options.get("use_deterministic_compute") == "1"
        # Threads that spin after a group has ended would take the cores from the next step.
        self._settings.add_session_config_entry("session.force_spinning_stop", "1")
        libraries = list(filter(None, options.get("custom_ops_library", "").split(os.pathsep)))
        for path in libraries:
            self._settings.register_custom_ops_library(path)
        names, available = re.findall(r"\w+", options.get("providers", "")), onnxruntime.get_available_providers()
        if lacking := [name for name in names if name not in available]:
            raise InvalidArgument(f"this build of ONNX Runtime has no {lacking[0]}; it has {', '.join(available)}")
        self._takes_all = bool(names) or not libraries
        self._providers = [(name, _options_of(name, options)) for name in names or ["CPUExecutionProvider"]]
        own = [key for key in options if key.partition(".")[0] not in dict(self._providers)]
        warn_of_unknown("ONNX Runtime", own, "providers", "custom_ops_library")
        if not self._takes_all:  # The CPU gets the rest, so the graph should be rewritten as for the CPU.
            self.wanted_rewrites = "IntegerArithmetic", "Float16Widening", "CountedSlices"

    @property
    def unwanted_rewrites(self) -> Sequence[str]:
        return () if self._takes_all else ("dequantized_weights",)

    def refusal(self, node: Node) -> str | None:
        if node.is_defined and not self._takes_all:
            return "it needs no custom operator library"
        for value in (*node.present_inputs, *node.outputs):
            if value.dtype is not None and value.dtype.isbuiltin != 1:
                return f"ONNX Runtime passes no arrays of {value.dtype} to and from Python"
        return None

    def probe(self, model: ModelProto) -> None:
        if self._providers[0][0] == "CPUExecutionProvider":  # Others may take seconds to build an engine.
            self.compile(model)

    def compile(self, model: ModelProto) -> Kernel:
        session = self._open(model.SerializeToString(), self._settings, self._providers, enable_fallback=False)
        names = [info.name for info in model.graph.input]

        def kernel(*inputs: Any) -> Sequence[Any]:
            return session.run(None, {name: x for name, x in zip(names, inputs, strict=True) if x is not None})

        return kernel


def _options_of(provider: str, options: Mapping[str, str]) -> dict[str, str]:
    """Those that are written PROVIDER.KEY."""
    return {key.partition(".")[2]: value for key, value in options.items() if key.startswith(f"{provider}.")}


class OrtFactory(EpFactory):
    name, vendor, contract_version = "OrtExecutionProvider", "arrayort", 2

    def get_supported_devices(self, hardware_devices: Sequence[OrtHardwareDevice]) -> Sequence[OrtHardwareDevice]:
        return hardware_devices[:1]  # Values pass in host memory, whichever device ONNX Runtime computes on.

    def unavailable_reason(self) -> str | None:
        if (imported := sys.modules.get("onnxruntime")) is not None:
            is_alias = imported.InferenceSession.__module__.startswith("arrayort.")
            return "install_as_onnxruntime() has put arrayort in the place of ONNX Runtime" if is_alias else None
        return None if find_spec("onnxruntime") else "ONNX Runtime is not installed: pip install onnxruntime"

    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> OrtProvider:
        return OrtProvider(options)


def create_ep_factories(registration_name: str) -> list[EpFactory]:
    return [OrtFactory()]
