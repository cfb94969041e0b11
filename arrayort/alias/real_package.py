"""The real onnxruntime package, kept out of `sys.modules` while arrayort has its name."""

import os
import sys
import threading
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType

from arrayort.capi.build_and_package_info import package_name as NAME


def take_modules() -> dict[str, ModuleType]:
    """Removes onnxruntime and its submodules from `sys.modules`."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == NAME}


class RealPackage:
    def __init__(self, imported: dict[str, ModuleType]) -> None:
        """`imported` are the modules of it that the program has imported. Its compiled one loads only once."""
        spec = PathFinder.find_spec(NAME)
        self.folders = list(spec.submodule_search_locations or ()) if spec is not None and spec.origin else []
        self.is_importing = False
        self._modules, self._lock = imported, threading.RLock()

    def module(self, name: str) -> ModuleType:
        """Its modules import each other by their full names, so they get those names back for that long."""
        with self._lock:
            if name not in self._modules:
                os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
                stand_ins, self.is_importing = take_modules(), True
                sys.modules.update(self._modules)
                try:
                    import_module(name)
                finally:
                    self._modules, self.is_importing = take_modules(), False
                    sys.modules.update(stand_ins)
            return self._modules[name]
