"""Providers for engines that compile ONNX models. Here the engine is arrayort on NumPy, behind onnx's checker."""

from itertools import count

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from arrayort import eps, errors
from tests.eps.lab import CPU, Lab, by_name, copies, open_session, register, taking
from tests.ops.generated import mathematics, movement, windows  # noqa: F401  They fill GENERATORS.
from tests.ops.generated.draws import GENERATORS, VERSIONS, Draw, dtype_of, label, tensor_types
from tests.ops.test_backend_cases import EXACT_CASES, assert_close, examples
from tests.support import assert_same, build, floats, node, peer, session

pytestmark = pytest.mark.usefixtures("private_registries")

X = {"x": floats(2, 3)}
FOREIGN = "com.elsewhere"


class Engine(eps.EngineProvider):
    def __init__(self, refused=(), failing=(), options=None):
        super().__init__(options)
        self.refused, self.failing, self.models = refused, failing, []

    def refusal(self, node):
        return "not this one" if node.op_type in self.refused else None

    def compile(self, model):
        self.models.append(model)
        if found := [each.op_type for each in model.graph.node if each.op_type in self.failing]:
            raise ValueError(f"no {found[0]} here")
        for each in model.graph.node:
            if each.domain == FOREIGN:
                each.domain, each.op_type = "", each.op_type.removeprefix("Their")
        compiled, names = session(model, native=False, optimize=False), [info.name for info in model.graph.input]
        return lambda *inputs: compiled.run(None, dict(zip(names, inputs, strict=True)))


class Hosted(Lab):
    def __init__(self, provider, name="Engine"):
        super().__init__(name=name)
        self.provider = provider

    def get_supported_devices(self, hardware_devices):
        return super().get_supported_devices(hardware_devices) if self.is_virtual else hardware_devices[:1]

    def create_provider(self, devices, options):
        return self.provider


def chain(*op_types, opset=20):
    """Each node has the name of its result."""
    names = ["x", *(op_type.lower() for op_type in op_types)]
    nodes = [
        node(op_type, [x], [y], y, domain=FOREIGN if op_type.startswith("Their") else "")
        for op_type, x, y in zip(op_types, names, names[1:], strict=False)
    ]
    model = build(nodes, X, opset=opset)
    model.opset_import.append(helper.make_opsetid(FOREIGN, 3))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def providers(opened):
    return [entry["provider"] for entry in by_name(opened).values()]


@pytest.mark.parametrize("engine", [Engine(refused=["Abs"]), Engine(options={"op_types_to_exclude": "Exp, Abs"})])
def test_what_the_engine_refuses_divides_its_groups(engine):
    model = chain("Sin", "Neg", "Abs", "Cos")
    opened = open_session(model, Hosted(engine))
    assert providers(opened) == ["Engine", "Engine", CPU, "Engine"]
    assert [[each.op_type for each in group.graph.node] for group in engine.models] == [["Sin", "Neg"], ["Cos"]]
    assert_same(opened.run(None, X), session(model).run(None, X))


def test_a_group_that_fails_to_compile_goes_to_later_providers():
    model, first, second = chain("Sin", "Neg", "Abs", "Cos"), Engine(["Abs"], ["Neg"]), Engine(["Sin"])
    with pytest.warns(UserWarning, match="Engine hands back Sin node 'sin'.*no Neg here"):
        opened = open_session(model, Hosted(first), Hosted(second, "Second"))
    assert providers(opened) == [CPU, "Second", "Second", "Engine"]
    assert "its group failed to compile: no Neg here" in str(opened.explain())
    assert len(first.models) == 2
    assert_same(opened.run(None, X), session(model).run(None, X))


def test_a_probe_is_asked_once_for_each_kind_of_node():
    class Probing(Engine):
        def probe(self, model):
            probed.append(model.graph.node[0].op_type)
            if probed[-1] == "Neg":
                raise ValueError("too negative")

    probed, nodes = [], [node("Sin", ["x"], ["a"]), node("Neg", ["a"], ["b"]), node("Sin", ["b"], ["c"])]
    opened = open_session(build(nodes, X), Hosted(Probing()))
    assert (probed, providers(opened)) == (["Sin", "Neg"], ["Engine", CPU, "Engine"])
    assert "too negative" in str(opened.explain())


def test_nothing_is_compiled_for_a_virtual_device():
    register(Hosted(engine := Engine()), name="engine.virtual")
    assert providers(open_session(chain("Sin"), "Engine")) == ["Engine"]
    assert not engine.models


def test_the_nodes_of_a_body_are_offered():
    def branch(op_type):
        return helper.make_graph([node(op_type, ["x"], ["z"])], "", [], [helper.make_empty_tensor_value_info("z")])

    feeds, engine = X | {"c": np.array(True)}, Engine()
    model = build([node("If", ["c"], ["y"], then_branch=branch("Sin"), else_branch=branch("Cos"))], feeds)
    assert_same(open_session(model, Hosted(engine)).run(None, feeds), [np.sin(X["x"])])
    assert sorted(group.graph.node[0].op_type for group in engine.models) == ["Cos", "Sin"]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_plugin_may_claim_an_operator_without_a_definition(is_declared):
    model = chain("Sin", "TheirNeg", "Cos", "Abs")
    if is_declared:
        model.graph.value_info.append(helper.make_tensor_value_info("theirneg", TensorProto.FLOAT, [7]))
    opened = open_session(model, Hosted(Engine(refused=["Sin", "Cos", "Abs"])), native=True, optimize=True)
    assert providers(opened) == [CPU, "Engine", CPU, CPU]
    assert (by_name(opened)["cos"]["kernel"] != "numpy") == is_declared
    assert_same(opened.run(["theirneg", "abs"], X), [-np.sin(X["x"]), np.cos(np.sin(X["x"]))])


def test_an_undefined_operator_on_constants_is_not_folded():
    model = chain("TheirNeg")
    model.graph.ClearField("input")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X["x"], "x"))
    assert_same(open_session(model, Hosted(Engine()), optimize=True).run(None, {}), [-X["x"]])


@pytest.mark.filterwarnings("ignore:Engine hands back")
@pytest.mark.parametrize(
    ("factory", "reason"),
    [
        (Hosted(Engine(refused=["TheirNeg"])), "Engine: not this one"),
        (Hosted(Engine(failing=["TheirNeg"])), "no TheirNeg here"),
        (Hosted(eps.ArrayProvider(np)), "no definition"),
        (Lab(taking()), "theirneg"),  # As a library of contract 1 may, it claims all and runs definitions.
    ],
)
def test_what_nobody_can_run_is_refused(factory, reason):
    with pytest.raises(errors.Fail, match=f"unknown custom operators: {FOREIGN}:TheirNeg.*{reason}"):
        open_session(chain("Sin", "TheirNeg"), factory)


def test_a_session_cannot_leave_the_plugin_that_it_needs():
    opened = open_session(chain("TheirNeg"), Hosted(Engine()))
    with pytest.raises(errors.Fail, match="unknown custom operators"):
        opened.set_providers([CPU])
    assert_same(opened.run(None, X), [-X["x"]])


def test_a_node_tells_its_host_inputs():
    found = {}
    nodes = [node("Slice", ["x", "n", "n", "", "n"], ["a"]), node("Neg", ["a"], ["y"])]
    claims = lambda offer, devices: found.update({each.op_type: each.host_inputs for each in offer.nodes}) or []  # noqa: E731
    open_session(build(nodes, X | {"n": np.array([1])}), Lab(claims))
    assert found == {"Slice": [1, 2, 4], "Neg": []}


def test_an_output_that_the_cpu_also_reads_is_copied_to_the_host_once():
    lab = Lab(taking("Sin"))
    opened = open_session(build([node("Sin", ["x"], ["a"]), node("Neg", ["a"], ["b"])], X, outputs="ab"), lab)
    assert_same(opened.run(None, X), [np.sin(X["x"]), -np.sin(X["x"])])
    assert lab.copied == {("cpu:0", "lab:0"): 1, ("lab:0", "cpu:0"): 1}
    assert copies(opened).count(("a", "lab:0", "cpu:0")) == 1
    assert [info.name for info in opened.get_output_memory_infos()] == ["Lab", "Cpu"]


_numbers = count()


def exported(model, *, newer=None, nhwc=False, optimize=True):
    """All of the model as one group. `newer` is an opset that the group must reach."""
    found = []

    def claims(offer, devices):
        nodes = [*offer.shape_arithmetic, *reversed(offer.nodes)]  # In no order that could run.
        if newer:
            offer._graph.opsets = {**offer._graph.opsets, "": newer}
        group, (inputs, outputs) = offer.to_onnx(nodes), offer.boundary(nodes)
        names = {value: name for name, value in offer._graph.outputs.items()}
        found.append((group, [value.name for value in inputs], [names[value] for value in outputs]))
        return taking()(offer, devices)

    register(Lab(claims, nhwc=nhwc), name=f"lab {next(_numbers)}")
    open_session(model, "Lab", optimize=optimize)
    return found[-1]


def results_of(export, model, feeds, open_group=lambda group: session(group, native=False, optimize=False)):
    group, inputs, outputs = export
    ports = [*group.graph.input, *group.graph.output]
    if all(info.type.tensor_type.HasField("shape") for info in ports):  # The checker insists on ranks.
        # onnx cannot infer through MeanVarianceNormalization with its default axes, in any model.
        onnx.checker.check_model(group, full_check=group.graph.node[0].op_type != "MeanVarianceNormalization")
    results = open_group(group).run(
        None, {info.name: feeds[x] for info, x in zip(group.graph.input, inputs, strict=True)}
    )
    return [dict(zip(outputs, results, strict=True))[info.name] for info in model.graph.output]


def test_a_group_keeps_the_models_opset_if_it_can():
    assert [(each.domain, each.version) for each in exported(chain("Softmax", opset=11))[0].opset_import] == [("", 11)]


def test_a_group_with_its_channels_last():
    feeds = {"x": floats(1, 3, 6, 5)}
    model = build(
        [node("Conv", ["x", "w"], ["c"]), node("Relu", ["c"], ["y"])], feeds, {"w": floats(4, 3, 2, 2)}, opset=11
    )
    assert_same(results_of(exported(model, nhwc=True), model, feeds, peer), session(model).run(None, feeds))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest"])
def test_a_mode_gets_the_name_that_the_newer_opset_has_for_it(mode):
    feeds = {"x": floats(1, 2, 4, 4), "grid": floats(1, 3, 3, 2, seed=1) / 2}
    model = build([node("GridSample", ["x", "grid"], ["y"], mode=mode)], feeds, opset=16)
    assert_same(results_of(exported(model, newer=20), model, feeds, peer), peer(model).run(None, feeds))


OLD_VERSIONS = [s for s in VERSIONS if s.name in GENERATORS and s.since_version < 21 and not s.deprecated]


@pytest.mark.parametrize("schema", OLD_VERSIONS, ids=label)
def test_an_old_node_means_the_same_in_a_newer_group(schema):
    for seed in range(2):
        d = Draw(schema, seed)
        d.dtypes = {
            name: dtype_of(next(t for t in ("tensor(float)", "tensor(int64)", *types) if t in types))
            for name, types in tensor_types(schema).items()
        }
        model, feeds = d.model(GENERATORS[schema.name](d), constants=False)
        export = exported(model, newer=23, optimize=False)
        assert export[0].opset_import[0].version == 23
        assert_same(results_of(export, model, feeds), session(model, native=False).run(None, feeds))


ATTENTION = [case for case in EXACT_CASES if case.name.startswith("test_attention") and "expanded" not in case.name]


@pytest.mark.parametrize("case", ATTENTION[::3], ids=lambda case: case.name)
def test_fused_operators_are_written_in_standard_ones(case):
    export = exported(case.model)
    assert {each.domain for each in export[0].graph.node} == {""}
    for feeds, expected in examples(case):
        assert_close(results_of(export, case.model, feeds), expected, case)
