"""Every node case and simple model that ships with onnx, each at its own tolerances."""

import re
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

from arrayort.array.dtypes import BFLOAT16
from tests.ops.known_differences import DIFFERENCES
from tests.support import session

# These expect the draws of one particular generator.
RANDOM = re.compile("test_bernoulli|test_training_dropout(?!_zero_ratio)")
# The onnx runner's least tolerance for bfloat16, whose spacing is wider than the cases' own.
BFLOAT16_RTOL = 2**-6
DRAWS = 300
WRONG_IN_ONNX_1_23 = (
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)


def read_values(folder, stem, infos):
    return [
        numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
        if info.type.HasField("sequence_type")
        else onnx.load_tensor(file)
        for file, info in zip(sorted(folder.glob(f"{stem}_*.pb")), infos, strict=True)
    ]


def fed_inputs(graph):
    return [info for info in graph.input if all(info.name != weight.name for weight in graph.initializer)]


def loaded(case):
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    data_sets = [
        (read_values(folder, "input", fed_inputs(model.graph)), read_values(folder, "output", model.graph.output))
        for folder in Path(case.model_dir).glob("test_data_set*")
    ]
    return replace(case, model=model, data_sets=data_sets)


with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
    NODE_CASES = load_model_tests(kind="node")
SIMPLE_CASES = sorted(map(loaded, load_model_tests(kind="simple")), key=lambda case: case.name)
RANDOM_CASES = [case for case in NODE_CASES if RANDOM.match(case.name)]
EXACT_CASES = [case for case in NODE_CASES + SIMPLE_CASES if not RANDOM.match(case.name)]
ON_BOTH_PATHS = pytest.mark.parametrize("native", [False, True], ids=["numpy", "default"])


def plain(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(plain, value))
    return None if value is None else np.asarray(value)


def examples(case):
    assert case.data_sets
    for inputs, outputs in case.data_sets:
        names = [info.name for info in fed_inputs(case.model.graph)]
        yield dict(zip(names, map(plain, inputs), strict=True)), plain(list(outputs))


def assert_close(actual, expected, case):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, case)
    elif expected is not None:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if "float" not in expected.dtype.name and expected.dtype.kind != "c":
            assert actual.tolist() == expected.tolist()
        else:
            wide = np.complex128 if expected.dtype.kind == "c" else np.float64
            rtol = max(case.rtol, BFLOAT16_RTOL) if expected.dtype == BFLOAT16 else case.rtol
            np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol=rtol, atol=case.atol)


def cases_but(differences):
    """A machine that is borrowed for its GPU may have less than arrayort requires, and loses a few more cases."""
    left_out = {*differences, *(WRONG_IN_ONNX_1_23 if onnx.__version__.startswith("1.23.") else ())}
    if not find_spec("re2"):
        left_out |= {case.name for case in EXACT_CASES if case.name.startswith("test_regex_full_match")}
    return [case for case in EXACT_CASES if case.name not in left_out]


def assert_differs_only_as_known(name, differences, run):
    (case,) = (case for case in EXACT_CASES if case.name == name)
    for feeds, expected in examples(case):
        results = run(case.model, feeds)
        with pytest.raises(AssertionError):
            assert_close(results, expected, case)
        assert_close(differences[name](case.model, feeds, run), expected, case)


def test_no_case_is_left_out():
    assert len(NODE_CASES) >= 2228 and len(SIMPLE_CASES) >= 23  # As many as onnx 1.24 has.
    assert (len(RANDOM_CASES), len(EXACT_CASES)) == (10, len(NODE_CASES) + len(SIMPLE_CASES) - 10)


@ON_BOTH_PATHS
@pytest.mark.parametrize("case", cases_but(DIFFERENCES), ids=lambda case: case.name)
def test_case(case, native):
    model = session(case.model, native=native)
    for feeds, expected in examples(case):
        assert_close(model.run(None, feeds), expected, case)


@ON_BOTH_PATHS
@pytest.mark.parametrize("name", DIFFERENCES)
def test_known_difference(name, native):
    assert_differs_only_as_known(name, DIFFERENCES, lambda model, feeds: session(model, native=native).run(None, feeds))


def unseeded(model):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for node in copy.graph.node:
        for seed in [attribute for attribute in node.attribute if attribute.name == "seed"]:
            node.attribute.remove(seed)
    return copy


def chance_of_nonzero(case, feeds, results):
    """Also checks that the results hold only values that they may."""
    if "bernoulli" in case.name:
        assert np.isin(results[0], (0, 1)).all()
        # The function in Bernoulli's schema tests `random > x`, which gives 1 with the opposite chance.
        return 1 - feeds["x"] if case.name.endswith("_expanded") else feeds["x"]
    kept = results[0] != 0
    np.testing.assert_allclose(results[0], kept * feeds["x"] / (1 - feeds["r"]), rtol=case.rtol, atol=case.atol)
    assert all(np.array_equal(mask, kept) for mask in results[1:])
    return 1 - feeds["r"]


@ON_BOTH_PATHS
@pytest.mark.parametrize("case", RANDOM_CASES, ids=lambda case: case.name)
def test_random_case(case, native):
    for feeds, expected in examples(case):
        results = session(case.model, native=native).run(None, feeds)
        assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in expected]
        chance = chance_of_nonzero(case, feeds, results)
        model = session(unseeded(case.model), native=native)
        frequency = np.mean([model.run(None, feeds)[0] != 0 for _ in range(DRAWS)], axis=0)
        # By Hoeffding's inequality, an element strays this far by chance less than once in 10 ** 10 times.
        assert np.abs(frequency - chance).max() < 0.2
