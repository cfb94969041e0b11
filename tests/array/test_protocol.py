"""Every definition keeps to the array protocol, and the adapter for the Array API gives NumPy's results."""

import ast
import inspect
from pathlib import Path

import array_api_strict
import numpy as np
import pytest

import arrayort
from arrayort import eps, errors
from arrayort.array.protocol import MODULE_MEMBERS, ArrayMembers, ArrayModule
from arrayort.array.standard_array import StandardArray
from arrayort.ops import registry
from arrayort.testing import check_conformance
from scripts.list_protocol import PAGE, page
from tests.array.strict import StrictModule
from tests.eps.cuda.contrib_cases import CONTRIB_CASES
from tests.eps.lab import CPU, by_name, open_session
from tests.eps.test_engines import Hosted
from tests.ops.generated import mathematics, movement, windows  # noqa: F401  They fill GENERATORS.
from tests.ops.generated.draws import GENERATORS, VERSIONS, Draw, dtype_of, label, tensor_types
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

XP = StrictModule(array_api_strict)
ARRAY_MEMBERS = {name for name in (*ArrayMembers.__annotations__, *vars(ArrayMembers)) if not name.startswith("_")}


@pytest.fixture(autouse=True)
def strict_provider(private_registries):
    arrayort.register_execution_provider_library("strict", "tests.array.strict")


def on_strict(model, missing=""):
    options = arrayort.SessionOptions()
    options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = [("Strict", {"missing": missing}), (CPU, {"native": "0"})]
    return arrayort.InferenceSession(model, options, providers, enable_fallback=False)


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run scripts/list_protocol.py"


def test_the_strict_module_has_the_protocol_and_no_more():
    def parameters(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    assert {name for name in dir(StandardArray) if not name.startswith("_")} == {*ARRAY_MEMBERS, "like", "native", "xp"}
    assert {name for name in dir(XP) if hasattr(np, name) and not name.startswith("_")} <= set(MODULE_MEMBERS)
    for stated, strict in ((ArrayMembers, StandardArray), (ArrayModule, StrictModule)):
        for name, member in vars(stated).items():
            if not name.startswith("_"):
                assert parameters(getattr(strict, name)) == parameters(member), name


def test_no_definition_names_a_member_beyond_the_protocol():
    """Reads the source, so it also covers branches that no case takes. Files with host-only operators use NumPy."""
    beyond = {name for name in dir(np.ndarray) if not name.startswith("_")} - ARRAY_MEMBERS
    beyond -= {"itemsize", "strides", "data"}  # Members of dtypes and of windows too.
    definitions = [d for operator in registry.registered() for d in registry.versions_of(*operator).values()]
    on_host = {inspect.getsourcefile(inspect.unwrap(d.function)) for d in definitions if d.host_only}
    files = [file for file in Path(registry.__file__).parent.rglob("*.py") if str(file) not in on_host]
    found = []
    for file in files:
        functions = [f for f in ast.walk(ast.parse(file.read_text())) if isinstance(f, ast.FunctionDef)]
        for function in (f for f in functions if "xp" in [argument.arg for argument in f.args.args]):
            for use in (each for each in ast.walk(function) if isinstance(each, ast.Attribute)):
                owner = ast.unparse(use.value)
                if use.attr not in MODULE_MEMBERS if owner == "xp" else owner != "np" and use.attr in beyond:
                    found.append(f"{file.name}:{use.lineno}: {use.attr}")
    assert len(files) > 50
    assert found == []


def test_the_backend_cases_on_a_device_without_float64():
    report = check_conformance("Strict:missing=float64", match="^test_(?!.*_expanded)")
    assert report, report
    assert report.counts["passed"] > 1100


@pytest.mark.parametrize("schema", [schema for schema in VERSIONS if schema.name in GENERATORS], ids=label)
def test_each_version_of_an_operator(schema):
    for seed, (preferred, missing) in enumerate([("tensor(float)", ""), ("tensor(int32)", "float64")]):
        d = Draw(schema, seed)
        d.dtypes = {
            name: dtype_of(next(t for t in (preferred, "tensor(float)", "tensor(int64)", *types) if t in types))
            for name, types in tensor_types(schema).items()
        }
        model, feeds = d.model(GENERATORS[schema.name](d), constants=False)
        expected = session(model, native=False, optimize=False).run(None, feeds)
        assert_same(on_strict(model, missing).run(None, feeds), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CONTRIB_CASES)
def test_an_operator_of_onnx_runtime(name):
    model, feeds = CONTRIB_CASES[name]
    opened = on_strict(model, "float64")
    assert {entry["provider"] for entry in by_name(opened).values()} == {"Strict"}
    assert_same(opened.run(None, feeds), session(model, native=False).run(None, feeds), rtol=1e-4, atol=1e-4)


ROWS, MASK = np.array([[1], [-2]]), np.array([True, False, True])
INDICES = [
    *(1, -1, (), ..., None, np.s_[::-1], np.s_[:, 9:], np.s_[..., 3:0:-2], np.s_[None, 1, ..., None, -9:2], (0, 1, 2)),
    *(ROWS, np.s_[:, MASK], np.s_[ROWS, :, ROWS.T], np.s_[:, ROWS, ROWS.T], np.s_[0, :, ROWS], np.s_[::-1, 1, ROWS]),
    *(np.s_[ROWS, None, ROWS.T], np.s_[:, ROWS[:0]], np.s_[:, np.array(1), ...], floats(2, 3, 4) > 0),
]


@pytest.mark.parametrize("index", INDICES, ids=lambda index: " ".join(str(index).split())[:60])
def test_indexing_is_numpys(index):
    expected, items = floats(2, 3, 4), index if isinstance(index, tuple) else (index,)
    x, own = XP.asarray(expected), tuple(XP.asarray(i) if isinstance(i, np.ndarray) else i for i in items)
    assert_same([XP.to_host(x[own])], [np.asarray(expected[index])])
    values = floats(*expected[index].shape[1:], seed=1)
    x[own], expected[index] = XP.asarray(values), values
    assert_same([XP.to_host(x)], [expected])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "int64", "float32"])
def test_types_are_numpys(dtype):
    """uint16 and uint32 are held in wider types here."""
    xp, values = StrictModule(array_api_strict, missing_dtypes=["uint16", "uint32"]), np.array([0, 1, -1]).astype(dtype)
    for function in (lambda x: x + x, lambda x: x * 0.5, lambda x: x < -200, lambda x: 3 * x, lambda x: x.max(0)):
        assert_same([xp.to_host(function(xp.asarray(values)))], [np.asarray(function(values))])


def test_a_missing_type_is_left_to_the_cpu():
    feeds = {"x": floats(3), "n": np.int32([2, 3, 4])}
    nodes = [
        node("Pow", ["n", "x"], ["p"], "power"),
        node("Cast", ["x"], ["d"], "cast", to=11),
        node("Neg", ["x"], ["y"]),
    ]
    opened = on_strict(build(nodes, feeds, outputs="pdy"), "float64")
    assert [entry["provider"] for entry in by_name(opened).values()] == [CPU, CPU, "Strict"]
    assert "computes in float64" in str(opened.explain()) and "no arrays of float64" in str(opened.explain())


def test_a_bare_library_serves_in_host_memory():
    feeds = {"x": floats(1, 3, 5, 5)}
    model = build([node("Conv", ["x", "w"], ["c"]), node("Gelu", ["c"], ["y"])], feeds, {"w": floats(2, 3, 2, 2)})
    opened = open_session(model, Hosted(eps.ArrayProvider(array_api_strict)))
    assert {entry["provider"] for entry in by_name(opened).values()} == {"Engine"}
    assert_same(opened.run(None, feeds), session(model).run(None, feeds), atol=1e-5)


def test_a_module_replaces_a_function_by_its_name():
    class Module(eps.NumPyModule):
        overrides = {"softmax_along": lambda xp, x, axis: x if axis else NotImplemented}  # noqa: RUF012

    feeds = {"x": floats(2, 3)}
    model = build([node("Softmax", ["x"], ["a"]), node("Softmax", ["x"], ["b"], axis=0)], feeds, outputs="ab")
    results = open_session(model, Hosted(eps.ArrayProvider(Module()))).run(None, feeds)
    assert_same(results, [feeds["x"], session(model).run(None, feeds)[1]])
    Module.overrides = {"softmax": print}
    with pytest.raises(errors.EPFail, match=r"overrides \['softmax'\].*softmax_along"):
        eps.ArrayProvider(Module())
