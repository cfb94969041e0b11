"""Registering provider libraries, their options, and what a failure leaves behind."""

import shutil
import sys
import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import arrayort
from arrayort import register_execution_provider_library as register_library
from arrayort import unregister_execution_provider_library as unregister_library
from arrayort.eps import CONTRACT_VERSION, ArrayProvider, registry
from arrayort.errors import EPFail, Fail
from arrayort.testing import compare_providers
from tests.eps.lab import CPU, Lab, by_name, open_session, register
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

FEEDS = {"x": floats(2, 3)}
MODEL = build([node("Relu", ["x"], ["y"], name="relu")], FEEDS)
LIBRARY = """
import numpy
from arrayort.eps import ArrayProvider, EpFactory

class Factory(EpFactory):
    def get_supported_devices(self, hardware_devices):
        return hardware_devices[:1]

    def create_provider(self, devices, options):
        return ArrayProvider(numpy)

def create_ep_factories(registration_name):
    factory = Factory()
    factory.name = "Of " + registration_name
    return [factory]
"""
LISTING = "from arrayort import eps\nFactory.get_supported_devices = lambda self, found: [{}]"


def state():
    return arrayort.get_all_providers(), arrayort.get_ep_devices(), arrayort.get_hardware_devices()


def written(path, source=LIBRARY):
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    registry._installed.cache_clear()
    yield tmp_path
    registry._installed.cache_clear()
    for name in [name for name in sys.modules if name.startswith("acme_")]:
        del sys.modules[name]


def as_package(folder):
    written(folder / "acme-package" / "inner.py")
    return written(folder / "acme-package" / "__init__.py", "from .inner import create_ep_factories").parent


@pytest.mark.parametrize(
    "locate",
    [
        lambda folder: written(folder / "one file.py"),
        lambda folder: str(written(folder / "numpy.py")),
        as_package,
        lambda folder: written(folder / "acme_module.py").stem,
    ],
    ids=["path", "named-like-a-module", "package", "module"],
)
def test_a_library_is_a_file_a_package_or_a_module(site, locate):
    before = state()
    register_library("acme", locate(site))
    assert arrayort.get_available_providers()[-2:] == ["Of acme", CPU]
    with open_session(MODEL, "Of acme") as opened:
        assert by_name(opened)["relu"]["provider"] == "Of acme"
        assert_same(opened.run(None, FEEDS), session(MODEL).run(None, FEEDS))
    unregister_library("acme")
    assert state() == before


def test_a_package_folder_may_import_its_parts_by_its_name(site):
    for word in ("Of", "By"):  # Two folders of one name, neither of them on sys.path.
        folder = site / word / "acme_package"
        folder.parent.mkdir()
        written(folder / "inner.py", LIBRARY.replace('"Of', f'"{word}'))
        written(folder / "__init__.py", "from acme_package.inner import create_ep_factories")
        register_library("acme", folder)
        assert f"{word} acme" in arrayort.get_all_providers()
        unregister_library("acme")


@pytest.mark.parametrize("name", ["textwrap", "wave"], ids=["imported", "importable"])
def test_a_package_folder_hides_no_other_module(tmp_path, name):
    register_library("acme", written(tmp_path / name / "__init__.py").parent)
    assert not hasattr(import_module(name), "create_ep_factories")


def test_an_edited_file_is_read_again(tmp_path):
    for word in ("Of", "By"):
        register_library("acme", written(tmp_path / "library.py", LIBRARY.replace('"Of', f'"{word}')))
        assert f"{word} acme" in arrayort.get_all_providers()
        unregister_library("acme")


def test_installed_packages_offer_providers_and_a_broken_one_only_warns(site):
    written(site / "acme_good.py")
    written(site / "acme_bad.py", "raise OSError('no driver')")
    written(site / "acme-1.0.dist-info" / "METADATA", "Name: acme\nVersion: 1.0")
    written(site / "acme-1.0.dist-info" / "entry_points.txt", "[arrayort.providers]\nbad = acme_bad\ngood = acme_good")
    session(MODEL, native=False)
    assert "acme_good" not in sys.modules
    with pytest.warns(UserWarning, match="'bad' from acme_bad: OSError: no driver"):
        assert "Of good" in arrayort.get_available_providers()
    assert by_name(open_session(MODEL, "Of good"))["relu"]["provider"] == "Of good"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("lab", None, {}),
        ("lab", {"level": 3}, {"level": "3"}),
        ("lab.virtual", None, {"allow_virtual_devices": "1"}),
        ("lab.virtual", {"level": "3"}, {"allow_virtual_devices": "1", "level": "3"}),
        ("lab.virtual", {"allow_virtual_devices": "0"}, {"allow_virtual_devices": "0"}),
        ("lab", {"allow_virtual_devices": "1"}, {"allow_virtual_devices": "1"}),
        ("lab", {"allow_virtual_devices": True, "fast": False}, {"allow_virtual_devices": "1", "fast": "0"}),
        ("lab.virtually", None, {}),
    ],
)
def test_options_reach_every_factory_before_devices_are_listed(name, options, expected):
    labs, given = [Lab(name="First"), Lab(name="Second")], options and dict(options)
    register(*labs, name=name, options=options)
    assert options == given
    for lab in labs:
        assert [event[0] for event in lab.events] == ["options", "devices"]
        assert lab.events[0][1] == expected


def test_a_virtual_device_is_partitioned_for_but_never_run_on():
    register(lab := Lab(), name="lab.virtual")
    assert "Lab" in arrayort.get_all_providers()
    assert "Lab" not in arrayort.get_available_providers()
    opened = open_session(build([node("Add", ["x", "w"], ["y"], name="add")], FEEDS, {"w": floats(3)}), "Lab")
    assert by_name(opened)["add"]["device"] == "lab:0 (virtual)"
    assert opened.get_provider_graph_assignment_info()[0].hardware_devices[0].is_virtual
    with pytest.raises(Fail, match="Lab is on a virtual device"):
        opened.run(None, FEEDS)
    assert not lab.copied


def test_a_virtual_device_that_takes_nothing_does_not_stop_a_run():
    register(Lab(lambda offer, devices: []), name="lab.virtual")
    assert_same(open_session(MODEL, "Lab").run(None, FEEDS), session(MODEL).run(None, FEEDS))


def test_a_library_for_version_1_of_the_contract_still_works(tmp_path):
    register_library("frozen", shutil.copy(Path(__file__).with_name("version_1_library.py"), tmp_path), {"tag": "old"})
    weights = {"w": floats(3, 3, 1, 1), "shape": [2, -1]}
    nodes = [node("Conv", ["x", "w"], ["c"]), node("Relu", ["c"], ["r"]), node("Reshape", ["r", "shape"], ["y"])]
    model = build(nodes, feeds := {"x": floats(2, 3, 4, 5)}, weights)
    for provider in ("Minimal", "Full"):
        opened = open_session(model, provider)
        assert_same(opened.run(None, feeds), session(model, native=False).run(None, feeds))
        assert {entry["provider"] for entry in by_name(opened).values()} == {provider}
    assert by_name(opened)["Conv_0"]["kernel"] == "old Conv"
    assert by_name(opened)["Conv_0"]["layout"] == "NHWC"


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import acme_absent", "No module named 'acme_absent'"),
        ("import sys; sys.exit('no driver')", "no driver"),
        ("def create_ep_factories(name): pass", "instances of arrayort.eps.EpFactory, not None"),
        ("Factory.name = 'Twin'\ndef create_ep_factories(name): return [Factory(), Factory()]", "several.* Twin"),
        ("Factory.contract_version = '1'", "must be an integer"),
        ("Factory.get_supported_devices = lambda self, found: found[0]", "must return a list"),
        (LISTING.format("eps.OrtEpDevice('gpu')"), "write OrtEpDevice"),
        (LISTING.format("eps.OrtEpDevice(found[0], 'Npu')"), "write OrtEpDevice"),
        (LISTING.format("eps.OrtHardwareDevice('GPU')"), "must be an OrtHardwareDeviceType"),
        (LISTING.format("eps.OrtEpDevice(found[0], eps.OrtMemoryInfo('Npu', 1))"), "device_id=number"),
        ("del create_ep_factories", "does not define create_ep_factories"),
        ("def create_ep_factories(name): raise ValueError('no licence')", "ValueError: no licence"),
        ("def create_ep_factories(name): return []", "returned no factory"),
        ("def create_ep_factories(name): return [Factory]", "instances of arrayort.eps.EpFactory"),
        ("def create_ep_factories(name): return [Factory()]", "needs a `name`"),
        ("def create_ep_factories(name): return [EpFactory()]", "abstract"),
        ("Factory.set_environment_options = lambda self, options: options['key']", "KeyError: 'key'"),
        ("Factory.get_supported_devices = lambda self, found: 1 / 0", "ZeroDivisionError"),
        ("Factory.get_supported_devices = lambda self, found: ['gpu']", "listed 'gpu'"),
        (f"Factory.contract_version = {CONTRACT_VERSION + 1}", f"needs version {CONTRACT_VERSION + 1}.*upgrade"),
        (f"Factory.name = {CPU!r}\ndef create_ep_factories(name): return [Factory()]", "cannot be replaced"),
    ],
)
def test_a_faulty_library_leaves_the_registry_as_it_was(tmp_path, addition, message):
    before = state()
    with pytest.raises(Fail, match=f"library 'acme' from .*library.py: .*{message}"):
        register_library("acme", written(tmp_path / "library.py", LIBRARY + addition))
    assert state() == before
    register_library("acme", written(tmp_path / "library.py"))


def test_one_faulty_factory_takes_back_the_others():
    before, late = state(), Lab(name="Second")
    late.get_supported_devices = lambda found: [None]
    with pytest.raises(Fail, match="Second listed None"):
        register(Lab(name="First"), late)
    assert state() == before


def test_bad_names_and_paths_leave_the_registry_as_it_was(tmp_path):
    register_library("taken", path := written(tmp_path / "library.py"))
    before = state()
    for name, where, message in [
        ("taken", path, "already registered"),
        ("acme", tmp_path / "absent.py", "there is no file"),
        ("acme", "absent.py", "there is no file"),
        ("acme", tmp_path, "there is no file .*__init__.py"),
        ("acme", "acme_absent", "No module named"),
        ("acme", written(tmp_path / "provider.so"), r"a \.py file"),
        ("acme", "provider.dll", "compiled ones cannot be loaded"),
    ]:
        with pytest.raises(Fail, match=message):
            register_library(name, where)
    with pytest.raises(Fail, match=r"not registered; these are: \['taken'\]"):
        unregister_library("acme")
    with pytest.raises(TypeError):
        register_library("acme", path, ["option"])
    assert state() == before


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_library_in_use_stays_registered(ending):
    opened, before = open_session(MODEL, lab := Lab()), state()
    with pytest.raises(Fail, match="Lab is in use by a session"):
        unregister_library("Lab")
    assert state() == before
    explanation = opened.explain()
    opened.run(None, FEEDS)
    opened.close() if ending == "close" else (opened := None)
    unregister_library("Lab")
    assert lab.events.count(("close",)) == 1
    assert "Lab" in str(explanation)


@pytest.mark.parametrize("stage", ["create_provider", "claims"])
def test_a_session_that_failed_to_load_does_not_hold_its_libraries(stage):
    first, second = Lab(lambda offer, devices: [], name="First"), Lab(name="Second")
    setattr(second, stage, lambda *_: 1 / 0)
    with pytest.raises(Fail, match="Second: ZeroDivisionError") as kept_as_a_notebook_would:
        open_session(MODEL, first, second)
    unregister_library("First")
    assert first.events[-1] == ("close",)
    assert kept_as_a_notebook_would.value


def test_a_layout_that_is_no_data_layout_is_refused():
    provider = ArrayProvider(np)
    provider.preferred_layout, (lab := Lab()).create_provider = "NHWC", lambda devices, options: provider
    with pytest.raises(EPFail, match=r"must be an arrayort\.DataLayout, not 'NHWC'"):
        open_session(MODEL, lab)


@pytest.mark.parametrize("name", ["AcmeExecutionProvider", "acme", "ACME", "library"])
def test_a_plugin_has_short_names_in_the_list_of_default_providers(name, monkeypatch):
    register(Lab(name="AcmeExecutionProvider"), name="library")
    monkeypatch.setenv("ARRAYORT_PROVIDERS", f"{name}:level=3")
    assert arrayort.InferenceSession(MODEL).get_provider_options()["AcmeExecutionProvider"] == {"level": "3"}
    assert compare_providers(MODEL, providers=["numpy", name])


def test_a_short_name_of_several_providers_means_none():
    register(Lab(name="First"), Lab(name="Second"), name="library")
    assert compare_providers(MODEL, providers=["numpy", "library"]).results[1].status == "unavailable"


def test_an_unavailable_provider_says_why_and_the_cpu_stands_in():
    lab = Lab()
    lab.unavailable_reason = lambda: "Install the driver."
    with pytest.warns(UserWarning, match="Install the driver"):
        assert open_session(MODEL, lab).get_providers() == [CPU]
    assert "Lab" not in arrayort.get_available_providers()
