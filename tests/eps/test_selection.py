"""Finding hardware, and choosing providers by device or by policy."""

from pathlib import Path

import pytest

import arrayort
from arrayort import OrtExecutionProviderDevicePolicy as Policy
from arrayort import OrtHardwareDeviceType as Hardware
from arrayort.eps import HOST_DEVICE, hardware
from arrayort.errors import Fail, InvalidArgument
from tests.eps.lab import CPU, Lab, by_name, open_session, register
from tests.support import build, floats, node, onnxruntime

pytestmark = pytest.mark.usefixtures("private_registries")

MODEL = build([node("Relu", ["x"], ["y"], name="relu")], {"x": floats(2)})


def devices_of(name):
    return [device for device in arrayort.get_ep_devices() if device.ep_name == name]


def options_with(method, *arguments):
    options = arrayort.SessionOptions()
    getattr(options, method)(*arguments)
    return options


def test_the_processor_is_described_as_onnxruntime_describes_it():
    ours, theirs = arrayort.get_ep_devices()[0], onnxruntime.get_ep_devices()[0]
    assert (ours.ep_name, ours.device.type.name) == (theirs.ep_name, theirs.device.type.name)
    assert ours.ep_metadata["version"] == arrayort.__version__
    assert ours.device == arrayort.get_hardware_devices()[0]
    if Path("/proc/cpuinfo").exists() and theirs.device.vendor in ("AMD", "Intel"):
        assert (ours.device.vendor, ours.device.vendor_id) == (theirs.device.vendor, theirs.device.vendor_id)


def test_accelerators_are_read_from_the_bus(tmp_path):
    slots = {"00": (0x020000, 0x8086, 1), "01": (0x030200, 0x10DE, 0x2330), "02": (0x120000, 0xABCD, 0x7D1D)}
    for slot, numbers in slots.items():
        (tmp_path / slot).mkdir()
        for name, number in zip(("class", "vendor", "device"), numbers, strict=True):
            (tmp_path / slot / name).write_text(f"{number:#06x}\n")
    (tmp_path / "unplugged").mkdir()
    assert hardware.pci_accelerators(tmp_path) == [
        arrayort.OrtHardwareDevice(Hardware.GPU, "NVIDIA", 0x10DE, 0x2330, {"pci_bus_id": "01"}),
        arrayort.OrtHardwareDevice(Hardware.NPU, "", 0xABCD, 0x7D1D, {"pci_bus_id": "02"}),
    ]
    assert hardware.pci_accelerators(tmp_path / "absent") == []


def test_a_factory_is_shown_the_hardware_and_adds_its_own():
    found = arrayort.get_hardware_devices()
    register(lab := Lab())
    assert lab.events[1] == ("devices", list(hardware.discovered_hardware()))
    assert [(d.ep_vendor, d.memory_info().device_id) for d in devices_of("Lab")] == [("Lab", 0), ("Lab", 1)]
    assert arrayort.get_hardware_devices() == found + [device.device for device in devices_of("Lab")]
    assert arrayort.get_device() == "GPU"


def test_a_session_gets_only_the_devices_that_were_added():
    register(lab := Lab())
    second = devices_of("Lab")[1]
    opened = open_session(MODEL, options=options_with("add_provider_for_devices", [second], {"speed": 3}))
    assert ("provider", [second], {"speed": "3"}) in lab.events
    assert opened.get_providers() == ["Lab", CPU]
    assert opened.get_provider_options()["Lab"] == {"speed": "3"}
    assert opened.get_input_epdevices() == [second]


def test_devices_must_be_of_one_registered_provider():
    register(Lab())
    devices = devices_of("Lab")
    for wrong in ([], [HOST_DEVICE, *devices]):
        with pytest.raises(InvalidArgument, match="of one provider"):
            options_with("add_provider_for_devices", wrong, {})
    with pytest.raises(TypeError, match="get_ep_devices"):
        options_with("add_provider_for_devices", ["Lab"], {})
    arrayort.unregister_execution_provider_library("lab")
    with pytest.raises(InvalidArgument, match="no registered library"):
        open_session(MODEL, options=options_with("add_provider_for_devices", devices, {}))


def test_a_name_means_real_devices_while_a_virtual_twin_is_registered():
    register(Lab(), name="lab")
    register(Lab(), name="lab.virtual")
    assert by_name(open_session(MODEL, "Lab"))["relu"]["device"] == "lab:0"
    options = options_with("add_provider_for_devices", devices_of("Lab")[2:], {})
    assert by_name(open_session(MODEL, options=options))["relu"]["device"] == "lab:0 (virtual)"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (Policy.DEFAULT, []),
        (Policy.PREFER_CPU, []),
        (Policy.PREFER_GPU, ["Maker"]),
        (Policy.MAX_PERFORMANCE, ["Maker"]),
        (Policy.PREFER_NPU, ["Npu"]),
        (Policy.MAX_EFFICIENCY, ["Npu"]),
        (Policy.MIN_OVERALL_POWER, ["Npu"]),
    ],
)
def test_a_policy_prefers_real_hardware_and_its_maker(policy, expected):
    register(Lab(name="Virtual"), name="lab.virtual")
    (generic := Lab(name="Generic")).vendor = "Another"
    register(generic, Lab(name="Maker"), Lab(name="Npu", kind=Hardware.NPU))
    opened = open_session(MODEL, options=options_with("set_provider_selection_policy", policy))
    assert opened.get_providers() == [*expected, CPU]


def test_a_policy_without_its_hardware_or_with_an_unavailable_provider_uses_the_cpu():
    (lab := Lab()).unavailable_reason = lambda: "no driver"
    register(lab, Lab(name="Works"))
    for policy, expected in ((Policy.PREFER_NPU, [CPU]), (Policy.PREFER_GPU, ["Works", CPU])):
        opened = open_session(MODEL, options=options_with("set_provider_selection_policy", policy))
        assert opened.get_providers() == expected


def test_a_delegate_chooses_among_the_devices():
    register(Lab())

    def last(devices, model_metadata, runtime_metadata, most):
        assert model_metadata["graph_name"] == "test"
        return devices[-1:]

    opened = open_session(MODEL, options=options_with("set_provider_selection_policy_delegate", last))
    assert by_name(opened)["relu"]["device"] == "lab:1"
    with pytest.raises(Fail, match="delegate: it must return"):
        open_session(MODEL, options=options_with("set_provider_selection_policy_delegate", lambda *_: []))
