"""A provider library whose factories the tests put together, with memories that tell when they are misread."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import arrayort
from arrayort import eps
from arrayort.eps import HOST_DEVICE, HOST_MEMORY, OrtHardwareDeviceType

CPU = "CPUExecutionProvider"
EXAMPLES = Path(__file__).parents[2] / "examples"
RECORDING = {"session.record_ep_graph_assignment_info": "1"}
XP = eps.NumPyModule()
_staged = []


def create_ep_factories(registration_name):
    return [_staged.pop(0) for _ in list(_staged)]


def register(*factories, name="lab", options=None):
    _staged[:] = factories
    arrayort.register_execution_provider_library(name, __name__, options)


def open_session(model, *providers, native=False, optimize=False, config=None, options=None):
    """A provider is a name, or a `Lab`, which is registered for it."""
    for provider in providers:
        if isinstance(provider, Lab) and provider.name not in arrayort.get_all_providers():
            register(provider, name=provider.name)
    options = options or arrayort.SessionOptions()
    for entry in (RECORDING | (config or {})).items():
        options.add_session_config_entry(*entry)
    if not optimize:
        options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_DISABLE_ALL
    listed = [provider.name if isinstance(provider, Lab) else provider for provider in providers]
    if listed and not config:
        listed.append((CPU, {"native": str(int(native))}))
    return arrayort.InferenceSession(model, options, listed or None, enable_fallback=False)


def by_name(session):
    return {entry["name"]: entry for entry in session.explain().to_dict()["nodes"]}


def copies(session):
    return [(c["value"], c["source"], c["target"]) for c in session.explain().to_dict()["copies"]]


def added_transposes(session):
    return [entry["name"] for entry in session.explain().to_dict()["added"] if entry["op_type"] == "Transpose"]


@dataclass(frozen=True, eq=False)
class Tensor:
    contents: np.ndarray
    memory: eps.OrtMemoryInfo
    shape = property(lambda self: self.contents.shape)
    dtype = property(lambda self: self.contents.dtype)

    def tolist(self):
        return self.contents.tolist()


def put(x, device):
    if isinstance(x, list):
        return [put(item, device) for item in x]
    return x if x is None or device.memory == HOST_MEMORY else Tensor(x, device.memory)


def get(x, device):
    if isinstance(x, list):
        return [get(item, device) for item in x]
    if x is not None:
        found = x.memory if isinstance(x, Tensor) else HOST_MEMORY
        assert found == device.memory, f"{device.memory} read a value in {found}"
    return x.contents if isinstance(x, Tensor) else x


class _BodyOn:
    def __init__(self, body, device):
        self.body, self.device = body, device

    def __call__(self, *inputs):
        return get(list(self.body(*put(list(inputs), self.device))), self.device)

    def __getattr__(self, name):
        return getattr(self.body, name)


def claim(offer, nodes, device, inputs_on=None, outputs_on=None):
    """Its kernel fails on any value that is not where the claim asks for it."""
    if len(nodes) == 1:
        inputs, outputs = nodes[0].inputs, nodes[0].outputs
    else:
        inputs, outputs = offer.boundary(nodes)
        inputs += {v: None for node in nodes for v in node.present_inputs if v.constant is not None}
    sources = {at: inputs_on(at) for at in range(len(inputs))} if inputs_on else {}
    targets = {at: outputs_on(at) for at in range(len(outputs))} if outputs_on else {}

    def compile_claim():
        single = partial(eps.definition_kernel, xp=XP)
        run = single(nodes[0]) if len(nodes) == 1 else eps.group_kernel(nodes, inputs, outputs, single)

        def kernel(*values, **bodies):
            read = [get(x, sources.get(at, device)) for at, x in enumerate(values)]
            results = run(*read, **{name: _BodyOn(body, device) for name, body in bodies.items()})
            return [put(y, targets.get(at, device)) for at, y in enumerate(results)]

        return kernel

    return eps.Claim(nodes, inputs, outputs, compile_claim, "lab", device, sources, targets)


def taking(*op_types, device=0):
    """Claims each such node, or all of them, singly."""
    return lambda offer, devices: [
        claim(offer, [node], devices[device]) for node in offer.nodes if not op_types or node.op_type in op_types
    ]


class Lab(eps.EpFactory):
    """A factory, with counts of what its providers were asked."""

    vendor = "Lab"

    def __init__(self, claims=None, *, name="Lab", count=2, kind=OrtHardwareDeviceType.GPU, nhwc=False, answer=None):
        self.name, self.count, self.kind = name, count, kind
        self.claims, self.nhwc, self.answer = claims or taking(), nhwc, answer or {}.get
        self.copied, self.events, self.questions = Counter(), [], []

    def set_environment_options(self, options):
        self.events.append(("options", dict(options)))
        self.is_virtual = options.get("allow_virtual_devices") == "1"

    def get_supported_devices(self, hardware_devices):
        self.events.append(("devices", hardware_devices))
        hardware = eps.OrtHardwareDevice(self.kind, "Lab", 0x1234, 7)
        facts = [{"number": f"{self.name} {n}", "is_virtual": str(int(self.is_virtual))} for n in range(self.count)]
        return [
            eps.OrtEpDevice(replace(hardware, metadata=metadata), eps.OrtMemoryInfo(self.name, device_id=n))
            for n, metadata in enumerate(facts)
        ]

    def create_provider(self, devices, options):
        self.events.append(("provider", devices, dict(options)))
        return _Provider(self, devices or [HOST_DEVICE])


class _Provider(eps.ExecutionProvider):
    def __init__(self, lab, devices):
        self.lab, self.devices = lab, devices
        self.preferred_layout = arrayort.DataLayout.NHWC if lab.nhwc else arrayort.DataLayout.DEFAULT

    def capability(self, offer):
        return self.lab.claims(offer, self.devices)

    def should_convert_data_layout_for_op(self, domain, op_type, target_layout):
        self.lab.questions.append((domain, op_type, target_layout))
        return self.lab.answer(op_type)

    def copy(self, tensor, source, target):
        assert {source, target} <= {HOST_DEVICE, *self.devices}
        self.lab.copied[str(source.memory), str(target.memory)] += 1
        return put(get(tensor, source).copy(), target)

    @contextmanager
    def run_scope(self):
        self.lab.events.append(("enter",))
        yield
        self.lab.events.append(("leave",))

    def close(self):
        self.lab.events.append(("close",))
