from math import comb

import numpy as np
import pytest

from arrayort.errors import Fail, InvalidArgument
from tests.ops.ml.harness import NUMBER_TYPES, check, check_refused, run
from tests.support import assert_same, floats

pytestmark = pytest.mark.quick
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]
X = floats(30, 4)


def listed(count, seed=1):
    return floats(count, seed=seed).tolist()


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("intercepts", [None, listed(3)])
def test_linear_regressor(transform, intercepts):
    check("LinearRegressor", X, coefficients=listed(12), intercepts=intercepts, targets=3, post_transform=transform)


@pytest.mark.parametrize("shape", [(4,), (0, 4)])
def test_one_row_and_none(shape):
    check("LinearRegressor", floats(*shape), coefficients=listed(4))
    options = {"coefficients": listed(8), "intercepts": listed(2), "classlabels_ints": [3, 4]}
    check("LinearClassifier", floats(*shape), outputs=2, **options)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("scores", "labels"), [(1, "ab"), (2, "ab"), (3, "cab")])
def test_linear_classifier(transform, scores, labels):
    options = {"coefficients": listed(4 * scores), "intercepts": listed(scores), "post_transform": transform}
    check("LinearClassifier", X, outputs=2, classlabels_strings=list(labels), **options)


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_input_types(dtype):
    x, labels = (3 * X).astype(dtype), {"classlabels_ints": [7, 8, 2], "outputs": 2, "atol": 1e-5}
    check("LinearClassifier", x, coefficients=listed(12), intercepts=listed(3), **labels)
    check("SVMClassifier", x, coefficients=listed(12), rho=[0.5], kernel_params=[0.0] * 3, **labels)
    assert_same(run("LinearRegressor", x, coefficients=[1.0] * 4), [x.astype(np.float32).sum(1, keepdims=True)])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("supports", [0, 5])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, supports, one_class):
    vectors = {"n_supports": supports, "support_vectors": listed(4 * supports) or None}
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "one_class": one_class, "rho": [0.2]}
    check("SVMRegressor", X, coefficients=listed(supports or 4), **vectors, **options, atol=1e-5)


def machine(classes, kernel="RBF", calibrated=False):
    counts, pairs = list(range(2, classes + 2)), comb(classes, 2)
    return {
        "outputs": 2,
        "classlabels_ints": list(range(10, 10 + classes)),
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 2.0],
        "vectors_per_class": counts,
        "support_vectors": listed(4 * sum(counts)),
        "coefficients": listed((classes - 1) * sum(counts), seed=2),
        "rho": listed(pairs),
        "prob_a": listed(pairs, seed=3) if calibrated else None,
        "prob_b": listed(pairs, seed=4) if calibrated else None,
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("calibrated", [False, True])
def test_svm_classifier(kernel, classes, calibrated):
    check("SVMClassifier", X, **machine(classes, kernel, calibrated), atol=1e-5)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("classes", [2, 4])
def test_svm_transforms(transform, classes):
    check("SVMClassifier", X, post_transform=transform, **machine(classes))


@pytest.mark.parametrize("count", [0, 9000])
def test_svm_on_no_rows_and_many(count):
    [labels, scores] = run("SVMClassifier", np.tile(X[:1], (count, 1)), **machine(4, calibrated=True))
    [label, score] = run("SVMClassifier", X[:1], **machine(4, calibrated=True))
    assert_same([labels, scores], [label.repeat(count), score.repeat(count, 0)])


def test_distances_far_from_the_origin_do_not_cancel():
    options = {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 0.0], "coefficients": [1.0], "rho": [0.0]}
    check("SVMRegressor", X + 5000, n_supports=1, support_vectors=[5000.0] * 4, **options)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"rho": [0.0]}, "rho must have 3 values, not 1"),
        ({"coefficients": [1.0]}, "coefficients must have 18 values"),
        ({"support_vectors": [1.0] * 10}, "support_vectors has 10 values"),
        ({"vectors_per_class": [4, 5]}, "vectors_per_class must have 3 values"),
        ({"prob_a": [1.0] * 3}, "prob_b must have 3 values"),
        ({"kernel_type": "LAPLACE"}, "not 'LAPLACE'"),
        ({"classlabels_ints": None}, "exactly one of classlabels_ints, classlabels_strings"),
    ],
)
def test_a_malformed_svm(change, text):
    check_refused(Fail, text, "SVMClassifier", X, **machine(3) | change)


def test_the_wrong_number_of_features():
    check_refused(Fail, "takes 3 features", "LinearRegressor", X, coefficients=listed(3))
    check_refused(Fail, "takes 4 features", "SVMClassifier", X[:, :3], **machine(2))
    check_refused(InvalidArgument, "rank 1 or 2", "LinearRegressor", X[None], coefficients=listed(4))
