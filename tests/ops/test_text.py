"""Strings, tokens and n-grams."""

import numpy as np
import pytest
from onnx import helper

from arrayort.errors import Fail
from tests.ops.expectations import check_gives, check_refused
from tests.ops.ml.harness import strings
from tests.ops.one_node import check, integers, run
from tests.support import assert_same

TEXTS = strings("The café's  No. 42, naïve_test!", "", " a;b,,c ", "abab aab", "Straße İ ΟΔΟΣ", "٣ x\ny", "abc")
TOKENIZER = {"domain": "com.microsoft", "mark": 0, "mincharnum": 1, "pad_value": "#"}


@pytest.mark.parametrize(("a", "b"), [(TEXTS, TEXTS[:, None]), (TEXTS[0, ...], TEXTS[2, ...]), (strings(), TEXTS[:1])])
def test_concat(a, b):
    check("StringConcat", a, b)


def test_concat_needs_shapes_that_broadcast():
    check_refused(Fail, "cannot broadcast", "StringConcat", TEXTS, TEXTS[:2])


@pytest.mark.parametrize("delimiter", [None, "", ",", "ab", " "])
@pytest.mark.parametrize("maxsplit", [None, 0, 1])
def test_split(delimiter, maxsplit):
    check("StringSplit", TEXTS[:4].reshape(2, 2), outputs=2, delimiter=delimiter, maxsplit=maxsplit)


def test_split_knows_all_whitespace():
    assert_same(run("StringSplit", strings("a\tb\n"), outputs=2), [strings(["a", "b"]), np.int64([2])])


@pytest.mark.parametrize(
    "pattern",
    [r"[\w ]+", r"[[:alpha:]]+", r"[\pL ]+", r"\d.*", r"(?s).*\b", r"(?i)STRAẞE.*", r"\Qa;b\E|abc\z", "", "a|abc"],
)
def test_full_match(pattern):
    check("RegexFullMatch", TEXTS, pattern=pattern)


def test_matching_does_not_backtrack():
    check_gives(np.array([False]), "RegexFullMatch", strings("a" * 100), pattern="(a+)+b")


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(?=a)"])
def test_patterns_outside_re2(pattern):
    check_refused(Fail, "is not a valid RE2 expression", "RegexFullMatch", TEXTS, pattern=pattern)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
@pytest.mark.parametrize("x", [TEXTS, strings("abc")])
def test_normalizer(action, sensitive, x):
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "stopwords": ["abc", "ABAB AAB"]}
    check("StringNormalizer", x, locale="C.UTF-8", **options)


def test_normalizer_needs_no_locale():
    check_gives(strings("é"), "StringNormalizer", strings("É"), case_change_action="LOWER", locale="xx_XX")


@pytest.mark.parametrize(
    "tokenexp",
    [r"\b\w\w+\b", "[a-zA-Z0-9_]+", r"[[:alpha:]]+", r"\pL+", "a|ab|abab", "(ab)+?", r"^\w", "b*", "aa|abc?"],
)
@pytest.mark.parametrize("shortest", [1, 2, 3])
def test_tokens_by_expression(tokenexp, shortest):
    check("Tokenizer", TEXTS, **TOKENIZER | {"tokenexp": tokenexp, "mincharnum": shortest})


def test_a_token_may_start_inside_a_match_that_is_too_short():
    check("Tokenizer", strings("abcd"), **TOKENIZER | {"tokenexp": "ab|bcd", "mincharnum": 3})


@pytest.mark.parametrize("separators", [[" "], [" ", "[,;.]"], ["a|ab", r"\s+"], ["(b)", "é"]])
@pytest.mark.parametrize("shortest", [1, 2])
@pytest.mark.parametrize("mark", [0, 1])
def test_tokens_between_separators(separators, shortest, mark):
    options = {"separators": separators, "mincharnum": shortest, "mark": mark}
    check("Tokenizer", TEXTS[:6].reshape(2, 3), **TOKENIZER | options)


@pytest.mark.parametrize("way", [{"separators": [""]}, {"tokenexp": "."}])
@pytest.mark.parametrize("x", [TEXTS, strings("", "")])
def test_tokens_of_one_character(way, x):
    check("Tokenizer", x, **TOKENIZER | way | {"mark": 1})


@pytest.mark.parametrize(
    ("change", "text"),
    [({}, "exactly one of separators, tokenexp"), ({"tokenexp": "a", "mincharnum": 0}, "mincharnum must be positive")],
)
def test_a_malformed_tokenizer(change, text):
    check_refused(Fail, text, "Tokenizer", TEXTS, **TOKENIZER | change)


POOL = {
    "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2],
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": [3, 0, 8, 1, 5, 2, 4],
    "weights": [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5],
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
}


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 0), (2, 3, 2), (3, 3, 50)])
def test_n_grams(mode, shortest, longest, skips):
    options = {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    check("TfIdfVectorizer", integers(4, 15, low=0, high=3), **POOL | options)


@pytest.mark.parametrize("shape", [(9,), (0,), (2, 0), (2, 1)])
def test_n_grams_of_strings_in_any_shape(shape):
    x = np.array(integers(*shape, low=0, high=2).astype(str), object)
    check("TfIdfVectorizer", x, **POOL | {"pool_int64s": None, "pool_strings": list(map(str, POOL["pool_int64s"]))})


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"ngram_counts": [0, 3, 8]}, "whole 2-grams"),
        ({"weights": [1.0]}, "weights must have 0 or 7 values"),
        ({"min_gram_length": 4}, "lengths from 4 to 3"),
        ({"pool_int64s": [0] * 14}, "the n-gram [0] twice"),
    ],
)
def test_a_malformed_pool(change, text):
    check_refused(Fail, text, "TfIdfVectorizer", np.int64([1]), **POOL | change)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams_of_long_rows_with_unknown_tokens_and_no_pairs(mode):
    triples = np.unique(integers(60, 3, low=0, high=5) * 1000, axis=0)
    pool = {"pool_int64s": [7000, 0, *triples.ravel().tolist()], "ngram_counts": [0, 2, 2], "weights": None}
    options = {"ngram_indexes": list(range(len(triples) + 2))[::-1], "mode": mode, "max_skip_count": 3}
    check("TfIdfVectorizer", integers(3, 400, low=-1, high=7, dtype=np.int32) * 1000, **POOL | pool | options)


@pytest.mark.parametrize(
    "tokenexp", [r"\S+", "[^a ]+", r"[]a-c^\\-]+", r"[\]a-c^\\-]+", r"\p{Greek}+", r"\pL\pL+", "é+", r"\b\w+\b", "ab+"]
)
@pytest.mark.parametrize("shortest", [1, 3])
def test_tokens_that_are_runs_of_characters(tokenexp, shortest):
    x = strings(*TEXTS, "a]^\\-b ééé_x abb\x0bc")
    check("Tokenizer", x, **TOKENIZER | {"tokenexp": tokenexp, "mincharnum": shortest})


@pytest.mark.parametrize("separators", [[r"\W+"], [r"\.", r"\s", "ï"], [r"\PL"], [r"[\s\S]"], ["ab", " "]])
def test_separators_of_one_character(separators):
    check("Tokenizer", TEXTS, **TOKENIZER | {"separators": separators, "mincharnum": 2})


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
def test_normalizing_many_texts(action):
    x = strings(*["Ab", "cD", "x"] * 200, *TEXTS)
    check("StringNormalizer", x, locale="C.UTF-8", case_change_action=action, stopwords=["CD"])


def test_a_pattern_too_large_for_a_set_still_matches():
    check_gives(np.array([True, False]), "RegexFullMatch", strings("é" * 200, "é"), pattern=r"\pL{200}")


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (["-12", "+7", "0"], np.int64([-12, 7, 0])),
        (["1e5", "100.5", "3-4"], np.int64([1, 100, 3])),
        (["1_0", "2"], np.int64([1, 2])),
        (["18446744073709551615", "1"], np.uint64([2**64 - 1, 1])),
        (["1e2", ".5", "-3."], np.float32([100, 0.5, -3])),
        (["1e", "1.5.2", "2+"], np.float32([1, 1.5, 2])),
    ],
)
def test_a_number_ends_where_it_would_in_c(x, expected):
    check_gives(expected, "Cast", strings(*x), to=helper.np_dtype_to_tensor_dtype(expected.dtype))
