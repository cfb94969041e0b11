"""Copies between memories, in graphs and in bodies."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import arrayort
from arrayort.eps import HOST_DEVICE, HOST_MEMORY, ArrayProvider, ExecutionProvider, claim_definition
from arrayort.errors import EPFail
from tests.eps.lab import CPU, XP, Lab, by_name, claim, copies, open_session, taking
from tests.ops.flow_models import assert_same_values, parsed
from tests.support import floats, session

pytestmark = pytest.mark.usefixtures("private_registries")

FEEDS = {"x": floats(3)}
HOST, FIRST, SECOND = "cpu:0", "lab:0", "lab:1"


def placing(**numbers):
    """Each operator on the device of that number."""
    return lambda offer, devices: [
        claim(offer, [node], devices[numbers[node.op_type]]) for node in offer.nodes if node.op_type in numbers
    ]


def run_once(text, lab, *others, feeds=FEEDS):
    """Afterwards `lab.copied` counts the run's copies alone."""
    opened = open_session(model := parsed(text), lab, *others)
    lab.at_load = dict(lab.copied)
    lab.copied.clear()
    assert_same_values(opened.run(None, feeds), session(model, native=False).run(None, feeds))
    return opened


def test_a_value_is_copied_once_to_each_device_that_reads_it():
    text = """(float[3] x) => (y) <float[3] w = {1, 2, 3}> {
        a = Mul(x, w)  b = Add(a, w)  c = Add(a, b)  d = Add(c, w)  s = Sin(a)  t = Cos(a)  y = Sum(d, s, t) }"""
    opened = run_once(text, lab := Lab(placing(Mul=0, Add=1)))
    assert lab.at_load == {(HOST, FIRST): 1, (HOST, SECOND): 1}
    assert lab.copied == {(HOST, FIRST): 1, (FIRST, SECOND): 1, (FIRST, HOST): 1, (SECOND, HOST): 1}
    explained = opened.explain().to_dict()["copies"]
    assert [(c["value"], c["target"], c["at_load"], c["before_step"]) for c in explained] == [
        ("w", FIRST, True, 0),
        ("a", SECOND, False, 1),
        ("w", SECOND, True, 1),
        ("a", HOST, False, 4),
        ("d", HOST, False, 6),
    ]


def test_two_providers_exchange_values_through_the_host():
    text = "(float[3] x) => (y) { a = Abs(x)  b = Neg(a)  c = Sin(a)  y = Add(b, c) }"
    opened = run_once(text, Lab(taking("Abs")), Lab(taking("Neg"), name="Other"))
    assert copies(opened) == [("a", FIRST, HOST), ("a", HOST, "other:0"), ("b", "other:0", HOST)]


def test_a_claim_names_the_device_of_each_input_and_output():
    def scattered(offer, devices):
        sources, targets = [HOST_DEVICE, devices[1]], [devices[1], HOST_DEVICE]
        return [claim(offer, offer.nodes, devices[0], sources.__getitem__, targets.__getitem__)]

    text = "(float[3] x, float[3] z) => (p, q) { p = Add(x, z)  q = Sub(x, p) }"
    opened = run_once(text, lab := Lab(scattered), feeds={"x": floats(3), "z": floats(3, seed=1)})
    second = [device for device in arrayort.get_ep_devices() if device.ep_name == "Lab"][1]
    assert opened.get_input_epdevices() == [HOST_DEVICE, second]
    assert opened.get_input_memory_infos() == [HOST_MEMORY, second.memory]
    assert opened.get_output_memory_infos() == [second.memory, HOST_MEMORY]
    assert lab.copied == {(HOST, SECOND): 1, (SECOND, HOST): 1}


def test_an_input_that_the_host_also_reads_arrives_on_the_host():
    opened = run_once("(float[3] x) => (a, b) { a = Abs(x)  b = Neg(x) }", lab := Lab(taking("Abs")))
    assert opened.get_input_memory_infos() == [HOST_MEMORY]
    assert lab.copied == {(HOST, FIRST): 1, (FIRST, HOST): 1}


def test_an_overridable_initializer_is_copied_at_load_unless_it_is_fed():
    text = "(float[3] x, float[3] w = {1, 2, 3}) => (y) { y = Add(x, w) }"
    opened = run_once(text, lab := Lab())
    assert (lab.at_load, lab.copied[HOST, FIRST]) == ({(HOST, FIRST): 1}, 1)
    assert opened.run(None, {"x": FEEDS["x"], "w": -FEEDS["x"]})[0].tolist() == [0, 0, 0]


LOOP = """(float[3] x) => (y, rows) <int64 trips = {5}, float[3] w = {1, 2, 3}> { outer = Sin(x)
    y, rows = Loop<body = b (int64 i, bool c, float[3] s) => (c, t, u) {
        [add] t = Add(s, outer)  [mul] u = Mul(t, w) }>(trips, , x) }"""
SCAN = """(float[3] x) => (y, rows) <float w = {2}, float start = {0}> { outer = ReduceSum<keepdims = 0>(x)
    y, rows = Scan<num_scan_inputs = 1, body = b (float s, float e) => (t, u) {
        [add] t = Add(s, outer)  [mul] u = Mul(e, w) }>(start, x) }"""
IF = """(float[3] x) => (y) <float w = {2}> { outer = Sin(x)  top = ReduceMax<keepdims = 0>(x)  c = Less(top, w)
    y = If<then_branch = t () => (u) { [add] t = Add(outer, outer)  [mul] u = Mul(t, w) },
           else_branch = e () => (u) { u = Mul(outer, w) }>(c) }"""
KINDS = ["Loop", "Scan", "If"]


@pytest.mark.parametrize(
    ("text", "uploads", "downloads"), [(LOOP, 1 + 5, 2 * 5), (SCAN, 1 + 2 * 3, 2 * 3), (IF, 1, 1)], ids=KINDS
)
def test_a_body_is_partitioned_and_what_it_captures_is_copied_once(text, uploads, downloads):
    opened = run_once(text, lab := Lab(taking("Add", "Mul")))
    assert [by_name(opened)[name]["provider"] for name in ("add", "mul")] == ["Lab", "Lab"]
    assert lab.at_load == {(HOST, FIRST): 1}
    assert lab.copied == {(HOST, FIRST): uploads, (FIRST, HOST): downloads}


@pytest.mark.parametrize("text", [LOOP, SCAN, IF], ids=KINDS)
def test_a_provider_that_takes_the_node_too_copies_nothing_in_between(text):
    opened = run_once(text, lab := Lab())
    assert lab.copied == {(HOST, FIRST): 1, (FIRST, HOST): len(opened.get_outputs())}


@pytest.mark.parametrize("text", [LOOP, SCAN, IF], ids=KINDS)
def test_a_body_may_run_on_the_cpu_under_a_node_that_does_not(text):
    assert by_name(run_once(text, Lab(taking("Loop", "Scan", "If"))))["add"]["provider"] == CPU


def test_sequences_are_copied_by_element():
    text = "(float[3] x) => (s) { a = Abs(x)  s = SequenceConstruct(a, x) }"
    run_once(text, lab := Lab())
    assert lab.copied[FIRST, HOST] == 2


def test_values_on_a_device_are_freed_after_their_last_reader():
    alive, most = weakref.WeakSet(), []

    def watched(offer, devices):
        def watching(kernel):
            def run(x):
                alive.add(x)
                most.append(len(alive))
                return kernel(x)

            return run

        return [replace(c, compile=lambda c=c: watching(c.compile())) for c in taking()(offer, devices)]

    run_once("(float[3] x) => (y) { a = Sin(x) b = Sin(a) c = Sin(b) d = Sin(c) y = Sin(d) }", Lab(watched))
    gc.collect()
    assert len(most) == 5
    assert max(most) <= 2  # The feed, and the value that is being read.
    assert not alive


def test_each_run_is_in_the_providers_scope_and_threads_may_share_a_session():
    opened = run_once(LOOP, lab := Lab(taking("Add")))
    assert [event[0] for event in lab.events[3:]] == ["enter", "leave"] * 2
    feeds = [{"x": floats(3, seed=seed)} for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for fed, results in zip(feeds, pool.map(lambda fed: opened.run(None, fed), feeds), strict=True):
            assert_same_values(results, opened.run(None, fed))


def test_an_array_module_with_arrays_of_its_own_needs_nothing_more():
    class Marked(np.ndarray):
        pass

    class Library:
        """It is no module, and has only NumPy's names."""

        def __getattr__(self, name):
            return getattr(np, name)

        def asarray(self, x, dtype=None):
            return np.asarray(x, dtype).view(Marked)

        def tanh(self, x):
            assert type(x) is Marked
            return np.tanh(x)

    (lab := Lab()).create_provider = lambda devices, options: ArrayProvider(Library())
    model = parsed("(float[3] x) => (y) <float w = {2}> { t = Tanh(x) e = Erf(t) y = Add(e, w) }")
    opened, feeds = open_session(model, lab), {"x": floats(3)}
    results = opened.run(None, feeds)
    assert_same_values(results, open_session(model).run(None, feeds))
    assert type(results[0]) is np.ndarray
    explained = opened.explain().to_dict()
    assert (explained["device_inputs"], explained["device_outputs"]) == ({"x": "lab:0"}, {"y": "lab:0"})
    assert opened.explain().details().endswith("A run from the host also copies 1 input and 1 output.")
    assert opened.get_input_memory_infos()[0].device_vendor_id == 0x1234


def test_memory_of_its_own_needs_a_copy_method():
    class Copyless(ExecutionProvider):
        def capability(self, offer):
            return [claim_definition(each, XP) for each in offer.nodes]

    (lab := Lab()).create_provider = lambda devices, options: Copyless()
    with pytest.raises(EPFail, match=r"Lab, copying from cpu:0 to lab:0: .* no `copy`"):
        open_session(parsed("(float[3] x) => (y) <float w = {2}> { y = Add(x, w) }"), lab)
