"""Writes the lists of docs/arrays.md from the protocol's classes and the functions that a module may replace."""

import inspect
from importlib import import_module
from pathlib import Path

from arrayort.array import protocol
from arrayort.array.overriding import REPLACEABLE

PAGE = Path(__file__).parents[1] / "docs" / "arrays.md"
MARK = "<!-- scripts/list_protocol.py writes the rest of this page. -->\n"


def call(name, function):
    """Without annotations, and without `self`."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(parameters)}`"


def members(kind):
    plain, described = [], []
    for name, annotation in kind.__annotations__.items():
        is_submodule = annotation in (protocol.Fourier, protocol.LinearAlgebra)
        plain += [f"`{name}.{part}`" for part in annotation.__annotations__] if is_submodule else [f"`{name}`"]
    methods = {name: member for name, member in vars(kind).items() if not name.startswith("_")}
    calls = [call(name, method) for name, method in methods.items() if not method.__doc__]
    described += [row(name, method) for name, method in methods.items() if method.__doc__]
    return "".join([f"| {', '.join(names)} | As in NumPy |\n" for names in (plain, calls)] + described)


def row(name, function):
    return f"| {call(name, function)} | {' '.join(function.__doc__.split())} |\n"


def page():
    functions = {name: getattr(import_module(f"arrayort.ops.{module}"), name) for name, module in REPLACEABLE.items()}
    header = "| Member | Behaviour |\n|---|---|\n"
    return "".join(
        [
            PAGE.read_text().partition(MARK)[0],
            MARK,
            f"\n## Members of `xp`\n\n{header}{members(protocol.ArrayModule)}",
            f"\n## Members of an array\n\n{header}{members(protocol.ArrayMembers)}",
            "\n## Functions that a module may replace\n\n| Function | Result |\n|---|---|\n",
            *(row(name, function) for name, function in functions.items()),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
