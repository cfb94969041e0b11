"""Axes of two to four elements: interleaved outputs, and small matrices."""

import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, kernels_of, model_of
from tests.support import floats, node, session


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize(("factor", "dtype"), [(2, np.float32), (3, np.uint8), (4, np.float16), (3, np.int64)])
def test_enlarging_by_a_whole_factor(factor, dtype):
    x = (abs(floats(3, 7, 71)) * 30).astype(dtype)
    weights = {"scales": np.float32([1, 2, factor])}
    native = assert_native_matches([node("Resize", ["x", "", "scales"], ["y"])], {"x": x}, weights, rtol=0, atol=0)
    np.testing.assert_array_equal(native.run(None, {"x": x})[0], x.repeat(2, 1).repeat(factor, 2))


def compiled(op_type, x, **attributes):
    model = model_of([node(op_type, ["x"], ["y"], **attributes)], {"x": x})
    for dimension in model.graph.input[0].type.tensor_type.shape.dim[-2:]:
        dimension.dim_value = x.shape[-1]
    native = session(model)
    (y,) = native.run(None, {"x": x})
    assert "numpy" not in kernels_of(native)
    return y


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_small_determinants_and_inverses(size, scale):
    x = floats(5, 7, size, size) * np.float32(scale)
    x[..., 0] *= 1e-3
    np.testing.assert_allclose(compiled("Det", x), np.linalg.det(x.astype(float)), 1e-6, 1e-44)
    np.testing.assert_allclose(compiled("Inverse", x, domain="com.microsoft"), np.linalg.inv(x.astype(float)), 1e-6)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_only_the_singular_matrices_of_a_batch_give_nan(size):
    x = floats(40, size, size)
    x[::2, -1] = x[::2, 0]
    y = compiled("Inverse", x, domain="com.microsoft")
    assert np.isnan(y[::2]).all() and np.isfinite(y[1::2]).all()
