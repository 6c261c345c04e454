"""The fused `Pipeline` against scikit-learn's, which runs the same steps one by one."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from linear_reference import as_sparse, classification, weights_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import pipeline as unfused
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer

from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import Lasso, LogisticRegression, LogisticRegressionCV, Ridge
from pyprep.pipeline import Pipeline, make_pipeline
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

X, y = classification(classes=3)
X = (X + 1) * np.linspace(1, 9, 8)
FRAME = pd.DataFrame(X, index=np.arange(200)[::-1]).add_prefix("c")
METHODS = "transform predict predict_proba predict_log_proba decision_function"


def logistic():
    return LogisticRegression(tol=1e-10)


def standard():
    return make_pipeline(StandardScaler(), PCA(3), logistic())


def assert_close(actual, expected, tol):
    assert type(actual) is type(expected)
    if hasattr(expected, "toarray"):
        assert actual.format == expected.format
        actual, expected = actual.toarray(), expected.toarray()
    if isinstance(expected, pd.DataFrame):
        assert actual.index.equals(expected.index)
        assert actual.columns.equals(expected.columns)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind == "f":
        atol = tol * max(np.abs(expected).max(initial=0), 1)
        assert_allclose(actual, expected, rtol=0, atol=atol, strict=True)
    else:
        assert_array_equal(actual, expected, strict=True)


def assert_same_results(fused, X, tol=1e-9, plain=None):
    """`plain` defaults to the very same fitted steps, run one by one."""
    plain = plain or unfused.Pipeline(fused.steps)
    for name in METHODS.split():
        assert hasattr(fused, name) == hasattr(plain, name)
        if hasattr(plain, name):
            assert_close(getattr(fused, name)(X), getattr(plain, name)(X), tol)
    assert hasattr(fused, "score") == hasattr(plain, "score")
    if hasattr(plain, "score"):
        labels = y[: X.shape[0]]
        assert_close(fused.score(X, labels), plain.score(X, labels), tol)


def attributes(step):
    fitted = {k: v for k, v in getattr(step, "__dict__", {}).items() if k.endswith("_")}
    return {k: v for k, v in fitted.items() if k != "n_iter_" and k[0] != "_"}


def compare(fused, X, tol=1e-8, **fit_params):
    fused = clone(fused)
    plain = unfused.Pipeline(clone(fused).steps).fit(X, y, **fit_params)
    fused.fit(X, y, **fit_params)
    for (_, ours), (_, theirs) in zip(fused.steps, plain.steps, strict=True):
        assert attributes(ours).keys() == attributes(theirs).keys()
        for name, value in attributes(theirs).items():
            assert_close(getattr(ours, name), value, tol)
    assert_same_results(fused, X, tol, plain)
    if hasattr(plain, "fit_transform"):
        results = (p.fit_transform(X, y, **fit_params) for p in (fused, plain))
        assert_close(*results, tol)
    return fused


SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    MinMaxScaler((-2, 3)),
    MaxAbsScaler(),
    "passthrough",
]
PROJECTIONS = [PCA(3), PCA(0.8, whiten=True), IncrementalPCA(3), TruncatedSVD(3), None]
MODELS = [
    logistic(),
    LogisticRegressionCV(Cs=2, cv=2, tol=1e-10, use_legacy_attributes=False),
    Lasso(0.01, tol=1e-12),
    Ridge(),
    "passthrough",
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("projection", PROJECTIONS, ids=repr)
@pytest.mark.parametrize("scaler", SCALERS, ids=repr)
def test_every_combination(scaler, projection, model):
    compare(make_pipeline(scaler, projection, model), X)


def with_constants(X):
    return np.column_stack([X, np.zeros(len(X)), np.full(len(X), 0.1), X[:, 0]])


@pytest.mark.parametrize("last", [[], [logistic()]], ids=["pca", "logistic"])
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
@pytest.mark.parametrize(
    ("data", "tol"),
    [
        pytest.param(X + 1.7e9, 1e-6, id="offset"),
        pytest.param(X * np.logspace(-150, 150, 8), 1e-8, id="units"),
        pytest.param(X.astype(np.float32), 1e-5, id="float32"),
        pytest.param((X + 1e4).astype(np.float32), 1e-5, id="float32-offset"),
        pytest.param(X.astype(np.float16), 1e-8, id="float16"),
        pytest.param(X.astype(np.int32), 1e-8, id="integers"),
        pytest.param(np.asfortranarray(X)[:, ::-1], 1e-8, id="strides"),
        pytest.param(FRAME.astype({"c1": int}), 1e-8, id="frame"),
        pytest.param(with_constants(X), 1e-8, id="constants"),
        pytest.param(classification(200, 450)[0], 1e-8, id="wide"),
    ],
)
def test_kinds_of_data(data, tol, scaler, last):
    fused = compare(make_pipeline(scaler, PCA(3), *last), data, tol)
    assert_same_results(fused, data[:1], tol)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("projection", [PCA(3), PCA(), TruncatedSVD(3), None], ids=repr)
@pytest.mark.parametrize("scaler", [StandardScaler(with_mean=False), MaxAbsScaler()])
def test_sparse(scaler, projection, layout):
    data = as_sparse(X * (X > 3), layout)
    compare(make_pipeline(scaler, projection, logistic()), data)
    compare(make_pipeline(scaler, projection), data)


@pytest.mark.parametrize(
    "steps",
    [
        [MinMaxScaler(), StandardScaler(), PCA(5), MaxAbsScaler(), PCA(2), logistic()],
        [StandardScaler(), PCA(4), StandardScaler()],
        [StandardScaler(), MinMaxScaler()],
        [StandardScaler(), PCA("mle"), Ridge()],
        [StandardScaler(), PCA(), Ridge()],
        [StandardScaler(), "passthrough", PCA(3), None, logistic()],
        [StandardScaler(), Normalizer(), StandardScaler(), PCA(3), logistic()],
        [StandardScaler(), PCA(3), FunctionTransformer(np.tanh), logistic()],
        [StandardScaler(), PCA(3), GaussianNB()],
        [StandardScaler(), sklearn.decomposition.PCA(3), logistic()],
        [make_pipeline(StandardScaler(), PCA(4)), StandardScaler(), logistic()],
        [MinMaxScaler(), standard()],
        [StandardScaler(), FrozenEstimator(PCA(3).fit(X)), logistic()],
    ],
    ids=range(13),
)
def test_other_chains(steps):
    compare(make_pipeline(*steps), X)


@pytest.mark.parametrize("scaler", [MinMaxScaler(clip=True), MaxAbsScaler(clip=True)])
def test_clip(scaler):
    assert_same_results(compare(make_pipeline(scaler, PCA(3), logistic()), X), 5 * X)


def test_copy_false_still_overwrites():
    model, data = standard().set_params(standardscaler__copy=False), X.copy()
    model.fit(data, y)
    assert_allclose(data, StandardScaler().fit_transform(X))


@pytest.mark.parametrize(
    "names",
    [["standardscaler"], ["pca"], ["standardscaler", "pca", "logisticregression"]],
)
def test_weights(names):
    weights = weights_for(y)
    fused = compare(standard(), X, **{f"{n}__sample_weight": weights for n in names})
    expected = np.average(fused.predict(X) == y, weights=weights)
    assert fused.score(X, y, sample_weight=weights) == pytest.approx(expected)


def test_metadata_routing():
    weights = weights_for(y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = standard()
        for step, wanted in zip(model, [True, False, True], strict=True):
            step.set_fit_request(sample_weight=wanted)
        model[-1].set_score_request(sample_weight=True)
        fused = compare(model, X, sample_weight=weights)
        score = fused.score(X, y, sample_weight=weights)
    assert_allclose(fused[0].mean_, np.average(X, axis=0, weights=weights))
    assert score == pytest.approx(np.average(fused.predict(X) == y, weights=weights))


@pytest.mark.parametrize("last", [[], [logistic()]], ids=["pca", "logistic"])
@pytest.mark.parametrize("where", ["all", "global", 0, 1])
def test_set_output(where, last):
    model = make_pipeline(StandardScaler(), PCA(3), *last)
    if where != "global":
        (model if where == "all" else model[where]).set_output(transform="pandas")
    container = "pandas" if where == "global" else "default"
    with sklearn.config_context(transform_output=container):
        fused = compare(model, FRAME)
    assert fused[:2].get_feature_names_out().tolist() == ["pca0", "pca1", "pca2"]


def test_slices_and_inverse():
    model = standard().fit(X, y)
    assert type(model[:2]) is Pipeline
    scores = model[:2].transform(X)
    assert_allclose(
        model[1:].predict_proba(model[0].transform(X)), model.predict_proba(X)
    )
    assert_allclose(model[:2].transform(model[:2].inverse_transform(scores)), scores)


def test_memory(tmp_path):
    expected = standard().fit(X, y).predict_proba(X)
    for _ in range(2):
        model = standard().set_params(memory=str(tmp_path)).fit(X, y)
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert any(tmp_path.rglob("output.pkl"))


def test_progress_bar(capsys):
    with pytest.warns(UserWarning, match="not be propagated to PCA"):
        model = standard().set_callbacks(ProgressBar()).fit(X, y)
    assert "100%" in capsys.readouterr().out
    assert_same_results(model, X, plain=standard().fit(X, y))


def test_grid_search():
    grid = {"pca__n_components": [1, 4], "standardscaler": [MinMaxScaler(), None]}
    fused, plain = (
        GridSearchCV(model, grid, cv=2, scoring="neg_log_loss").fit(X, y).cv_results_
        for model in (standard(), unfused.Pipeline(standard().steps))
    )
    assert_allclose(fused["mean_test_score"], plain["mean_test_score"], rtol=1e-8)


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model[0].fit(X[:50]),
        lambda model: model[0].partial_fit(2 * X),
        lambda model: model[0].scale_.__imul__(2),
        lambda model: model[0].set_params(with_mean=False),
        lambda model: model[1].components_.__imul__(-1),
        lambda model: model[1].set_params(whiten=True),
        lambda model: model[2].coef_.__imul__(3),
        lambda model: model.set_params(standardscaler=MinMaxScaler().fit(X)),
        lambda model: model.set_params(standardscaler="passthrough"),
    ],
)
def test_edited_steps_take_effect(edit):
    model = standard().fit(X, y)
    before = model.decision_function(X)
    edit(model)
    assert not np.allclose(model.decision_function(X), before)
    assert_same_results(model, X)


def test_subclass_is_not_fused():
    class Doubling(StandardScaler):
        def transform(self, X):
            return 2 * super().transform(X)

    model = compare(make_pipeline(Doubling(), PCA(), Ridge()), X)
    assert model[1].explained_variance_.sum() == pytest.approx(4 * 8 * 200 / 199)


def spoiled(value):
    data = X.copy()
    data[7, 2] = value
    return data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoiled(np.nan), "NaN"),
        (spoiled(np.inf), "infinity"),
        (X[:, :2], "2 features|between 0 and"),
        (X[:0], "0 sample"),
        (as_sparse(X), "Cannot center sparse"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_whole(data, message):
    model = standard().fit(X, y)
    before = model.predict_proba(X)
    for call in (model.predict, lambda data: model.fit(data, y)):
        with pytest.raises(ValueError, match=message):
            call(data)
    assert_array_equal(model.predict_proba(X), before)
    assert type(model[0].fit_transform(X)) is np.ndarray


def test_nan_in_a_column_without_weight_is_refused():
    model = make_pipeline(StandardScaler(), Lasso(1e3)).fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(spoiled(np.nan))


@pytest.mark.parametrize(
    "nest", [make_pipeline, unfused.make_pipeline, unfused.make_union]
)
def test_failed_fit_restores_nested_steps(nest):
    model = make_pipeline(nest(StandardScaler(), PCA(3)), logistic()).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(2 * X, 0 * y)
    assert_array_equal(model.predict_proba(X), before)


def test_mismatched_and_unfitted_steps():
    with pytest.raises(NotFittedError):
        standard().predict(X)
    model = standard().fit(FRAME, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME.iloc[:, ::-1])
    model[1].set_params(n_components=2).fit(X)
    with pytest.raises(ValueError, match="2 features, but LogisticRegression is exp"):
        model.predict(FRAME)


def test_missing_method_names_the_step():
    with pytest.raises(AttributeError, match="no attribute 'predict'") as caught:
        make_pipeline(StandardScaler(), PCA()).predict(X)
    assert "'PCA' object" in str(caught.value.__cause__)


def test_pickle():
    model = standard().fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), MaxAbsScaler()])
def test_the_scaled_table_is_never_built(scaler):
    X, y = classification(20_000, 50)

    def largest_array(model):
        tracemalloc.start()
        try:
            model.fit(X, y).score(X, y)
            return tracemalloc.get_traced_memory()[1] / X.nbytes
        finally:
            tracemalloc.stop()

    fused = make_pipeline(scaler, PCA(3), LogisticRegression())
    assert largest_array(fused) < 0.3
    assert largest_array(unfused.Pipeline(fused.steps)) > 1
