"""OpenVINO as a provider, on Intel's processors, GPUs and NPUs."""

import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from onnx import ModelProto

from arrayort.eps import EngineProvider, EpFactory, Kernel, Node, OrtEpDevice, OrtHardwareDevice
from arrayort.eps.engines import warn_of_unknown

# OpenVINO computes other types in a narrower one, or packs them in a way of its own.
_DTYPES = {np.dtype(name) for name in ("bool", "int8", "uint8", "int32", "int64", "float16", "float32")}


def _openvino() -> Any:
    """Imported without its telemetry package, through which it would report the import to its makers."""
    hides_telemetry = "openvino_telemetry" not in sys.modules
    if hides_telemetry:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hides_telemetry:
            del sys.modules["openvino_telemetry"]
    return openvino


class OpenVinoProvider(EngineProvider):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        warn_of_unknown("OpenVINO", [name for name in options if not name.isupper()], "device_type")
        self._core, self._device = _openvino().Core(), options.get("device_type", "CPU")
        # By default OpenVINO computes float32 models in 16 bits wherever the hardware can.
        self._properties = {"EXECUTION_MODE_HINT": "ACCURACY"}
        if self._device == "CPU" and "intra_op_num_threads" in options:
            self._properties["INFERENCE_NUM_THREADS"] = options["intra_op_num_threads"]
        self._properties |= {name: value for name, value in options.items() if name.isupper()}

    def refusal(self, node: Node) -> str | None:
        if node.op_type == "Tile" and node.present_inputs[1].constant is None:
            return "OpenVINO may return uninitialised memory for repeats that are not constant"
        for value in (*node.present_inputs, *node.outputs):
            if value.container:
                return "only tensors pass to and from OpenVINO"
            if value.dtype is not None and value.dtype not in _DTYPES:
                return f"OpenVINO does not compute in {value.dtype}"
        return None

    def probe(self, model: ModelProto) -> None:
        self._core.read_model(model.SerializeToString())

    def compile(self, model: ModelProto) -> Kernel:
        read = self._core.read_model(model.SerializeToString())
        compiled = self._core.compile_model(read, self._device, self._properties)
        # OpenVINO drops an input that it has no use for.
        kept = {name: at for at, port in enumerate(compiled.inputs) for name in port.get_names()}
        names = [info.name for info in model.graph.input]
        positions = list(range(len(names))) if len(compiled.inputs) == len(names) else list(map(kept.get, names))
        idle: list[Any] = []  # A request serves one thread at a time.

        def kernel(*inputs: Any) -> list[Any]:
            try:
                request = idle.pop()
            except IndexError:
                request = compiled.create_infer_request()
            results = request.infer({at: x for at, x in zip(positions, inputs, strict=True) if at is not None})
            idle.append(request)
            return [results[port] for port in compiled.outputs]

        return kernel


class OpenVinoFactory(EpFactory):
    name, vendor, contract_version = "OpenVINOExecutionProvider", "arrayort", 2

    def get_supported_devices(self, hardware_devices: Sequence[OrtHardwareDevice]) -> Sequence[OrtHardwareDevice]:
        return hardware_devices[:1]  # Values pass in host memory, whichever device OpenVINO computes on.

    def unavailable_reason(self) -> str | None:
        return None if find_spec("openvino") else "OpenVINO is not installed: pip install openvino"

    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> OpenVinoProvider:
        return OpenVinoProvider(options)


def create_ep_factories(registration_name: str) -> list[EpFactory]:
    return [OpenVinoFactory()]
