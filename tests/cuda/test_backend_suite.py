"""onnx's backend cases through the CUDA provider: on the stand-in or a GPU, and on real CuPy with a stubbed driver."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import ModelProto, TensorProto

from arrayort.eps.cuda.tuned.rules import _RULES
from arrayort.errors import ERRORS
from tests.cuda.contrib_cases import CONTRIB_CASES
from tests.cuda.sessions import RUNS, assert_matches_cpu, left_to_cpu, on_gpu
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


def traits(case):
    """Cases that have the same ones differ only in numbers."""
    graph = case.model.graph
    settings = {(attribute.name, attribute.s) for node in graph.node[:1] for attribute in node.attribute}
    types = {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)}
    return frozenset(types if len(graph.node) > 1 else {*types, *settings}), frozenset(n.op_type for n in graph.node)


DISTINCT_CASES = {case.name: case for case in {traits(case): case for case in EXACT_CASES + RANDOM_CASES}.values()}


def needs_no_generated_kernel(case):
    """The simulator would have to build one for most cases. The others are few, and shared with the kernels' tests."""
    first, *others = case.model.graph.node
    return not others and ((first.domain, first.op_type) in _RULES or first.op_type == "Attention")


def skip_unless_the_cpu_passes(case):
    """A machine with a GPU may lack a package, or have an older onnx, of which some cases are wrong."""
    try:
        for feeds, expected in examples(case):
            assert_close(session(case.model, native=False).run(None, feeds), expected, case)
    except (AssertionError, *ERRORS) as error:
        pytest.skip(f"the CPU fails it too on this machine: {str(error).strip()[:100]}")


def rounded_once(model, feeds):
    """The results of a model of one node, if it computes in float32 what it would in float16."""
    wide = ModelProto.FromString(model.SerializeToString())
    for info in (*wide.graph.input, *wide.graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT16:
            info.type.tensor_type.elem_type = TensorProto.FLOAT
    feeds = {name: x.astype(np.float32) if x.dtype == np.float16 else x for name, x in feeds.items()}
    return [y.astype(np.float16) for y in session(wide, native=False).run(None, feeds)]


@pytest.mark.parametrize("case", cases_but(CUDA_DIFFERENCES), ids=lambda case: case.name)
def test_case(case, cupy, request):
    if has_gpu := request.config.getoption("--gpu"):
        skip_unless_the_cpu_passes(case)
    for tuned in (False, True) if has_gpu or needs_no_generated_kernel(case) else (False,):
        ours = on_gpu(case.model, tuned=tuned, enable_cuda_graph=True)
        assert all(map(GOOD_REASONS.search, left_to_cpu(ours).values()))
        is_fused = len(case.model.graph.node) == 1 and any("attention kernel" in a.kernel for a in ours._assignments)
        for feeds, expected in examples(case):
            # The case rounds its scores to float16, which moves its result by more than its tolerance.
            if is_fused and expected[0].dtype == np.float16:
                expected = rounded_once(case.model, feeds)
            for _ in range(RUNS if has_gpu or case.name in DISTINCT_CASES else 1):
                assert_close(ours.run(None, feeds), expected, case)


@pytest.mark.parametrize("name", CUDA_DIFFERENCES)
def test_known_difference(name, cupy):
    assert_differs_only_as_known(
        name, CUDA_DIFFERENCES, lambda model, feeds: on_gpu(model, tuned=False).run(None, feeds)
    )


@pytest.mark.parametrize("case", RANDOM_CASES, ids=lambda case: case.name)
def test_random_case(case, cupy):
    for feeds, expected in examples(case):
        results = on_gpu(case.model, tuned=False, enable_cuda_graph=True).run(None, feeds)
        assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in expected]
        chance_of_nonzero(case, feeds, results)


@pytest.mark.parametrize("name", CONTRIB_CASES)
def test_contrib_case(name, cupy):
    model, feeds = CONTRIB_CASES[name]
    ours = on_gpu(model, tuned=False, enable_cuda_graph=True)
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
        [sys.executable, "-m", "tests.cuda.stubbed_driver", *files], cwd=Path(__file__).parents[2], check=True
    )

    outcomes = pickle.loads(files[1].read_bytes())
    known = {key: outcome for key, outcome in outcomes.items() if outcome is not None}
    wanted = {
        name: [(y.dtype, y.shape) for y in results if isinstance(y, np.ndarray)]
        for name, (*_, results) in cases.items()
    }
    assert {(name, tuned): found for (name, tuned), found in known.items() if found != wanted[name]} == {}
    assert len(known) > 0.75 * len(outcomes) > len(cases)
