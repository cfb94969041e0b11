"""Kernels compile for the instruction sets that this CPU cannot run."""

from dataclasses import replace

import numpy as np
import pytest

from arrayort import InferenceSession, errors
from arrayort.eps.cpu import board, native, pool
from arrayort.eps.cpu.staging import jit
from arrayort.eps.cpu.staging.kernel import routine
from arrayort.eps.cpu.staging.target import baseline
from tests.eps.cpu.harness import model_of
from tests.eps.cpu.test_bounds import integer_product, model_and_feeds, per_channel, product, winograd
from tests.eps.cpu.test_decoding import grouped_query, packed_product, step, tables
from tests.eps.cpu.test_trees import by_ids
from tests.support import build, floats, node, session


def model_with_every_kernel():
    nodes = [
        node("Conv", ["x", "filters"], ["conv"], pads=[1] * 4),
        node("Conv", ["conv", "depthwise"], ["spread"], group=8),
        node("MaxPool", ["spread"], ["pooled"], kernel_shape=[2, 2]),
        node("LayerNormalization", ["pooled", "scale"], ["normal"]),
        node("MatMul", ["normal", "normal"], ["scores"]),
        node("Softmax", ["scores"], ["weights"]),
        node("MatMul", ["weights", "normal"], ["mixed"]),
        node("DynamicQuantizeLinear", ["mixed"], ["small", "step", "zero"]),
        node("MatMulInteger", ["small", "integers", "zero"], ["sums"]),
        node("Cast", ["sums"], ["real"], to=1),
        node("Mish", ["real"], ["active"]),
        node("Softmax", ["active"], ["y"]),
    ]
    weights = {"filters": floats(8, 3, 3, 3), "depthwise": floats(8, 1, 3, 3), "scale": floats(6)}
    feeds = {"x": floats(1, 3, 9, 9)}
    return build(nodes, feeds, weights | {"integers": np.ones((6, 64), np.int8)}), feeds


def model_of_sequences_and_trees():
    (packed, weights), (feeds, lengths) = packed_product(48, 5, zero_points=True), step(1, 3, [4])
    nodes = [
        grouped_query(["cos", "sin"], do_rotary=1, rotary_interleaved=1),
        node("LSTM", ["y", "w", "r"], ["states"], hidden_size=6),
        node("Resize", ["states", "", "factors"], ["wide"], mode="linear"),
        node("Sin", ["wide"], ["x"]),
        packed,
        node("Flatten", ["narrow"], ["rows"]),
        node("TreeEnsembleClassifier", ["rows"], ["label", "p"], classlabels_int64s=[0, 1], **by_ids("class", 2, 2)),
    ]
    packed.output[0] = "narrow"
    weights |= {"w": floats(1, 24, 48), "r": floats(1, 24, 6), "factors": np.float32([1, 1, 1, 8])}
    return model_of(nodes, feeds, weights | lengths | tables(6, 9)), feeds


@pytest.mark.parametrize(
    ("name", "triple", "elf_machine", "dot_products"),
    [
        ("avx512", "x86_64-unknown-linux-gnu", 62, "+avx512vnni,+avx512bf16"),
        ("avx2", "x86_64-unknown-linux-gnu", 62, "+avxvnni"),
        ("neon", "aarch64-unknown-linux-gnu", 183, "+i8mm,+bf16"),
    ],
)
def test_every_kernel_compiles(name, triple, elf_machine, dot_products, monkeypatch):
    target, objects = baseline(name, triple), []

    def compile_only(code, target):
        objects.append(code.object_file)
        return 0

    monkeypatch.setattr(native, "host_target", lambda: target)
    monkeypatch.setattr(jit, "link", compile_only)
    monkeypatch.setattr(pool.POOL, "run", lambda *arguments: None)
    for model, feeds in (model_with_every_kernel(), model_of_sequences_and_trees()):
        session(model).run(None, feeds)
    for family in (winograd, per_channel, product):
        model, feeds = model_and_feeds(family, np.random.default_rng(0))
        session(model).run(None, feeds)
    target = replace(target, features=",".join(filter(None, (target.features, dot_products))))
    for family in (product, integer_product):
        model, feeds = model_and_feeds(family, np.random.default_rng(0))
        InferenceSession(model, providers=[("CPUExecutionProvider", {"precision": "bfloat16"})]).run(None, feeds)
    for stage in (board.stage_leader, board.stage_worker):
        routine(stage, target)()
    assert len(objects) >= 15
    assert {int.from_bytes(code[18:20], "little") for code in objects} == {elf_machine}


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("ARRAYORT_CPU", "avx9")
    with pytest.raises(errors.InvalidArgument, match=r"'avx9'.*generic"):
        session(model_with_every_kernel()[0])
