"""`logistic_path` and `LogisticRegressionCV`."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from linear_reference import (
    Logistic,
    as_sparse,
    assert_same_model,
    classification,
    weights_for,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import GroupKFold, KFold

from pyprep.linear_model import LogisticRegression, LogisticRegressionCV, logistic_path

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize(
    ("shape", "form"),
    [((200, 10), np.asarray), ((40, 120), np.asarray), ((80, 90), as_sparse)],
)
def test_every_model_of_a_path_is_optimal(shape, form, l1_ratio, classes):
    X, y = classification(*shape, classes, density=0.4)
    given = {"l1_ratio": l1_ratio, "Cs": 12, "sample_weight": weights_for(y)}
    path = logistic_path(form(X), y, **given)
    tight = logistic_path(form(X), y, **given, tol=1e-10)
    assert path.coefs.shape == (12, 1 if classes == 2 else 3, shape[1])
    assert (np.diff(path.Cs) > 0).all()
    for i, C in enumerate(path.Cs):
        objective = Logistic(X, y, C, l1_ratio, weights=weights_for(y))
        optimum = tight.coefs[i], tight.intercepts[i]
        assert objective.violation(*optimum) < 1e-8
        best = objective.value(*optimum)
        assert objective.value(path.coefs[i], path.intercepts[i]) <= best * (1 + 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.4, 1])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"penalty_factor": np.array([0, 0, 3, 0.5, 1, 1, 1, 1])},
    ],
)
def test_grid_starts_where_the_first_weight_enters(params, l1_ratio, classes):
    X, y = classification(classes=classes)
    X = (X + 1) * np.logspace(-1, 2, 8)
    penalised = params.get("penalty_factor", np.ones(8)) > 0
    path = logistic_path(X, y, l1_ratio=l1_ratio, Cs=3, **params)
    assert not path.coefs[0][:, penalised].any()
    model = LogisticRegression(C=1.001 * path.Cs[0], l1_ratio=l1_ratio, tol=1e-8)
    assert model.set_params(**params).fit(X, y).coef_[:, penalised].any()


def test_path_sorts_its_grid_and_keeps_names_and_float32():
    X, y = classification()
    frame = pd.DataFrame(X, dtype=np.float32).add_prefix("c")
    path = logistic_path(frame, np.array(["n", "y"])[y], l1_ratio=1, Cs=[np.inf, 0.1])
    assert path.Cs.tolist() == [0.1, np.inf]
    assert path.classes.tolist() == ["n", "y"]
    assert path.feature_names.tolist() == frame.columns.tolist()
    assert path.coefs.dtype == np.float32
    free = LogisticRegression(penalty=None).fit(X, y)
    assert_allclose(path.coefs[1], free.coef_, atol=1e-4)


@pytest.mark.parametrize(
    "bad", [{"l1_ratio": 2}, {"Cs": 0}, {"Cs": []}, {"Cs": [1, -1]}, {"tol": -1}]
)
def test_path_refuses(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        logistic_path(*classification(), **{"l1_ratio": 1} | bad)


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    assert np.shape(actual) == np.shape(expected)
    if np.asarray(expected).dtype == object:
        assert_array_equal(actual, expected)
    else:
        assert_allclose(actual, expected, atol=1e-6)


def compare(X, y, fit_params=None, **params):
    defaults = {"cv": 3, "solver": "newton-cholesky"}
    defaults |= {} if "Cs" in params else {"alphas": [1, 50, 5]}
    params = defaults | {"tol": 1e-10, "max_iter": 10_000, "random_state": 0} | params
    ours, theirs = (
        kind(**params).fit(X, y, **fit_params or {})
        for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    assert_same_model(ours, theirs)
    assert ours.solver_ == theirs.solver_
    strengths = "alphas_", "alpha_", "Cs_", "C_", "l1_ratios_", "l1_ratio_"
    for name in (*strengths, "scores_", "coefs_paths_"):
        assert_close(getattr(ours, name), getattr(theirs, name))
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"l1_ratios": [0], "fit_intercept": False},
        # saga stops short of the best intercepts where every coefficient is zero.
        {"l1_ratios": np.array([0.7, 0.2]), "solver": "saga", "Cs": [1, 0.1, 0.3]},
        {"class_weight": "balanced"},
        {"l1_ratios": [1], "solver": "auto", "alphas": [1, 3]},
    ],
)
def test_attributes_match_scikit_learn(params, refit, legacy, classes):
    X, y = classification(90, 5, classes)
    labels = np.array(["a", "b", "c"])[y]
    compare(X, labels, refit=refit, use_legacy_attributes=legacy, **params)


def margin(model, X, y, sample_weight=None):
    own = model.predict_proba(X)[model.classes_ == y[:, None]]
    return np.average(own, weights=sample_weight)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "scoring"),
    [
        (2, None),
        (2, "roc_auc"),
        (2, "f1"),
        (2, "neg_brier_score"),
        (2, "average_precision"),
        (2, "neg_log_loss"),
        (3, "neg_log_loss"),
        (3, "f1_macro"),
        (3, "balanced_accuracy"),
        (3, margin),
    ],
)
def test_scoring_matches_scikit_learn(classes, scoring, weighted):
    X, y = classification(90, 5, classes)
    fit_params = {"sample_weight": weights_for(y)} if weighted else {}
    compare(X, y, fit_params, scoring=scoring, class_weight={0: 2})


@pytest.mark.parametrize("request_", [True, False, "test_weight", None])
def test_metadata_routing_matches_scikit_learn(request_):
    X, y = classification(90, 5)
    fit_params = {"groups": np.arange(90) % 7, "sample_weight": weights_for(y)}
    if request_ == "test_weight":
        fit_params["test_weight"] = weights_for(y, seed=1)
    with sklearn.config_context(enable_metadata_routing=True):
        scoring = make_scorer(accuracy_score).set_score_request(sample_weight=request_)
        if request_ is None:
            scoring = None
            del fit_params["sample_weight"]
        compare(X, y, fit_params, cv=GroupKFold(3), scoring=scoring)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([], "no folds"),
        ([(np.arange(50), np.arange(0))], "no test rows"),
        ([(np.arange(50), np.arange(100, 200))], "no test rows"),
        ([(np.arange(100, 200), np.arange(50))], "no training rows"),
    ],
)
def test_empty_folds(cv, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(cv=cv).fit(*classification(), np.arange(200) < 100)


@pytest.mark.parametrize("routing", [False, True])
def test_class_weights_do_not_trouble_a_scorer_that_takes_no_weights(routing):
    def scoring(model, X, y):
        return np.mean(model.predict(X) == y)

    model = LogisticRegressionCV(alphas=2, scoring=scoring, class_weight={0: 3})
    with sklearn.config_context(enable_metadata_routing=routing):
        correct = 40 * model.fit(*classification()).scores_
    assert_allclose(correct, correct.round())


def test_the_older_shapes_have_no_axis_for_no_ratios():
    X, y = classification(classes=3)
    new = LogisticRegressionCV(alphas=4).fit(X, y)
    old = LogisticRegressionCV(Cs=4, l1_ratios=None, use_legacy_attributes=True)
    assert_allclose(old.fit(X, y).C_, [new.C_] * 3)
    assert_allclose(old.scores_[2], new.scores_[:, 0])
    assert_allclose(old.coefs_paths_[2], new.coefs_paths_[:, 0, :, 2], atol=1e-9)


@pytest.mark.parametrize(
    "bad", [{"alphas": [1, -1]}, {"alphas": [np.inf]}, {"alphas": 3, "Cs": 3}]
)
def test_bad_strengths_are_refused(bad):
    with pytest.raises(ValueError, match="alphas"):
        LogisticRegressionCV(**bad).fit(*classification())


def test_extra_arguments_need_routing():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        LogisticRegressionCV().fit(*classification(), groups=np.arange(200))


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_log_loss",
        make_scorer(log_loss, response_method="predict_proba", greater_is_better=False),
    ],
)
def test_class_absent_from_a_fold(scoring, l1_ratio):
    X, y = classification(90, 5, 3)
    y[-3:] = 3
    model = LogisticRegressionCV(
        Cs=[0.1, 1], cv=KFold(3), l1_ratios=[l1_ratio], scoring=scoring
    )
    model.set_params(use_legacy_attributes=False).fit(X, y)
    assert np.isfinite(model.scores_).all()
    without = LogisticRegression(C=1, l1_ratio=l1_ratio).fit(X[:60], y[:60])
    assert_allclose(model.coefs_paths_[2, 0, 1, :3, :-1], without.coef_, atol=1e-3)
    refitted = LogisticRegression(C=model.C_, l1_ratio=l1_ratio).fit(X, y)
    assert_allclose(model.predict_proba(X), refitted.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_binary_fold_with_one_class(l1_ratio):
    X, _ = classification(90, 5)
    y = np.arange(90) >= 80
    model = LogisticRegressionCV(Cs=[0.1, 1], cv=KFold(3), l1_ratios=[l1_ratio])
    assert_allclose(model.fit(X, y).scores_[2], 2 / 3)


def test_path_warns_at_the_caller():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        logistic_path(*classification(), l1_ratio=1, Cs=[1], max_iter=1)
    assert caught[0].filename == __file__


def test_folds_in_parallel_give_the_same_bits():
    X, y = classification(classes=3)
    serial, parallel = (
        LogisticRegressionCV(Cs=4, l1_ratios=[0, 1], n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, None)
    )
    assert_array_equal(serial.coefs_paths_, parallel.coefs_paths_)


@pytest.mark.parametrize(
    "params",
    [
        {"penalty": "L1"},
        {"penalty": None},
        {"solver": "liblinear", "intercept_scaling": 0.2},
        {"penalty": "l1", "penalty_factor": [0, 0, 1, 1, 1, 9, 9, 9]},
    ],
)
def test_refit_is_the_plain_model_at_the_chosen_C(params):
    X, y = classification()
    model = LogisticRegressionCV(Cs=[0.05, 0.2], tol=1e-10, **params).fit(X, y)
    plain = LogisticRegression(C=model.C_, tol=1e-10, **params).fit(X, y)
    assert_same_model(model, plain)


def test_scorer_sees_a_fitted_model():
    X, y = classification()
    seen = []

    def scoring(model, X, y):
        seen.append((model.C, model.l1_ratio, model.n_features_in_))
        return get_scorer("accuracy")(model, X, y)

    LogisticRegressionCV(Cs=[3], l1_ratios=[0.5], cv=2, scoring=scoring).fit(X, y)
    assert seen == [(3, 0.5, 8)] * 2


def test_unconverged_folds_warn_once_at_the_caller():
    model = LogisticRegressionCV(max_iter=1, refit=False)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model.fit(*classification())
    assert [warning.filename for warning in caught] == [__file__]
