"""onnx's backend cases through the CUDA provider: on the stand-in or a GPU, and on real CuPy with a stubbed driver."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cuda.contrib_cases import CONTRIB_CASES
from tests.cuda.sessions import RUNS, assert_matches_cpu, left_to_cpu, on_gpu
from tests.ops.test_backend_cases import EXACT_CASES, RANDOM_CASES, assert_close, chance_of_nonzero, examples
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


@pytest.mark.parametrize("case", EXACT_CASES, ids=lambda case: case.name)
def test_case(case, cupy, request):
    """Each kernel that the simulator builds takes about a second, so only a GPU runs the tuned ones here too."""
    for tuned in (False, True) if request.config.getoption("--gpu") else (False,):
        ours = on_gpu(case.model, tuned=tuned, enable_cuda_graph=True)
        assert all(map(GOOD_REASONS.search, left_to_cpu(ours).values()))
        for feeds, expected in examples(case):
            for _ in range(RUNS if tuned or case.name in DISTINCT_CASES else 1):
                assert_close(ours.run(None, feeds), expected, case)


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
    subprocess.run([sys.executable, "-m", "tests.cuda.stubbed_driver", *files], cwd=Path(__file__).parents[2], check=True)

    outcomes = pickle.loads(files[1].read_bytes())
    known = {key: outcome for key, outcome in outcomes.items() if outcome is not None}
    wanted = {name: [(y.dtype, y.shape) for y in results if isinstance(y, np.ndarray)] for name, (*_, results) in cases.items()}
    assert {(name, tuned): found for (name, tuned), found in known.items() if found != wanted[name]} == {}
    assert len(known) > 0.75 * len(outcomes) > len(cases)
