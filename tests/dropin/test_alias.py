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
def test_importing_onnxruntime_gives_arrayort(before, warns):
    done = subprocess.run([sys.executable, "-c", before + CHECKS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("already imported" in done.stderr) == warns
