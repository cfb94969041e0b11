"""Programs written against the first release keep working: each of its public names is there, and takes what it took.

public-names-1.txt is what public_names.py printed at commit dc4fbf6. Never write it anew.
"""

import ast
import inspect
from inspect import Parameter
from pathlib import Path

import pytest

from tests.api.public_names import flags, found, signature

pytestmark = pytest.mark.quick
STORED = Path(__file__).with_name("public-names-1.txt").read_text("utf-8").splitlines()
_VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def parameters(text):
    return list(inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters.values())


def still_takes(old, new):
    """Whether each call that fits the signature `old` means the same under `new`."""
    old, new = parameters(old), parameters(new)
    by_name, kept = {parameter.name: parameter for parameter in new}, set()
    for position, before in enumerate(old):
        if before.kind in _VARIADIC:
            if all(parameter.kind != before.kind for parameter in new):
                return False
            continue
        if before.kind == Parameter.KEYWORD_ONLY:
            now = by_name.get(before.name)
        else:
            now = new[position] if position < len(new) else None
        if now is None or now.kind not in (before.kind, Parameter.POSITIONAL_OR_KEYWORD):
            return False
        if before.kind != Parameter.POSITIONAL_ONLY and now.name != before.name:
            return False
        if before.default is not Parameter.empty and now.default != before.default:
            return False
        kept.add(now.name)
    return all(now.name in kept or now.default is not Parameter.empty or now.kind in _VARIADIC for now in new)


def complaint(line):
    named, _, value = line.partition(" = ") if "(" not in line else (line, "", "")
    path, bracket, rest = named.partition("(")
    try:
        thing = found(path)
    except (ImportError, AttributeError):
        return "it is gone"
    if value and thing.value != ast.literal_eval(value):
        return f"it is now {thing.value!r}"
    if bracket and not still_takes(bracket + rest, signature(thing)):
        return f"it now takes {signature(thing)}"
    return None


def test_every_name_is_there_and_takes_what_it_took():
    names = [line for line in STORED if not line.startswith("$")]
    assert len(names) > 500
    assert {line: cause for line in names if (cause := complaint(line))} == {}


def test_every_command_has_its_flags():
    stored = {line for line in STORED if line.startswith("$")}
    assert len(stored) > 50
    assert stored - set(flags()) == set()


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("(x, /, b, c=1, e=0, *, d=2, f=0)", True),
        ("(a, b, c=1, d=2)", True),
        ("(a, /, renamed, c=1, *, d=2)", False),
        ("(a, /, b, e=0, c=1, *, d=2)", False),
        ("(a, /, b, c=5, *, d=2)", False),
        ("(a, /, b, *, c=1, d=2)", False),
        ("(a, /, b, c=1, *, d=2, required)", False),
        ("(a, /, b, c=1)", False),
    ],
)
def test_which_changes_of_a_signature_break_a_program(new, fits):
    assert still_takes("(a, /, b, c=1, *, d=2)", new) == fits


@pytest.mark.parametrize(
    "path",
    [
        "api.assignment:OrtEpAssignedNode",
        "api.assignment:OrtEpAssignedSubgraph",
        "api.node_arg:NodeArg",
        "api.options:GraphOptimizationLevel",
        "api.options:RunOptions",
        "api.options:SessionOptions",
        "api.ort_value:OrtValue",
        "api.providers:Request",
        "api.selection:OrtExecutionProviderDevicePolicy",
        "api.session:InferenceSession",
        "graph.interface:DimensionOverrides",
        "graph.load:ModelMetadata",
    ],
)
def test_a_class_is_where_the_first_releases_pickles_look_for_it(path):
    assert isinstance(found(f"arrayort.{path}"), type)
