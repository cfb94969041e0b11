from contextlib import suppress

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import arrayort
from arrayort.errors import Fail
from arrayort.graph.load import load_model
from tests.declared import FLOAT, assert_both_raise, model
from tests.support import assert_same, floats, node

pytestmark = pytest.mark.quick
W = floats(3, 2)


@pytest.fixture
def folder(tmp_path):
    """Holds w.bin, and has outside.bin beside it."""
    (tmp_path / "model").mkdir()
    for path in (tmp_path / "model" / "w.bin", tmp_path / "outside.bin"):
        path.write_bytes(W.tobytes())
    return tmp_path / "model"


def save(folder, **entries):
    weight = TensorProto(name="w", data_type=FLOAT, dims=W.shape, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    path = folder / "m.onnx"
    path.write_bytes(model([node("Neg", ["w"], ["y"])], [], weights={"w": weight}).SerializeToString())
    return path


def assert_loads(path):
    assert_same(arrayort.InferenceSession(path).run(None, {}), [-W])


def link(path, target):
    with suppress(OSError):
        path.symlink_to(target, target.is_dir())
    if not path.is_symlink():
        pytest.skip("Wine makes no links, and Windows only in developer mode")


def test_an_odd_offset_in_a_subfolder(folder):
    (folder / "data").mkdir()
    (folder / "data" / "w.bin").write_bytes(b"abc" + W.tobytes() + b"rest")
    assert_loads(save(folder, location="data/w.bin", offset=3, length=W.nbytes))


def test_a_bare_file_name(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert_loads(save(folder, location="w.bin").name)
    with pytest.raises(Fail, match="outside the model's folder"):
        load_model(save(folder, location="../outside.bin").name)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_weights_and_constants_as_onnx_saves_them(tmp_path, dtype):
    array = np.arange(-3, 4).astype(dtype)
    proto = model([node("Constant", [], ["c"], value=numpy_helper.from_array(array))], [], ["c", "w"], {"w": array})
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    assert_same([value.constant for value in load_model(tmp_path / "m.onnx").graph.outputs.values()], [array, array])


def test_a_hub_cache_where_both_files_are_links(folder, tmp_path):
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    link(snapshot / "model.onnx", save(folder, location="model.onnx_data"))
    link(snapshot / "model.onnx_data", folder / "w.bin")
    assert_loads(snapshot / "model.onnx")


def test_the_session_does_not_depend_on_the_file(folder):
    session = arrayort.InferenceSession(save(folder, location="w.bin"))
    (folder / "w.bin").write_bytes(b"")
    assert_same(session.run(None, {}), [-W])


@pytest.mark.parametrize("location", ["../outside.bin", "{parent}/outside.bin", "link.bin", "up/outside.bin"])
def test_data_outside_the_folder_is_refused(folder, location):
    if not location.startswith(("..", "{")):
        link(folder / "link.bin", folder.parent / "outside.bin")
        link(folder / "up", folder.parent)
    location = location.format(parent=folder.parent.as_posix())
    path = save(folder, location=location)
    assert_both_raise("Fail", [str(path), "'w'", location], lambda runtime: runtime.InferenceSession(path))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "'gone.bin' does not exist"),
        ({}, "'' does not exist"),
        ({"location": "w.bin", "offset": 4}, "24 bytes at offset 4, but 'w.bin' has only 24"),
        ({"location": "w.bin", "offset": -4}, "offset .* not '-4'"),
        ({"location": "w.bin", "length": 8}, "8 bytes, but its shape and type need 24"),
        ({"location": "w.bin", "length": "all"}, "length .* not 'all'"),
    ],
)
def test_bad_entries(folder, entries, message):
    with pytest.raises(Fail, match=f"m.onnx: initializer 'w': .*{message}"):
        load_model(save(folder, **entries))


@pytest.mark.parametrize("form", [bytes, onnx.ModelProto.FromString])
def test_without_a_path_there_is_no_folder(folder, monkeypatch, form):
    monkeypatch.chdir(folder)
    with pytest.raises(Fail, match=r"'w.bin'.*loaded from its path"):
        load_model(form(save(folder, location="w.bin").read_bytes()))
