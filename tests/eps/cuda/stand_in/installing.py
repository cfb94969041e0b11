"""Puts the stand-in in CuPy's place."""

import sys
from contextlib import contextmanager

import pytest

from arrayort.eps import registry
from arrayort.eps.cuda import blas
from tests.eps.cuda import stand_in
from tests.eps.cuda.stand_in import cublas


@contextmanager
def installed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", stand_in)
        patch.setitem(sys.modules, "cupyx.scipy.special", stand_in.special)
        patch.setattr(blas, "library", lambda: cublas)
        registry._built_in.cache_clear()  # The provider lists its devices once.
        try:
            yield stand_in
        finally:
            registry._built_in.cache_clear()
