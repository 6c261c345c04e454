"""Every estimator and method, for tests that hold all of them to one promise."""

import numpy as np
from scipy import sparse

from pyprep.covariance import EmpiricalCovariance
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
)
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

METHODS = [
    "transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "mahalanobis",
]


def estimators():
    """New, unfitted estimators by name."""
    return {
        "StandardScaler": StandardScaler(),
        "UncenteredScaler": StandardScaler(with_mean=False),
        "MinMaxScaler": MinMaxScaler(),
        "MaxAbsScaler": MaxAbsScaler(),
        "Normalizer": Normalizer(),
        "EmpiricalCovariance": EmpiricalCovariance(),
        "PCA": PCA(3, whiten=True),
        "IncrementalPCA": IncrementalPCA(3),
        "TruncatedSVD": TruncatedSVD(3),
        "LogisticRegression": LogisticRegression(C=0.1, tol=1e-7),
        "L1Logistic": LogisticRegression(l1_ratio=1, C=0.1, tol=1e-7),
        "LogisticRegressionCV": LogisticRegressionCV(
            alphas=[1000, 100], cv=2, tol=1e-7, scoring="accuracy"
        ),
        "Ridge": Ridge(),
        "Lasso": Lasso(0.05, tol=1e-8),
        "ElasticNet": ElasticNet(0.1, tol=1e-8),
        "Pipeline": make_pipeline(
            StandardScaler(), PCA(3), LogisticRegression(tol=1e-7)
        ),
    }


NAMES = list(estimators())
DENSE_ONLY = {"StandardScaler", "MinMaxScaler", "EmpiricalCovariance", "Pipeline"}
SPARSE_NAMES = [name for name in NAMES if name not in DENSE_ONLY]


def problem(rows=60, cols=5, classes=3, density=None):
    """X with a few dominant columns, and noisy labels that also serve as targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, cols)) * (1 + 8 / np.arange(1, cols + 1))
    if density:
        X = sparse.csr_array(X * (rng.random(X.shape) < density))
    score = X @ (np.arange(cols) < 4) + 5 * rng.normal(size=rows)
    return X, np.argsort(np.argsort(score)) * classes // rows


def dense(values):
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def methods(model):
    return [name for name in METHODS if hasattr(model, name)]


def call(model, method, X):
    if method == "inverse_transform":
        X = model.transform(X)
    return dense(getattr(model, method)(X))


def outputs(model, X):
    return {method: call(model, method, X) for method in methods(model)}


def attributes(model):
    """Copies of the public fitted attributes, a pipeline's steps included."""
    if hasattr(model, "steps"):
        return {
            f"{step}.{name}": value
            for step, part in model.steps
            for name, value in attributes(part).items()
        }
    return {
        name: np.array(value)
        for name, value in vars(model).items()
        if name.endswith("_") and not name.startswith("_") and value is not None
    }


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], name, strict=True)


def assert_close(actual, expected, tolerance):
    """Each array is within `tolerance` of its twin, relative to its largest entry."""
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        bound = tolerance * np.abs(values).max()
        np.testing.assert_allclose(actual[name], values, 0, bound, err_msg=name)
