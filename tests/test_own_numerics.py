"""No call hands its arithmetic to scikit-learn."""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone

from pyprep import covariance, decomposition, linear_model, preprocessing
from pyprep.model_selection import train_test_split

ROOT = f"{Path(sklearn.__file__).parent.as_posix()}/"
NUMERICS = tuple(
    ROOT + path
    for path in (
        "_loss/",
        "covariance/",
        "decomposition/",
        "linear_model/",
        "preprocessing/_data",
        "svm/",
        "utils/extmath",
        "utils/optimize",
        "utils/sparsefuncs",
    )
)
BOOKKEEPING = {"__init__", "__sklearn_tags__", "_n_features_out", "_get_scorer"}
METHODS_OF_X = [
    "transform",
    "fit_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "mahalanobis",
]
DENSE_ONLY = [preprocessing.MinMaxScaler(), covariance.EmpiricalCovariance()]
ESTIMATORS = [
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.MaxAbsScaler(),
    preprocessing.Normalizer(),
    *(decomposition.PCA(k) for k in (2, 0.8, "mle")),
    *(decomposition.PCA(2, svd_solver=name) for name in ("arpack", "randomized")),
    decomposition.IncrementalPCA(2),
    decomposition.TruncatedSVD(),
    *(linear_model.LogisticRegression(solver=s) for s in ("auto", "liblinear", "saga")),
    linear_model.LogisticRegressionCV(
        Cs=2, cv=2, l1_ratios=(0.5,), scoring="accuracy", use_legacy_attributes=False
    ),
    linear_model.Ridge(),
    linear_model.Lasso(0.01),
    linear_model.ElasticNet(0.01),
]
X = np.random.default_rng(0).poisson(1.0, size=(60, 5)).astype(float)
Y = np.arange(60) % 2


@contextmanager
def calls_into(prefixes):
    """Collect the functions from these files that run."""
    reached = set()

    def record(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.replace("\\", "/").startswith(prefixes):
            reached.add(code.co_name)

    previous = sys.getprofile()
    sys.setprofile(record)
    try:
        yield reached
    finally:
        sys.setprofile(previous)


def use_every_method(model, data):
    model.fit(data, Y)
    for name in "partial_fit", "score":
        if hasattr(model, name):
            getattr(model, name)(data, Y)
    for name in METHODS_OF_X:
        if hasattr(model, name):
            getattr(model, name)(data)
    for name in "get_covariance", "get_precision":
        if hasattr(model, name):
            getattr(model, name)()
    if hasattr(model, "inverse_transform"):
        model.inverse_transform(model.transform(data))


@pytest.mark.parametrize("estimator", ESTIMATORS + DENSE_ONLY, ids=repr)
def test_estimators(estimator):
    forms = [X, X.tolist(), pd.DataFrame(X)]
    if estimator not in DENSE_ONLY:
        forms.append(sparse.csc_array(X))
    with calls_into(NUMERICS) as reached:
        for data in forms:
            use_every_method(clone(estimator), data)
    if isinstance(estimator, linear_model.LogisticRegressionCV):
        reached.discard("score")  # It only chooses a scorer, which calls our methods.
    assert reached <= BOOKKEEPING


def test_functions():
    with calls_into((*NUMERICS, ROOT + "model_selection/")) as reached:
        preprocessing.scale(X)
        preprocessing.minmax_scale(X)
        preprocessing.normalize(X)
        covariance.empirical_covariance(X)
        train_test_split(X, Y, stratify=Y, random_state=0)
    assert reached <= {*BOOKKEEPING, "_validate_shuffle_split"}


def test_a_call_to_scikit_learn_would_be_noticed():
    with calls_into(NUMERICS) as reached:
        sklearn.preprocessing.StandardScaler().fit(X)
    assert "_incremental_mean_and_var" in reached
