"""The manual names just those operators of ONNX Runtime's CPU provider that arrayort lacks."""

import re
from pathlib import Path

import pytest

from arrayort import errors
from bench.operators.case import MICROSOFT, ML
from bench.operators.coverage import lacking
from tests.ops.contrib.harness import check_refused
from tests.support import floats, onnxruntime

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
SECTION = PAGE.read_text().partition("\n## Missing operators\n")[2].partition("\n## ")[0]
NAMED = re.findall(r"^\| (\w+) \| \S.*\. \|$", SECTION, re.MULTILINE)  # Each with a sentence for its reason.


def test_each_missing_operator_is_named_and_no_other():
    assert {(MICROSOFT, op_type) for op_type in NAMED} == lacking()


def test_the_registry_has_no_domain_that_the_comparison_overlooks():
    """The loader turns nodes of the nchwc domain back into ordinary ones, so they need no definitions."""
    kernels = onnxruntime.capi._pybind_state.get_all_opkernel_def()
    domains = {kernel.domain for kernel in kernels if kernel.provider == "CPUExecutionProvider"}
    assert domains <= {"", ML, MICROSOFT, "com.microsoft.nchwc"}


@pytest.mark.parametrize("op_type", NAMED)
def test_a_missing_operator_is_refused_by_name(op_type):
    check_refused(errors.NotImplemented, op_type, op_type, floats(2))
