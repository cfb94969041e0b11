"""From a provider library's path to its module."""

import importlib
import importlib.util
import os
import sys
from itertools import count
from pathlib import Path
from types import ModuleType

from arrayort.errors import Fail

_COMPILED = (".so", ".dll", ".dylib")  # As ONNX Runtime's provider libraries are.
_numbers = count()
_packages: set[str] = set()  # The names under which package folders were executed.


def imported(path: str | os.PathLike[str]) -> ModuleType:
    source = Path(path) / "__init__.py" if Path(path).is_dir() else Path(path)
    if source.suffix in _COMPILED or (source.is_file() and source.suffix != ".py"):
        raise Fail("a library is a .py file, a package folder or a module name; compiled ones cannot be loaded")
    try:
        if source.is_file():
            return _executed(source.resolve())
        if isinstance(path, str) and not path.endswith(".py") and all(map(str.isidentifier, path.split("."))):
            return importlib.import_module(path)
    except SystemExit as error:
        raise Fail(f"it called sys.exit({error.code!r})") from error
    raise Fail(f"there is no file {source}")


def _executed(source: Path) -> ModuleType:
    """Afresh, so that an edited file is read again."""
    name = _module_name(source)
    spec = importlib.util.spec_from_file_location(name, source)
    assert spec is not None  # As for any .py file.
    _forget(name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the loader, whose cached bytecode hides an edit that is made within a second.
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    except BaseException:
        _forget(name)
        raise
    return module


def _module_name(source: Path) -> str:
    """A package's parts may import each other by its name, so it gets that unless it would hide another module."""
    name = source.parent.name
    is_package = source.name == "__init__.py" and name.isidentifier()
    if is_package and (name in _packages or not (name in sys.modules or importlib.util.find_spec(name))):
        _packages.add(name)
        return name
    return f"_arrayort_provider_{next(_numbers)}"


def _forget(name: str) -> None:
    for part in [part for part in list(sys.modules) if part.partition(".")[0] == name]:
        del sys.modules[part]
