"""Written against version 1 of the provider contract. Never edit it: it stands for libraries that are out there."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from arrayort import eps


class Minimal(eps.EpFactory):
    name = "Minimal"

    def get_supported_devices(self, hardware_devices):
        return [device for device in hardware_devices if device.type == eps.OrtHardwareDeviceType.CPU]

    def create_provider(self, devices, options):
        return eps.ArrayProvider(np)


def boxed(array):
    return SimpleNamespace(array=array, shape=array.shape, dtype=array.dtype)


class FullProvider(eps.ExecutionProvider):
    preferred_layout = eps.DataLayout.NHWC

    def __init__(self, device, tag):
        self.device, self.tag, self.xp = device, tag, eps.NumPyModule()

    def capability(self, offer):
        def family(node):
            return node.definition.kind is eps.Kind.VIEW

        for node in offer.nodes:
            if node.bodies or node.definition.host_only:
                offer.decline(node, "too hard")
        plain = [node for node in offer.nodes if not (node.bodies or node.definition.host_only)]
        for nodes in offer.groups(plain, family):
            inputs, outputs = offer.boundary(nodes)
            kernels = {node: f"{self.tag} {node.op_type}" for node in nodes}
            build = partial(self.build, nodes, inputs, outputs)
            on_host = dict.fromkeys(range(len(outputs)), eps.HOST_DEVICE)
            yield eps.Claim(nodes, inputs, outputs, build, kernels, self.device, {}, on_host)

    def build(self, nodes, inputs, outputs):
        chain = eps.group_kernel(nodes, inputs, outputs, lambda node: eps.definition_kernel(node, self.xp))
        return lambda *boxes: chain(*[box.array for box in boxes])

    def should_convert_data_layout_for_op(self, domain, op_type, target_layout):
        return None

    def copy(self, tensor, source, target):
        array = np.array(tensor if source.memory == eps.HOST_MEMORY else tensor.array)
        return array if target.memory == eps.HOST_MEMORY else boxed(array)

    def adopt(self, feed):
        return (feed, self.device) if isinstance(feed, SimpleNamespace) else None

    def run_scope(self):
        return nullcontext()

    def close(self):
        self.xp = None


class Full(eps.EpFactory):
    name, vendor, contract_version = "Full", "Frozen", 1

    def set_environment_options(self, options):
        self.tag = options["tag"]

    def get_supported_devices(self, hardware_devices):
        hardware = eps.OrtHardwareDevice(eps.OrtHardwareDeviceType.NPU, "Frozen", 1, 2, {"name": "ice"})
        return [eps.OrtEpDevice(hardware, eps.OrtMemoryInfo("Ice", device_id=0), {"version": "1"}, {"tag": self.tag})]

    def create_provider(self, devices, options):
        return FullProvider(devices[0], options["tag"])

    def unavailable_reason(self):
        return None


def create_ep_factories(registration_name):
    return [Minimal(), Full()]
