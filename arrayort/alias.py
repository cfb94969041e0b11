"""Standing in for the onnxruntime package."""

import sys
import warnings
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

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
    for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
        del sys.modules[name]
    submodules = {name: import_module(f"arrayort.{name}") for name in _SUBMODULES}
    sys.modules.update({f"{NAME}.{name}": module for name, module in submodules.items()})
    sys.modules[NAME] = _stand_in(arrayort)
    sys.meta_path.insert(0, _Metadata())


def _stand_in(arrayort: ModuleType) -> ModuleType:
    """A module of its own, so that arrayort keeps its version and its private submodules."""
    spec, real = ModuleSpec(NAME, None, origin=arrayort.__file__, is_package=True), PathFinder.find_spec(NAME)
    if real is not None:  # Its tools in plain Python, such as `quantization`, then run on arrayort.
        spec.submodule_search_locations = list(real.submodule_search_locations or ())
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
