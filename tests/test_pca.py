"""PCA and TruncatedSVD against scikit-learn's exact solvers and extended precision."""

import numpy as np
import pytest
from exact import (
    assert_close,
    assert_same_fit,
    centered,
    principal_axes,
    with_signs_of,
    with_spectrum,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition as theirs

from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD

pytestmark = pytest.mark.usefixtures("serial_blas")

CONTAINERS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]


def table(shape=(300, 12), seed=0):
    rng = np.random.default_rng(seed)
    X = np.maximum(rng.normal(size=shape), 0) * np.geomspace(1, 0.05, shape[1])
    return X + np.roll(X, 1, axis=1) / 2


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(300, 12), (40, 41), (25, 400), (700, 260)])
@pytest.mark.parametrize("n_components", [1, 7, 0.5, 0.95])
def test_fit_and_transform(container, shape, n_components):
    X, new = table(shape), table(shape, 1)
    for whiten in False, True:
        a = PCA(n_components, whiten=whiten)
        b = theirs.PCA(n_components, whiten=whiten, svd_solver="full")
        scores = b.fit_transform(X)
        assert_close(a.fit_transform(container(X)), scores, 1e-6)
        assert_same_fit(a, b, 1e-6)
        assert_allclose(a.explained_variance_, b.explained_variance_, rtol=1e-9)
        assert_allclose(a.noise_variance_, b.noise_variance_, rtol=1e-9)
        assert_close(a.transform(container(new)), b.transform(new), 1e-6)
        assert_close(a.inverse_transform(scores), b.inverse_transform(scores), 1e-6)


@pytest.mark.parametrize("n_components", [0, 1, 5, None])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_probabilistic_model(n_components, whiten, container):
    X, new = table(), table(seed=1)
    a = PCA(n_components, whiten=whiten).fit(container(X))
    b = theirs.PCA(a.n_components_, svd_solver="full").fit(X)
    assert_same_fit(a, b, 1e-9)
    assert_close(a.get_covariance(), b.get_covariance(), 1e-9)
    assert_close(a.get_precision(), b.get_precision(), 1e-9)
    assert_close(a.score_samples(container(new)), b.score_samples(new), 1e-9)
    assert a.score(new) == pytest.approx(b.score(new), rel=1e-9)


def test_singular_model_scores_within_its_support():
    X = with_spectrum(np.random.default_rng(0), 50, 6, [3, 2, 1])
    model = stats.multivariate_normal(cov=np.cov(X.T), allow_singular=True)
    assert_close(PCA().fit(X).score_samples(X), model.logpdf(X), 1e-9)


def test_one_sparse_column_keeps_its_component():
    assert PCA().fit(sparse.csr_array(table((9, 1)))).components_.tolist() == [[1]]


def test_no_components():
    assert PCA(0).fit_transform(table()).shape == (300, 0)


@pytest.mark.parametrize("seed", range(25))
def test_mle(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(30, 300), rng.integers(2, 16)
    X = rng.normal(size=(n, p)) * (1 + rng.exponential(size=p) * (rng.random(p) < 0.5))
    assert_same_fit(PCA("mle").fit(X), theirs.PCA("mle").fit(X), 1e-9)


@pytest.mark.parametrize(
    "solver", ["auto", "full", "covariance_eigh", "arpack", "randomized"]
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_every_solver_name_is_exact(solver, container):
    X = table()
    expected = theirs.PCA(4, svd_solver="full").fit(X)
    assert_same_fit(PCA(4, svd_solver=solver).fit(container(X)), expected, 1e-9)
    fewer = solver == "arpack" or (solver == "auto" and container is not np.asarray)
    assert PCA(svd_solver=solver).fit(container(X)).n_components_ == 12 - fewer


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(300, 12), (25, 400)])
@pytest.mark.parametrize("n_components", [4, 0.9, None])
def test_weights_equal_repeated_rows(container, shape, n_components):
    X = table(shape)
    counts = np.random.default_rng(0).integers(0, 4, size=len(X))
    weighted = PCA(n_components, svd_solver="full")
    weighted.fit(container(X), sample_weight=counts)
    repeated = PCA(n_components).fit(X.repeat(counts, axis=0))
    assert_same_fit(weighted, repeated, 1e-9)


def test_weights_that_count_no_more_than_one_row_are_refused():
    with pytest.raises(ValueError, match="sum to more than 1"):
        PCA().fit(table(), sample_weight=np.full(300, 1 / 600))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(300, 12), (25, 400), (700, 260)])
@pytest.mark.parametrize("offset", [0, 50])
def test_truncated_svd(container, shape, offset):
    X, new = table(shape) + offset, table(shape, 1)
    a, b = TruncatedSVD(6), theirs.TruncatedSVD(6, algorithm="arpack", random_state=0)
    scores = b.fit_transform(X)
    assert_close(a.fit_transform(container(X)), scores, 1e-6)
    assert_same_fit(a, b, 1e-6)
    assert_allclose(a.singular_values_, b.singular_values_, rtol=1e-9)
    assert_allclose(a.explained_variance_, b.explained_variance_, rtol=1e-9)
    assert_close(a.transform(container(new)), b.transform(new), 1e-6)
    assert_close(a.inverse_transform(scores), b.inverse_transform(scores), 1e-6)


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA, TruncatedSVD])
def test_bad_input_is_refused(kind):
    model = kind(3).fit(table())
    for value, message in (np.nan, "NaN"), (np.inf, "infinity"):
        X = table()
        X[-1, -1] = value
        for container in CONTAINERS:
            for method in kind(3).fit, model.transform:
                with pytest.raises(ValueError, match=message):
                    method(container(X))
    with pytest.raises(ValueError, match="n_components"):
        kind(13).fit(table())
    with pytest.raises(ValueError, match="X has 11 features"):
        model.transform(table((5, 11)))
    with pytest.raises(ValueError, match="3 components"):
        model.inverse_transform(table())


# Hard inputs, across estimators, dtypes and layouts


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", [(900, 8), (20, 150)])
@pytest.mark.parametrize(
    ("dtype", "offset", "tolerance"),
    [(np.float64, 1.7e9, 1e-9), (np.float32, 1e3, 1e-6)],
)
def test_offset_columns(kind, container, shape, dtype, offset, tolerance):
    X = (table(shape) + offset).astype(dtype)
    variances, axes = principal_axes(X)
    pca = kind(5).fit(container(X))
    assert pca.components_.dtype == pca.mean_.dtype == dtype
    assert_allclose(pca.explained_variance_, variances[:5], rtol=tolerance)
    assert_close(with_signs_of(axes[:5], pca.components_), axes[:5], 10 * tolerance)
    scores = pca.transform(container(X))
    assert scores.dtype == dtype
    assert_close(scores, centered(X) @ pca.components_.T, 1e-6)


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA, TruncatedSVD])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 12), (25, 400)])
@pytest.mark.parametrize(
    ("dtype", "power"),
    [(np.float64, 660), (np.float64, -660), (np.float32, 100), (np.float32, -100)],
)
def test_extreme_units(kind, container, shape, dtype, power):
    X = table(shape).astype(dtype)
    params = {} if kind is TruncatedSVD else {"whiten": True}
    expected, actual = kind(4, **params), kind(4, **params)
    scores = actual.fit_transform(container(np.ldexp(X, power)))
    scores = scores if params else np.ldexp(scores, -power)
    tolerance = 1e-9 if dtype == np.float64 else 1e-5
    assert_close(scores, expected.fit_transform(X), tolerance)
    for name in "components_", "explained_variance_ratio_":
        assert_close(getattr(actual, name), getattr(expected, name), tolerance)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_likelihood_in_extreme_units(unit):
    X = table()
    expected = PCA(4).fit(X).score_samples(X) - 12 * np.log(unit)
    assert_close(PCA(4).fit(X * unit).score_samples(X * unit), expected)


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(200, 10), (10, 200)])
def test_whitening_leaves_out_directions_without_variance(kind, dtype, shape):
    rng = np.random.default_rng(0)
    X = rng.integers(-99, 99, (shape[0], 4)) @ rng.integers(-9, 9, (4, shape[1])) + 999
    pca = kind(whiten=True).fit(X.astype(dtype))
    scores = pca.transform(X.astype(dtype))
    assert_allclose(scores[:, :4].std(axis=0, ddof=1), 1, rtol=1e-5)
    assert_array_equal(scores[:, 4:], 0)
    assert_close(pca.inverse_transform(scores), X, 1e-6)


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA, TruncatedSVD])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 3), (9, 3), (3, 9)])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_tables(kind, container, shape, value):
    X = container(np.full(shape, value))
    model = kind(min(shape)).fit(X)
    assert_close(model.components_ @ model.components_.T, np.eye(min(shape)))
    assert_array_equal(model.explained_variance_, 0)
    assert_array_equal(model.explained_variance_ratio_, 0)
    assert_close(model.inverse_transform(model.transform(X)), X)


@pytest.mark.parametrize("n_components", [0.5, "mle"])
def test_choosing_components_of_a_constant_table(n_components):
    assert PCA(n_components).fit(np.ones((9, 3))).n_components_ == 1


@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-6)])
def test_edited_attributes_are_used(kind, dtype, tolerance):
    X = table().astype(dtype)
    pca = kind(3, whiten=True).fit(X)
    pca.explained_variance_[:] = 4
    pca.components_ = -pca.components_
    pca.mean_[:] = 1
    assert_close(pca.transform(X), (X - 1) @ pca.components_.T / 2, tolerance)


def test_float32_indicators_of_a_wide_table():
    X = np.hstack([np.eye(size)[np.arange(460) % size] for size in (5, 11, 465)])
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:15]
    found = PCA(15).fit(X.astype(np.float32)).singular_values_
    assert_allclose(found, expected, rtol=2e-6)


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)], ids=str)
def test_a_fraction_that_is_met_exactly_is_not_exceeded(shape):
    X = np.random.default_rng(0).normal(size=shape)
    shares = PCA().fit(X).explained_variance_ratio_.cumsum()[:10]
    assert [PCA(share).fit(X).n_components_ for share in shares] == list(range(2, 12))
