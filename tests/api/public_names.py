"""Describes what is public, one name to a line. As a program, it prints the lines of the arrayort that it imports."""

import argparse
import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

import arrayort
from arrayort.tools import cli

_MODULES = ("", ".backend", ".eps", ".errors", ".testing", ".capi.onnxruntime_pybind11_state", ".capi._pybind_state")
_MORE_MODULES = (".capi.build_and_package_info", ".capi.onnxruntime_inference_collection")
_PROTOCOLS = re.compile("__(enter|exit|call|iter|len|getitem|bool|array|dlpack|dlpack_device|getstate|setstate)__")


def signature(function):
    """Without annotations. A default that has no literal is `...`."""

    def plain(parameter):
        default = parameter.default
        is_literal = default is parameter.empty or default == () or type(default) in (bool, int, float, str, type(None))
        return parameter.replace(annotation=parameter.empty, default=default if is_literal else ...)

    return str(inspect.Signature(map(plain, inspect.signature(function).parameters.values()))).replace(
        "Ellipsis", "..."
    )


def found(path):
    """The object at `module:name.member`. A field, which only instances have, gives None."""
    module, _, names = path.partition(":")
    *owners, last = names.split(".")
    owner = import_module(module)
    for name in owners:
        owner = getattr(owner, name)
    return None if owners and last in _fields(owner) else getattr(owner, last)


def _fields(kind):
    return {name for base in kind.__mro__ for name in vars(base).get("__annotations__", ())}


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("arrayort")


def _lines(path, with_members):
    thing = found(path)
    if isinstance(thing, Enum):
        yield f"{path} = {thing.value!r}"
    elif inspect.isclass(thing) and issubclass(thing, Enum | BaseException):
        yield path
    else:
        has_signature = _is_ours(thing) and (inspect.isroutine(thing) or inspect.isclass(thing))
        yield path + (signature(thing) if has_signature else "")
    if with_members and inspect.isclass(thing) and _is_ours(thing):
        own = {name for base in filter(_is_ours, thing.__mro__) for name in vars(base)} | _fields(thing)
        for name in sorted(own | set(getattr(thing, "__members__", ()))):
            if not name.startswith("_") or _PROTOCOLS.fullmatch(name):
                yield from _lines(f"{path}.{name}", False)


def _is_offered(module, name):
    """Not merely imported for the module's own use. Only `capi` is there to pass on the names of others."""
    thing = getattr(module, name)
    home = getattr(getattr(thing, "__self__", thing), "__module__", module.__name__)
    return not (name.startswith("_") or inspect.ismodule(thing)) and (
        home == module.__name__ or ".capi." in module.__name__
    )


def _paths():
    manual = Path(arrayort.__file__).parents[1] / "docs"
    words = set(re.findall(r"\w+", "".join(page.read_text("utf-8") for page in manual.glob("*.md"))))
    for module in map(import_module, (f"arrayort{name}" for name in (*_MODULES, *_MORE_MODULES))):
        named = (name for name in dir(module) if name in words and _is_offered(module, name))
        yield from (f"{module.__name__}:{name}" for name in sorted(getattr(module, "__all__", named)))
    for module, names in re.findall(r"^\| `(\w+)` \| (.*?) \|", (manual / "checks.md").read_text("utf-8"), re.M):
        yield from (f"arrayort.ops.checks.{module}:{name}" for name in re.findall(r"`(\w+)`", names))


def flags():
    """Each command's flags and positional arguments."""
    top = cli._parser()
    (commands,) = (action for action in top._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in {"arrayort": top, **{f"arrayort {n}": p for n, p in commands.choices.items()}}.items():
        for action in parser._actions:
            yield from (f"$ {name} {flag}" for flag in action.option_strings or [action.metavar or action.dest])


if __name__ == "__main__":
    described = set()  # A class that two modules offer has its members listed once.
    for path in _paths():
        print(*_lines(path, id(found(path)) not in described), sep="\n")
        described.add(id(found(path)))
    print(*flags(), sep="\n")
