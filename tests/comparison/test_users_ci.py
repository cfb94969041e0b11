"""The pytest fixture and the example workflow, as a user's project meets them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml

import arrayort
from arrayort.tools.cli import main
from tests.comparison.models import layers
from tests.support import floats

WORKFLOW = Path(__file__).parents[2] / "examples" / "github-actions.yml"
USES_THE_FIXTURE = """
import pytest

@pytest.fixture(scope="module")
def loaded_once(arrayort_provider):
    return arrayort_provider

def test_each(loaded_once):
    print("\\nran on", loaded_once)

@pytest.mark.parametrize("arrayort_provider", ["numpy"], indirect=True)
def test_chosen(arrayort_provider):
    assert arrayort_provider == ("CPUExecutionProvider", {"native": "0"})
"""


def run_pytest(folder, source, **variables):
    """The plugin is found by its entry point's name, and the environment's others are left out."""
    (folder / "test_user.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-s", "-p", "arrayort"]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True).stdout


def test_the_plugin_costs_other_projects_nothing(tmp_path):
    source = "import sys\ndef test(): assert [m for m in sys.modules if 'arrayort' in m] == ['arrayort_pytest']"
    assert "1 passed" in run_pytest(tmp_path, source)


def test_the_fixture_gives_the_available_providers(tmp_path):
    printed = run_pytest(tmp_path, USES_THE_FIXTURE)
    available = [name for name in arrayort.get_available_providers() if name != "Planted"]
    assert (re.findall(r"ran on \('(\w+)'", printed), f"{len(available) + 1} passed" in printed) == (available, True)


def test_a_listed_provider_that_is_missing_fails_its_tests(tmp_path):
    printed = run_pytest(tmp_path, USES_THE_FIXTURE, ARRAYORT_PROVIDERS="cpu,numpy,onnxruntime,Gone")
    assert ("3 passed, 1 error" in printed, "Gone is unavailable" in printed) == (True, True), printed


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_workflows_commands_pass_where_their_provider_is_and_only_there(tmp_path, monkeypatch):
    workflow = yaml.safe_load(WORKFLOW.read_text())
    monkeypatch.chdir(tmp_path)
    for name, value in workflow["env"].items():
        monkeypatch.setenv(name, value)
    onnx.save(layers(1), workflow["env"]["MODEL"])
    np.savez(workflow["env"]["INPUTS"], x=floats(2, 3, 8))

    def exit_codes(job):
        lines = [step["run"] for step in workflow["jobs"][job]["steps"] if step.get("run", "").startswith("arrayort")]
        return [main(shlex.split(os.path.expandvars(line))[1:]) for line in lines]

    assert exit_codes("reference") == [0]
    has_gpu = "CUDAExecutionProvider" in arrayort.get_available_providers()
    for entry in workflow["jobs"]["compare"]["strategy"]["matrix"]["include"]:
        monkeypatch.setenv("ARRAYORT_PROVIDERS", entry["provider"])
        assert exit_codes("compare") == [0, 0 if entry["provider"] == "cpu" or has_gpu else 4]
