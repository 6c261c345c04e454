"""`to_sklearn` gives models that work where pyprep does not exist."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from sklearn import clone, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.preprocessing import FunctionTransformer

import pyprep
from pyprep import to_sklearn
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
from pyprep.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    StandardScaler,
    normalize,
    scale,
)

X, y = load_iris(return_X_y=True)
X = scale(X + np.random.default_rng(0).normal(size=X.shape))
CV = {"alphas": [10, 1], "cv": 2, "scoring": "accuracy"}
LIBLINEAR = {"solver": "liblinear", "intercept_scaling": 1e3}


def job():
    return make_pipeline(StandardScaler(), PCA(3), LogisticRegression(penalty="L1"))


MODELS = {
    "standard": StandardScaler(),
    "min-max": MinMaxScaler((-1, 2)),
    "max-abs": MaxAbsScaler(),
    "normalizer": Normalizer("l1"),
    "pca": PCA(2, whiten=True),
    "pca by share": PCA(0.9, svd_solver="randomized"),
    "incremental": IncrementalPCA(4, whiten=True),
    "svd": TruncatedSVD(2),
    "logistic": LogisticRegression(),
    "l1": LogisticRegression(penalty="L1", solver="lbfgs"),
    "mixed": LogisticRegression(penalty="ElasticNet", l1_ratio=0.5, solver="cd"),
    "unpenalised": LogisticRegression(penalty=None),
    "liblinear": LogisticRegression(**LIBLINEAR, dual=True, n_jobs=2),
    "factors": LogisticRegression(penalty_factor=[1, 1, 1, 1]),
    "cv": LogisticRegressionCV(penalty="L1", **CV),
    "lasso": Lasso(0.05, penalty_factor=[1, 1, 1, 1]),
    "elastic net": ElasticNet(0.05),
    "ridge": Ridge(solver="lbfgs"),
    "positive ridge": Ridge(positive=True, solver="svd", tol=1e-10),
    "pipeline": job(),
    "search": GridSearchCV(job(), {"pca": [PCA(1), TruncatedSVD(3)]}, cv=2),
    "columns": make_column_transformer((MinMaxScaler(), [0]), (PCA(1), [1, 2, 3])),
    "bagging": BaggingClassifier(LogisticRegression(), 2, random_state=0),
}
WITHOUT_ONNX = {
    "covariance": EmpiricalCovariance(),
    "function": FunctionTransformer(normalize),
    # skl2onnx 1.21 converts scikit-learn's own calibrators of three classes wrongly.
    "calibrator": CalibratedClassifierCV(LogisticRegression(**LIBLINEAR), cv=2),
    "frozen": CalibratedClassifierCV(FrozenEstimator(job().fit(X, y))),
}
ALL = MODELS | WITHOUT_ONNX


def method_of(model):
    names = "predict_proba", "predict", "transform", "mahalanobis"
    return next(name for name in names if hasattr(model, name))


def output(model, data=X):
    return getattr(model, method_of(model))(data)


def onnx_output(model, data=X):
    if sys.version_info >= (3, 15):
        pytest.skip("onnxruntime has no build for this Python")
    import onnxruntime

    data = data.astype(np.float32)
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    graph = skl2onnx.to_onnx(model, data[:1], options=options)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"X": data})[-1]


@pytest.mark.parametrize("name", ALL)
def test_the_copy_is_plain_and_can_be_refitted(name):
    model = clone(ALL[name]).fit(X, y)
    before = pickle.dumps(model)
    plain = to_sklearn(model)
    assert pickle.dumps(model) == before
    assert b"pyprep" not in pickle.dumps(plain)
    assert_allclose(output(plain), output(model), rtol=1e-10, atol=1e-12)
    # scikit-learn's iterative solvers stop about this far from the optimum.
    assert_allclose(output(clone(plain).fit(X, y)), output(model), atol=5e-3)
    assert b"pyprep" not in pickle.dumps(to_sklearn(ALL[name]))


@pytest.mark.parametrize("name", MODELS)
def test_onnx(name):
    model = clone(MODELS[name]).fit(X, y)
    expected = output(model)
    got = onnx_output(to_sklearn(model))
    assert_allclose(got.reshape(expected.shape), expected, atol=1e-5)


def test_pickles_load_where_pyprep_cannot_be_imported():
    models = [clone(model).fit(X, y) for model in ALL.values()]
    cases = [(to_sklearn(model), method_of(model), output(model)) for model in models]
    pyprep.patch_sklearn()
    try:
        while_patched = pickle.dumps(
            [(to_sklearn(model), method_of(model), output(model)) for model in models]
        )
    finally:
        pyprep.unpatch_sklearn()
    code = """
import pickle, sys, numpy
sys.modules["pyprep"] = None
X, cases, more = pickle.load(sys.stdin.buffer)
for model, method, expected in cases + pickle.loads(more):
    numpy.testing.assert_allclose(getattr(model, method)(X), expected, atol=1e-10)
"""
    data = pickle.dumps((X, cases, while_patched))
    subprocess.run([sys.executable, "-W", "error", "-c", code], input=data, check=True)


@pytest.mark.parametrize("model", [StandardScaler(), MinMaxScaler(), IncrementalPCA()])
def test_partial_fit_continues_in_scikit_learn(model):
    model = clone(model).partial_fit(X[:70])
    plain = to_sklearn(model).partial_fit(X[70:])
    assert_allclose(output(plain), output(model.partial_fit(X[70:])), atol=1e-10)


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
def test_whitening_without_variance_scores_zero(kind):
    train = np.column_stack([X[:, :3], np.ones(len(X))])
    model = kind(whiten=True).fit(train)
    plain, expected = to_sklearn(model), model.transform(X)
    assert not expected[:, -1].any()
    assert_allclose(plain.transform(X), expected, atol=1e-12)
    assert_allclose(plain.inverse_transform(X), model.inverse_transform(X), atol=1e-12)
    assert_allclose(onnx_output(plain), expected, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e200])
def test_whitening_in_extreme_units(unit):
    model = PCA(whiten=True).fit(X * unit)
    assert_allclose(output(to_sklearn(model), X * unit), output(model, X * unit))


@pytest.mark.parametrize("kind", [GridSearchCV, RandomizedSearchCV])
@pytest.mark.parametrize(
    "grid",
    [
        {"penalty": ["L1", "L2"]},
        {"penalty": [None, "elasticnet"], "n_jobs": [1]},
        {"alpha": [30, 3], "l1_ratio": [1]},
        {"solver": ["liblinear", "lbfgs"], "fit_intercept": [False]},
        {"l1_ratio": [0.5, 1], "solver": ["cd"]},
        {"solver": ["auto", "cd"], "penalty_factor": [[1, 1, 1, 1]]},
    ],
)
def test_a_search_can_be_run_again(kind, grid):
    grid = {f"logisticregression__{name}": values for name, values in grid.items()}
    search = kind(make_pipeline(LogisticRegression()), grid, cv=2, error_score="raise")
    if kind is RandomizedSearchCV:
        search.set_params(n_iter=2, random_state=0)
    plain = to_sklearn(search.fit(X, y))
    assert clone(plain).fit(X, y).best_score_ == pytest.approx(search.best_score_)
    best = clone(plain.estimator).set_params(**plain.best_params_).fit(X, y)
    assert_allclose(output(best), output(search), atol=5e-3)


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_liblinear_stays_where_it_can_fit():
    model = LogisticRegression(solver="liblinear", penalty="l1", dual=True, tol=1e-8)
    plain = to_sklearn(model.fit(X, y == 1))
    assert (plain.solver, plain.l1_ratio, plain.dual) == ("liblinear", 1, "deprecated")
    assert_allclose(clone(plain).fit(X, y == 1).coef_, model.coef_, atol=1e-6)


def test_functions_are_swapped_at_any_depth_and_lambdas_stay():
    steps = partial(normalize, norm="l1"), lambda X: 2 * X
    model = make_pipeline(*map(FunctionTransformer, steps)).fit(X)
    plain = to_sklearn(model)
    assert plain[0].func.func is preprocessing.normalize
    assert plain[1].func is steps[1]


def test_names_and_output_settings_survive():
    frame = load_iris(as_frame=True).data
    model = make_pipeline(StandardScaler(), PCA(2)).set_output(transform="pandas")
    plain = to_sklearn(model.fit(frame))
    assert plain.transform(frame).columns.tolist() == ["pca0", "pca1"]
    assert plain.feature_names_in_.tolist() == frame.columns.tolist()
    assert not np.shares_memory(plain[0].mean_, model[0].mean_)


def test_defaults_become_scikit_learns_defaults():
    for model in LogisticRegression(), LogisticRegressionCV(), Lasso(), Ridge(), PCA():
        plain = to_sklearn(model)
        assert vars(plain) == vars(type(plain)())


def test_what_cannot_be_converted_is_refused():
    class Custom(StandardScaler):
        pass

    with pytest.raises(TypeError, match="Custom needs pyprep"):
        to_sklearn(make_pipeline(Custom(), PCA()))
    for value in PCA, X:
        with pytest.raises(TypeError, match="takes an estimator"):
            to_sklearn(value)
