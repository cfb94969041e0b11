"""Loops whose iterations run inside one native call."""

import threading

import numpy as np
import pytest
from onnx import parser

from arrayort import RunOptions
from arrayort.eps.cpu.replay import CpuReplay
from arrayort.errors import Fail, InvalidArgument
from tests.support import assert_matches_peer, floats, session


def parsed(text):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {text}')


@pytest.fixture
def repeated(monkeypatch):
    """How many iterations each native call did."""
    counts, repeat = [], CpuReplay.repeat

    def counted(*arguments):
        if ended := repeat(*arguments):
            counts.append(ended[0])
        return ended

    monkeypatch.setattr(CpuReplay, "repeat", counted)
    return counts


def looping(leading, condition):
    return parsed(f"""g (int64 n, bool go, float[3] a0, float[3] b0, float[?,3] x, float limit)
        => (float[3] a, float[3] b, float[?,3] rows, float[?] totals) {{
      a, b, rows, totals = Loop({leading}, a0, b0) <body = step (int64 i, bool on, float[3] p, float[3] q)
          => (bool again, float[3] next_p, float[3] next_q, float[3] row, float total) {{
        picked = Gather(x, i)  next_p = Add(q, picked)  next_q = Tanh(p)  row = Identity(next_p)
        total = ReduceSum<keepdims = 0>(next_p)  count = Cast<to = 1>(i)  again = {condition} }}> }}""")


def feeds(count, rows=5000, limit=1e9):
    arrays = {"a0": floats(3), "b0": floats(3, seed=1), "x": floats(rows, 3), "limit": np.array(limit, np.float32)}
    return {"n": np.array(count), "go": np.array(True)} | arrays


@pytest.mark.parametrize(("count", "calls"), [(3, []), (6, [5]), (7, [6]), (4200, [4096, 103])])
@pytest.mark.parametrize("leading", ["n, ", "n, go"])
def test_a_counted_loop(leading, count, calls, repeated):
    assert_matches_peer(looping(leading, "Identity(on)"), feeds(count))
    assert repeated[: len(calls)] == calls and bool(repeated) == bool(calls)


@pytest.mark.parametrize("limit", [1, 2, 9])
@pytest.mark.parametrize("leading", ['"", go', "n, go"])
def test_a_condition_ends_the_call(leading, limit, repeated):
    assert_matches_peer(looping(leading, "Less(count, limit)"), feeds(50, limit=limit))
    assert set(repeated) == {limit}


def test_an_index_out_of_range_in_a_later_iteration_is_refused(repeated):
    with pytest.raises(InvalidArgument, match=r"Gather.*20"):
        session(looping("n, go", "Identity(on)")).run(None, feeds(50, rows=20))


@pytest.mark.parametrize(("axis", "direction"), [(0, 0), (0, 1), (1, 1)])
def test_scan(axis, direction, repeated):
    model = parsed(f"""g (float[9] h0, float[9,9] x) => (float[9] h, float[9,9] y) {{
      h, y = Scan(h0, x) <num_scan_inputs = 1, scan_input_axes = [{axis}], scan_input_directions = [{direction}],
        body = step (float[9] old, float[9] row) => (float[9] new, float[9] out) {{
          sum = Add(old, row)  new = Tanh(sum)  out = Neg(sum) }}> }}""")
    assert_matches_peer(model, {"h0": floats(9), "x": floats(9, 9)})
    assert set(repeated) == {8}


def test_values_that_swap_or_grow_take_the_usual_way(repeated):
    model = parsed("""g (int64 n, float[?] a0, float[?] b0) => (float[?] a, float[?] b) {
      a, b = Loop(n, , a0, b0) <body = step (int64 i, bool on, float[?] p, float[?] q)
          => (bool again, float[?] next_p, float[?] next_q) {
        again = Identity(on)  next_p = Identity(q)  next_q = Concat<axis = 0>(p, q) }> }""")
    assert_matches_peer(model, {"n": np.array(8), "a0": floats(1), "b0": floats(1, seed=1)})
    assert not repeated


def test_an_endless_loop_can_be_terminated(repeated):
    model = parsed("""g (bool go, float[1] a0) => (float[1] a) {
      a = Loop("", go, a0) <body = step (int64 i, bool on, float[1] p) => (bool again, float[1] q) {
        again = Identity(on)  q = Neg(p) }> }""")
    native, options = session(model), RunOptions()
    threading.Timer(0.5, setattr, (options, "terminate", True)).start()
    with pytest.raises(Fail, match="terminate"):
        native.run(None, {"go": np.array(True), "a0": floats(1)}, options)


def slicing(start, end, axis=0):
    return parsed(f"""g (int64 n, float[?,?] x, float first) => (float total, float[?] sums) {{
      total, sums = Loop(n, , first) <body = step (int64 i, bool on, float before)
          => (bool again, float after, float sum) <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}},
              int64[1] three = {{3}}, int64[1] axis = {{{axis}}}> {{
        again = Identity(on)  place = Unsqueeze(i, zero)  start = {start}  end = {end}
        part = Slice(x, start, end, axis)  sum = ReduceSum<keepdims = 0>(part)  after = Add(before, sum) }}> }}""")


@pytest.mark.parametrize(
    ("start", "end", "axis", "most_that_fit"),
    [
        ("Identity(place)", "Add(start, one)", 0, 20),
        ("Mul(place, three)", "Add(start, three)", 0, 6),
        ("Add(two, place)", "Add(start, three)", -1, 8),
        ("Sub(place, two)", "Add(start, one)", 0, 0),
        ("Identity(place)", "Mul(start, two)", 0, 0),
    ],
)
def test_slices_by_the_counter_are_gathered_if_none_is_cut_short(start, end, axis, most_that_fit, repeated):
    for count in (0, most_that_fit, most_that_fit + 1, 25):
        repeated.clear()
        given = {"n": np.array(count), "x": floats(20, 12), "first": np.array(1, np.float32)}
        assert_matches_peer(slicing(start, end, axis), given, atol=1e-5)
        assert set(repeated) == ({count - 1} if 0 < count <= most_that_fit else set())
