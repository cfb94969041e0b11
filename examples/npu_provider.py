"""A simulated accelerator: two NPUs, each with a memory of its own, that run fused groups in NHWC.

    arrayort.register_execution_provider_library("npu", "examples/npu_provider.py", {"memory_mib": "64"})
    session = arrayort.InferenceSession("model.onnx", providers=["ExampleNpuExecutionProvider"])

Weights stay on the device that uses them. Layers fill the first device, then the second, and the rest is declined.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from arrayort.eps import (
    HOST_DEVICE,
    Claim,
    DataLayout,
    EpFactory,
    ExecutionProvider,
    Kind,
    NumPyModule,
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    definition_kernel,
    group_kernel,
)

POOLS = {"AveragePool", "GlobalAveragePool", "MaxPool"}
OPERATORS = {"Conv", "Gemm", "MatMul", "LayerNormalization", "Softmax", "Concat", "Transpose", *POOLS}
XP = NumPyModule()


@dataclass(frozen=True)
class Buffer:
    """A tensor on a device. It is no array, so the host cannot read it by mistake."""

    contents: np.ndarray
    memory: OrtMemoryInfo

    @property
    def shape(self):
        return self.contents.shape

    @property
    def dtype(self):
        return self.contents.dtype

    def read_on(self, device):
        if device.memory != self.memory:
            raise ValueError(f"{device.memory} cannot read a buffer in {self.memory}")
        return self.contents


def refusal(node):
    if node.definition.kind is not Kind.ELEMENTWISE and (node.domain or node.op_type not in OPERATORS):
        return f"the NPU has no {node.op_type}"
    if any(value.dtype != np.float32 for value in (*node.present_inputs, *node.outputs)):
        return "the NPU computes in float32 only"
    return None


def weights_of(nodes):
    return list({value: None for node in nodes for value in node.present_inputs if value.constant is not None})


def compile_group(nodes, inputs, outputs, device):
    """A real provider would hand the group to its compiler. This one chains the operators' definitions."""
    chain = group_kernel(nodes, inputs, outputs, partial(definition_kernel, xp=XP))
    return lambda *buffers: [Buffer(y, device.memory) for y in chain(*[x.read_on(device) for x in buffers])]


class NpuProvider(ExecutionProvider):
    preferred_layout = DataLayout.NHWC

    def __init__(self, devices, capacity):
        self.devices, self.capacity = devices, capacity

    def capability(self, offer):
        homes, number, used = {}, 0, 0
        for node in offer.nodes:
            if reason := refusal(node):
                offer.decline(node, reason)
                continue
            size = sum(weight.constant.nbytes for weight in weights_of([node]))
            if size <= self.capacity < used + size and number + 1 < len(self.devices):
                number, used = number + 1, 0
            if used + size <= self.capacity:
                homes[node], used = self.devices[number], used + size
            else:
                offer.decline(node, "its weights do not fit in the NPUs' memories")
        for nodes in offer.groups(homes, key=homes.get):
            inputs, outputs = offer.boundary(nodes)
            inputs += weights_of(nodes)  # So the runtime copies them to the device, once, at load.
            device = homes[nodes[0]]
            build = partial(compile_group, nodes, inputs, outputs, device)
            yield Claim(nodes, inputs, outputs, build, kernel="fused group", device=device)

    def copy(self, tensor, source, target):
        contents = np.array(tensor if source == HOST_DEVICE else tensor.read_on(source), order="C")
        return contents if target == HOST_DEVICE else Buffer(contents, target.memory)


class NpuFactory(EpFactory):
    name, vendor = "ExampleNpuExecutionProvider", "Example"

    def set_environment_options(self, options):
        self.memory_mib = float(options.get("memory_mib", 64))
        self.is_virtual = options.get("allow_virtual_devices") == "1"

    def get_supported_devices(self, hardware_devices):
        for number in range(2):
            metadata = {"name": f"Example NPU {number}", "is_virtual": str(int(self.is_virtual))}
            hardware = OrtHardwareDevice(OrtHardwareDeviceType.NPU, self.vendor, metadata=metadata)
            yield OrtEpDevice(
                hardware, OrtMemoryInfo("Npu", device_id=number), ep_options={"memory_mib": str(self.memory_mib)}
            )

    def create_provider(self, devices, options):
        return NpuProvider(devices, capacity=float(options["memory_mib"]) * 2**20)


def create_ep_factories(registration_name):
    return [NpuFactory()]
