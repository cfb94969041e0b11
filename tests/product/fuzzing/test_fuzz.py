"""A quick, seeded round of the fuzzer."""

import re

import pytest

from arrayort import errors
from tests.processes import LINUX_ONLY, python
from tests.product.fuzzing.fuzz import stray


@LINUX_ONLY
@pytest.mark.parametrize(("first", "cases"), [(0, 800), (-40, 40)], ids=["ONNX", "saved by the peer"])
def test_damaged_models_run_or_are_refused(first, cases):
    printed = python("-m", "tests.product.fuzzing.fuzz", f"--first={first}", f"--cases={cases}")
    ran, refused = map(int, re.fullmatch(r"(\d+) ran, (\d+) refused, 0 findings\n", printed).groups())
    assert min(ran, refused) > cases // 4


@pytest.mark.parametrize("inner", [KeyError(3), IndexError(), MemoryError(), errors.InvalidArgument("a bad axis")])
def test_an_internal_error_counts_even_when_it_is_wrapped(inner):
    with pytest.raises(errors.ERRORS) as raised, errors.blaming("the model"), errors.blaming("a node"):
        raise inner
    assert stray(raised.value) is (None if isinstance(inner, errors.ERRORS) else inner)
