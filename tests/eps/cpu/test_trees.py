"""Random forests on inputs that often equal a threshold, lie next to one, or are missing."""

from collections import defaultdict

import numpy as np
import pytest
from onnx import numpy_helper

from arrayort import errors
from tests.eps.cpu.harness import assert_native_matches, kernels_of, model_of
from tests.support import floats, node, session

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
LEVELS = np.float32([-np.inf, -2, -0.1, -1e-45, -0.0, 0, 1e-45, 0.1, 3, np.inf, np.nan])
FEATURES = 5


def samples(count):
    values = np.concatenate([LEVELS, np.nextafter(LEVELS, np.float32(9)), np.nextafter(LEVELS, np.float32(-9))])
    return {"x": np.random.default_rng(count).choice(values, (count, FEATURES))}


def by_ids(prefix, trees, targets, *, voted=None, lowest=-1):
    """The attributes of a regressor or a classifier. Thresholds are float64, and 0.1 is no float32."""
    rng, lists = np.random.default_rng(trees), defaultdict(list)

    def add(family, **fields):
        for name, value in fields.items():
            lists[f"{family}_{name}"].append(value)

    def grow(tree, number, depth):
        is_leaf = rng.random() < 0.15 + depth / 10
        sides = {"truenodeids": 2 * number + 1, "falsenodeids": 2 * number + 2}
        test = {"featureids": int(rng.integers(FEATURES)), "missing_value_tracks_true": int(rng.integers(2))}
        add("nodes", treeids=tree, nodeids=number, modes="LEAF" if is_leaf else str(rng.choice(MODES)), **sides, **test)
        if is_leaf:
            for target in voted or rng.permutation(targets)[: rng.integers(1, targets + 1)].tolist():
                add(prefix, treeids=tree, nodeids=number, ids=target, weights=rng.uniform(lowest, 1) / trees)
        for child in () if is_leaf else sides.values():
            grow(tree, child, depth + 1)

    for tree in range(trees):
        grow(tree, 0, 0)
    thresholds = rng.choice([*LEVELS.tolist(), 0.1, -0.1, 1e300, -1e-300], len(lists["nodes_modes"]))
    return {**lists, "nodes_values_as_tensor": numpy_helper.from_array(thresholds), "domain": "ai.onnx.ml"}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("trees", "targets", "rows"), [(1, 1, 1), (8, 4, 50), (21, 2, 700), (3, 2, 0)])
def test_regressors(aggregate, trees, targets, rows):
    options = {"aggregate_function": aggregate, "n_targets": targets, "base_values": floats(targets).tolist()}
    regressor = node("TreeEnsembleRegressor", ["x"], ["y"], **by_ids("target", trees, targets), **options)
    assert_native_matches([regressor], samples(rows), kernel="trees", atol=1e-6)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize(("classes", "voted", "lowest"), [(3, None, 0), (2, [0], 0), (2, [0], -1), (2, [1], -1)])
def test_classifiers(transform, classes, voted, lowest):
    options = {"classlabels_int64s": [7, -3, 2**40][:classes], "post_transform": transform}
    attributes = by_ids("class", 11, classes, voted=voted, lowest=lowest) | options
    assert_native_matches(
        [node("TreeEnsembleClassifier", ["x"], ["label", "p"], **attributes)], samples(40), kernel="trees"
    )


def test_labels_may_be_strings():
    attributes, feeds = by_ids("class", 5, 3) | {"classlabels_strings": ["a", "bb", "é"]}, samples(30)
    model = model_of([node("TreeEnsembleClassifier", ["x"], ["label", "p"], **attributes)], feeds)
    native = session(model)
    assert "native trees" in kernels_of(native)
    expected = session(model, native=False, optimize=False).run(["label"], feeds)[0].tolist()
    assert native.run(["label"], feeds)[0].tolist() == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize("missing", [0, 1])
def test_membership(missing, each_target):
    sets = [[3, -2, 0, np.inf, 3], [], [0.1]]
    ensemble = node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=numpy_helper.from_array(np.uint8([6, 6, 6])),
        nodes_splits=numpy_helper.from_array(np.zeros(3, np.float32)),
        membership_values=numpy_helper.from_array(np.float32([x for members in sets for x in (*members, np.nan)])),
        nodes_featureids=[0, 1, 4],
        nodes_missing_value_tracks_true=[missing] * 3,
        nodes_truenodeids=[0, 1, 3],
        nodes_trueleafs=[1, 1, 1],
        nodes_falsenodeids=[1, 2, 0],
        nodes_falseleafs=[0, 1, 1],
        leaf_targetids=[0, 1, 0, 1],
        leaf_weights=numpy_helper.from_array(np.float32([1, 2, 4, 8])),
    )
    assert_native_matches([ensemble], samples(200), kernel="trees", rtol=0, atol=0)


def test_too_few_features_are_refused():
    regressor = node("TreeEnsembleRegressor", ["x"], ["y"], n_targets=1, **by_ids("target", 8, 1))
    with pytest.raises(errors.Fail, match="feature"):
        session(model_of([regressor], samples(1))).run(None, {"x": floats(3, FEATURES - 1)})
