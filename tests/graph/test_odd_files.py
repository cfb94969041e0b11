"""Odd and damaged files. tests/graph has the plainer cases."""

import gzip
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import arrayort
from arrayort import errors
from arrayort.eps.cpu.staging import jit, kernel
from arrayort.files import atomic_write
from tests.declared import FLOAT, INT64, assert_both_raise, load, model, tensor
from tests.processes import python
from tests.support import assert_same, floats, node, session

X = {"x": floats(3, 2)}
RELU = [np.maximum(X["x"], 0)]


def external(name, location, dims=(2,), data_type=FLOAT, **entries):
    weight = TensorProto(name=name, data_type=data_type, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return weight


def saved(proto, path):
    path.write_bytes(proto.SerializeToString())
    return path


def test_an_empty_file(tmp_path):
    (tmp_path / "m.onnx").touch()
    with pytest.raises(errors.InvalidArgument, match=r"m\.onnx.*empty"):
        arrayort.InferenceSession(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<!-- Sign in -->\r\n<html>".encode("utf-8-sig"), "an HTML page"),
        (b'<?xml version="1.0"?><Error>AccessDenied</Error>', "an XML document"),
        (b'{"error": "Not found"}', "JSON"),
        (gzip.compress(model().SerializeToString(), mtime=0), "gzip"),
        (b"Entry not found", "begin with b'Entry not found'"),
    ],
    ids=["html", "xml", "json", "gzip", "text"],
)
def test_what_a_download_left_in_the_models_place(content, cause):
    with pytest.raises(errors.InvalidProtobuf, match=cause):
        arrayort.InferenceSession(content)


def test_paths_that_name_no_file(memory_cap):
    with pytest.raises(errors.NoSuchFile):
        arrayort.InferenceSession("a\0b")
    with pytest.raises(errors.InvalidProtobuf, match="a device"):
        arrayort.InferenceSession("/dev/zero")


@pytest.mark.parametrize("domain", ["", "ai.onnx.ml", "com.microsoft"])
def test_an_opset_from_the_future(domain):
    proto = model(opsets={"": 20} | {domain: 99})
    assert_both_raise("Fail", [domain, "opset 99 is not supported"], lambda runtime: load(runtime, proto))


def test_every_truncation_is_refused():
    intact = model([node("Add", ["x", "w"], ["y"])], weights={"w": floats(2)}).SerializeToString()
    for length in range(len(intact)):
        with pytest.raises(errors.ERRORS, match=r"truncated|empty|no opset"):
            arrayort.InferenceSession(intact[:length])


@pytest.mark.parametrize(("opening", "cause"), [(b"", "external data"), (b"PK\x03\x04", "zip archive")])
def test_a_file_too_large_for_protobuf_is_not_read(tmp_path, memory_cap, opening, cause):
    (path := tmp_path / "m.onnx").write_bytes(opening)
    os.truncate(path, 3 << 30)
    with pytest.raises(errors.InvalidProtobuf, match=cause):
        arrayort.InferenceSession(path)


@pytest.mark.parametrize(
    "fields",
    [
        {"dims": [2], "raw_data": bytes(12)},
        {"dims": [2], "raw_data": bytes(7)},
        {"dims": [3], "float_data": [1, 2]},
        {"dims": [2**40], "raw_data": bytes(8)},
        {"dims": [2**62, 4]},
        {"dims": [2], "data_type": TensorProto.STRING, "string_data": [b"a"]},
        {"dims": [2**40], "data_type": TensorProto.INT4, "raw_data": bytes(1)},
    ],
)
def test_dimensions_that_disagree_with_the_data(fields, memory_cap):
    weight = TensorProto(name="w", **{"data_type": FLOAT} | fields)
    with pytest.raises(errors.Fail, match="initializer 'w': its data does not match its shape"):
        arrayort.InferenceSession(model([], [], ["w"], {"w": weight}))


def in_a_branch(weight):
    branch = helper.make_graph([node("Neg", ["w"], ["r"])], "branch", [], [tensor("r", FLOAT, None)], [weight])
    return model([node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)], [], weights={"c": True})


def in_a_function(weight):
    nodes = [node("Constant", [], ["w"], value=weight), node("Neg", ["w"], ["r"])]
    function = helper.make_function("local", "F", [], ["r"], nodes, [helper.make_opsetid("", 20)])
    return model([node("F", [], ["y"], domain="local")], [], opsets={"": 20, "local": 1}, functions=[function])


def in_a_default_attribute(weight):
    proto = in_a_function(weight)
    [function], kind = proto.functions, AttributeProto.TENSOR
    function.node[0].attribute[0].CopyFrom(AttributeProto(name="value", ref_attr_name="given", type=kind))
    function.attribute_proto.append(helper.make_attribute("given", weight))
    return proto


def in_a_sparse_tensor(weight):
    proto = model([node("Neg", ["w"], ["y"])], [])
    proto.graph.sparse_initializer.add(values=weight, indices=numpy_helper.from_array(np.int64([0, 1])), dims=[2])
    return proto


@pytest.mark.parametrize("holder", [in_a_branch, in_a_function, in_a_default_attribute, in_a_sparse_tensor])
@pytest.mark.parametrize("is_bare", [False, True], ids=["path", "bare name"])
def test_external_data_stays_in_the_folder_wherever_it_is_named(tmp_path, monkeypatch, holder, is_bare):
    (folder := tmp_path / "model").mkdir()
    monkeypatch.chdir(folder)
    for file in (folder / "w.bin", tmp_path / "outside.bin"):
        floats(2).tofile(file)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")

    def load(location):
        path = saved(holder(external("w", location)), folder / "m.onnx")
        return arrayort.InferenceSession(path.name if is_bare else path)

    loaded = load("w.bin")
    for again in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same(again.run(None, {}), [-floats(2)])
    for location in ("../outside.bin", tmp_path / "outside.bin", "link.bin"):
        with pytest.raises(errors.Fail, match=r"outside the model's folder|is absolute"):
            load(location)


@pytest.mark.parametrize("location", ["pipe", "loop", "a\0b", "n" * 5000], ids=["pipe", "loop", "null", "long"])
def test_external_data_that_is_no_file(tmp_path, location):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(errors.Fail, match="initializer 'w': the external data"):
        arrayort.InferenceSession(saved(model([], [], ["w"], {"w": external("w", location)}), tmp_path / "m.onnx"))


@pytest.mark.parametrize("shared", [["m.onnx"], ["w.bin"], ["m.onnx", "w.bin"]], ids=" and ".join)
def test_a_hub_cache_that_shares_blobs_between_repositories(tmp_path, shared):
    snapshot, blobs, store = (tmp_path / name for name in ("repository/snapshots/main", "repository/blobs", "blobs"))
    proto = model([], [], ["w"], {"w": external("w", "w.bin")})
    for name, content in ("m.onnx", proto.SerializeToString()), ("w.bin", floats(2).tobytes()):
        for folder in (snapshot, blobs, store / name[0]):
            folder.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(f"../../blobs/{name}")
        if name in shared:
            (blobs / name).symlink_to(f"../../blobs/{name[0]}/{name}")
        (blobs / name).write_bytes(content)
    (store / ".huggingface-shared-blobs").write_text("1\n")
    assert_same(arrayort.InferenceSession(snapshot / "m.onnx").run(None, {}), [floats(2)])

    floats(2).tofile(tmp_path / "outside.bin")
    (blobs / "w.bin").unlink()
    (blobs / "w.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(errors.Fail, match="outside the model's folder"):
        arrayort.InferenceSession(snapshot / "m.onnx")


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (external("w", "w.bin", [1000]), "has only 43: it is a Git LFS pointer"),
        (external("w", "w.bin", [1] * 70), "70 axes"),
        (external("w", "w.bin", [0, 2**62, 4]), "even for an empty tensor"),
        (external("w", "w.bin", offset="9" * 5000), "the offset of its external data"),
    ],
    ids=["pointer", "rank", "empty", "offset"],
)
def test_external_data_that_cannot_be_the_tensor(tmp_path, weight, cause):
    (tmp_path / "w.bin").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(errors.Fail, match=f"initializer 'w': .*{cause}"):
        arrayort.InferenceSession(saved(model([], [], ["w"], {"w": weight}), tmp_path / "m.onnx"))


def test_external_weights_beyond_the_machines_memory_are_not_read(tmp_path, memory_cap):
    (tmp_path / "w.bin").touch()
    os.truncate(tmp_path / "w.bin", 1 << 29)
    weights = {f"w{i}": external(f"w{i}", "w.bin", [1 << 27]) for i in range(4000)}
    with pytest.raises(errors.Fail, match="its weights would need 2,147,483,648,000 bytes"):
        arrayort.InferenceSession(saved(model(weights=weights), tmp_path / "m.onnx"))


def test_a_domain_imported_twice():
    proto = model()
    proto.opset_import.extend([helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx", 20)])
    assert_same(session(proto).run(None, X), RELU)


def test_equally_named_nodes():
    nodes = [node("Neg", [a], [b], name="twin") for a, b in ("xa", "ab")] + [node("Relu", ["b"], ["y"], name="twin")]
    assert_same(session(model(nodes)).run(None, X), RELU)


def test_names_that_are_not_utf8():
    nodes = [node("Relu", ["x"], ["@@"], name="@@"), node("Identity", ["@@"], ["y"])]
    data = model(nodes, producer_name="@@").SerializeToString().replace(b"@@", "卷".encode("gbk"))
    loaded = arrayort.InferenceSession(data)
    assert_same(loaded.run(None, X), RELU)
    assert loaded.get_modelmeta().producer_name == r"\xbe\xed"


def test_paths_that_are_not_ascii(tmp_path):
    (folder := tmp_path / "modèle 模型").mkdir()
    floats(2).tofile(folder / "вес.bin")
    path = saved(model([], [], ["w"], {"w": external("w", "вес.bin")}), folder / "μ.onnx")
    assert_same(arrayort.InferenceSession(str(path)).run(None, {}), [floats(2)])


def test_a_model_over_2_gb(tmp_path):
    size, offset = 2**31 + 8, 2**32 + 1
    with open(tmp_path / "w.bin", "wb") as file:  # All but its last byte is a hole.
        file.seek(offset + size - 1)
        file.write(b"\7")
    weights = {"w": external("w", "w.bin", [size], TensorProto.UINT8, offset=offset)}
    proto = model([node("Gather", ["w", "x"], ["y"])], [tensor("x", INT64, [2])], weights=weights)
    loaded = arrayort.InferenceSession(saved(proto, tmp_path / "m.onnx"))
    assert_same(loaded.run(None, {"x": np.int64([0, size - 1])}), [np.uint8([0, 7])])


def test_thousands_of_external_files_need_few_descriptors(tmp_path):
    names = [f"w{i}" for i in range(2000)]
    for i, name in enumerate(names):
        (tmp_path / name).write_bytes(np.float32([i, 1]).tobytes())
    proto = model([node("Sum", ["x", *names], ["y"])], weights={name: external(name, name) for name in names})
    before = len(os.listdir("/dev/fd"))
    loaded = arrayort.InferenceSession(saved(proto, tmp_path / "m.onnx"))
    assert len(os.listdir("/dev/fd")) < before + 20
    assert_same(loaded.run(None, {"x": np.zeros((1, 2), np.float32)}), [np.float32([[1999 * 1000, 2000]])])


def test_a_pickle_is_not_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(errors.InvalidProtobuf):
        arrayort.InferenceSession(pickle.dumps(Marker()))
    assert not (tmp_path / "ran").exists()


def test_no_name_reaches_generated_source(monkeypatch):
    x, w, a, b, y = (f'zebra{i}"\n}} @%s {{0}}' for i in range(5))
    nodes = [node("MatMul", [x, w], [a], name=a), node("Mul", [a, "odd"], [b], name=b), node("Tanh", [b], [y], name=y)]
    proto = model(nodes, [tensor(x, FLOAT, [x, 2])], [y], {w: floats(2, 2), "odd": np.float32(0.73191)})
    sources, build = [], jit.built
    monkeypatch.setattr(kernel, "_addresses", {})  # So that every kernel is staged, whatever other tests have run.
    monkeypatch.setattr(kernel, "_stored", lambda kernel: None)
    monkeypatch.setattr(jit, "built", lambda source, target: sources.append(source) or build(source, target))
    assert_same(session(proto).run(None, {x: X["x"]}), [np.tanh(X["x"] @ floats(2, 2) * np.float32(0.73191))])
    assert sources and not any("zebra" in source for source in sources)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = saved(model(), tmp_path / "m.onnx")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        file.flush()
        assert onnx.load(path) == model()
        raise KeyboardInterrupt
    assert (onnx.load(path), os.listdir(tmp_path)) == (model(), ["m.onnx"])


def test_a_write_keeps_links_and_permissions(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to(target)
    with atomic_write(tmp_path / "link") as file:
        file.write(b"new")
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_write_replaces_only_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"), atomic_write(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    "writing",
    [
        "options.optimized_model_filepath = 'old.npz'; arrayort.InferenceSession(path, options, numpy)",
        "options.enable_profiling = True; s = arrayort.InferenceSession(path, options, numpy); s.run(None, feeds); "
        "s.end_profiling()",
        "assert not main(['run', path, '--providers', 'numpy', '--outputs', 'old.npz'])",
    ],
    ids=["model", "profile", "outputs"],
)
def test_a_disk_that_fills_up_midway_leaves_no_part_of_a_file(tmp_path, writing):
    path = saved(model([node("Add", ["x", "w"], ["y"])], weights={"w": floats(99, 1, 2)}), tmp_path / "m.onnx")
    (tmp_path / "old.npz").write_text("old")
    program = f"""
        import io, os, resource, sys, numpy as np, arrayort
        from arrayort.tools.cli import main
        path, options, feeds = sys.argv[1], arrayort.SessionOptions(), {{"x": np.ones((1, 2), np.float32)}}
        numpy, sys.stderr = [("CPUExecutionProvider", {{"native": "0"}})], io.StringIO()
        os.chdir(os.path.dirname(path))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        try:
            {writing}
        except Exception as error:
            print(error, sys.stderr.getvalue())
    """
    assert "File too large" in python("-c", program, str(path))
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "old.npz").read_text()) == (["m.onnx", "old.npz"], "old")
