import tracemalloc

import numpy as np
import pytest
from onnx.numpy_helper import from_array

from arrayort.errors import Fail
from tests.ops.ml.harness import NUMBER_TYPES, check, check_refused, ml_model, run, strings
from tests.support import assert_same, floats, peer, session

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
MEMBER = 6
FEATURES = 4
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
REGRESSOR = STUMP | {
    "n_targets": 1,
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


def rows(count=60, dtype=np.float32, missing=False):
    """Whole numbers, which often equal a threshold."""
    x = np.round(2 * floats(count, FEATURES))
    return np.where(missing & (floats(count, FEATURES, seed=1) > 1), np.nan, x).astype(dtype)


def columns(prefix, names, records):
    return {
        f"{prefix}_{name}": list(column) for name, column in zip(names.split(), zip(*records, strict=True), strict=True)
    }


def forest(prefix, voted, *, modes=MODES[:1], trees=7, depth=9, weights=(-1, 1)):
    """Uneven trees whose ids are not their positions. `voted(rng)` gives the targets of one leaf."""
    rng, nodes, votes = np.random.default_rng(0), [], []

    def grow(tree, depth, root):
        position, own = len(nodes), len(nodes) - root
        nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
        if depth and rng.random() < 0.75:
            mode = str(rng.choice(modes))
            # ONNX Runtime never sends NaN down the false branch of BRANCH_NEQ.
            missing = int(rng.random() < 0.5 or mode == "BRANCH_NEQ")
            test = (mode, int(rng.integers(FEATURES)), float(rng.integers(-2, 3)), missing)
            nodes[position] = (tree, own, *test, grow(tree, depth - 1, root), grow(tree, depth - 1, root))
        else:
            votes.extend((tree, own, int(target), rng.uniform(*weights)) for target in voted(rng))
        return own

    for tree in range(trees):
        grow(2 * tree, depth, len(nodes))
    fields = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    return columns("nodes", fields, nodes) | columns(prefix, "treeids nodeids ids weights", votes)


def some_of(targets):
    return lambda rng: rng.choice(targets, rng.integers(1, targets + 1), replace=False)


@pytest.mark.parametrize("modes", [*([mode] for mode in MODES), MODES], ids=[*MODES, "mixed"])
@pytest.mark.parametrize("missing", [False, True])
def test_modes_and_missing_values(modes, missing):
    check("TreeEnsembleRegressor", rows(missing=missing), n_targets=1, **forest("target", some_of(1), modes=modes))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("base", [None, [0.5, -1.0, 0.0]])
def test_aggregates_and_transforms(aggregate, transform, base):
    options = {"aggregate_function": aggregate, "post_transform": transform, "base_values": base, "version": 1}
    voted = some_of(3) if base is None else lambda rng: range(3)
    check("TreeEnsembleRegressor", rows(), n_targets=3, **options, **forest("target", voted, trees=2))


def test_a_target_without_votes_keeps_its_base_value():
    """ONNX Runtime gives it 0."""
    options = REGRESSOR | {"n_targets": 2, "base_values": [0.5, 4.0], "aggregate_function": "MIN"}
    assert_same(run("TreeEnsembleRegressor", np.float32([[0]]), **options), [np.float32([[1.5, 4]])])


def test_probit():
    trees = forest("target", some_of(1), weights=(0.6, 0.99))
    check("TreeEnsembleRegressor", rows(), n_targets=1, aggregate_function="AVERAGE", post_transform="PROBIT", **trees)


def test_a_single_score_takes_its_transform():
    x = np.float32([[0], [1]])
    expected = 1 / (1 + np.exp(-np.float32([[1], [2]])))
    assert_same(run("TreeEnsembleRegressor", x, post_transform="LOGISTIC", **REGRESSOR), [expected])


def test_thresholds_in_double_precision():
    tensors = {
        "nodes_values": None,
        "nodes_values_as_tensor": from_array(np.array([1 + 1e-12, 0, 0])),
        "target_weights": None,
        "target_weights_as_tensor": from_array(np.array([1.0, 2.0])),
        "base_values_as_tensor": from_array(np.array([0.25])),
    }
    x = np.array([[1 + 1e-12], [1 + 2e-12]])
    assert_same(run("TreeEnsembleRegressor", x, **REGRESSOR | tensors), [np.float32([[1.25], [2.25]])])


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
@pytest.mark.parametrize("labels", [{"classlabels_int64s": [9, 2**60, -1]}, {"classlabels_strings": ["b", "a", "é"]}])
def test_several_classes(dtype, labels):
    options = {"base_values": [0.1, 0.2, -0.3], "post_transform": "SOFTMAX", **labels}
    check("TreeEnsembleClassifier", rows(dtype=dtype), outputs=2, **options, **forest("class", some_of(3)))


@pytest.mark.parametrize("weights", [(0, 0.14), (-1, 1)], ids=["probabilities", "margins"])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("voted", "base"), [(0, None), (0, [0.05]), (1, None)])
def test_binary_conventions(weights, transform, voted, base):
    """The scores are ONNX Runtime's, and so are the labels wherever its labels follow its scores."""
    trees = forest("class", lambda rng: [voted], weights=weights)
    options = {"classlabels_strings": ["no", "yes"], "post_transform": transform, "base_values": base}
    model, feeds = ml_model("TreeEnsembleClassifier", [rows()], outputs=2, **options, **trees)
    labels, scores = peer(model).run(None, feeds)
    if weights[0] == 0 and (voted == 1 or transform == "LOGISTIC"):
        labels = strings("no", "yes")[scores.argmax(1)]
    for ours in (session(model, native=False, optimize=False), session(model)):
        assert_same(ours.run(None, feeds), [labels, scores])


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("weights", [(0.01, 0.14), (-1, 1)], ids=["probabilities", "margins"])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize(("classes", "voted"), [(2, [0]), (2, [1]), (2, [0, 1]), (3, [0, 2])], ids=str)
def test_the_label_follows_the_scores(native, weights, transform, classes, voted):
    trees = forest("class", lambda rng: voted, weights=(0.01, 0.14) if transform == "PROBIT" else weights)
    options = {"classlabels_int64s": range(classes), "post_transform": transform, "base_values": [0.0] * classes}
    if transform == "PROBIT":  # It is finite only between 0 and 1.
        options["base_values"] = [0.01] * classes
    model, feeds = ml_model("TreeEnsembleClassifier", [rows()], outputs=2, **options, **trees)
    labels, scores = session(model, native=native).run(None, feeds)
    assert_same([labels], [scores.argmax(1)])


def test_with_votes_for_both_classes_the_higher_score_wins():
    votes = {"class_treeids": [0] * 4, "class_nodeids": [1, 1, 2, 2], "class_ids": [0, 1] * 2}
    options = {**STUMP, **votes, "class_weights": [0.75, 0.25, 0.0, 1.0], "classlabels_int64s": [5, 7]}
    results = run("TreeEnsembleClassifier", np.float32([[0], [1]]), outputs=2, **options)
    assert_same(results, [np.int64([5, 7]), np.float32([[0.75, 0.25], [0, 1]])])


def test_a_missing_value_can_take_the_false_branch_of_an_inequality():
    unequal = REGRESSOR | {"nodes_modes": ["BRANCH_NEQ", "LEAF", "LEAF"]}
    assert_same(run("TreeEnsembleRegressor", np.float32([[np.nan], [0]]), **unequal), [np.float32([[2], [1]])])


@pytest.mark.parametrize("count", [0, 1, 20_000])
def test_numbers_of_rows(count):
    check("TreeEnsembleRegressor", rows(count), n_targets=2, **forest("target", some_of(2), modes=MODES))


def test_memory_does_not_grow_with_rows_times_trees():
    x, trees = rows(20_000), 100
    model, feeds = ml_model(
        "TreeEnsembleRegressor", [x], n_targets=1, **forest("target", some_of(1), trees=trees, depth=2)
    )
    ours = session(model)
    tracemalloc.start()
    ours.run(None, feeds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(x) * trees * 4


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"nodes_truenodeids": [7, 0, 0]}, "nodes_truenodeids names node 7 of tree 0"),
        ({"nodes_falsenodeids": [-1, 0, 0]}, "nodes_falsenodeids names node -1 of tree 0"),
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LEQ", "BRANCH_LT", "LEAF"]}, "cycle"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "not 'BRANCH'"),
        ({"nodes_featureids": [0]}, "'nodes_featureids': 1"),
        ({"nodes_values": [0.5]}, "nodes_values must have 3 values"),
        ({"target_ids": [0, 1]}, "target_ids has the value 1"),
        ({"target_nodeids": [1, 5]}, "target_nodeids names node 5"),
        ({"base_values": [1.0, 2.0]}, "base_values must have 0 or 1 values"),
        ({"n_targets": 0}, "n_targets must be positive"),
        ({"aggregate_function": "MEDIAN"}, "not 'MEDIAN'"),
        ({"post_transform": "EXP"}, "not 'EXP'"),
    ],
)
def test_malformed_trees_are_refused_at_load(change, text):
    model, _ = ml_model("TreeEnsembleRegressor", [rows()], **REGRESSOR | change)
    with pytest.raises(Fail, match=text):
        session(model)


@pytest.mark.parametrize("feature", [-1, FEATURES])
def test_a_feature_out_of_range(feature):
    options = REGRESSOR | {"nodes_featureids": [feature, 0, 0]}
    check_refused(Fail, f"feature {feature} is out of range", "TreeEnsembleRegressor", rows(), **options)


def ensemble(dtype=np.float32, trees=5, depth=4):
    """Full trees in TreeEnsemble's encoding, numbered level by level."""
    rng, inner = np.random.default_rng(0), 2**depth - 1
    modes, leaves = rng.integers(0, MEMBER + 1, trees * inner), trees * (inner + 1)
    tree, place = np.divmod(np.arange(trees * inner), inner)
    sets = [[*rng.choice(np.arange(1, 5), rng.integers(1, 4), replace=False), np.nan] for _ in modes[modes == MEMBER]]
    attributes = {
        "version": 5,
        "n_targets": 2,
        "tree_roots": list(range(0, trees * inner, inner)),
        "nodes_modes": from_array(modes.astype(np.uint8)),
        "nodes_featureids": rng.integers(0, FEATURES, len(modes)).tolist(),
        "nodes_splits": from_array(rng.integers(-2, 3, len(modes)).astype(dtype)),
        "nodes_missing_value_tracks_true": [int(mode == 5 or rng.random() < 0.5) for mode in modes],
        "membership_values": from_array(np.concatenate(sets).astype(dtype)),
        "leaf_targetids": rng.integers(0, 2, leaves).tolist(),
        "leaf_weights": from_array((rng.integers(-8, 9, leaves) / 8).astype(dtype)),
    }
    for side, child in (("true", 2 * place + 1), ("false", 2 * place + 2)):
        is_leaf = child >= inner
        attributes[f"nodes_{side}leafs"] = is_leaf.astype(int).tolist()
        attributes[f"nodes_{side}nodeids"] = (tree * inner + child + is_leaf * (tree - inner)).tolist()
    return attributes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("aggregate", "transform"), [(0, 0), (1, 3), (2, 0), (3, 0)])
def test_tree_ensemble(dtype, aggregate, transform):
    x = rows(200, dtype, missing=True)
    check("TreeEnsemble", x, aggregate_function=aggregate, post_transform=transform, **ensemble(dtype))


def test_tree_ensemble_numbers_its_transforms_as_specified():
    """ONNX Runtime swaps these two."""
    plain, softmax, logistic = (run("TreeEnsemble", rows(), post_transform=n, **ensemble())[0] for n in range(3))
    assert_same([softmax, logistic], [np.exp(plain) / np.exp(plain).sum(1, keepdims=True), 1 / (1 + np.exp(-plain))])


def test_tree_ensemble_in_half_precision():
    [wide] = run("TreeEnsemble", rows(), **ensemble())
    assert_same(run("TreeEnsemble", rows(dtype=np.float16), **ensemble(np.float16)), [wide.astype(np.float16)])


@pytest.mark.parametrize(
    ("name", "first", "text"),
    [
        ("tree_roots", 999, "tree_roots has the value 999"),
        ("nodes_truenodeids", 999, "nodes_truenodeids has the value 999"),
        ("nodes_falsenodeids", 0, "cycle"),
        ("leaf_targetids", 2, "leaf_targetids has the value 2"),
    ],
)
def test_a_malformed_tree_ensemble(name, first, text):
    attributes = ensemble()
    attributes[name][0] = first
    check_refused(Fail, text, "TreeEnsemble", rows(), **attributes)


def test_every_membership_test_needs_a_set():
    attributes = ensemble() | {"membership_values": from_array(np.float32([1, np.nan]))}
    check_refused(Fail, "membership_values has 1 sets", "TreeEnsemble", rows(), **attributes)
