"""`arrayort exec` puts this folder first on the path, so that the program's child processes get arrayort too."""

import os
import sys

import arrayort

_path = sys.path.copy()
sys.path[:] = [
    folder for folder in _path if folder != os.path.dirname(__file__)
]  # The real package's tools are sought.
del sys.modules[__name__]
arrayort.install_as_onnxruntime()
sys.path[:] = _path
