"""The operators of ai.onnx.ml."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from onnx import numpy_helper

from bench.operators.case import ML, case
from bench.operators.inputs import VOCABULARY, Input, between, floats, indices, tensor, words
from bench.operators.sizes import TABLE

_FEATURES, _CLASSES, _SUPPORT = TABLE[1], 3, 300
_TREES, _BRANCHES = 100, 63  # Complete trees of depth 6. Node n has the children 2n + 1 and 2n + 2.
_KNOWN = VOCABULARY[:4000].tolist()


def _normal(**counts: int) -> Any:
    """Attributes of so many random floats each."""
    return lambda rng: {name: rng.normal(size=count).tolist() for name, count in counts.items()}


def _trees(rng: Generator, *, votes: str) -> dict[str, Any]:
    """For the older ensembles, whose attributes for leaves begin with "class" or "target"."""
    tree, node = np.divmod(np.arange(_TREES * (2 * _BRANCHES + 1)), 2 * _BRANCHES + 1)
    is_leaf = node >= _BRANCHES
    attributes = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": rng.integers(0, _FEATURES, node.size),
        "nodes_values": rng.normal(size=node.size),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        f"{votes}_treeids": tree[is_leaf],
        f"{votes}_nodeids": node[is_leaf],
        f"{votes}_ids": tree[is_leaf] % (_CLASSES if votes == "class" else 1),
        f"{votes}_weights": rng.normal(size=is_leaf.sum()),
    }
    return {name: values.tolist() for name, values in attributes.items()}


def _ensemble(rng: Generator) -> dict[str, Any]:
    """For TreeEnsemble, which numbers branches and leaves apart."""
    tree, node = np.divmod(np.arange(_TREES * _BRANCHES), _BRANCHES)
    leaves = _TREES * (_BRANCHES + 1)
    attributes = {
        "tree_roots": range(0, node.size, _BRANCHES),
        "nodes_featureids": rng.integers(0, _FEATURES, node.size).tolist(),
        "nodes_splits": numpy_helper.from_array(rng.standard_normal(node.size, np.float32)),
        "nodes_modes": numpy_helper.from_array(np.zeros(node.size, np.uint8)),
        "leaf_targetids": [0] * leaves,
        "leaf_weights": numpy_helper.from_array(rng.standard_normal(leaves, np.float32)),
    }
    for side, child in (("true", 2 * node + 1), ("false", 2 * node + 2)):
        is_leaf = child >= _BRANCHES
        numbers = np.where(is_leaf, tree * (_BRANCHES + 1) + child - _BRANCHES, tree * _BRANCHES + child)
        attributes |= {f"nodes_{side}nodeids": numbers.tolist(), f"nodes_{side}leafs": is_leaf.astype(int).tolist()}
    return attributes


_ml = partial(case, domain=ML)
_X, _FEWER_ROWS, _WORDS, _CODES = floats(*TABLE), floats(1000, _FEATURES), words(20_000), indices(5000, 100_000)
_RBF: dict[str, Any] = {"kernel_type": "RBF", "kernel_params": [0.03, 0.0, 3.0]}
_LABELS = list(range(_CLASSES))

CASES = [
    _ml("ArrayFeatureExtractor", _X, [0, 3, 4, 9, 17, 22, 29]),
    _ml("Binarizer", _X, threshold=0.5),
    _ml("FeatureVectorizer", _X, floats(10_000, 4), inputdimensions=[_FEATURES, 4]),
    _ml(
        "Imputer",
        tensor(TABLE, np.float32, lambda rng: np.where(rng.random(TABLE) < 0.1, np.nan, rng.normal(size=TABLE))),
        tables=_normal(imputed_value_floats=_FEATURES),
        replaced_value_float=np.nan,
    ),
    *(_ml("Normalizer", between(0, 1, *TABLE), norm=norm) for norm in ("MAX", "L2")),
    _ml("Scaler", _X, tables=_normal(offset=_FEATURES, scale=_FEATURES)),
    _ml("LinearRegressor", _X, tables=_normal(coefficients=_FEATURES, intercepts=1)),
    _ml(
        "LinearClassifier",
        _X,
        outputs=2,
        tables=_normal(coefficients=_CLASSES * _FEATURES, intercepts=_CLASSES),
        classlabels_ints=_LABELS,
        post_transform="SOFTMAX",
    ),
    _ml(
        "SVMRegressor",
        _FEWER_ROWS,
        tables=_normal(support_vectors=_SUPPORT * _FEATURES, coefficients=_SUPPORT, rho=1),
        n_supports=_SUPPORT,
        **_RBF,
    ),
    _ml(
        "SVMClassifier",
        _FEWER_ROWS,
        outputs=2,
        tables=_normal(support_vectors=_SUPPORT * _FEATURES, coefficients=2 * _SUPPORT, rho=3),
        classlabels_ints=_LABELS,
        vectors_per_class=[_SUPPORT // _CLASSES] * _CLASSES,
        **_RBF,
    ),
    _ml("TreeEnsembleRegressor", _FEWER_ROWS, tables=partial(_trees, votes="target"), n_targets=1),
    _ml(
        "TreeEnsembleClassifier",
        _FEWER_ROWS,
        outputs=2,
        tables=partial(_trees, votes="class"),
        classlabels_int64s=_LABELS,
        post_transform="SOFTMAX",
    ),
    _ml("TreeEnsemble", _FEWER_ROWS, tables=_ensemble, n_targets=1),
    _ml("LabelEncoder", _WORDS, label=_WORDS.label, keys_strings=_KNOWN, values_int64s=range(4000), on_strings=True),
    _ml("LabelEncoder", _CODES, label=_CODES.label, keys_int64s=range(4000), tables=_normal(values_floats=4000)),
    _ml(
        "LabelEncoder",
        tensor((100_000,), np.float32, lambda rng: rng.integers(0, 250, 100_000) / 4),
        label="float32[100000]",
        keys_floats=[number / 4 for number in range(200)],
        values_int64s=range(200),
    ),
    *(
        _ml("CategoryMapper", x, label=x.label, cats_strings=_KNOWN, cats_int64s=range(4000), on_strings=True)
        for x in (_WORDS, indices(5000, 20_000))
    ),
    _ml("OneHotEncoder", indices(50, 10_000, 1), label="int64[10000,1] in 50 categories", cats_int64s=range(50)),
    _ml(
        "OneHotEncoder",
        words(10_000, 1),
        label="string[10000,1] in 50 categories",
        cats_strings=_KNOWN[:50],
        on_strings=True,
    ),
    _ml("ZipMap", floats(10_000, _CLASSES), classlabels_int64s=_LABELS),
    _ml("ZipMap", floats(1000, 20), label="float32[1000,20] by name", classlabels_strings=_KNOWN[:20], on_strings=True),
    _ml(
        "DictVectorizer",
        Input("200 of 4000 words", lambda rng: {word: rng.random() for word in _KNOWN[::20]}),
        tables=lambda rng: {"string_vocabulary": _KNOWN},
        on_strings=True,
    ),
    _ml("CastMap", Input("of 2000 entries", lambda rng: {key: rng.random() for key in range(2000)})),
]
