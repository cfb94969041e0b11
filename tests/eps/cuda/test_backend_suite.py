"""onnx's backend cases through the CUDA provider: on the stand-in or a GPU, and on real CuPy with a stubbed driver."""

import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from onnx import ModelProto, TensorProto
from onnx.reference import ReferenceEvaluator

from tests.eps.cuda.contrib_cases import CONTRIB_CASES
from tests.eps.cuda.sessions import RUNS, assert_matches_cpu, left_to_cpu, on_gpu
from tests.eps.cuda.stand_in.kernels import build_for
from tests.ops.known_differences import CUDA_DIFFERENCES
from tests.ops.test_backend_cases import (
    EXACT_CASES,
    RANDOM_CASES,
    assert_close,
    assert_differs_only_as_known,
    cases_but,
    chance_of_nonzero,
    examples,
)
from tests.support import session

pytestmark = pytest.mark.filterwarnings("error:a CUDA graph")
GOOD_REASONS = re.compile("stay on the host|tables on the host|has no arrays of|needs NumPy on the host")
ROUNDING_THEIR_SCORES = ("test_attention_4d_fp16", "test_attention_4d_causal_fp16")


def traits(case):
    """Cases that have the same ones differ only in numbers."""
    graph = case.model.graph
    settings = {(attribute.name, attribute.s) for node in graph.node[:1] for attribute in node.attribute}
    types = {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)}
    return frozenset(types if len(graph.node) > 1 else {*types, *settings}), frozenset(n.op_type for n in graph.node)


DISTINCT_CASES = {case.name: case for case in {traits(case): case for case in EXACT_CASES + RANDOM_CASES}.values()}


CASES = cases_but(CUDA_DIFFERENCES)
_BUILT_TOGETHER = 120


def in_float32(model, feeds):
    """What onnx's reference gives for a model of one node, if it computes in float32 what it would in float16."""
    wide = ModelProto.FromString(model.SerializeToString())
    for info in (*wide.graph.input, *wide.graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT16:
            info.type.tensor_type.elem_type = TensorProto.FLOAT
    feeds = {name: x.astype(np.float32) if x.dtype == np.float16 else x for name, x in feeds.items()}
    return [y.astype(np.float16) for y in ReferenceEvaluator(wide).run(None, feeds)]


@pytest.fixture(scope="module")
def session_of(cupy, request):
    """By a case's number. For the simulator, the next cases are loaded too, so that one call of g++ serves them all."""
    loaded = {}

    def first_run(number):
        loaded[number] = on_gpu(CASES[number].model, enable_cuda_graph=True)
        loaded[number].run(None, next(examples(CASES[number]))[0])

    def take(number):
        if number not in loaded and not request.config.getoption("--gpu"):
            loaded.clear()
            build_for([partial(first_run, n) for n in range(len(CASES))[number : number + _BUILT_TOGETHER]])
        return loaded.pop(number, None) or on_gpu(CASES[number].model, enable_cuda_graph=True)

    return take


@pytest.mark.parametrize("number", range(len(CASES)), ids=lambda number: CASES[number].name)
def test_case(number, session_of):
    case, compiled = CASES[number], session_of(number)
    for ours in (compiled, on_gpu(case.model, tuned=False)):
        assert all(map(GOOD_REASONS.search, left_to_cpu(ours).values()))
        for feeds, expected in examples(case):
            # The case rounds its scores to float16, which moves its result by more than its tolerance.
            if ours is compiled and case.name in ROUNDING_THEIR_SCORES:
                expected = in_float32(case.model, feeds)
            for _ in range(RUNS if ours is compiled and case.name in DISTINCT_CASES else 1):
                assert_close(ours.run(None, feeds), expected, case)
    # A slip in an override would otherwise pass unseen, as the node then runs on CuPy.
    assert not [
        reason for a in compiled._assignments for reason in a.declined.values() if "tracing it raised" in reason
    ]


@pytest.mark.parametrize("name", CUDA_DIFFERENCES)
def test_known_difference(name, cupy):
    assert_differs_only_as_known(name, CUDA_DIFFERENCES, lambda model, feeds: on_gpu(model).run(None, feeds))


@pytest.mark.parametrize("case", RANDOM_CASES, ids=lambda case: case.name)
def test_random_case(case, cupy):
    for feeds, expected in examples(case):
        results = on_gpu(case.model, enable_cuda_graph=True).run(None, feeds)
        assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in expected]
        chance_of_nonzero(case, feeds, results)


@pytest.mark.parametrize("name", CONTRIB_CASES)
def test_contrib_case(name, cupy):
    model, feeds = CONTRIB_CASES[name]
    ours = on_gpu(model, enable_cuda_graph=True)
    assert not left_to_cpu(ours)
    assert_matches_cpu(ours, model, feeds, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="CuPy is a test dependency only on Linux")
def test_real_cupy_accepts_every_call(request, tmp_path):
    if request.config.getoption("--gpu"):
        pytest.skip("the driver is real")
    cases = {name: (case.model, *next(examples(case))) for name, case in DISTINCT_CASES.items()}
    for name, (model, feeds) in CONTRIB_CASES.items():
        cases[name] = model, feeds, session(model, native=False).run(None, feeds)
    files = tmp_path / "cases", tmp_path / "outcomes"
    files[0].write_bytes(pickle.dumps({name: (m.SerializeToString(), feeds) for name, (m, feeds, _) in cases.items()}))
    subprocess.run(
        [sys.executable, "-m", "tests.eps.cuda.stubbed_driver", *files], cwd=Path(__file__).parents[3], check=True
    )

    outcomes = pickle.loads(files[1].read_bytes())
    known = {key: outcome for key, outcome in outcomes.items() if outcome is not None}
    wanted = {
        name: [(y.dtype, y.shape) for y in results if isinstance(y, np.ndarray)]
        for name, (*_, results) in cases.items()
    }
    assert {(name, tuned): found for (name, tuned), found in known.items() if found != wanted[name]} == {}
    assert len(known) > 0.75 * len(outcomes) > len(cases)
