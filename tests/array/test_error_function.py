import math

import numpy as np
import pytest

from arrayort.array.host import HOST


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_on_numpy_is_within_two_units_in_the_last_place(dtype):
    sizes = np.concatenate([np.linspace(0, 7, 30_001), np.geomspace(1e-37, 1, 2000), [np.inf]])
    x = np.stack([sizes, -sizes]).astype(dtype).T
    np.testing.assert_array_max_ulp(HOST.erf(x), np.vectorize(math.erf)(x).astype(dtype), 2)


def test_erf_on_numpy_keeps_nan_the_sign_of_zero_and_the_shape():
    assert np.isnan(HOST.erf(np.array(np.nan, np.float16)))
    assert np.signbit(HOST.erf(np.array([-0.0, 0.0]))).tolist() == [True, False]
    assert HOST.erf(np.zeros((0, 3), np.float32)).shape == (0, 3)
