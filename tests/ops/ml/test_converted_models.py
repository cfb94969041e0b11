"""Models that scikit-learn, XGBoost and LightGBM train and their converters write agree with ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import cluster, decomposition, ensemble, linear_model, naive_bayes, neighbors, preprocessing, svm
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from tests.ops.ml.harness import assert_agrees
from tests.support import floats, session

TRAIN, TEST = floats(150, 5), floats(40, 5, seed=1)
SCORE = TRAIN[:, 0] + TRAIN[:, 1] * TRAIN[:, 2]
CLASSES = np.digitize(SCORE, [-0.5, 0.5])
LABELS = {
    "two numbers": np.where(SCORE > 0, 7, 3),
    "two names": np.where(SCORE > 0, "yes", "no"),
    "three numbers": CLASSES * 10,
    "three names": np.array(["low", "middle", "high"])[CLASSES],
}
TOLERANCES = {"rtol": 1e-4, "atol": 1e-5}
ROWS = [("X", booster_types.FloatTensorType([None, 5]))]


@pytest.fixture(autouse=True, scope="module")
def one_training_thread():
    """On data this small, OpenMP's threads only wait for each other."""
    with threadpool_limits(1, "openmp"):
        yield


def with_gaps(x):
    return np.where(floats(*x.shape, seed=2) > 1, np.float32(np.nan), x)


def name_of(estimator):
    return type(estimator).__name__


def check_estimator(estimator, targets, train=TRAIN, test=TEST):
    estimator = clone(estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    assert_agrees(to_onnx(estimator.fit(train, targets), train[:1]), {"X": test}, **TOLERANCES)


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "classifier",
    [
        linear_model.LogisticRegression(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(kernel="poly", probability=True),
        ensemble.RandomForestClassifier(7),
        ensemble.GradientBoostingClassifier(n_estimators=7),
        MLPClassifier((8,), solver="lbfgs", tol=0.1),
        neighbors.KNeighborsClassifier(),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
    ],
    ids=name_of,
)
def test_classifiers(classifier, labels):
    check_estimator(classifier, LABELS[labels])


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LinearRegression(),
        svm.SVR(),
        svm.OneClassSVM(),
        ensemble.RandomForestRegressor(7),
        ensemble.GradientBoostingRegressor(n_estimators=7),
        neighbors.KNeighborsRegressor(weights="distance"),
        cluster.KMeans(3),
        decomposition.PCA(3, whiten=True),
        preprocessing.Normalizer(),
        preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    ],
    ids=name_of,
)
def test_regressors_and_transformers(estimator):
    check_estimator(estimator, SCORE)


@pytest.mark.parametrize("labels", ["two names", "three numbers"])
def test_histogram_boosting_with_missing_values(labels):
    check_estimator(
        ensemble.HistGradientBoostingClassifier(max_iter=7), LABELS[labels], with_gaps(TRAIN), with_gaps(TEST)
    )


def test_columns_of_mixed_types():
    def table(x, colours):
        return {"numbers": with_gaps(x), "colour": np.array(colours, object)[np.arange(len(x)) % len(colours), None]}

    numbers = make_pipeline(SimpleImputer(), preprocessing.StandardScaler())
    colours = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = ColumnTransformer([("numbers", numbers, [0, 1, 2, 4]), ("colour", colours, [5])])
    pipeline = make_pipeline(columns, linear_model.LogisticRegression())
    pipeline.fit(np.hstack(list(table(TRAIN, ["red", "green"]).values())), LABELS["three names"])
    types = [("numbers", FloatTensorType([None, 5])), ("colour", StringTensorType([None, 1]))]
    model, feeds = convert_sklearn(pipeline, initial_types=types), table(TEST, ["green", "unseen", "red"])
    assert_agrees(model, feeds, **TOLERANCES)
    assert session(model).run(None, feeds)[0].tolist() == pipeline.predict(np.hstack(list(feeds.values()))).tolist()


@pytest.mark.parametrize("splitting", [{}, {"separators": [" ", "[.,!]"]}])
def test_text(splitting):
    texts = ["The kernel is fast.", "A slow, slow kernel!", "Café crème is served hot", "The crème is not hot"]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), stop_words=["is"])
    pipeline = make_pipeline(vectorizer, naive_bayes.MultinomialNB()).fit(texts, ["code", "code", "food", "food"])
    options = {TfidfVectorizer: {"locale": "C.UTF-8", **splitting}}
    model = convert_sklearn(pipeline, initial_types=[("X", StringTensorType([None, 1]))], options=options)
    assert_agrees(model, {"X": np.array([*texts, "", "SLOW KERNEL, served hot"], object)[:, None]}, **TOLERANCES)


def test_dictionaries():
    records = [dict(zip("abcde", row.tolist(), strict=True)) for row in TRAIN]
    pipeline = make_pipeline(DictVectorizer(), linear_model.Ridge()).fit(records, SCORE)
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    assert_agrees(convert_sklearn(pipeline, initial_types=types), {"X": {"e": 1.5, "a": -2.0, "z": 9.0}}, **TOLERANCES)


TASKS = pytest.mark.parametrize("targets", [SCORE, CLASSES // 2, CLASSES], ids=["regression", "binary", "multiclass"])


@TASKS
def test_xgboost(targets):
    kind = xgboost.XGBRegressor if targets is SCORE else xgboost.XGBClassifier
    booster = kind(n_estimators=7, n_jobs=1).fit(with_gaps(TRAIN), targets)
    assert_agrees(onnxmltools.convert_xgboost(booster, initial_types=ROWS), {"X": with_gaps(TEST)}, **TOLERANCES)


@TASKS
def test_lightgbm_with_a_categorical_feature(targets):
    def with_categories(x):
        return np.column_stack([np.floor(2 * x[:, 0] + 8), with_gaps(x[:, 1:])])

    kind = lightgbm.LGBMRegressor if targets is SCORE else lightgbm.LGBMClassifier
    booster = kind(n_estimators=7, n_jobs=1, verbose=-1, min_child_samples=5, min_data_per_group=5, cat_smooth=1)
    booster.fit(with_categories(TRAIN), targets, categorical_feature=[0])
    assert_agrees(onnxmltools.convert_lightgbm(booster, initial_types=ROWS), {"X": with_categories(TEST)}, **TOLERANCES)
