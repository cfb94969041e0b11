"""The race of single operators: what it covers, and that it tells right results from wrong ones."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from bench.operators import CASES, coverage, race
from bench.operators.agreement import compare
from bench.operators.case import case
from bench.results import MISSED

PLAIN = case("Abs")
X = np.array([1, -2, 100], np.float32)


def test_every_operator_that_both_runtimes_have_is_raced():
    assert {("", "TopK"), ("ai.onnx.ml", "ZipMap")} <= coverage.of_onnxruntime() - coverage.lacking()
    assert coverage.without_case() == set()


def test_names_are_distinct():
    assert [name for name, count in Counter(each.name for each in CASES).items() if count > 1] == []


@pytest.mark.parametrize(
    "wrong", [X + 1, X[:2], X.astype(np.float64), np.array([1, np.nan, 100], np.float32), [X], {"x": 1}]
)
def test_a_wrong_result_disagrees(wrong):
    assert compare(PLAIN, [X + 1e-3], [X])[1]
    assert not compare(PLAIN, [wrong], [X])[1]


def test_only_rounded_integers_may_be_one_apart():
    codes, rounded = np.array([0, 200], np.uint8), replace(PLAIN, is_rounded=True)
    assert not compare(PLAIN, codes + 1, codes)[1]
    assert compare(rounded, codes + 1, codes)[1]
    assert not compare(rounded, codes + 2, codes)[1]


def test_a_race_reports_each_case_and_survives_a_failure():
    groups = race.matching("^Det |^HannWindow")
    groups["products and attention"].insert(0, replace(PLAIN, name="unlisted"))
    products, spectra, missing, summary = race.against_onnxruntime(groups, "numpy", threads=1, rounds=1)
    failed, *raced = products.rows + spectra.rows
    assert "KeyError" in failed["run by"]
    assert missing.rows[0] is failed
    assert [row["case"].split()[0] for row in raced] == ["Det", "HannWindow"]
    assert all("numpy" in row["run by"] and "difference" not in row[MISSED] for row in raced)
    assert summary.rows[-1]["speed"] == pytest.approx((raced[0]["speed"] * raced[1]["speed"]) ** 0.5)
