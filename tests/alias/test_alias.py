import os
import subprocess
import sys

import pytest

# Takes the real package off the path, and its metadata with it.
WITHOUT_THE_REAL_ONE = """
import importlib.machinery, importlib.metadata
finder = importlib.machinery.PathFinder
find_spec, find_distributions = finder.find_spec, finder.find_distributions
finder.find_spec = lambda name, *rest: None if name == "onnxruntime" else find_spec(name, *rest)
finder.find_distributions = lambda context: [] if context.name == "onnxruntime" else find_distributions(context)
"""
CHECKS = """
import importlib.metadata, importlib.util, sys
import arrayort
own_version = arrayort.__version__
arrayort.install_as_onnxruntime()
import onnxruntime, onnxruntime.backend, onnxruntime.capi._pybind_state as compiled
from onnxruntime import *
from onnxruntime.capi import build_and_package_info
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as Collected
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NodeArg

assert InferenceSession is Collected is compiled.InferenceSession is arrayort.InferenceSession
assert InvalidArgument is arrayort.errors.InvalidArgument and NodeArg is arrayort.NodeArg
assert onnxruntime.backend is arrayort.backend and onnxruntime.capi is arrayort.capi
versions = onnxruntime.__version__, build_and_package_info.__version__, importlib.metadata.version("onnxruntime")
assert versions == ("1.32.0",) * 3 and arrayort.__version__ == own_version
assert importlib.util.find_spec("onnxruntime").name == "onnxruntime"
assert importlib.util.find_spec("onnxruntime.absent") is None
assert importlib.metadata.version("numpy") == sys.modules["numpy"].__version__
arrayort.install_as_onnxruntime()
assert sys.modules["onnxruntime"] is onnxruntime
"""


@pytest.mark.parametrize(
    ("before", "warns"),
    [("", False), (WITHOUT_THE_REAL_ONE, False), ("import onnxruntime", True)],
    ids=["installed", "not installed", "imported"],
)
@pytest.mark.quick
def test_importing_onnxruntime_gives_arrayort(before, warns):
    done = subprocess.run([sys.executable, "-c", before + CHECKS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("already imported" in done.stderr) == warns


def run_aliased(program, before="", folder=None):
    program = f"{before}\nimport arrayort\narrayort.install_as_onnxruntime()\n{program}"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr


TOOLS = """
import importlib, pathlib, sys
import numpy as np, onnx, onnxruntime
from tests.support import build, floats, node

for name in ("backend.backend", "backend.backend_rep", "capi.onnxruntime_validation", "datasets"):
    importlib.import_module(f"onnxruntime.{name}")
x, w = floats(2, 64), floats(64, 8)
onnx.save(build([node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w}), "m.onnx")

from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.capi._pybind_state import get_all_operator_schema, quantize_matmul_4bits
assert "MatMulNBits" in {schema.name for schema in get_all_operator_schema()}
packed, scales, zeros = np.zeros((8, 2, 16), np.uint8), np.zeros((8, 2), np.float32), np.zeros((8, 1), np.uint8)
quantize_matmul_4bits(packed, w, scales, zeros, 32, 8, 64, True)
np.testing.assert_allclose(abs(scales), abs(w.T).reshape(8, 2, 32).max(-1) / 8, rtol=1e-6)

from onnxruntime.tools.convert_onnx_models_to_ort import OptimizationStyle, convert_onnx_models_to_ort
convert_onnx_models_to_ort(pathlib.Path("m.onnx"), optimization_styles=[OptimizationStyle.Fixed])
assert sys.modules["onnxruntime"] is onnxruntime and onnxruntime.InferenceSession is arrayort.InferenceSession
session = onnxruntime.InferenceSession("m.ort", providers=[("CPUExecutionProvider", {"native": "0"})])
np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ w, atol=1e-5)

from onnxruntime.capi.convert_npz_to_onnx_adapter import export_lora_parameters
np.savez("lora.npz", w=w)
export_lora_parameters("lora.npz", 1, 1, "lora.onnx_adapter")
assert w.tobytes() in pathlib.Path("lora.onnx_adapter").read_bytes()
"""


@pytest.mark.parametrize("before", ["", "import onnxruntime"], ids=["installed", "imported"])
def test_the_real_packages_tools_work(before, tmp_path):
    run_aliased(TOOLS, before, tmp_path)


MISSING_TOOLS = """
import pytest
for statement in ("import onnxruntime.quantization.quantize", "from onnxruntime import transformers"):
    with pytest.raises(ModuleNotFoundError, match="needs the real onnxruntime package.*together with arrayort"):
        exec(statement)
import onnxruntime
with pytest.raises(AttributeError, match="needs the real onnxruntime package"):
    onnxruntime.capi._pybind_state.quantize_matmul_4bits
"""


def test_a_tool_says_that_it_needs_the_real_package():
    run_aliased(MISSING_TOOLS, WITHOUT_THE_REAL_ONE)
