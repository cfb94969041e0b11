import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import onnx
import pytest

import arrayort
from arrayort.reports.profile import Profile
from arrayort.tools import compare
from arrayort.tools.cli import main
from tests.comparison.models import PLANTED, layers, named, of_every_kind
from tests.declared import identity, model
from tests.support import floats

CUDA = "CUDAExecutionProvider"
MODEL_COMMANDS = ["run", "info", "explain", "profile --runs 1", "compare", "bench --seconds 0.01"]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds m.onnx and planted.py. Gives the exit code and all that was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARRAYORT_PROVIDERS", raising=False)
    onnx.save(layers(2), "m.onnx")
    (tmp_path / "planted.py").write_text(PLANTED.read_text())

    def call(line, streams=2):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr()[:streams])

    return call


@pytest.fixture
def report(cli):
    def call(line, expected_code=0):
        code, text = cli(f"{line} --json", streams=1)
        assert code == expected_code, text
        return json.loads(text, parse_constant=pytest.fail)

    return call


@pytest.mark.parametrize("command", MODEL_COMMANDS)
def test_every_command_takes_the_shared_options(cli, report, command):
    line = f"{command} m.onnx --plugin planted.py --providers Planted,numpy --dim batch=3 --threads 1 --optimize basic"
    code, text = cli(line)
    assert (code, "Planted" in text) == (0, True)
    assert report(line)["version"] == 1
    assert "Planted" not in arrayort.get_all_providers()


@pytest.mark.parametrize("command", MODEL_COMMANDS)
@pytest.mark.parametrize(
    ("arguments", "expected_code", "message"),
    [
        ("gone.onnx --providers Planted,cpu", 1, "NoSuchFile"),
        ("m.onnx --providers Planted,cpu --plugin gone.py", 1, "there is no file gone.py"),
        ("m.onnx --providers Planted,cpu --dim bach=2", 2, "Did you mean 'batch'"),
        ("m.onnx --providers Planted,cpu --dim batch=-2", 2, "expected a whole number"),
        ("m.onnx --providers Planted,cpu:native", 2, "NAME:KEY=VALUE"),
        ("m.onnx --providers cpu,cpu", 2, "the same provider"),
        ("m.onnx --providers cpu,cudaa", 4, "Did you mean 'cuda'"),
    ],
)
def test_every_command_explains_a_mistake(cli, command, arguments, expected_code, message):
    code, text = cli(f"{command} --plugin planted.py {arguments}")
    assert "Planted" not in arrayort.get_available_providers()
    assert (code, message in text) == (expected_code, True), text


@pytest.mark.parametrize(
    ("line", "expected_code", "message"),
    [
        ("run m.onnx --providers onnxruntime", 2, "only `compare` and `bench`"),
        ("run m.onnx --providers cpu,numpy", 2, "each provider once"),
        ("run m.onnx --inputs x.npy --dim batch=2", 2, "do not go with --inputs"),
        ("run m.onnx --shape x=9999999x9999999x8", 1, "bytes"),
        ("compare m.onnx", 2, "needs two providers"),
        ("compare m.onnx --providers cpu,numpy --junit m.onnx", 2, "this run reads it"),
        ("compare m.onnx --providers cpu --reference m.onnx", 2, "cannot read m.onnx"),
        ("compare m.onnx --providers Gone --save-reference r.npz", 4, "no reference was saved"),
        ("bench m.onnx --plugin planted.py --providers Planted:only=Conv", 4, "took no node"),
        ("exec", 2, "needs a script"),
        ("exec gone.py", 2, "there is no script gone.py"),
    ],
)
def test_other_mistakes_get_one_line(cli, line, expected_code, message):
    code, text = cli(line)
    assert (code, message in text, text.count("\n")) == (expected_code, True, 1), text


def test_run_as_json(report):
    onnx.save(model([named("Log", ["x"], "y")]), "m.onnx")
    np.save("x.npy", np.float32([[1, -1]]))
    expected = {"y": {"dtype": "float32", "shape": [1, 2], "values": [[0, "nan"]]}}
    assert report("run m.onnx --inputs x.npy")["outputs"] == expected


def test_sizes_of_made_up_inputs(report):
    assert report("run m.onnx --dim length=5")["inputs"]["x"]["shape"] == [1, 5, 8]
    onnx.save(of_every_kind(), "m.onnx")
    assert report("run m.onnx --shape x=3x2")["inputs"]["words"]["shape"] == [3]


def test_inputs_in_several_files(cli, report):
    onnx.save(of_every_kind(), "m.onnx")
    np.save("x.npy", np.asfortranarray(np.array([[0, 1], [3, 2]], ">f4")))
    np.savez_compressed("rest.npz", words=["a", "b"])
    outputs = report("run m.onnx --inputs x=x.npy --inputs rest.npz")["outputs"]
    assert (outputs["maps"][1], outputs["echo"]["values"]) == ({"b": 3, "a": 2}, ["a", "b"])
    assert "NAME=x.npy" in cli("run m.onnx --inputs x.npy")[1]


@pytest.mark.parametrize("stored_as", [np.float32, ml_dtypes.bfloat16])
def test_types_that_numpy_lacks_can_be_fed(report, stored_as):
    onnx.save(identity(onnx.TensorProto.BFLOAT16, [2]), "m.onnx")
    np.savez("in.npz", x=np.array([1.5, -2], stored_as))
    assert report("run m.onnx --inputs in.npz")["outputs"]["y"]["values"] == [1.5, -2]


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_inputs_file_never_gives_a_traceback(cli, tmp_path, save):
    onnx.save(model(), "m.onnx")
    path = tmp_path / ("in.npy" if save is np.save else "in.npz")
    save(path, **{"arr" if save is np.save else "x": floats(1, 2)})
    whole = path.read_bytes()
    for at in range(0, len(whole), 11):
        for damaged in (whole[:at], whole[:at] + b"(" + whole[at + 1 :]):
            path.write_bytes(damaged)
            assert cli(f"run m.onnx --providers numpy --inputs {path.name}")[0] in (0, 2)


def test_info(report):
    facts = report("info m.onnx --dim batch=4")
    assert facts["inputs"] == [{"name": "x", "type": "tensor(float)", "shape": [4, "length", 8]}]
    assert (facts["operators"], facts["opsets"]) == ({"MatMul": 2, "Sub": 2, "Tanh": 2}, {"ai.onnx": 20})
    assert facts["bytes"] == os.path.getsize("m.onnx")


def test_explain_on_a_virtual_gpu(report):
    assert {node["provider"] for node in report("explain m.onnx --virtual-gpu")["nodes"]} == {CUDA}


def test_profile_leaves_out_the_first_run(report):
    profile = report("profile m.onnx --providers numpy --runs 3 --trace trace.json")
    assert (profile["runs"], [step["calls"] for step in profile["steps"]]) == (3, [1] * len(profile["steps"]))
    assert {node for step in profile["steps"] for node in step["nodes"]} == {n.name for n in layers(2).graph.node}
    assert Profile.load("trace.json").runs == 4


@pytest.mark.parametrize(
    ("provider", "code", "counts"),
    [("", 0, "00"), (":wrong=shift1", 3, "10"), (":only=Conv", 4, "01"), (":crash=shift1", 1, "01")],
)
def test_compare_exit_codes_and_junit(report, provider, code, counts):
    result = report(f"compare m.onnx --plugin planted.py --providers cpu,Planted{provider} --junit j.xml", code)
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert (result["passed"], suite.get("failures") + suite.get("errors")) == (code == 0, counts)


@pytest.mark.parametrize("as_json", [False, True])
def test_compare_prints_the_verdict_before_the_search_and_then_its_progress(cli, monkeypatch, as_json):
    monkeypatch.setattr(compare, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", sys.stdout)
    _, text = cli("compare m.onnx --plugin planted.py --providers cpu,Planted:wrong=shift0" + " --json" * as_json)
    expected = ["... running cpu", "Failed: Planted:wrong=shift0 differs", "... tracing cpu: node 1 of 6", "aulty node"]
    positions = [text.index(words) for words in expected]
    assert positions == sorted(positions)


def test_compare_with_a_saved_reference(cli):
    assert cli("compare m.onnx --save-reference r.npz")[0] == 0
    code, text = cli("compare m.onnx --reference r.npz --plugin planted.py --providers Planted:wrong=shift0")
    assert (code, "Faulty node: Sub node 'shift0'" in text) == (3, True)


def test_bench_beside_others(report):
    line = "bench m.onnx --plugin planted.py --providers cpu,onnxruntime,Planted:wrong=shift0 --seconds 0.01"
    results = report(line)["results"]
    assert [result["agrees"] for result in results] == [True, True, False]
    assert all(0 < r["min_seconds"] <= r["median_seconds"] <= r["p90_seconds"] for r in results)


def test_doctor(cli, report, monkeypatch):
    monkeypatch.setenv("ARRAYORT_CACHE_DIR", "m.onnx/kernels")
    facts = report("doctor")
    assert facts["cpu"]["instruction_set"] in facts["cpu"]["instruction_sets"]
    assert (facts["threads"]["usable"] >= 1, facts["kernel_cache"]["writable"]) == (True, False)
    [cuda] = [provider for provider in facts["providers"] if provider["name"] == CUDA]
    assert cuda["available"] == (CUDA in arrayort.get_available_providers()) == (cuda["reason"] is None)
    code, text = cli("doctor --providers cuda")
    assert (code, (cuda["reason"] or "") in text, "cannot be written" in text) == (0 if cuda["available"] else 4, 1, 1)


SCRIPT = """
import multiprocessing, sys
import onnxruntime, sibling

def runtime(_):
    return onnxruntime.InferenceSession.__module__.partition(".")[0]

if __name__ == "__main__":
    print(sys.argv[1:], onnxruntime.InferenceSession("m.onnx").get_providers()[0])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(runtime, [0]))
    sys.exit(7)
"""


def execute(line):
    return subprocess.run([sys.executable, "-m", "arrayort", "exec", *line.split()], capture_output=True, text=True)


def test_exec_runs_a_program_and_its_children_on_arrayort(cli, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "script.py").write_text(SCRIPT)
    (tmp_path / "app" / "sibling.py").touch()
    done = execute("--plugin planted.py app/script.py --json -m --help")
    assert (done.returncode, done.stdout) == (7, "['--json', '-m', '--help'] Planted\n['arrayort']\n"), done.stderr


def test_exec_leaves_a_modules_exception_to_python(cli, tmp_path):
    (tmp_path / "broken.py").write_text("import onnxruntime\nonnxruntime.InferenceSession('gone.onnx')")
    done = execute("-m broken")
    assert (done.returncode, 'broken.py", line 2' in done.stderr, "NoSuchFile" in done.stderr) == (1, True, True)
    assert done.stderr.splitlines()[1].endswith("line 2, in <module>"), "arrayort's frames are not the program's"


def test_exec_of_a_file_that_is_no_program(cli):
    done = execute("m.onnx")
    assert (done.returncode, "Traceback" in done.stderr, "Error" in done.stderr) == (1, False, True)


def test_bench_explains_its_seconds(cli):
    code, text = cli("bench m.onnx --seconds 2s")
    assert (code, "expected a positive number, not '2s'" in text) == (2, True)
