import numpy as np
import onnx
import pytest

from arrayort import errors
from arrayort.tools.cli import main
from tests.ops.flow_models import check, parsed
from tests.optimize.terms import optimized
from tests.support import floats, peer, session

X, ITEMS = floats(5, 4), [floats(2), floats(3, 1), floats()]
PASSING = parsed(
    """(seq(float[]) s, optional(float[n, 4]) o, optional(seq(int64[])) q, map(string, float) m)
    => (seq(float[]) t, optional(float[n, 4]) p, optional(seq(int64[])) r, map(string, float) m)
    { t = Identity(s) p = Identity(o) r = Identity(q) }"""
)
FEEDS = {"s": ITEMS, "m": {"a": 0.5}}


def positional(call, result="seq(float[])"):
    return parsed(f"(seq(float[]) s, float[] x, int64 at) => ({result} y) {{ y = {call} }}")


POSITIONAL = {
    "at": positional("SequenceAt(s, at)", "float[]"),
    "insert": positional("SequenceInsert(s, x, at)"),
    "erase": positional("SequenceErase(s, at)"),
}


@pytest.mark.parametrize("name", POSITIONAL)
@pytest.mark.parametrize("at", range(-4, 5))
def test_positions(name, at):
    if -3 <= at < 3 + (name == "insert"):
        check(POSITIONAL[name], s=ITEMS, x=X, at=at)
    else:
        with pytest.raises(errors.InvalidArgument, match=f"position {at} .* 3 tensors"):
            check(POSITIONAL[name], [], s=ITEMS, x=X, at=at)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize(
    ("axis", "split"), [(0, None), (-1, None), (0, "int64 k = {2}"), (1, "int64[3] k = {1, 0, 3}")]
)
def test_split_to_sequence(axis, split, keepdims):
    model = parsed(f"""(float[5, 4] x) => (seq(float[]) s, float[] y) <int64 at = {{-1}}, {split or "int64 k = {0}"}> {{
        s = SplitToSequence<axis = {axis}, keepdims = {keepdims}>(x {", k" if split else ""})
        y = SequenceAt(s, at)
    }}""")
    cuts = {None: X.shape[axis], "int64 k = {2}": [2, 4]}.get(split, [1, 1])
    parts = [part if keepdims or split else part.squeeze(axis) for part in np.split(X, cuts, axis)]
    check(model, [parts, parts[-1]], x=X)
    inferred = optimized(model).outputs["y"].shape
    assert all(size in (None, actual) for size, actual in zip(inferred, parts[-1].shape, strict=True))


@pytest.mark.parametrize(("fed", "fixed"), [("", "int64 one = {1},"), (", int64 one", "")])
def test_unbind_as_pytorch_exports_it(fed, fixed):
    model = parsed(f"""(float[5, 4] x {fed}) => (float[] y) <{fixed} int64 at = {{2}}> {{
        s = SplitToSequence<keepdims = 0>(x, one)  y = SequenceAt(s, at)
    }}""")
    check(model, x=X, **({"one": 1} if fed else {}))
    assert optimized(model).outputs["y"].shape == (None if fed else (4,))


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (0, 1), (2, 1), (-1, 1), (-3, 1)])
def test_concat_from_sequence(axis, new_axis):
    model = positional(f"ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(s)", "float[]")
    check(model, s=[X, -X, X], x=X, at=0)
    with pytest.raises(errors.Fail, match="empty"):
        check(model, [], s=[], x=X, at=0)


def test_a_sequence_of_constants_is_not_changed_by_its_readers():
    model = parsed("""(float[] x) => (seq(float[]) a, seq(float[]) b, int64 n) <float[2] w = {1, 2}> {
        a = SequenceConstruct(w, w)  b = SequenceInsert(a, x)  n = SequenceLength(a)
    }""")
    check(model, x=X)


@pytest.mark.parametrize("items", [ITEMS, []])
def test_sequence_map(items):
    model = parsed("""(seq(float[]) s, float x, float z) => (seq(float[]) y) {
        y = SequenceMap(s, x) <body = g(float[] a, float b) => (float[] r) { p = Mul(a, b) r = Add(p, z) }>
    }""")
    x, z = floats(seed=1), floats(seed=2)
    check(model, [[np.asarray(item * x + z) for item in items]], s=items, x=x, z=z)


def test_optionals():
    model = parsed("""(optional(float[]) o) => (bool has, float[] y) {
        has = OptionalHasElement(o)  [get] y = OptionalGetElement(o)
    }""")
    check(model, o=X)
    with pytest.raises(errors.InvalidArgument, match=r"'get'.*empty"):
        check(model, [])


def test_ports_are_described_as_by_the_peer():
    ours, theirs = (
        [(port.name, port.type, port.shape) for port in (*model.get_inputs(), *model.get_outputs())]
        for model in (session(PASSING), peer(PASSING))
    )
    assert ours == theirs


@pytest.mark.parametrize("empty", [{}, {"o": None, "q": None}])
def test_an_empty_optional_is_none_or_omitted(empty):
    assert session(PASSING).run(["p", "r", "m"], FEEDS | empty) == [None, None, {"a": 0.5}]


def test_results_within_containers_belong_to_the_caller():
    first, second, mapping = session(PASSING).run(["t", "t", "m"], FEEDS | {"s": [X, X]})
    assert first is not second and mapping is not FEEDS["m"]
    arrays = [*first, *second]
    assert all(y.flags.writeable for y in arrays)
    assert sum(np.shares_memory(a, b) for a in arrays for b in (*arrays, X)) == len(arrays)


@pytest.mark.parametrize(
    ("feed", "text"),
    [
        ({"s": X}, r"seq\(tensor\(float\)\) needs a list"),
        ({"s": [X, X.astype(float)]}, r"'s\[1\]'.*float64"),
        ({"m": [1.0]}, "needs a dict"),
        ({"o": X.T}, r"\[4, 5\]"),
    ],
)
def test_bad_feeds(feed, text):
    with pytest.raises(errors.InvalidArgument, match=text):
        session(PASSING).run(None, FEEDS | feed)


def test_the_command_line_reads_back_what_it_writes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(PASSING, "m.onnx")
    assert main(["run", "m.onnx"]) == 0
    np.savez("in.npz", **{"s/0": X, "s/1": -X, "m/keys": ["a", "b"], "m/values": [0.5, 2]})
    assert main(["run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz"]) == 0
    assert "t: sequence of 2" in (printed := capsys.readouterr().out) and "{'a': 0.5, 'b': 2}" in printed
    with np.load("out.npz") as written:
        assert list(written) == ["t/0", "t/1", "m/keys", "m/values"]
        assert np.array_equal(written["t/1"], -X)
