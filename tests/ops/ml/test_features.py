"""The operators of ai.onnx.ml that prepare features and present results."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.numpy_helper import from_array

from arrayort.errors import Fail, InvalidArgument
from tests.ops.ml.harness import NUMBER_TYPES, check, check_refused, run, strings
from tests.support import assert_same, floats

X = np.float32([[3, -1, 0], [0, 0, 0], [-2, -5, -1], [1, 2, 2]])
WORDS = strings(["a", "é", "c"], ["", "a", "b"])


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
@pytest.mark.parametrize("x", [X, X[0], X[:0]], ids=["matrix", "vector", "empty"])
def test_rescaling(dtype, x):
    x = x.astype(dtype)
    for norm in ("MAX", "L1", "L2"):
        check("Normalizer", x, norm=norm)
    check("Scaler", x, offset=[0.5], scale=[3.0])
    check("Scaler", x, offset=[0.5, 1.0, -2.0], scale=[3.0, 0.1, 0.0])


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_binarizer(dtype):
    expected = np.array([0, 0, 1], dtype)
    assert_same(run("Binarizer", np.array([-3, 1, 2], dtype), threshold=1.0), [expected])


@pytest.mark.parametrize("count", [1, 3])
def test_imputer(count):
    values = [7, 8, 2**60 + 1][:count]
    check("Imputer", X.astype(np.int64), imputed_value_int64s=values, replaced_value_int64=-1)
    for replaced in (0.0, np.nan):
        x = np.where(X == 2, np.nan, X)
        check("Imputer", x, imputed_value_floats=list(map(float, values)), replaced_value_float=replaced)


@pytest.mark.parametrize("x", [X, X[0], floats(2, 2, 3), X.astype(np.int32), WORDS])
@pytest.mark.parametrize("indices", [1, [2, 0, 0], [[1], [2]]])
def test_array_feature_extractor(x, indices):
    check("ArrayFeatureExtractor", x, np.array(indices))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_feature_vectorizer(dtype):
    x = X.astype(dtype)
    check("FeatureVectorizer", x, x[:, :1], x, inputdimensions=[2, 3, 3])
    check("FeatureVectorizer", x[0], x[:1], inputdimensions=[3, 3])


@pytest.mark.parametrize("x", [WORDS, strings(), np.int64([[5, -1], [0, 1]]), np.int64(1)[...]])
def test_two_way_mappers(x):
    check("CategoryMapper", x, cats_strings=["a", "é", "a"], cats_int64s=[1, 5, 0], default_int64=-9)
    check("LabelEncoder", x, version=1, classes_strings=["b", "a"], default_string="other")


KEYS = {"strings": ["a", "b"], "int64s": [2**60 + 1, -1], "floats": [0.1, -1.0]}
INPUTS = {"strings": WORDS, "int64s": np.int64([2**60, 2**60 + 1, -1]), "floats": np.float32([0.1, 0.2, -1])}


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("values", KEYS)
def test_label_encoder(version, keys, values):
    check(
        "LabelEncoder", INPUTS[keys], version=version, **{f"keys_{keys}": KEYS[keys], f"values_{values}": KEYS[values]}
    )


def test_label_encoder_with_tensors_nan_and_a_repeated_key():
    tables = {
        "keys_tensor": from_array(np.array([1, np.nan, 1])),
        "values_tensor": from_array(np.int16([10, 20, 30])),
        "default_tensor": from_array(np.int16([-5])),
    }
    assert_same(run("LabelEncoder", np.array([np.nan, 1, 2]), version=4, **tables), [np.int16([20, 30, -5])])


@pytest.mark.parametrize("x", [X * 0.9, X.astype(np.float64), X.astype(np.int64), X[:0]])
def test_one_hot_numbers(x):
    check("OneHotEncoder", x, cats_int64s=[2, 0, -1])


def test_one_hot_strings():
    check("OneHotEncoder", WORDS, cats_strings=["é", "a"])
    check_refused(Fail, "'c' is not one of the categories", "OneHotEncoder", WORDS, cats_strings=["é", "a"], zeros=0)


@pytest.mark.parametrize("x", [X, X[0], X[:0]])
@pytest.mark.parametrize("labels", [{"classlabels_int64s": [5, -1, 3]}, {"classlabels_strings": ["é", "z", "B"]}])
def test_zip_map(x, labels):
    check("ZipMap", x, **labels)


def test_dict_vectorizer():
    by_name, by_number = (TensorProto.STRING, TensorProto.FLOAT), (TensorProto.INT64, TensorProto.FLOAT)
    check("DictVectorizer", {"b": 0.1, "z": 2.0}, map_type=by_name, string_vocabulary=["c", "b", "b"])
    check("DictVectorizer", {4: 0.1, 1: 2.0}, map_type=by_number, int64_vocabulary=[1, 2, 4])


@pytest.mark.parametrize(
    ("entries", "values", "expected"),
    [
        ({}, TensorProto.DOUBLE, np.float64([[0, 0]])),
        ({1: 0.1}, TensorProto.DOUBLE, np.float64([[0.1, 0]])),
        ({2: "x"}, TensorProto.STRING, strings(["", "x"])),
    ],
)
def test_dict_vectorizer_takes_its_type_from_the_model(entries, values, expected):
    assert_same(
        run("DictVectorizer", entries, map_type=(TensorProto.INT64, values), int64_vocabulary=[1, 2]), [expected]
    )


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
@pytest.mark.parametrize("map_form", ["DENSE", "SPARSE"])
def test_cast_map(cast_to, map_form):
    options = {"cast_to": cast_to, "map_form": map_form, "max_map": 5}
    check("CastMap", {3: 1.75, 1: -2.5, 9: 1.0}, map_type=(TensorProto.INT64, TensorProto.FLOAT), **options)


@pytest.mark.parametrize(
    ("cast_to", "expected"),
    [("TO_FLOAT", np.float32([[-2, 1.5]])), ("TO_INT64", np.int64([[-2, 1]])), ("TO_STRING", strings(["-2", "1.5"]))],
)
def test_cast_map_of_strings(cast_to, expected):
    results = run("CastMap", {3: "1.5", 1: "-2"}, map_type=(TensorProto.INT64, TensorProto.STRING), cast_to=cast_to)
    assert_same(results, [expected])


@pytest.mark.parametrize(
    ("error", "text", "op_type", "inputs", "attributes"),
    [
        (InvalidArgument, "feature 3 is out of range", "ArrayFeatureExtractor", [X, np.array([3])], {}),
        (InvalidArgument, "feature -1 is out of range", "ArrayFeatureExtractor", [X, np.array([-1])], {}),
        (InvalidArgument, "scale has 2 values", "Scaler", [X], {"scale": [1.0] * 2, "offset": [0.0] * 2}),
        (Fail, "must have one length", "Scaler", [X], {"scale": [1.0]}),
        (InvalidArgument, "imputed_value_floats has 0 values", "Imputer", [X], {"imputed_value_int64s": [1]}),
        (Fail, "not 'L3'", "Normalizer", [X], {"norm": "L3"}),
        (InvalidArgument, "numbers of rows", "FeatureVectorizer", [X, X[:1]], {"inputdimensions": [3, 3]}),
        (InvalidArgument, "takes 2 features", "ZipMap", [X], {"classlabels_int64s": [0, 1]}),
    ],
)
def test_refusals(error, text, op_type, inputs, attributes):
    check_refused(error, text, op_type, *inputs, **attributes)
