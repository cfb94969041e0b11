import subprocess
import sys
import unittest
import warnings

import numpy as np
import pytest
from onnx.backend.test import BackendTest

from arrayort import backend, errors
from tests.declared import model
from tests.support import assert_same, floats, node

X = floats(3, 2)


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}])
@pytest.mark.quick
def test_results_by_position_and_by_name(inputs):
    results = backend.prepare(model()).run(inputs)
    assert_same([results[0], results["y"], *backend.run_model(model(), inputs)], [np.maximum(X, 0)] * 3)


@pytest.mark.quick
def test_run_node():
    assert_same(backend.run_node(node("Clip", ["x", "", "top"], ["y"]), [X, np.float32(0)]), [np.minimum(X, 0)])
    assert_same(backend.run_node(node("Unsqueeze", ["x"], ["y"], axes=[0]), [X], opset_version=11), [X[None]])
    assert_same(backend.run_node(node("SequenceLength", ["s"], ["y"]), [[X, X]]), [np.array(2)])


def test_devices_and_compatibility():
    assert backend.supports_device("CPU") and backend.is_compatible(model())
    assert not backend.is_compatible(model(), "CUDA:1")
    assert not backend.is_compatible(model([node("Unheard", ["x"], ["y"])]))
    with pytest.raises(errors.InvalidArgument, match="CUDA"):
        backend.prepare(model(), "CUDA")


def test_the_onnx_runner_accepts_the_module():
    with warnings.catch_warnings(action="ignore"):  # Its cases overflow and divide by zero on purpose.
        runner = BackendTest(backend, __name__).include("^test_(loop11|sequence_model1|add)_cpu$")
    result = runner.test_suite.run(unittest.TestResult())
    assert result.wasSuccessful()
    assert result.testsRun - len(result.skipped) == 3


def test_it_is_imported_only_on_request():
    subprocess.run(
        [sys.executable, "-c", "import arrayort, sys; assert 'arrayort.backend' not in sys.modules"], check=True
    )
