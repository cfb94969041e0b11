"""A quick, seeded round of the fuzzer."""

import re

import pytest

from arrayort import errors
from tests.reliability.fuzz import stray
from tests.reliability.harness import LINUX_ONLY, python


@LINUX_ONLY
def test_damaged_models_run_or_are_refused():
    printed = python("-m", "tests.reliability.fuzz", "--cases", "800")
    ran, refused = map(int, re.fullmatch(r"(\d+) ran, (\d+) refused, 0 findings\n", printed).groups())
    assert min(ran, refused) > 200


@pytest.mark.parametrize("inner", [KeyError(3), IndexError(), MemoryError(), errors.InvalidArgument("a bad axis")])
def test_an_internal_error_counts_even_when_it_is_wrapped(inner):
    with pytest.raises(errors.ERRORS) as raised, errors.blaming("the model"), errors.blaming("a node"):
        raise inner
    assert stray(raised.value) is (None if isinstance(inner, errors.ERRORS) else inner)
