"""The kit tells passed, declined, wrong and crashed cases apart."""

import json
from xml.etree import ElementTree

import pytest

from arrayort import errors
from arrayort.testing import check_conformance
from arrayort.tools import Exit
from arrayort.tools.cli import main

pytestmark = pytest.mark.usefixtures("private_registries")

LIBRARY = """
import numpy as np
from arrayort import eps

KERNELS = {"Abs": np.abs, "Neg": np.abs, "Exp": np.exp, "Floor": lambda x: 1 / 0}

class Provider(eps.ExecutionProvider):
    def capability(self, offer):
        for node in offer.nodes:
            if function := KERNELS.get(node.op_type):
                yield eps.Claim([node], node.inputs, node.outputs, lambda f=function: lambda x: [f(x)])
            else:
                offer.decline(node, "not <mine>")

class Factory(eps.EpFactory):
    name = "FlawedExecutionProvider"
    get_supported_devices = lambda self, hardware: hardware[:1]
    create_provider = lambda self, devices, options: Provider()

def create_ep_factories(name):
    return [Factory()]
"""
OUTCOMES = {
    "test_abs": "passed",
    "test_ceil": "declined",
    "test_floor": "crashed",
    "test_identity": "skipped",
    "test_neg": "wrong",
    "test_softplus_expanded_ver18": "declined",  # It takes the Exp alone, so the right result is the CPU's too.
}


@pytest.fixture
def kit(tmp_path, capsys):
    (library := tmp_path / "flawed.py").write_text(LIBRARY)

    def run(names, *more):
        code = main(["conformance", "--plugin", str(library), "--match", f"^({'|'.join(names)})$", *more])
        return code, capsys.readouterr().out

    return run


def test_json_and_junit(kit, tmp_path):
    code, printed = kit(OUTCOMES, "--providers", "flawed", "--json", "--junit", str(tmp_path / "report.xml"))
    report, (suite,) = json.loads(printed), ElementTree.parse(tmp_path / "report.xml").getroot()
    assert code == Exit.MISMATCH and not report["conforms"]
    assert {case["name"]: case["outcome"] for case in report["cases"]} == OUTCOMES
    assert report["operators"]["Neg"] == {"passed": 0, "declined": 0, "wrong": 1, "crashed": 0, "skipped": 0}
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "1", "3"]


def test_text(kit):
    printed = kit(OUTCOMES)[1]
    for part in (
        "Softplus (expanded)",
        "declined 2: not <mine>",
        "wrong test_neg: output 0 differs in",
        "ZeroDivision",
    ):
        assert part in printed
    assert printed.endswith("1 passed, 2 declined, 1 wrong, 1 crashed, 1 skipped\n")


def test_exit_codes(kit):
    assert kit(["test_abs", "test_ceil"])[0] == Exit.SUCCESS
    assert kit(["test_floor"])[0] == kit(["no such case"])[0] == kit(["("])[0] == Exit.FAILED
    assert kit(["test_abs"], "--providers", "absent")[0] == Exit.NO_PROVIDER
    assert kit(["test_abs"], "--providers", "cpu,flawed")[0] == Exit.MISUSED


def test_a_missing_provider_raises():
    with pytest.raises(errors.Fail, match="absent is unavailable"):
        check_conformance("absent")


def test_the_cpu_can_be_checked_and_a_disputed_case_says_why():
    report = check_conformance("numpy", match="^test_(abs|shape|bernoulli_seed)$")
    assert report and [case.outcome for case in report.cases] == ["passed", "skipped", "passed"]
    assert "particular generator" in report.cases[1].reason
