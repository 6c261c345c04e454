"""`LogisticRegression` as an estimator: spellings, warnings, callbacks and input."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from linear_reference import Logistic, assert_same_model, classification
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from pyprep.decomposition import PCA
from pyprep.linear_model import Lasso, LogisticRegression, LogisticRegressionCV, Ridge
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import StandardScaler

X, y = classification(classes=3)


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        *[({"penalty": name}, {"l1_ratio": 1}) for name in ("l1", "L1", np.str_("L1"))],
        *[({"penalty": name}, {"l1_ratio": 0}) for name in ("l2", "L2")],
        *[({"penalty": name}, {"C": np.inf}) for name in (None, "none", "None")],
        ({"penalty": "ElasticNet", "l1_ratio": 0.4}, {"l1_ratio": 0.4}),
    ],
)
def test_penalty_spellings(spelling, meaning):
    expected = LogisticRegression(**meaning).fit(X, y)
    model = LogisticRegression(**spelling)
    reset = LogisticRegression().set_params(**spelling)
    for copy in (model, clone(model), clone(reset), pickle.loads(pickle.dumps(model))):
        assert str(copy.get_params()["penalty"]) == str(spelling["penalty"])
        assert_same_model(copy.fit(X, y), expected, atol=0)


def test_capital_penalty_in_meta_estimators():
    model = LogisticRegression(penalty="L1", C=0.1)
    kept = SelectFromModel(model).fit(X, y).get_support()
    assert_array_equal(kept, model.fit(X, y).coef_.any(axis=0))
    assert 0 < kept.sum() < len(kept)
    capital, plain = (
        GridSearchCV(model, {"penalty": names}, cv=2).fit(X, y).cv_results_
        for names in (["L1", "L2"], ["l1", "l2"])
    )
    assert_array_equal(capital["mean_test_score"], plain["mean_test_score"])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty": "L3"}, "'penalty' parameter"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be specified"),
        ({"penalty_factor": [1, 2]}, "one value for each of 8 features"),
        ({"penalty_factor": [-1] * 8}, "not negative"),
        ({"penalty_factor": [np.nan] * 8}, "finite"),
        ({"class_weight": {7: 2}}, "class labels as keys"),
        ({"class_weight": {0: -1}}, "not negative"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, "not all zero"),
    ],
)
def test_bad_parameters_leave_the_model_whole(params, message):
    model = LogisticRegression().fit(X[:, :3], y)
    before = model.predict_proba(X[:, :3])
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y)
    assert_array_equal(model.predict_proba(X[:, :3]), before)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(200), "only one class"),
        (y + 0.5, "continuous"),
        (np.where(y == 0, np.nan, y), "NaN"),
        (y[:-1], "inconsistent numbers of samples"),
        (np.eye(3)[y], "1d array"),
        (None, "requires y"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, labels)


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize(("classes", "kept"), [(2, 0), (2, 1), (3, 1)])
def test_one_class_has_all_the_weight(classes, kept, kind):
    X, y = classification(classes=classes)
    model = kind().fit(X, y, sample_weight=y == kept)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X)[:, kept], 1, rtol=1e-14)


def test_identifiers_are_not_classes():
    with pytest.raises(ValueError, match="too many to be classes"):
        LogisticRegression().fit(np.ones((50_000, 2)), np.arange(50_000))


def test_ignored_ratio_warns_at_the_caller():
    with pytest.warns(UserWarning, match="penalty=L2 with l1_ratio=0.5") as caught:
        model = LogisticRegression(penalty="L2", l1_ratio=0.5).fit(X, y)
    assert caught[0].filename == __file__
    assert_same_model(model, LogisticRegression().fit(X, y), atol=0)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_iteration_limit_says_how_far_off_the_fit_is(l1_ratio):
    best = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="after 1 iter.*max_iter") as caught:
        model = LogisticRegression(l1_ratio=l1_ratio, max_iter=1).fit(X, y)
    assert caught[0].filename == __file__
    assert model.n_iter_.tolist() == [1]
    stated = float(re.search(r"estimated (\S+)", str(caught[0].message))[1])
    value = Logistic(X, y, 1, l1_ratio).value
    excess = value(model.coef_, model.intercept_) / value(best.coef_, best.intercept_)
    assert 1 / 3 < stated / (excess - 1) < 3


def test_verbose_prints_the_objective_of_each_step(capsys):
    model = LogisticRegression(C=2, verbose=1).fit(X, y)
    values = re.findall(r"objective / C (\S+),", capsys.readouterr().out)
    assert len(values) == model.n_iter_[0]
    final = Logistic(X, y, 2, 0).value(model.coef_, model.intercept_)
    assert float(values[-1]) == pytest.approx(final, rel=1e-9)


class Watcher(FitCallback):
    """A callback that keeps each step's model, and can end the fit."""

    def __init__(self, stop_at=None):
        self.stop_at, self.models, self.open = stop_at, [], 0

    def setup(self, estimator, context):
        self.open += 1

    def teardown(self, estimator, context):
        self.open -= 1

    def on_fit_task_begin(self, estimator, context):
        self.open += 1

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.open -= 1
        if context.parent is not None and fitted_estimator is not None:
            self.models.append(fitted_estimator)
        return len(self.models) == self.stop_at


@pytest.mark.parametrize("cols", [8, 150])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_callbacks_see_each_step_and_can_stop(l1_ratio, cols):
    X, y = classification(60, cols, 3)
    watcher = Watcher()
    model = LogisticRegression(l1_ratio=l1_ratio).set_callbacks(watcher).fit(X, y)
    assert (watcher.open, len(watcher.models)) == (0, model.n_iter_[0])
    assert_same_model(watcher.models[-1], model, atol=1e-12)
    assert_same_model(model, LogisticRegression(l1_ratio=l1_ratio).fit(X, y), atol=0)

    model.set_callbacks(Watcher(stop_at=2)).fit(X, y)
    assert model.n_iter_.tolist() == [2]
    assert_same_model(watcher.models[1], model, atol=1e-12)


def test_an_error_in_a_callback_reaches_the_caller():
    class Failing(Watcher):
        def on_fit_task_end(self, estimator, context):
            raise KeyError("from the callback")

    model = LogisticRegression().set_callbacks(Failing())
    with pytest.raises(KeyError, match="from the callback"):
        model.fit(X, y)
    assert not hasattr(model, "classes_")


def test_progress_bar(capsys):
    LogisticRegression().set_callbacks(ProgressBar()).fit(X, y)
    assert re.search("LogisticRegression.*100%", capsys.readouterr().out)


@pytest.mark.parametrize("weights", [None, 1 + np.arange(len(y)) % 5])
def test_scoring_monitor(weights):
    monitor = ScoringMonitor(scoring_train="accuracy")
    model = LogisticRegression().set_callbacks(monitor).fit(X, y, weights)
    scores = [row["accuracy"] for row in monitor.get_logs().train_scores]
    assert len(scores) == model.n_iter_[0] + 1
    assert scores[-1] == model.score(X, y, weights)


def test_validation_data_reaches_a_callback_through_a_pipeline():
    monitor, X_val, y_val = ScoringMonitor(scoring_val="neg_log_loss"), X[::3], y[::3]
    last = LogisticRegression().set_callbacks(monitor)
    model = make_pipeline(StandardScaler(), PCA(3), last)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, X_val=X_val, y_val=y_val)
    score = monitor.get_logs().val_scores[-1]["neg_log_loss"]
    assert score == pytest.approx(-log_loss(y_val, model.predict_proba(X_val)))


def test_metadata_reaches_a_callback_of_a_scaler():
    class Reader(FitCallback):
        def on_fit_task_end(self, estimator, context, *, note=None):
            notes.append(note)

    notes = []
    with sklearn.config_context(enable_metadata_routing=True):
        reader = Reader().set_on_fit_task_end_request(note=True)
        scaler = StandardScaler().set_callbacks(reader)
        scaler.fit(X, note=1).partial_fit(X, note=2).fit_transform(X, note=3)
    assert notes == [1, 2, 3]


@pytest.mark.parametrize("kind", [LogisticRegression, StandardScaler])
def test_metadata_that_nothing_takes_is_refused(kind):
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        kind().fit(X, y, note=1)
    routing = sklearn.config_context(enable_metadata_routing=True)
    with routing, pytest.raises(TypeError, match="note"):
        kind().fit(X, y, note=1)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0.5, 2), (0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C, l1_ratio):
    X, y = classification()
    model = LogisticRegression(alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    assert_same_model(model, LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y), 0)
    with pytest.raises(ValueError, match="not both"):
        model.set_params(C=C).fit(X, y)


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_scikit_learns_default_parameters_are_accepted(kind):
    theirs = getattr(sklearn.linear_model, kind.__name__)().get_params()
    for solver in "auto", "liblinear":
        model = kind(**theirs | {"solver": solver}).fit(X, y)
        assert_same_model(model, kind(solver=solver).fit(X, y), atol=0)


def mixed_frame(X):
    frame = pd.DataFrame(X).add_prefix("c")
    return frame.astype({"c0": "int16", "c1": "float32", "c2": "Int64"})


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda X: X.astype(">f8"),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
    "pandas": mixed_frame,
    "polars": pl.DataFrame,
    "csr_matrix": sparse.csr_matrix,
    "csc_int": lambda X: sparse.csc_array(X.astype(int)),
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(tol=1e-10),
        LogisticRegression(C=0.05, l1_ratio=1, tol=1e-10),
        LogisticRegressionCV(Cs=[0.01, 1], cv=2, scoring="roc_auc_ovr", tol=1e-10),
        Lasso(0.1, tol=1e-10),
        Ridge(),
    ],
    ids=["l2", "l1", "cv", "lasso", "ridge"],
)
def test_every_form_of_data(model, form):
    counts = np.round(np.maximum(3 * X, 0))
    expected, actual = clone(model).fit(counts, y), clone(model).fit(form(counts), y)
    assert_same_model(actual, expected, atol=1e-8)
    assert_allclose(actual.predict(form(counts)), expected.predict(counts), atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sentinel", [-1e18, 1e300])
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LogisticRegression(l1_ratio=1), Lasso(0.01), Ridge()],
    ids=repr,
)
def test_rows_without_weight_have_no_say(model, sentinel, form):
    kept = np.arange(len(y)) % 50 > 0
    masked = form(np.where(kept[:, None], X, sentinel))
    targets = y if is_classifier(model) else np.where(kept, y, sentinel)
    model = clone(model).set_params(tol=1e-10)
    expected = clone(model).fit(X[kept], y[kept])
    assert_same_model(model.fit(masked, targets, kept), expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "b", "c"])[y],
        np.array(["a", "b", "c"], dtype=object)[y],
        np.array([-(2**40), 0, 2**40])[y],
        np.array([-128, 0, 127], dtype=np.int8)[y],
        np.array([-1.0, 2.0, 70.0], dtype=np.float32)[y],
        pd.Series(y).map("class {}".format).astype("category"),
        pl.Series(y),
        y.tolist(),
    ],
)
def test_every_form_of_labels(labels):
    expected, model = (
        LogisticRegression().fit(X, y),
        LogisticRegression().fit(X, labels),
    )
    classes = np.unique(np.asarray(labels))
    assert_array_equal(model.classes_, classes, strict=True)
    assert_array_equal(model.predict(X), classes[expected.predict(X)])
    assert model.score(X, labels) == expected.score(X, y)


def test_sparsified_and_edited_coefficients_are_used():
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    scores = model.decision_function(X)
    assert_array_equal(model.sparsify().decision_function(X), scores)
    model.densify().coef_ *= 2
    assert_allclose(model.decision_function(X), 2 * scores - model.intercept_)


def test_liblinear_takes_huge_values():
    model = LogisticRegression(solver="liblinear", C=1e-200)
    assert model.fit([[-1e100], [1e100]], [0, 1]).coef_[0, 0] * 1e100 == pytest.approx(
        LogisticRegression().fit([[-1], [1]], [0, 1]).coef_[0, 0]
    )


def test_a_thousand_classes():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 1000
    X = rng.normal(size=(1000, 4))[y] + 0.3 * rng.normal(size=(3000, 4))
    model = LogisticRegression(C=0.1, tol=1e-8).fit(X, y)
    assert Logistic(X, y, 0.1, 0).violation(model.coef_, model.intercept_) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_hashed_columns(l1_ratio):
    narrow, y = classification(300, 40, density=0.2)
    narrow, spots = sparse.csr_array(narrow), np.arange(40) * 26_000
    parts = (narrow.data, spots[narrow.indices], narrow.indptr)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-7)
    coef = model.fit(sparse.csr_array(parts, shape=(300, 2**20)), y).coef_
    assert_allclose(coef[:, spots], model.fit(narrow, y).coef_, atol=1e-6)
    assert np.count_nonzero(coef) == np.count_nonzero(model.coef_)
