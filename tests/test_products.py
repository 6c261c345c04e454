"""The quicker routes to cross-products: in one pass, in integers, in float32.

Each starts from a guess about the data, so the tests are of data that misleads it.
"""

import numpy as np
import pandas as pd
import pytest
from exact import assert_close, centered, principal_axes, with_signs_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from pyprep.covariance import EmpiricalCovariance, empirical_covariance
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import Ridge
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import StandardScaler

pytestmark = pytest.mark.usefixtures("serial_blas")

ROWS = 4501
each_layout = pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame]
)


def continuous(cols):
    rng = np.random.default_rng(0)
    return rng.normal(size=(ROWS, cols)) + rng.normal(size=(ROWS, 1)) + 3


def pixels(cols=200):
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(ROWS, 8)) / np.arange(1, 9) @ rng.normal(size=(8, cols))
    X = np.clip(np.rint(60 * shapes + rng.normal(40, 20, shapes.shape)), 0, 255)
    X[:, 1] = 7
    X[:, 2] = np.arange(ROWS) % 1500 == 1499
    return X


def with_column(X, values):
    X[:, 0] = values
    return X


def with_entry(X, value):
    X[-2, 0] = value
    return X


def assert_right_covariance(X):
    """Each entry is right relative to its own two columns."""
    model = EmpiricalCovariance(store_precision=False).fit(X)
    A = centered(X)
    expected, spread = A.T @ A / len(A), np.sqrt((A * A).mean(axis=0))
    error = np.abs(model.covariance_ - expected)
    assert (error <= 1e-13 * np.outer(spread, spread)).all()
    assert_array_equal(model.covariance_, model.covariance_.T)
    mean = np.asarray(X, np.longdouble).mean(axis=0).astype(float)
    assert (np.abs(model.location_ - mean) <= 1e-13 * spread + 1e-15 * abs(mean)).all()


MISLEADING = {
    "nothing": lambda X: X,
    "offset": lambda X: X + 1.7e9,
    "units": lambda X: X * np.logspace(-100, 100, X.shape[1]),
    "constant": lambda X: with_column(X, 0.1),
    "zero": lambda X: with_column(X, 0),
    "one rare value": lambda X: with_entry(with_column(X, 0), 1),
    "one tiny value": lambda X: with_entry(with_column(X, 0), 1e-140),
    "one huge value": lambda X: with_entry(X, 1e140),
    "one value slightly off": lambda X: with_entry(X, X[-2, 0] + 1e-6),
    "one half": lambda X: with_entry(X, X[-2, 0] + 0.5),
    "one value just out of range": lambda X: with_entry(X, 2100),
    "large whole offset": lambda X: X + 2.0**24 + 1,
    "sorted": lambda X: with_column(X, np.arange(ROWS)),
    "extremes": lambda X: (
        with_column(X, 2047 * (np.arange(ROWS) > 600)) + np.eye(ROWS, X.shape[1])
    ),
    "fractions": lambda X: X / 255,
    "standardised": lambda X: StandardScaler().fit_transform(X),
    "float32": lambda X: X.astype(np.float32),
    "float32 fractions": lambda X: (X / 255).astype(np.float32),
}


@each_layout
@pytest.mark.parametrize("change", MISLEADING)
@pytest.mark.parametrize(
    "make", [lambda: continuous(3), lambda: continuous(70), lambda: pixels(70)]
)
def test_covariance(make, change, layout):
    assert_right_covariance(layout(MISLEADING[change](make())))


@pytest.mark.parametrize("make", [continuous, pixels])
def test_wide_enough_for_threads_to_share_the_matrix(make):
    assert_right_covariance(make(610))


@pytest.mark.parametrize("make", [continuous, pixels])
def test_without_centring(make):
    X = make(70)
    assert_close(empirical_covariance(X, assume_centered=True), X.T @ X / ROWS)
    expected = np.linalg.svd(X, compute_uv=False)[:30]
    assert_allclose(TruncatedSVD(30).fit(X).singular_values_, expected, rtol=5e-10)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make", [lambda: continuous(40), lambda: with_column(continuous(40), 1), pixels]
)
def test_one_bad_value_is_found(make, dtype, value, name):
    X = make()
    with pytest.raises(ValueError, match=name):
        PCA().fit(with_entry(X, value).astype(dtype))


@each_layout
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("unit", [1e-25, 1 / 255, 1, 1e12])
@pytest.mark.parametrize("make", [continuous, pixels])
def test_float32_pca(make, unit, offset, layout):
    X = ((make(200) + offset) * unit).astype(np.float32)
    variances, axes = principal_axes(X)
    model = PCA(60).fit(layout(X))
    # Float32 products are right relative to the columns that they come from.
    allowed = 2e-7 * variances[:60] + 1e-6 * centered(X).var(axis=0).max()
    for found in (
        model.singular_values_.astype(float) ** 2 / (ROWS - 1),
        model.explained_variance_ratio_ * variances.sum(),
    ):
        assert (np.abs(found - variances[:60]) <= allowed).all()
    assert_close(with_signs_of(axes[:1], model.components_[:1]), axes[:1], 1e-5)
    assert_close(model.transform(layout(X)), centered(X) @ model.components_.T, 1e-6)


def test_float32_noise_variance_beside_a_dominant_column():
    X = continuous(40).astype(np.float32)
    X[:, 0] *= 2000
    expected = principal_axes(X)[0][1:].mean()
    assert_allclose(PCA(1).fit(X).noise_variance_, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_estimators_on_pixels(dtype):
    X = pixels().astype(dtype)
    variances, axes = principal_axes(X)
    for model in (PCA(30), IncrementalPCA(30)):
        assert_allclose(model.fit(X).explained_variance_, variances[:30], rtol=1e-9)
        assert_close(with_signs_of(axes[:30], model.components_), axes[:30], 1e-6)
    fused = make_pipeline(StandardScaler(), PCA(30)).fit(X)[-1]
    expected = principal_axes(StandardScaler().fit_transform(X))[0][:30]
    assert_allclose(fused.explained_variance_, expected, rtol=1e-9)
    A, y = centered(X), np.random.default_rng(1).normal(size=ROWS)
    coef = np.linalg.solve(A.T @ A + np.eye(200), A.T @ y)
    assert_close(Ridge().fit(X, y).coef_, coef, 1e-9)


def test_transform_keeps_the_digits_of_offset_columns():
    X = continuous(20)
    X[:, 3] += 1.7e9
    model = PCA(5).fit(X)
    assert_close(model.transform(X), (X - model.mean_) @ model.components_.T)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_pairs_of_entries(weighted, form):
    rng = np.random.default_rng(0)
    X = continuous(60) * (rng.random((ROWS, 60)) < 1 / np.arange(1, 61))
    X[:, 5] = 0
    counts = rng.integers(0, 3, ROWS) if weighted else np.ones(ROWS, int)
    model = PCA(50).fit(form(X), sample_weight=counts if weighted else None)
    variances, axes = principal_axes(X.repeat(counts, axis=0))
    assert_allclose(model.explained_variance_, variances[:50], rtol=1e-9)
    assert_close(with_signs_of(axes[:50], model.components_), axes[:50], 1e-6)


@pytest.mark.parametrize("shape", [(3000, 400), (400, 3000)], ids=str)
@pytest.mark.parametrize("noise", [1, 3e-2, 1e-3])
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_refines_a_float32_solve_to_full_accuracy(intercept, noise, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 5)) @ rng.normal(size=(5, shape[1]))
    X += noise * rng.normal(size=shape)
    y = rng.normal(size=shape[0])
    A, b = (centered(X), centered(y)) if intercept else (X, y)
    U, s, V = np.linalg.svd(A, full_matrices=False)
    expected = V.T @ (s / (s * s + 10) * (U.T @ b))
    assert_close(Ridge(10, fit_intercept=intercept).fit(X, y).coef_, expected, 1e-9)


@each_layout
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("cols", "k"), [(5, 5), (9, 7), (41, 23), (256, 130), (700, 3)]
)
def test_results_written_in_place(layout, dtype, cols, k):
    X = (continuous(cols)[:1003] + 1000).astype(dtype)
    model = PCA(k).fit(X)
    axes = model.components_.astype(float)
    mean = model.mean_ if dtype == np.float64 else X.mean(axis=0, dtype=float)
    eps = np.finfo(dtype).eps
    scores = model.transform(layout(X))
    assert scores.dtype == dtype
    expected = (X - mean) @ axes.T
    assert_allclose(scores, expected, rtol=0, atol=32 * eps * abs(expected).max())
    restored = model.inverse_transform(layout(scores))
    assert restored.dtype == dtype
    assert_allclose(restored, scores @ axes + mean, rtol=16 * eps)
    scores[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.inverse_transform(layout(scores))
