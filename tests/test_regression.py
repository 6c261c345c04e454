"""`Lasso`, `ElasticNet` and `Ridge`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import (
    Squared,
    as_sparse,
    assert_optimal,
    assert_same_model,
    regression,
    weights_for,
    word_counts,
)
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from pyprep.linear_model import ElasticNet, Lasso, Ridge

each_form = pytest.mark.parametrize("form", [np.asarray, as_sparse])
each_intercept = pytest.mark.parametrize("intercept", [True, False])


def objective_of(model, X, y, weights):
    if isinstance(model, Ridge):
        l1, l2 = 0, model.alpha
    else:
        strength = model.alpha * weights.sum()
        if model.penalty_factor is not None:
            strength = strength * model.penalty_factor
        l1, l2 = strength * model.l1_ratio, strength * (1 - model.l1_ratio)
    rules = {"intercept": model.fit_intercept, "positive": model.positive}
    return Squared(X, y, l1, l2, weights=weights, **rules)


def check(model, X, y):
    weights = weights_for(y)
    model = clone(model).fit(X, y, weights)
    tight = clone(model).set_params(tol=1e-12).fit(X, y, weights)
    assert_optimal(objective_of(model, X, y, weights), model, tight)
    assert not model.positive or model.coef_.min() >= 0
    return model


@each_form
@each_intercept
@pytest.mark.parametrize(
    "model",
    [
        Lasso(0.2),
        Lasso(1e-3),
        Lasso(0.02, positive=True),
        ElasticNet(0.05),
        ElasticNet(0.05, l1_ratio=0),
        Ridge(3),
        Ridge(1e-3),
        Ridge(3, positive=True),
    ],
    ids=repr,
)
class TestOptimum:
    @pytest.mark.parametrize("shape", [(300, 10), (30, 200), (180, 150)])
    def test_shapes(self, shape, model, intercept, form):
        X, y = regression(*shape, density=0.3)
        check(clone(model).set_params(fit_intercept=intercept), form(X), y)

    def test_raw_and_collinear_columns(self, model, intercept, form):
        X, y = regression()
        X = (X + np.array([0, 1e3, 5, 0, -100, 0, 1e3, 0])) * np.logspace(-4, 4, 8)
        X = np.column_stack([X, X[:, 3], X[:, 2] + X[:, 3], np.full(len(y), 2.0)])
        check(clone(model).set_params(fit_intercept=intercept), form(X), y)


@each_form
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_penalty_factor(l1_ratio, form):
    X, y = regression()
    factors = np.array([1, 0.1, 30, 1, 0, 1, 0, 2])
    model = check(ElasticNet(l1_ratio=l1_ratio, penalty_factor=factors), form(X), y)
    assert model.coef_[factors == 0].all()


@each_form
@pytest.mark.parametrize("kind", [Lasso, Ridge])
def test_no_penalty_is_least_squares(kind, form):
    X, y = regression()
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]
    assert_allclose(kind(alpha=0).fit(form(X), y).coef_, expected[:-1], atol=1e-6)


def test_ridge_without_penalty_finds_the_shortest_solution():
    X, y = regression(20, 50)
    expected = np.linalg.pinv(X - X.mean(axis=0), rcond=1e-10) @ y
    assert_allclose(Ridge(alpha=0).fit(X, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(2000, 550), (300, 600)])
def test_ridge_by_iteration(shape):
    X, y = regression(*shape, density=0.05)
    expected = linear_model.Ridge().fit(X, y)
    assert_same_model(Ridge(tol=1e-10).fit(as_sparse(X), y), expected, atol=1e-7)


@each_form
@each_intercept
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("shape", [(120, 8), (30, 60)])
@pytest.mark.parametrize("kind", [Lasso, ElasticNet, Ridge])
def test_matches_scikit_learn(kind, shape, targets, intercept, form):
    X, y = regression(*shape, targets)
    params = {"alpha": 0.1, "fit_intercept": intercept, "tol": 1e-12, "max_iter": 10**5}
    if kind is Ridge and targets == 3:
        params["alpha"] = np.array([0.1, 1, 30])
    ours = kind(**params).fit(form(X), y, weights_for(y))
    theirs = getattr(linear_model, kind.__name__)(**params).fit(X, y, weights_for(y))
    assert_same_model(ours, theirs)
    assert_allclose(ours.predict(form(X)), theirs.predict(X), atol=1e-6, strict=True)
    assert ours.score(form(X), y) == pytest.approx(theirs.score(X, y))
    if kind is not Ridge:
        assert np.shape(ours.dual_gap_) == np.shape(theirs.dual_gap_)
        assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
        assert_allclose(ours.sparse_coef_.toarray(), np.atleast_2d(ours.coef_))


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_dual_gap_bounds_the_distance_to_the_optimum(l1_ratio):
    X, y = regression(60, 300)
    y, weights = 1000 * y, weights_for(y)
    best = ElasticNet(10, l1_ratio=l1_ratio).fit(X, y, weights)
    assert 0 <= best.dual_gap_ <= best.tol * np.cov(y, aweights=weights, ddof=0)
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        early = clone(best).set_params(max_iter=1).fit(X, y, weights)
    value = objective_of(best, X, y, weights).value
    reached = value(early.coef_, early.intercept_) / weights.sum()
    excess = reached - value(best.coef_, best.intercept_) / weights.sum()
    assert 0 < excess <= early.dual_gap_ <= reached


def test_dual_gap_is_that_of_the_scaled_residual():
    X, y = regression(60, 300)
    with pytest.warns(ConvergenceWarning):
        model = Lasso(0.01, fit_intercept=False, max_iter=1).fit(X, y)
    residual = y - X @ model.coef_
    primal = np.mean(residual**2) / 2 + 0.01 * np.abs(model.coef_).sum()
    point = residual * min(1, 0.01 * len(y) / np.abs(X.T @ residual).max())
    assert model.dual_gap_ == pytest.approx(primal - np.mean(point * (y - point / 2)))


def test_warm_start():
    X, y = regression(40, 100, 2)
    model = Lasso(0.05, warm_start=True, tol=1e-10).fit(X, y)
    assert max(model.fit(X, y).n_iter_) <= 1
    for other in (X + 100, X[:, :50]):
        model.set_params(alpha=0.02).fit(other, y)
        assert_same_model(model, Lasso(0.02, tol=1e-10).fit(other, y))


@pytest.mark.parametrize("model", [Lasso(0.1), Ridge()], ids=repr)
def test_float32(model):
    X, y = regression()
    X = (X + 1000).astype(np.float32)
    single, double = clone(model).fit(X, y), clone(model).fit(X.astype(float), y)
    assert single.coef_.dtype == single.predict(X).dtype == np.float32
    assert_allclose(single.coef_, double.coef_, atol=1e-6)
    assert_allclose(single.predict(X), double.predict(X), atol=1e-3)


@pytest.mark.parametrize("model", [Lasso(0.01), ElasticNet(0.01), Ridge()], ids=repr)
def test_float32_that_cannot_hold_the_model(model):
    X, y = regression()
    X = (X + 1e6).astype(np.float32)
    single, double = clone(model).fit(X, y), clone(model).fit(X.astype(float), y)
    assert_allclose(single.predict(X), double.predict(X), atol=1e-4)


@pytest.mark.parametrize("model", [Lasso(), ElasticNet(), Ridge()], ids=repr)
def test_constant_target_and_single_row(model):
    X, _ = regression()
    for rows in (1, len(X)):
        model = clone(model).fit(X[:rows], np.full(rows, 0.1))
        assert not model.coef_.any()
        assert model.intercept_ == 0.1


def test_values_near_the_largest_float():
    X, y = regression()
    unit = np.finfo(float).max / 8
    expected = Lasso(0).fit(X, y).predict(X)
    assert_allclose(Lasso(0.1).fit(X * unit, y).predict(X * unit), expected, atol=1e-6)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("alphas", [7, [0.1, 1, 0.01]])
def test_path_matches_scikit_learn(alphas, positive):
    X, y = regression()
    y *= -np.sign((X.T @ y)[np.abs(X.T @ y).argmax()])
    X[:, 7] *= -1
    params = {"l1_ratio": 0.8, "alphas": alphas, "positive": positive, "tol": 1e-12}
    ours, theirs = (
        ElasticNet.path(X, y, **params),
        linear_model.enet_path(X, y, **params),
    )
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-6)


@pytest.mark.parametrize(
    "bad",
    [{"alphas": [-1]}, {"alphas": 0}, {"l1_ratio": 7}, {"coef_init": [1]}, {"Tol": 1}],
)
def test_path_refuses(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ElasticNet.path(*regression(), **bad)


@pytest.mark.parametrize("kind", [Lasso, ElasticNet, Ridge])
def test_huge_penalty_leaves_the_mean(kind):
    X, y = regression()
    assert_allclose(kind(1e308).fit(X, y).predict(X), y.mean())


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from([Lasso, Ridge]),
    cols=st.sampled_from([4, 15, 130]),
)
def test_invariances(seed, kind, cols):
    X, y = regression(50, cols, seed=seed, density=0.5)
    rng = np.random.default_rng(seed)
    counts, shift = rng.integers(0, 4, len(y)), 1e4 * rng.normal(size=cols)
    unit, y_unit = 10.0 ** rng.integers(-60, 60, 2)

    def coef(X, y, weights, alpha=1):
        return kind(0.1 * alpha, tol=1e-12).fit(X, y, weights).coef_

    rescaled = unit * (y_unit if kind is Lasso else unit)
    for result in (
        coef(X + shift, y + 1e5, counts),
        coef(X.repeat(counts, axis=0), y.repeat(counts), None),
        coef(as_sparse(X, "csc", np.int64), y, counts),
        coef(X * unit, y * y_unit, counts, rescaled) * unit / y_unit,
    ):
        assert_allclose(result, coef(X, y, counts), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("size", [1e5, 1e7, 1e9])
@pytest.mark.parametrize("cause", ["coded rows", "large twins"])
@pytest.mark.parametrize("shape", [(2000, 6), (40, 90)])
def test_ridge_keeps_directions_that_nearly_cancel(shape, cause, size, alpha, form):
    X, y = regression(*shape)
    if cause == "coded rows":
        X[::10, :3] = size
    else:
        X[:, 1] *= size
        X[:, 0] += X[:, 1]
    A = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(shape[1])])
    b = np.concatenate([y - y.mean(), np.zeros(shape[1])])
    expected = np.linalg.lstsq(A, b, rcond=1e-14)[0]
    assert_allclose(Ridge(alpha).fit(form(X), y).coef_, expected, atol=1e-5)


@each_form
@pytest.mark.parametrize("cause", ["coded rows", "near duplicate"])
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (Lasso(0.01), (2000, 6)),
        (ElasticNet(0.01, l1_ratio=0), (2000, 6)),
        (Ridge(20), (2000, 600)),
    ],
    ids=["lasso", "l2", "ridge"],
)
def test_iterations_follow_columns_that_cancel_beyond_a_hessian(
    model, shape, cause, form
):
    X, y = regression(*shape)
    if cause == "coded rows":
        X[::10, :3] = 1e9
    else:
        X[:, 1] *= 1e9
        X[:, 0] += X[:, 1]
    objective = objective_of(model, X, y, np.ones(len(y)))
    A = np.vstack([X - X.mean(axis=0), np.sqrt(20) * np.eye(shape[1])])
    b = np.concatenate([y - y.mean(), np.zeros(shape[1])])
    ridge = np.linalg.lstsq(A, b, rcond=1e-14)[0]
    bound = objective.value(ridge, y.mean() - X.mean(axis=0) @ ridge)
    model = clone(model).fit(form(X), y)
    assert objective.value(model.coef_, model.intercept_) <= bound * (1 + 1e-6)


@pytest.mark.parametrize("shape", [(60, 3000), (1500, 200)], ids=str)
@pytest.mark.parametrize("model", [Lasso(0.01), ElasticNet(0.01)], ids=str)
def test_smooth_curves_take_few_steps(model, shape):
    X, y = regression(*shape)
    X = X.cumsum(axis=1).cumsum(axis=1)
    objective = objective_of(model, X, y, np.ones(len(y)))
    model = clone(model).set_params(max_iter=100).fit(X, y)
    residuals = y - model.predict(X)
    # Any point of the dual bounds the optimum from below.
    l1, l2 = len(y) * 0.01 * model.l1_ratio, len(y) * 0.01 * (1 - model.l1_ratio)
    pull = np.abs((X - X.mean(axis=0)).T @ residuals)
    dual = residuals * (1 if l2 else min(1, l1 / pull.max()))
    bound = dual @ (y - y.mean()) - dual @ dual / 2
    if l2:
        bound -= (np.maximum(pull - l1, 0) ** 2).sum() / (2 * l2)
    assert (
        objective.value(model.coef_, model.intercept_)
        <= bound + 1e-4 * len(y) * y.var()
    )


@pytest.mark.parametrize("alpha", [0, 1e-30])
def test_ridge_with_dependent_columns_in_wild_units(alpha):
    X, y = regression(300, 6)
    X = np.hstack([X, np.eye(3)[np.arange(300) % 3]])
    units = np.concatenate([np.logspace(-8, 12, 6), np.ones(3)])
    expected = linear_model.LinearRegression().fit(X, y).predict(X)
    assert_allclose(
        Ridge(alpha).fit(X * units, y).predict(X * units), expected, atol=1e-8
    )


def test_ridge_with_repeated_rows_of_a_wide_sparse_table():
    X, y = regression(100, 40, density=0.5)
    X, y = np.repeat(X, 2, axis=0), np.repeat(y, 2)
    wide = as_sparse(X)
    wide.resize(200, 20_000)
    expected = linear_model.LinearRegression().fit(X, y).coef_
    assert_allclose(Ridge(0).fit(wide, y).coef_[:40], expected, atol=1e-9)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_few_documents_of_raw_counts(container, fit_intercept):
    X, _ = word_counts(300, 4000)
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=300), rng.integers(0, 3, 300)
    model = Ridge(0.1, fit_intercept=fit_intercept).fit(container(X), y, weights)
    objective = Squared(X, y, 0, 0.1, weights=weights, intercept=fit_intercept)
    assert objective.violation(model.coef_, model.intercept_) < 1e-8


@pytest.mark.parametrize("seed", range(8))
def test_elastic_net_on_many_sparse_columns_with_large_twins(seed):
    X, y = regression(600, 700, seed=seed)
    X *= np.random.default_rng(seed).random(X.shape) < 0.05
    X[:, 1] *= 2e3
    X[:, 0] += X[:, 1]
    model = ElasticNet(3e-3).fit(sparse.csr_array(X), y)
    tight = ElasticNet(3e-3, tol=1e-9).fit(X, y)
    assert_optimal(Squared(X, y, 0.9, 0.9), model, tight)


def test_lasso_on_few_sparse_columns_with_large_twins():
    """Sweeps there move by little more than rounding."""
    for seed in range(300):
        X, y = regression(150, 4, seed=seed)
        X *= np.random.default_rng(seed).random(X.shape) < 0.08
        X[:, 1] *= 1e6
        X[:, 0] += X[:, 1]
        model = Lasso(1e-3).fit(sparse.csr_array(X), y)
        dense = Lasso(1e-3, tol=1e-7).fit(X, y)
        objective = Squared(X, y, 0.15, 0)
        best = objective.value(dense.coef_, dense.intercept_)
        assert objective.value(model.coef_, model.intercept_) <= best * (1 + 1e-6)
