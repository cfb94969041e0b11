"""Standing in for the onnxruntime package."""

import sys
import warnings
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from arrayort.alias.real_package import RealPackage, take_modules
from arrayort.alias.tools import ToolFinder, complete
from arrayort.capi.build_and_package_info import __version__ as API_VERSION
from arrayort.capi.build_and_package_info import package_name as NAME

_SUBMODULES = (
    "backend",
    "capi",
    "capi._pybind_state",
    "capi.build_and_package_info",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
)


def install_as_onnxruntime() -> None:
    """From now on `import onnxruntime` gives arrayort's names, and the version of the API that they follow."""
    arrayort, present = import_module("arrayort"), sys.modules.get(NAME)
    if getattr(present, "__arrayort__", None) is arrayort:
        return
    if present is not None:
        warnings.warn(f"{NAME} is already imported, and the modules that hold it go on using it", stacklevel=2)
    real = RealPackage(take_modules())
    submodules = {f"{NAME}.{name}": import_module(f"arrayort.{name}") for name in _SUBMODULES}
    for name, module in submodules.items():
        complete(module, name, real)
    sys.modules.update({NAME: _stand_in(arrayort, real), **submodules})
    sys.meta_path[:0] = [_Metadata(), ToolFinder(real)]


def _stand_in(arrayort: ModuleType, real: RealPackage) -> ModuleType:
    """A module of its own, so that arrayort keeps its version and its private submodules."""
    spec = ModuleSpec(NAME, None, origin=arrayort.__file__, is_package=True)
    spec.submodule_search_locations = list(real.folders)  # Its tools, such as `quantization`, then run on arrayort.
    module = module_from_spec(spec)
    vars(module).update(
        {name: getattr(arrayort, name) for name in (*arrayort.__all__, "__all__", "__doc__", "__file__", "backend")},
        __arrayort__=arrayort,
        __version__=API_VERSION,
        version=API_VERSION,
        get_version_string=lambda: API_VERSION,
        SessionIOBinding=arrayort.IOBinding,
        package_name=NAME,
        cuda_version="",
    )
    return module


class _Metadata:
    """Answers `importlib.metadata.version("onnxruntime")`, by which packages tell that it is installed."""

    def find_spec(self, *request: object, **keywords: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> list[Any]:
        from importlib.metadata import Distribution, distribution  # Slow to import.

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                is_metadata = filename == "METADATA"
                return f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {API_VERSION}\n" if is_metadata else None

            def locate_file(self, path: Any) -> Any:
                return distribution("arrayort").locate_file(path)

        return [StandIn()] if (getattr(context, "name", None) or "").lower() == NAME else []
