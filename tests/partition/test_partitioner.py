"""Priorities, groups, bodies, shape arithmetic, broken claims and the assignment info."""

from dataclasses import replace

import numpy as np
import pytest

import arrayort
from arrayort.eps import HOST_DEVICE, ArrayProvider, Claim
from arrayort.errors import EPFail, Fail, InvalidArgument
from tests.eps.lab import CPU, Lab, by_name, claim, copies, open_session, taking
from tests.ops.flow_models import parsed
from tests.support import assert_same, build, floats, node, session

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("private_registries")]
FEEDS = {"x": floats(2, 3)}
NO_CPU = {"session.disable_cpu_ep_fallback": "1"}
# Sin lies on one of two paths from Abs to Add.
DIAMOND = parsed(
    "(float[N, 3] x) => (float[N, 3] y) { [a] a = Abs(x) [n] n = Neg(a) [s] s = Sin(a) [y] y = Add(n, s) }"
)
SIZES = parsed("""(float[N, 3] x) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] rest = {-1}> {
    [a] a = Abs(x) [s] s = Shape(a) [g] g = Gather(s, zero) [c] c = Concat<axis = 0>(rest, g)
    [k] k = ConstantOfShape(c_abs) [m] c_abs = Abs(rest) [r] r = Reshape(a, c) [y] y = Add(r, k) }""")


def checked(model, *providers, **keywords):
    opened = open_session(model, *providers, **keywords)
    assert_same(opened.run(None, FEEDS), session(model, native=False).run(None, FEEDS))
    return opened


def subgraphs(opened):
    return [(s.ep_name, [n.name for n in s.get_nodes()]) for s in opened.get_provider_graph_assignment_info()]


def test_providers_claim_in_priority_order_and_the_cpu_takes_the_rest():
    def fussy(offer, devices):
        offer.decline(offer.nodes[-1], "it never adds")
        return taking("Abs")(offer, devices)

    opened = checked(DIAMOND, Lab(fussy, name="First"), Lab(taking("Abs", "Neg"), name="Second"))
    assert subgraphs(opened) == [("First", ["a"]), ("Second", ["n"]), (CPU, ["s"]), (CPU, ["y"])]
    assert by_name(opened)["y"]["declined"] == {"First": "it never adds", "Second": "it was not claimed"}


def test_a_provider_after_the_cpu_gets_nothing():
    open_session(DIAMOND, Lab())
    opened = arrayort.InferenceSession(DIAMOND, providers=[CPU, "Lab"])
    assert {entry["provider"] for entry in by_name(opened).values()} == {CPU}


def test_offered_groups_are_as_large_as_cycles_allow():
    def grouped(offer, devices):
        return [claim(offer, group, devices[0]) for group in offer.groups(n for n in offer.nodes if n.op_type != "Sin")]

    assert subgraphs(checked(DIAMOND, Lab(grouped))) == [("Lab", ["a", "n"]), (CPU, ["s"]), ("Lab", ["y"])]


def test_a_group_that_makes_a_cycle_goes_to_later_providers():
    lab = Lab(lambda offer, devices: [claim(offer, [n for n in offer.nodes if n.op_type != "Sin"], devices[0])])
    entry = by_name(checked(DIAMOND, lab))["a"]
    assert (entry["provider"], entry["declined"]) == (CPU, {"Lab": "its group would make a cycle"})


def test_of_two_groups_that_wait_for_each_other_one_is_granted():
    model = parsed("(float[2, 3] x) => (p, q) { [a] a = Abs(x) [b] b = Neg(x) [p] p = Add(a, b) [q] q = Sub(b, a) }")

    def crossed(offer, devices):
        return [claim(offer, [n for n in offer.nodes if n.name in names], devices[0]) for names in ("ap", "bq")]

    assert sorted(len(names) for name, names in subgraphs(checked(model, Lab(crossed))) if name == "Lab") == [2]


def test_shape_arithmetic_stays_on_the_host_and_copies_no_tensor():
    opened = checked(SIZES, lab := Lab(), optimize=False)
    on_cpu = {name: e["declined"]["Lab"] for name, e in by_name(opened).items() if e["provider"] == CPU}
    assert on_cpu == dict.fromkeys("sgc", "shape arithmetic stays on the host")
    assert "a" not in [value for value, _, _ in copies(opened)]
    assert lab.copied["lab:0", "cpu:0"] == 1


def test_a_tensor_that_is_made_from_sizes_is_offered():
    model = parsed("(float[N, 3] x) => (y) { [s] s = Shape(x) [k] k = ConstantOfShape(s) [y] y = Cos(k) }")
    assert subgraphs(checked(model, Lab())) == [(CPU, ["s"]), ("Lab", ["k"]), ("Lab", ["y"])]


def test_forbidding_the_cpu_names_the_node_and_the_reason():
    with pytest.raises(Fail, match=r"from 's' on, need CPUExecutionProvider.*Some: it was not claimed"):
        open_session(DIAMOND, Lab(taking("Abs", "Neg", "Add"), name="Some"), config=NO_CPU)
    checked(SIZES, Lab(), config=NO_CPU)
    with pytest.raises(InvalidArgument, match="forbids it"):
        open_session(DIAMOND, "Lab", CPU, config=NO_CPU)


def test_an_array_provider_leaves_strings_to_the_cpu():
    (lab := Lab(count=0)).create_provider = lambda devices, options: ArrayProvider(np)
    feeds = {"text": np.array(["1.5", "-2"], object)}
    model = build([node("Cast", ["text"], ["x"], "cast", to=1), node("Abs", ["x"], ["y"], "abs")], feeds)
    opened = open_session(model, lab)
    assert opened.run(None, feeds)[0].tolist() == [1.5, 2]
    assert subgraphs(opened) == [(CPU, ["cast"]), ("Lab", ["abs"])]


def altered(**changes):
    return lambda offer, devices: [replace(claim(offer, offer.nodes[:1], devices[0]), **changes)]


@pytest.mark.parametrize(
    ("claims", "error", "message"),
    [
        (lambda offer, devices: offer.nodes, EPFail, "must give claims"),
        (lambda offer, devices: None, EPFail, "must return or yield claims"),
        (lambda offer, devices: taking()(offer, devices) * 2, EPFail, "Abs node 'a', which was not offered or is"),
        (altered(nodes=[]), EPFail, "one or more nodes"),
        (altered(nodes=["a"]), EPFail, "must be from `offer.nodes`"),
        (altered(inputs=[]), EPFail, r"inputs .* wrong about \['x'\]"),
        (altered(outputs=[]), EPFail, r"outputs .* wrong about \['a'\]"),
        (altered(device=replace(HOST_DEVICE, ep_name="Other")), EPFail, "device that the provider was not given"),
        (altered(input_devices={"x": HOST_DEVICE}), EPFail, r"\['x'\], which are not among its positions"),
        (altered(compile=lambda: 1 / 0), Fail, "compiling Abs node 'a': ZeroDivisionError"),
        (altered(compile=lambda: lambda x: 1 / 0), Fail, "Abs node 'a': ZeroDivisionError"),
        (altered(compile=lambda: None), Fail, "`compile` must return a function"),
        (
            altered(compile=lambda: lambda x: [x.contents.astype(float)]),
            EPFail,
            "node 'a' must be float32, not float64",
        ),
        (altered(output_devices={0: HOST_DEVICE}), EPFail, "'a' of Abs node 'a' must be a NumPy array, not Tensor"),
        (altered(compile=lambda: lambda x: x), EPFail, "Abs node 'a': its kernel must return a list of 1"),
    ],
)
def test_a_broken_claim_is_named(claims, error, message):
    with pytest.raises(error, match=message):
        opened = open_session(DIAMOND, Lab(claims))
        opened.disable_fallback()
        opened.run(None, FEEDS)


def test_a_kernel_may_return_a_numpy_scalar():
    def claims(offer, devices):
        return [Claim([each], each.inputs, each.outputs, lambda: lambda x: [np.abs(x)]) for each in offer.nodes]

    opened = open_session(parsed("(float x) => (y) { y = Abs(x) }"), Lab(claims, count=0))
    (y,) = opened.run(None, {"x": np.array(-2, np.float32)})
    assert (type(y), y) == (np.ndarray, 2)


def test_a_node_with_bodies_cannot_be_in_a_group():
    model = parsed("""(bool c, float[2] x) => (y) { a = Abs(x)
        y = If<then_branch = t () => (r) { r = Neg(a) }, else_branch = e () => (r) { r = Sin(a) }>(c) }""")
    with pytest.raises(EPFail, match="has bodies, so it must be claimed alone"):
        open_session(model, Lab(lambda offer, devices: [Claim(offer.nodes, *offer.boundary(offer.nodes), list)]))


@pytest.mark.parametrize("value", [None, "0", "true"])
def test_assignment_info_needs_its_option(value):
    options = arrayort.SessionOptions()
    if value:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", value)
    with pytest.raises(Fail, match=r"session\.record_ep_graph_assignment_info"):
        arrayort.InferenceSession(DIAMOND, options).get_provider_graph_assignment_info()


def test_a_subgraph_has_its_claims_device_or_else_the_first_or_else_none():
    def on_two(offer, devices):
        return [*taking("Abs", device=1)(offer, devices), replace(taking("Neg")(offer, devices)[0], device=None)]

    def on_none(offer, devices):
        return [replace(taking("Sin")(offer, devices)[0], device=None)]

    opened = checked(DIAMOND, Lab(on_two), Lab(on_none, name="Bare", count=0))
    first, second = (device.device for device in arrayort.get_ep_devices() if device.ep_name == "Lab")
    found = opened.get_provider_graph_assignment_info()
    assert [s.hardware_devices for s in found] == [[second], [first], [], [HOST_DEVICE.device]]
    assert [(n.name, n.domain, n.op_type) for n in found[0].get_nodes()] == [("a", "", "Abs")]


def test_assignment_info_lists_the_models_nodes_once_whatever_their_names():
    nodes = [node("Sigmoid", ["x"], ["a"], "same"), node("Mul", ["x", "a"], ["b"], "same")]
    nodes += [node("Sigmoid", ["b"], ["c"], "same"), node("Mul", ["b", "c"], ["d"], "same")]
    listed = [name for _, names in subgraphs(checked(build(nodes, FEEDS), Lab(), optimize=True)) for name in names]
    assert listed == ["same"] * 4
