"""Encoders and maps on inputs that are large enough for their vectorised paths."""

import numpy as np
import pytest
from onnx import TensorProto

from arrayort.ops.ml.tables import Lookup
from tests.ops.ml.harness import check, run
from tests.support import floats

RNG = np.random.default_rng(0)
EXTREMES = np.int64([-(2**63), 2**63 - 1, 0, -1])
KEYS = {
    "compact": RNG.integers(-50, 300, 200),
    "highest": 2**63 - 1 - np.arange(9),
    "lowest": -(2**63) + np.arange(9),
    "scattered": np.concatenate([RNG.integers(-(2**62), 2**62, 3000), EXTREMES]),
    "single": np.int64([5]),
    "short": RNG.integers(-(2**15), 2**15, 100, np.int16),
    "floats": np.float32([*RNG.normal(size=500).round(2), np.nan, -0.0, np.inf]),
}


@pytest.mark.parametrize("last_wins", [False, True])
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_many_numbers_are_found_as_each_is_alone(keys, last_wins):
    x, lookup = np.concatenate([keys, keys + 1, -keys, EXTREMES.astype(keys.dtype)]), Lookup(keys, last_wins=last_wins)
    x = np.resize(x, (2, max(x.size, 400)))[:, ::-1]
    expected = np.concatenate([lookup.find(part) for part in np.array_split(x.ravel(), x.size // 50)])
    assert 0 < (expected == lookup.missing).sum() < x.size
    np.testing.assert_array_equal(lookup.find(x), expected.reshape(x.shape), strict=True)


def test_only_whole_floats_find_integer_keys():
    x = np.tile(np.float32([3, 3.5, np.nan, np.inf, 1e30, -0.0]), 100)
    with np.errstate(invalid="ignore"):
        assert Lookup(np.int64([0, 3, -(2**63)])).find(x).tolist() == [1, 3, 3, 3, 3, 0] * 100


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_one_hot_of_many_rows(dtype):
    check("OneHotEncoder", (floats(300, 2) * 4).astype(dtype), cats_int64s=[3, -2, 0, 1000])


def test_zip_map_of_many_rows():
    check("ZipMap", floats(100, 3), classlabels_strings=["c", "a", "b"])


def test_a_word_that_is_listed_twice_fills_both_columns():
    options = {"map_type": (TensorProto.STRING, TensorProto.FLOAT), "string_vocabulary": ["a", "b", "a", "c"]}
    assert run("DictVectorizer", {"a": 2.0, "unknown": 5.0, "c": 1.0}, **options)[0].tolist() == [[2, 0, 2, 1]]
