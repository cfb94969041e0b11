"""How the tools of the real onnxruntime package are imported while arrayort has its name."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from arrayort.alias.real_package import RealPackage
from arrayort.capi.build_and_package_info import package_name as NAME

_TOOL_PACKAGES = {f"{NAME}.{name}" for name in ("datasets", "quantization", "tools", "transformers")}
# These write what only ONNX Runtime can: .ort files, adapters and its own tuning caches. All others run on arrayort.
_ON_THE_REAL_RUNTIME = {
    f"{NAME}.capi.convert_npz_to_onnx_adapter",
    f"{NAME}.tools.convert_onnx_models_to_ort",
    f"{NAME}.tools.fpa_intb_tune",
}
_HOW_TO_INSTALL = f"needs the real {NAME} package. It can be installed together with arrayort: pip install {NAME}"


class ToolFinder:
    """For `sys.meta_path`."""

    def __init__(self, real: RealPackage) -> None:
        self._real = real

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _TOOL_PACKAGES and not self._real.folders:
            # With the tool's own name, `from onnxruntime import tools` would drop this message.
            raise ModuleNotFoundError(f"{name} {_HOW_TO_INSTALL}", name=NAME)
        if name not in _ON_THE_REAL_RUNTIME or self._real.is_importing:
            return None
        if (spec := PathFinder.find_spec(name, path)) is not None and spec.origin is not None:
            spec.loader = _RealLoader(name, spec.origin, self._real)
        return spec


class _RealLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, real: RealPackage) -> None:
        super().__init__(name, path)
        self._real = real

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = self._real.module(self.name)


def complete(module: ModuleType, name: str, real: RealPackage) -> None:
    """Gives one of arrayort's modules, which stands for `name`, the submodules or the names that only that has."""
    folders = [os.path.join(folder, *name.split(".")[1:]) for folder in real.folders]
    if packages := list(filter(os.path.isdir, folders)):
        vars(module)["__path__"] = [*vars(module).get("__path__", ()), *packages]
    elif name.startswith(f"{NAME}.capi."):
        vars(module)["__getattr__"] = partial(_real_attribute, real, name)


def _real_attribute(real: RealPackage, module_name: str, name: str) -> Any:
    """Such as the compiled quantisers. The real package is loaded when the first is asked for."""
    if name.startswith("_"):  # Python and inspecting tools probe every module for such names.
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    if not real.folders:
        raise AttributeError(f"arrayort has no {module_name}.{name}; that {_HOW_TO_INSTALL}")
    return getattr(real.module(module_name), name)
