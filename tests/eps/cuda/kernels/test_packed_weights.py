import numpy as np
import pytest

from tests.eps.cuda.kernels.harness import Comparison, assert_same_refusal, assert_tuned, each_float, one_node
from tests.support import floats


def product(rows, depth, columns, block_size, *, has_extras=True, dtype=np.float32, bits=4, **attributes):
    rng, blocks = np.random.default_rng(0), -(-depth // block_size)
    b = rng.integers(0, 256, (columns, blocks, block_size * bits // 8), np.uint8)
    scales = (floats(columns, blocks) / (2 ** (bits - 1) * depth**0.5)).astype(dtype)
    extras = rng.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8), None, floats(columns, dtype=dtype)
    inputs = floats(*rows, depth, dtype=dtype), b, scales, *(extras if has_extras else ())
    attributes = {"K": depth, "N": columns, "block_size": block_size, "bits": bits} | attributes
    return one_node("MatMulNBits", *inputs, domain="com.microsoft", **attributes)


@each_float
@pytest.mark.parametrize("has_extras", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [
        ((1,), 1072, 5, 32),
        ((2, 3), 48, 19, 16),
        ((), 128, 2, 128),
        ((9,), 96, 7, 32),
        ((2,), 37, 3, 16),
        ((0,), 32, 4, 16),
    ],
    ids=str,
)
def test_four_bit_products(cupy, dtype, has_extras, sizes):
    # The direct kernel scales a block's sum, so an infinite scale need not meet a weight of zero.
    assert_tuned(cupy, *product(*sizes, has_extras=has_extras, dtype=dtype), finite=["x2"])


@pytest.mark.parametrize("bits", [2, 8])
@pytest.mark.parametrize(
    ("sizes", "has_extras"), [(((2,), 80, 3, 16), True), (((9,), 80, 3, 16), True), (((1,), 37, 3, 32), False)], ids=str
)
def test_other_widths(cupy, bits, sizes, has_extras):
    assert_tuned(cupy, *product(*sizes, has_extras=has_extras, bits=bits), finite=["x2"])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_optimiser_leaves_the_weights_packed(cupy, dtype):
    comparison = Comparison(
        *product((1,), 32, 4, 16, has_extras=False, dtype=dtype), constants=["x1", "x2"], optimize=True
    )
    comparison.check(cupy, comparison.feeds)
    assert comparison.kernels == {"packed product"}


def test_weights_of_another_shape_are_refused(cupy):
    assert_same_refusal(*product((1,), 32, 4, 16, has_extras=False, N=5))
