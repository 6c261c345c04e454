"""The logistic fit is the optimum, by the optimality conditions and by scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import (
    Logistic,
    as_sparse,
    assert_optimal,
    assert_same_model,
    classification,
    is_separable,
    one_hot,
    weights_for,
    word_counts,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from pyprep.linear_model import LogisticRegression, logistic_path
from pyprep.preprocessing import normalize

TIGHT = {"tol": 1e-10, "max_iter": 1000}
each_penalty = pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
each_family = pytest.mark.parametrize("classes", [2, 4])


def check(X, y, sample_weight=None, *, total_weight=None, **params):
    model = LogisticRegression(**params).fit(X, y, sample_weight)
    tight = LogisticRegression(**params, **TIGHT).fit(X, y, sample_weight)
    factors = model.penalty_factor
    objective = Logistic(
        X,
        y,
        model.C,
        model.l1_ratio,
        1.0 if factors is None else factors,
        weights=sample_weight if total_weight is None else total_weight,
        intercept=model.fit_intercept,
    )
    assert_optimal(objective, model, tight)
    return model


@each_penalty
@each_family
class TestOptimum:
    @pytest.mark.parametrize("C", [1e-3, 1, 1e4])
    @pytest.mark.parametrize("shape", [(600, 12), (40, 150), (70, 60)])
    def test_dense(self, shape, C, classes, l1_ratio):
        check(*classification(*shape, classes), C=C, l1_ratio=l1_ratio)

    @pytest.mark.parametrize("index", [np.int32, np.int64])
    @pytest.mark.parametrize("layout", ["csr", "csc"])
    @pytest.mark.parametrize("shape", [(400, 30), (60, 300)])
    def test_sparse(self, shape, layout, index, classes, l1_ratio):
        X, y = classification(*shape, classes, density=0.1)
        check(as_sparse(X, layout, index), y, weights_for(y), C=3, l1_ratio=l1_ratio)

    @pytest.mark.parametrize("form", [np.asarray, as_sparse])
    @pytest.mark.parametrize("intercept", [True, False])
    def test_raw_units_and_offsets(self, intercept, form, classes, l1_ratio):
        X, y = classification(300, 8, classes)
        X = (X + np.array([0, 1e3, 5, 0, -100, 0, 1e3, 0])) * np.logspace(-6, 6, 8)
        check(form(X), y, l1_ratio=l1_ratio, fit_intercept=intercept)

    @pytest.mark.parametrize("C", [1, 1e5])
    def test_collinear_and_constant_columns(self, C, classes, l1_ratio):
        X, y = classification(200, 5, classes)
        dummies = np.eye(3)[np.arange(200) % 3]
        X = np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2], dummies, np.full(200, 4.0)])
        assert not check(X, y, C=C, l1_ratio=l1_ratio).coef_[:, -1].any()

    @pytest.mark.parametrize("C", [0.1, 100])
    def test_rare_class(self, C, classes, l1_ratio):
        X, y = classification(3000, 6, classes)
        y[np.flatnonzero(y == 1)[2:]] = 0
        check(X, y, C=C, l1_ratio=l1_ratio)

    @pytest.mark.parametrize("C", [1, 1e6])
    def test_separable_with_a_penalty(self, C, classes, l1_ratio):
        X, _ = classification(150, 6)
        check(X, X[:, :classes].argmax(axis=1), C=C, l1_ratio=l1_ratio)

    def test_sample_and_class_weights(self, classes, l1_ratio):
        X, y = classification(classes=classes)
        s = weights_for(y) * (np.arange(len(y)) % 7 > 0)
        balanced = s * (s.sum() / classes / np.bincount(y, s))[y]
        for given_, total in [("balanced", balanced), ({1: 5}, s * (1 + 4 * (y == 1)))]:
            check(X, y, s, total_weight=total, class_weight=given_, l1_ratio=l1_ratio)

    @pytest.mark.parametrize("shape", [(200, 8), (50, 120)])
    def test_coordinate_descent(self, shape, classes, l1_ratio):
        check(*classification(*shape, classes), solver="cd", l1_ratio=l1_ratio)

    @pytest.mark.parametrize("form", [np.asarray, as_sparse])
    def test_penalty_factor(self, form, classes, l1_ratio):
        X, y = classification(classes=classes)
        factors = np.array([0, 1, 0.1, 50, 0, 2, 1, 1])
        model = check(form(X), y, C=0.02, l1_ratio=l1_ratio, penalty_factor=factors)
        assert model.coef_[:, factors == 0].all()

    def test_float32(self, classes, l1_ratio):
        X, y = classification(classes=classes)
        X = (X + 100).astype(np.float32)
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
        tight = LogisticRegression(l1_ratio=l1_ratio, **TIGHT).fit(X.astype(float), y)
        assert model.coef_.dtype == model.intercept_.dtype == np.float32
        assert model.predict_proba(X).dtype == np.float32
        assert_optimal(Logistic(X, y, 1, l1_ratio), model, tight)

    @pytest.mark.parametrize("intercept", [True, False])
    def test_float32_that_cannot_hold_the_model(self, intercept, classes, l1_ratio):
        X, y = classification(classes=classes)
        X = (X + 1e6).astype(np.float32)
        settings = {"l1_ratio": l1_ratio, "fit_intercept": intercept}
        model = LogisticRegression(**settings).fit(X, y)
        double = LogisticRegression(**settings).fit(X.astype(float), y)
        assert_allclose(model.predict_proba(X), double.predict_proba(X), atol=1e-4)

    def test_warm_start(self, classes, l1_ratio):
        X, y = classification(classes=classes)
        model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True).fit(X, y)
        cold = model.n_iter_[0]
        assert model.fit(X, y).n_iter_[0] <= 1 < cold
        for other, C in [(X, 0.05), (1e3 * X[::-1] + 1e4, 1), (X[:, :3], 10)]:
            tight = LogisticRegression(C=C, l1_ratio=l1_ratio, **TIGHT).fit(other, y)
            model.set_params(C=C).fit(other, y)
            assert_optimal(Logistic(other, y, C, l1_ratio), model, tight)

    def test_liblinear_penalises_the_intercept(self, classes, l1_ratio):
        X, y = classification(classes=classes)
        X += 2
        params = {"solver": "liblinear", "intercept_scaling": 3, "l1_ratio": l1_ratio}
        model = LogisticRegression(**params, **TIGHT).fit(X, y)
        widened = np.column_stack([X, np.full(len(y), 3)])
        objective = Logistic(widened, y, 1, l1_ratio, intercept=False)
        coef = np.column_stack([model.coef_, model.intercept_ / 3])
        assert objective.violation(coef, 0) < 1e-8

    @pytest.mark.parametrize("by", ["class_weight", "sample_weight"])
    def test_class_with_zero_weight(self, by, classes, l1_ratio):
        X, y = classification(classes=classes + 1)
        model = LogisticRegression(l1_ratio=l1_ratio)
        if by == "class_weight":
            model.set_params(class_weight={0: 0}).fit(X, y)
        else:
            model.fit(X, y, y > 0)
        assert np.isfinite(model.intercept_).all()
        assert model.predict_proba(X)[:, 0].max() < 1e-5
        # Two rows of a softmax share what one sigmoid row holds.
        C = 1 if classes > 2 or l1_ratio == 1 else 2 / (1 + l1_ratio)
        ratio = l1_ratio * (C if classes == 2 else 1)
        rest = LogisticRegression(C=C, l1_ratio=ratio).fit(X[y > 0], y[y > 0])
        assert_allclose(model.predict_proba(X)[:, 1:], rest.predict_proba(X), atol=1e-3)


@each_family
@pytest.mark.parametrize("solver", ["auto", "cd"])
@pytest.mark.parametrize("form", [np.asarray, as_sparse])
class TestNoPenalty:
    def test_optimum(self, form, solver, classes):
        X, y = classification(400, 6, classes)
        X = np.column_stack([X * np.logspace(-5, 5, 6), X[:, 0] + X[:, 1]])
        check(form(X), y, weights_for(y), C=np.inf, solver=solver)

    def test_separable(self, form, solver, classes):
        X, _ = classification(150, 6)
        y = X[:, :classes].argmax(axis=1)
        with pytest.warns(ConvergenceWarning, match="classes are separable"):
            model = LogisticRegression(penalty=None, solver=solver).fit(form(X), y)
        assert np.isfinite(model.coef_).all()
        assert model.n_iter_[0] < 30
        assert model.score(X, y) == 1

    @pytest.mark.parametrize("seed", range(4))
    def test_quasi_separable(self, seed, form, solver, classes):
        X, y = classification(300, 5, classes, seed=seed)
        X[:, -1] = (y == 1) & (np.arange(300) % 5 == 0)
        with pytest.warns(ConvergenceWarning, match="classes are separable"):
            model = LogisticRegression(penalty=None, solver=solver).fit(form(X), y)
        assert np.isfinite(model.coef_).all()

    @pytest.mark.parametrize("least", [1e-2, 1e-3])
    def test_column_whose_sign_separates_some_rows(self, least, form, solver, classes):
        X, y = classification(300, 5, classes)
        X[:, -1] = np.where(y == 1, 1, -1) * (np.arange(300) % 5 == 0)
        X[0, -1] *= least
        with pytest.warns(ConvergenceWarning, match="classes are separable"):
            LogisticRegression(penalty=None, solver=solver).fit(form(X), y)

    def test_nearly_separable_has_an_optimum(self, form, solver, classes):
        X = np.linspace(0, classes, 400, endpoint=False)[:, None]
        y = X[:, 0].astype(int)
        for edge in np.flatnonzero(np.diff(y)):
            y[[edge, edge + 1]] = y[[edge + 1, edge]]
        check(form(X), y, C=np.inf, solver=solver)


@pytest.mark.parametrize("seed", [*range(40), 66, 226])
def test_separation_is_reported_exactly_when_it_exists(seed, recwarn):
    rng = np.random.default_rng(seed)
    options = [(25, 60, 150), (4, 6, 10), (2, 2, 3), (1, 0.3, 0.06), range(3)]
    *shape, density, kind = (each[rng.integers(3)] for each in options)
    X, y = classification(*shape, seed=seed, density=density)
    X = [X, X * np.exp(1.5 * rng.normal(size=X.shape)), X > 0][kind]
    LogisticRegression(penalty=None).fit(X, y)
    reported = ["classes are separable" in str(each.message) for each in recwarn]
    assert reported == ([True] if is_separable(X, y) else [])


@each_family
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unpenalised_feature_that_separates(l1_ratio, classes):
    X, y = classification(classes=classes)
    X[:, 0] = y + 0.1 * np.tanh(X[:, 0])
    model = LogisticRegression(l1_ratio=l1_ratio, penalty_factor=np.arange(8) > 0)
    with pytest.warns(ConvergenceWarning, match="classes are separable"):
        model.fit(X, y)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("classes", "solver", "C", "l1_ratio"),
    [
        (2, "newton-cholesky", 0.3, 0),
        (4, "newton-cholesky", 0.3, 0),
        (2, "newton-cholesky", np.inf, 0),
        (4, "newton-cg", np.inf, 0),
        (2, "saga", 0.1, 1),
        (3, "saga", 0.1, 1),
        (2, "saga", 0.1, 0.5),
        (4, "saga", 0.1, 0.5),
        (2, "liblinear", 0.1, 0),
        (2, "liblinear", 0.1, 1),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")
def test_coefficients_match_scikit_learn(classes, solver, C, l1_ratio, intercept):
    X, y = classification(classes=classes)
    params = {"C": C, "l1_ratio": l1_ratio, "solver": solver, "random_state": 0}
    params |= {"fit_intercept": intercept, "tol": 1e-10, "max_iter": 10_000}
    params |= {"class_weight": "balanced", "intercept_scaling": 2}
    ours = LogisticRegression(**params).fit(X, y, weights_for(y))
    theirs = linear_model.LogisticRegression(**params).fit(X, y, weights_for(y))
    assert_same_model(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    classes=st.integers(2, 4),
    l1_ratio=st.sampled_from([0, 0.3, 1]),
    cols=st.sampled_from([4, 15, 130]),
)
def test_invariances(seed, classes, l1_ratio, cols):
    X, y = classification(50, cols, classes, seed=seed, density=0.5)
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 4, len(y)) + (np.arange(len(y)) < classes)

    def probabilities(train, labels, weights, test, C=1):
        model = LogisticRegression(C=C, l1_ratio=l1_ratio, **TIGHT)
        return model.fit(train, labels, weights).predict_proba(test)

    seen = X[counts > 0]
    expected = probabilities(X, y, counts, seen)
    shift = 1e4 * rng.normal(size=cols)
    results = [
        probabilities(X + shift, y, counts, seen + shift),
        probabilities(X.repeat(counts, axis=0), y.repeat(counts), None, seen),
        probabilities(as_sparse(X), y, counts, as_sparse(seen, "csc")),
        probabilities(X, y, 1e9 * counts, seen, C=1e-9),
    ]
    if l1_ratio != 0.3:
        unit = 10.0 ** rng.integers(-60, 60)
        C = unit ** (l1_ratio - 2)
        results.append(probabilities(X * unit, y, counts, seen * unit, C))
    for result in results:
        assert_allclose(result, expected, atol=1e-6)


def with_sentinel(classes, seed, code=1e9):
    """One row holds a code for "unknown", in a column that matters to the others."""
    X, y = classification(200, 4, classes, seed=seed)
    X[seed, 0] = code
    return X, y


@each_penalty
@each_family
@pytest.mark.parametrize("form", [np.asarray, as_sparse])
@pytest.mark.parametrize("seed", range(4))
def test_outlier_does_not_freeze_its_column(seed, form, classes, l1_ratio):
    X, y = with_sentinel(classes, seed)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(form(X), y)
    reached = Logistic(X, y, 1, l1_ratio).value(model.coef_, model.intercept_)
    # Where the row is fitted well, a mild outlier gives an easy rival to beat.
    mild = with_sentinel(classes, seed, code=300)[0]
    easy = LogisticRegression(l1_ratio=l1_ratio, **TIGHT).fit(mild, y)
    rival = Logistic(X, y, 1, l1_ratio).value(easy.coef_, easy.intercept_)
    assert reached <= rival * (1 + 1e-6)
    tight = LogisticRegression(l1_ratio=l1_ratio, **TIGHT).fit(X, y)
    best = Logistic(X, y, 1, l1_ratio).value(tight.coef_, tight.intercept_)
    assert reached <= best * (1 + 1e-6)


@each_penalty
@each_family
@pytest.mark.parametrize("form", [np.asarray, as_sparse])
@pytest.mark.parametrize("code", [1e9, -1e9])
@pytest.mark.parametrize("share", [0.05, 0.45, 0.95])
@pytest.mark.parametrize("rows", [600, 2000])
def test_common_code_does_not_freeze_its_column(
    rows, share, code, form, classes, l1_ratio
):
    """The rows with the code are all of the class that the column points to."""
    rng = np.random.default_rng(0)
    X, effects = rng.normal(size=(rows, 6)), rng.normal(size=(6, classes))
    effects[0] = np.sign(code) * np.arange(classes)
    y = (X @ effects + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    coded = rng.random(rows) < share
    y[coded] = classes - 1
    X[coded, 0] = np.sign(code) * 300
    easy = LogisticRegression(l1_ratio=l1_ratio, **TIGHT).fit(X, y)
    X[coded, 0] = code
    model = LogisticRegression(l1_ratio=l1_ratio).fit(form(X), y)
    value = Logistic(X, y, 1, l1_ratio).value
    rival = value(easy.coef_, easy.intercept_)
    assert value(model.coef_, model.intercept_) <= rival * (1 + 1e-6)


def in_wild_units(rows, cols, classes, seed):
    X, y = classification(rows, cols, classes, seed=seed)
    rng = np.random.default_rng(seed)
    return (X + rng.choice([0, 3, 1e3], cols)) * 10 ** rng.uniform(-4, 6, cols), y


@each_penalty
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", [(200, 150, 3), (200, 390, 2), (60, 2000, 2)])
@pytest.mark.parametrize("seed", range(2))
def test_many_offset_columns_in_wild_units(seed, shape, fit_intercept, l1_ratio):
    """The penalty is next to nothing, and without an intercept they are collinear."""
    X, y = in_wild_units(*shape, seed)
    params = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    model = LogisticRegression(**params).fit(X, y)
    # A warm start takes none of the shortcuts of a wide table.
    tight = LogisticRegression(**params, warm_start=True).fit(X, y)
    tight.set_params(tol=1e-6, max_iter=1000).fit(X, y)
    value = Logistic(X, y, 1, l1_ratio).value
    best = value(tight.coef_, tight.intercept_)
    assert value(model.coef_, model.intercept_) <= best * (1 + 1e-6)


@each_penalty
@each_family
@pytest.mark.parametrize("shape", [(1500, 40), (200, 150), (3000, 300)])
def test_signal_in_the_difference_of_two_large_columns(shape, classes, l1_ratio):
    X, y = classification(*shape, classes)
    X[:, 1] *= 1e5
    X[:, 0] += X[:, 1]
    objective = Logistic(X, y, 1, l1_ratio)
    model, tight = (
        LogisticRegression(l1_ratio=l1_ratio, **more).fit(X, y) for more in ({}, TIGHT)
    )
    best = objective.value(tight.coef_, tight.intercept_)
    assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)
    assert np.abs(tight.coef_[:, 0]).max() > 0.01


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_columns_that_share_a_huge_code_in_rows_of_every_class(classes, l1_ratio):
    X, y = classification(2000, 6, classes)
    values = []
    for code in (1e5, 1e9):  # Beyond the first, the optimum hardly changes.
        X[::5, :3] = code
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
        values.append(Logistic(X, y, 1, l1_ratio).value(model.coef_, model.intercept_))
    assert_allclose(values[1], values[0], rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_wide_table_of_smooth_curves(classes, l1_ratio):
    X, y = classification(80, 2000, classes)
    X = X.cumsum(axis=1).cumsum(axis=1)
    objective = Logistic(X, y, 1, l1_ratio)
    model, tight = (
        LogisticRegression(l1_ratio=l1_ratio, **more).fit(X, y) for more in ({}, TIGHT)
    )
    assert_optimal(objective, model, tight)


def assert_near_tight_fit(X, y, C, l1_ratio, container=np.asarray, weights=None):
    objective = Logistic(X, y, C, l1_ratio, weights=weights)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(container(X), y, weights)
    tight = LogisticRegression(C=C, l1_ratio=l1_ratio, **TIGHT).fit(X, y, weights)
    best = objective.value(tight.coef_, tight.intercept_)
    assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 6])
def test_few_documents_of_raw_counts(container, fit_intercept, classes):
    X, y = word_counts(150, 4000, classes)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model, tight = (
        LogisticRegression(C=30, fit_intercept=fit_intercept, **more).fit(
            container(X), y, weights
        )
        for more in ({}, TIGHT)
    )
    rows = np.arange(len(y)).repeat(weights)
    assert_optimal(
        Logistic(X[rows], y[rows], 30, 0, intercept=fit_intercept), model, tight
    )


@pytest.mark.parametrize("seed", range(4))
def test_l1_on_sparse_columns_with_two_large_twins(seed):
    X, y = classification(900, 400, seed=seed)
    X *= np.random.default_rng(seed).random(X.shape) < 0.05
    X[:, 1] *= 1e5
    X[:, 0] += X[:, 1]
    assert_near_tight_fit(X, y, 30, 1, sparse.csr_array)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("columns", [350, 1200])
def test_wide_table_whose_gram_matrix_loses_the_small_columns(classes, columns):
    X, y = classification(250, columns, classes)
    X[:, 1] *= 3e6
    X[:, 0] += X[:, 1]
    X[:40] = X[40:80]
    model = LogisticRegression(C=100).fit(X, y)
    # A rotation parts the twins, and changes neither the margins nor the penalty.
    parted = X.copy()
    parted[:, :2] = X[:, :2] @ np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    tight = LogisticRegression(C=100, **TIGHT).fit(parted, y)
    best = Logistic(parted, y, 100, 0).value(tight.coef_, tight.intercept_)
    value = Logistic(X, y, 100, 0).value(model.coef_, model.intercept_)
    assert value <= best * (1 + 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_wide_table_with_a_weak_penalty_and_two_large_twins(seed, classes):
    X, y = classification(200, 600, classes, seed=seed)
    X[:, 1] *= 1e5
    X[:, 0] += X[:, 1]
    assert_near_tight_fit(X, y, 1e4, 0)


@each_family
@pytest.mark.parametrize("twin", [1, 3e6])
class TestRowSpan:
    def problem(self, classes, twin):
        X, y = classification(60, 400, classes)
        X[:, 1] *= twin
        X[:, 0] += X[:, 1]
        return X + 5, y

    def test_factors_are_units(self, twin, classes):
        X, y = self.problem(classes, twin)
        factors = np.geomspace(0.01, 100, 400)
        model = LogisticRegression(penalty_factor=factors, tol=1e-7).fit(X, y)
        plain = LogisticRegression(tol=1e-7).fit(X / np.sqrt(factors), y)
        assert_allclose(model.coef_ * np.sqrt(factors), plain.coef_, atol=1e-6)

    def test_warm_start_at_the_optimum(self, twin, classes):
        X, y = self.problem(classes, twin)
        model = LogisticRegression(warm_start=True, tol=1e-6).fit(X, y)
        coef = model.coef_
        assert model.set_params(tol=1e-4).fit(X, y).n_iter_[0] <= 2
        assert_allclose(model.coef_, coef, atol=1e-5)


class TestRoundedCopy:
    """L2 fits of wide enough rows make most passes over 8 or 16 bit levels."""

    @staticmethod
    def assert_near_optimum(X, y, C, model, weights=None):
        tight = LogisticRegression(C=C, solver="cd", tol=1e-7).fit(X, y, weights)
        objective = Logistic(X, y, C, 0, weights=weights)
        best = objective.value(tight.coef_, tight.intercept_)
        assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)

    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("shape", [(1037, 83), (250, 301)])
    @pytest.mark.parametrize("C", [1e-3, 1, 1e5])
    @pytest.mark.parametrize("classes", [2, 3, 5])
    def test_edges_of_tiles(self, classes, C, shape, order):
        X, y = classification(*shape, classes)
        check(np.array(X, order=order), y, weights_for(y), C=C)

    @pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-5, 1e-6])
    def test_signal_below_one_level(self, gap):
        X, y = classification(2000, 90)
        X[:, 0] = (X[:, 1] + gap * (y + X[:, 0])) / gap
        X[:, 1] /= gap
        self.assert_near_optimum(X, y, 1, LogisticRegression().fit(X, y))

    def test_rows_without_weight_lie_beyond_the_levels(self):
        X, y = classification(2000, 90)
        kept = np.arange(2000) % 10 > 0
        X[~kept] *= 1e200
        model = LogisticRegression().fit(X, y, kept)
        self.assert_near_optimum(X[kept], y[kept], 1, model)

    @pytest.mark.parametrize("unit", [1e-120, 1e120])
    def test_weights_beyond_float32(self, unit):
        X, y = classification(2000, 90)
        model = LogisticRegression(C=1 / unit).fit(X, y, np.full(2000, unit))
        self.assert_near_optimum(X, y, 1, model)

    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("collinear", [False, True])
    def test_one_byte(self, collinear, order):
        rng = np.random.default_rng(0)
        X = np.array(rng.standard_normal((75001, 163), np.float32), order=order)
        y = X[:, :20].sum(axis=1) + rng.logistic(size=len(X)) > 0
        if collinear:
            X[:, :3] = X[:, 3:6] + X[:, 6:9]
        model = LogisticRegression().fit(X, y)
        # Fewer than 20 iterations leave no room for the copy.
        tight = LogisticRegression(tol=1e-7, max_iter=19).fit(X, y)
        objective = Logistic(X, y, 1, 0)
        best = objective.value(tight.coef_, tight.intercept_)
        assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)

    def test_path(self):
        X, y = classification(1500, 90)
        path = logistic_path(X, y, l1_ratio=0, Cs=np.logspace(-4, 2, 25))
        for i in range(0, 25, 4):
            model = SimpleNamespace(coef_=path.coefs[i], intercept_=path.intercepts[i])
            self.assert_near_optimum(X, y, path.Cs[i], model)

    def test_steps_are_counted_once(self, capsys):
        model = LogisticRegression(verbose=1).fit(*classification(1500, 90))
        steps = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()]
        assert steps == [f"step {i + 1}" for i in range(model.n_iter_[0])]


class TestLargeEnoughForEveryMethod:
    """Small problems go straight to exact Hessians, and skip the cheaper steps."""

    @pytest.mark.parametrize("l1_ratio", [0, 1])
    @pytest.mark.parametrize("C", [0.1, 30, 1e4])
    @pytest.mark.parametrize("form", [normalize, lambda X: X.tocsc()])
    def test_text(self, form, C, l1_ratio):
        X, y = word_counts(2000, 2500)
        check(form(X), y, C=C, l1_ratio=l1_ratio)

    @pytest.mark.parametrize("l1_ratio", [0.99, 1])
    @pytest.mark.parametrize("classes", [3, 4])
    def test_weak_penalty_decides_the_shift_common_to_all_classes(
        self, classes, l1_ratio
    ):
        rng = np.random.default_rng(0)
        X = rng.normal(3, 1, (4500, 200)) * (
            rng.random((4500, 200)) < 1 / np.arange(1, 201)
        )
        y = np.digitize(X[:, 1] + 2 * rng.normal(size=4500), [0, 1.5, 3][: classes - 1])
        assert check(as_sparse(X), y, C=30, l1_ratio=l1_ratio).n_iter_[0] < 20

    @pytest.mark.parametrize(("C", "l1_ratio"), [(10, 1), (100, 1), (30, 0.9)])
    @pytest.mark.parametrize("seed", [1, 2])
    def test_one_hot_columns_that_sum_to_the_intercept(self, seed, C, l1_ratio):
        X, y = one_hot(6000, [3, 7, 24, 300, 1000], seed=seed)
        check(X, y, C=C, l1_ratio=l1_ratio)

    def test_rare_words_that_nearly_always_come_together(self):
        X, y = word_counts(3000, 3000)
        X = normalize(X)
        twins = X[:, 300:1500]
        twins.data *= np.random.default_rng(0).normal(1, 1e-3, twins.nnz)
        check(sparse.hstack([X, twins], format="csr"), y, C=20, l1_ratio=1)

    @pytest.mark.parametrize("intercept", [True, False])
    @pytest.mark.parametrize("layout", ["csr", "csc"])
    def test_text_with_many_classes(self, layout, intercept):
        X, y = word_counts(300, 11000, 24)
        weights = weights_for(y) * (np.arange(300) % 7 > 0)
        check(normalize(X).asformat(layout), y, weights, C=5, fit_intercept=intercept)

    @each_family
    @pytest.mark.parametrize("unit", [1e-60, 1, 1e60])
    def test_uncorrelated_columns_and_weights_of_any_size(self, unit, classes):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(2500, 400))
        y = (X[:, :classes] + rng.gumbel(size=(2500, classes))).argmax(axis=1)
        check(X, y, unit * weights_for(y), C=0.1 / unit)


@each_penalty
@each_family
def test_mostly_empty_columns(classes, l1_ratio):
    X, y = classification(200, 30, classes, density=0.2)
    wide = np.zeros((200, 900))
    wide[:, ::30] = X
    factors = np.linspace(0.5, 2, 900)
    model = check(as_sparse(wide), y, l1_ratio=l1_ratio, penalty_factor=factors)
    assert not model.coef_[:, ~wide.any(axis=0)].any()


@pytest.mark.parametrize(
    ("classes", "columns", "C", "used"),
    [(2, 110, 1e6, 10), (3, 57, 1e5, 10), (4, 57, 1e6, 5)],
)
def test_classes_that_sparse_columns_nearly_separate(classes, columns, C, used):
    """A few rows hold each direction, and several classes can move together."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, columns)) * (rng.random((2000, columns)) < 0.05)
        scores = X[:, :used] @ rng.normal(size=(used, classes))
        y = (10 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
        assert_near_tight_fit(X, y, C, 0, weights=10 ** rng.uniform(-2, 2, 2000))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_wide_table_whose_rows_without_weight_are_huge(container):
    X, y = word_counts(150, 4000, 6)
    X, weights = X.toarray(), np.arange(150) % 10 > 0
    objective = Logistic(X[weights], y[weights], 30, 0)
    X[~weights] *= 1e200
    model, tight = (
        LogisticRegression(C=30, **more).fit(container(X), y, weights)
        for more in ({}, TIGHT)
    )
    assert_optimal(objective, model, tight)


@pytest.mark.parametrize("C", [1, 1000])
def test_one_huge_row_in_columns_that_are_mostly_zero(C):
    for seed in range(100):
        X, y = classification(400, 100, seed=seed)
        X *= np.random.default_rng(seed).random(X.shape) < 0.05
        X[0] *= 1e5
        assert_near_tight_fit(X, y, C, 0)
