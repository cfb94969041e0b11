import gc
import weakref

import numpy as np
import onnx
import pytest

import arrayort
from arrayort.api import engine
from arrayort.errors import InvalidArgument
from tests.support import assert_same, build, floats, node, peer, session

pytestmark = pytest.mark.quick
FEEDS = {"x": floats(1, 3, 6, 6)}
WEIGHTS = {"w": floats(4, 3, 3, 3), "m": floats(4, 4), "half": np.float32(0.5), "unused": floats(2)}
NODES = [
    node("Conv", ["x", "w"], ["conv"]),
    node("Sigmoid", ["conv"], ["gate"]),
    node("Mul", ["conv", "gate"], ["swish"]),
    node("Identity", ["swish"], ["same"]),
    node("Mul", ["m", "half"], ["folded"]),
    node("Constant", [], ["one"], value_float=1.0),
    node("Shape", ["same"], ["shape"]),
    node("Neg", ["x"], ["dead"]),
    node("MatMul", ["same", "folded"], ["product"]),
    node("Add", ["product", "one"], ["y"]),
]
NAMES = [n.output[0] for n in NODES]
MODEL = build(NODES, FEEDS, WEIGHTS)


def expected(names):
    return peer(build(NODES, FEEDS, WEIGHTS, outputs=names)).run(names, FEEDS)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("names", [*([name] for name in NAMES), NAMES, ["y", "gate"]], ids="+".join)
def test_any_value_can_be_asked_for(names, native):
    assert_same(session(MODEL, native=native).run(names, FEEDS), expected(names), atol=1e-5)


def test_inputs_weights_and_repeats_are_private_copies():
    names = ["x", "w", "unused", "gate", "gate"]
    runner = session(MODEL)
    for _ in range(2):
        results = runner.run(names, FEEDS)
        assert_same(results, [floats(1, 3, 6, 6), WEIGHTS["w"], WEIGHTS["unused"], *expected(["gate"]) * 2], atol=1e-5)
        assert results[3] is not results[4]
        for result in results:
            result[...] = 0


def test_ordinary_runs_keep_their_plan():
    runner = session(MODEL)
    before, explanation = runner.run(None, FEEDS), str(runner.explain())
    runner.run(NAMES, FEEDS)
    assert_same(runner.run(None, FEEDS), before, rtol=0, atol=0)
    assert str(runner.explain()) == explanation
    assert [output.name for output in runner.get_outputs()] == ["y"]


@pytest.mark.parametrize(("budget", "kept"), [(engine._KEPT_BYTES, engine._KEPT_PLANS), (1, 1)])
def test_plans_are_reused_and_bounded(monkeypatch, budget, kept):
    runner, built, compile_plan = session(MODEL, native=False), [], engine.Executable.compile

    def watched(plan, *arguments):
        built.append(weakref.ref(plan))
        compile_plan(plan, *arguments)

    monkeypatch.setattr(engine.Executable, "compile", watched)
    monkeypatch.setattr(engine, "_KEPT_BYTES", budget)
    for name in NAMES[:-1]:
        runner.run([name, "y"], FEEDS)
        runner.run(["y", name], FEEDS)
    gc.collect()
    assert (len(built), sum(plan() is not None for plan in built)) == (len(NAMES) - 1, kept)


def test_a_model_proto_may_change_after_the_load():
    proto = onnx.ModelProto.FromString(MODEL.SerializeToString())
    runner = arrayort.InferenceSession(proto)
    proto.Clear()
    assert_same(runner.run(["gate"], FEEDS), expected(["gate"]), atol=1e-5)


def test_a_typo_gets_the_nearest_name():
    with pytest.raises(InvalidArgument, match="Did you mean 'swish'"):
        session(MODEL).run(["swich"], FEEDS)
