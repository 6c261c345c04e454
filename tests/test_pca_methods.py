"""What each of the core's ways to find principal axes must satisfy."""

import numpy as np
import pytest
from exact import assert_close, centered, with_signs_of, with_spectrum
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg.lapack import dgejsv

from pyprep._input import as_table

pytestmark = pytest.mark.usefixtures("serial_blas")

K = 6
SPECTRA = {
    "decaying": 0.7 ** np.arange(60),
    "flat": np.linspace(1, 0.9, 60),
    "repeated": np.repeat([3, 2, 1], [4, 20, 36]),
    "clustered": np.r_[1 + 1e-7 * np.arange(12)[::-1], np.linspace(0.5, 0.1, 48)],
    "rank three": np.array([3, 2, 1]),
    "graded": 0.03 ** np.arange(9),
    "one giant": np.r_[1e6, 0.9 ** np.arange(59)],
}
each_method = pytest.mark.parametrize("method", ["direct", "mixed", "krylov"])
each_shape = pytest.mark.parametrize("shape", [(500, 130), (130, 500)], ids=str)
each_container = pytest.mark.parametrize(
    "container", [np.asarray, sparse.csr_array, sparse.csc_array]
)


def axes_of(X, method, weights=None, k=K, **options):
    return as_table(X).sample(weights, k).axes(k, method=method, **options)


def assert_are_leading_axes(axes, A):
    """Variances hold to 1e-9, short of the rounding of A's own entries."""
    V, found = axes.components, axes.singular_values
    expected = np.linalg.svd(A, compute_uv=False)
    rounding = 16 * np.finfo(float).eps * expected[0]
    assert_close(V @ V.T, np.eye(len(V)))
    assert_allclose(found, expected[: len(V)], rtol=5e-10, atol=rounding)
    residuals = np.linalg.norm(A.T @ (A @ V.T) - V.T * found**2, axis=0)
    assert (residuals <= 1e-7 * found**2 + rounding * expected[0]).all()
    assert_allclose(np.linalg.norm(A @ V.T, axis=0), found, rtol=5e-10, atol=rounding)
    assert_allclose(axes.total_norm, np.linalg.norm(expected), rtol=1e-12)
    rest = np.linalg.norm(expected[len(V) :])
    assert_allclose(axes.rest_norm, rest, rtol=5e-10, atol=rounding)
    assert_allclose(V.max(axis=1), np.abs(V).max(axis=1), rtol=1e-6)


def assert_same_axes(actual, expected):
    assert_allclose(actual.singular_values, expected.singular_values, rtol=5e-10)
    assert_close(actual.components, expected.components, 1e-6)


def counts_table(shape):
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.3, size=(shape[0], 9)) @ rng.gamma(0.2, size=(9, shape[1]))
    return rng.poisson(rates / 2).astype(float)


@each_method
@each_shape
@each_container
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_spectra(method, shape, container, spectrum):
    X = with_spectrum(np.random.default_rng(0), *shape, SPECTRA[spectrum])
    assert_are_leading_axes(axes_of(container(X), method), centered(X))


@pytest.mark.parametrize("shape", [(1200, 60), (60, 1200)], ids=str)
@pytest.mark.parametrize("tail", [0, 1e-5, 1e-8, 1e-11])
@pytest.mark.parametrize("order", "CF")
def test_all_components_of_a_table_near_low_rank(shape, tail, order):
    spectrum = np.r_[3, 2, 1, tail * np.linspace(1, 0.5, 50)]
    X = with_spectrum(np.random.default_rng(0), *shape, spectrum).copy(order)
    axes = axes_of(X, "direct", k=60)
    assert_are_leading_axes(axes, centered(X))
    assert np.count_nonzero(axes.singular_values) == np.count_nonzero(spectrum)


@each_method
@each_shape
@each_container
def test_counts_with_and_without_centring(method, shape, container):
    X = counts_table(shape)
    assert_are_leading_axes(axes_of(container(X), method), centered(X))
    assert_are_leading_axes(axes_of(container(X), method, center=False), X)


@each_method
@each_shape
@each_container
def test_invariances(method, shape, container):
    X, rng = counts_table(shape), np.random.default_rng(1)
    expected = axes_of(X, "direct")
    offsets = 1.7e9 * (rng.random(shape[1]) < 0.1)
    assert_same_axes(axes_of(container(X + offsets), method), expected)
    assert_same_axes(axes_of(container(rng.permutation(X)), method), expected)
    counts = rng.integers(0, 4, size=len(X))
    assert_same_axes(
        axes_of(container(X), method, counts.astype(float)),
        axes_of(X.repeat(counts, axis=0), "direct"),
    )


@each_method
@each_shape
@each_container
@pytest.mark.parametrize("spectrum", ["decaying", "graded"])
def test_float32_is_right_to_its_precision(method, shape, container, spectrum):
    X = with_spectrum(np.random.default_rng(0), *shape, SPECTRA[spectrum])
    X = X.astype(np.float32)
    _, expected, V = np.linalg.svd(centered(X), full_matrices=False)
    axes = axes_of(container(X), method, k=4, float32=True)
    assert_allclose(axes.singular_values, expected[:4], rtol=1e-6)
    assert_close(with_signs_of(V[:4], axes.components), V[:4], 1e-4)


@pytest.mark.parametrize("shape", [(1500, 1100), (1100, 1500)], ids=str)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_lanczos_on_large_float32_tables(shape, spectrum):
    rng = np.random.default_rng(0)
    plain = with_spectrum(rng, *shape, SPECTRA[spectrum])
    counts = rng.integers(1, 3, size=shape[0])
    for offset, unit, order in [(1, 1, "C"), (30, 1, "F"), (0, 1e25, "C")]:
        X = np.asarray(unit * (plain + offset * plain.std()), np.float32, order)
        A = centered(X.repeat(counts, axis=0)) / unit
        axes = axes_of(X, "krylov", counts.astype(float), float32=True)
        V, found = axes.components, axes.singular_values / unit
        expected = np.linalg.svd(A, compute_uv=False)[:K]
        assert_allclose(found, expected, rtol=1e-6)
        assert_close(V @ V.T, np.eye(K), 1e-6)
        residuals = np.linalg.norm(A.T @ (A @ V.T) - V.T * found**2, axis=0)
        assert (residuals <= 1e-5 * found**2 + 1e-14 * found[0] ** 2).all()


@pytest.mark.parametrize("shape", [(2500, 900), (900, 2500)], ids=str)
@pytest.mark.parametrize("spike", [0, 14, 100])
def test_few_components_of_noise(shape, spike):
    """The spike decides whether products with the Gram matrix may be in float32."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape).astype(np.float32)
    direction = rng.normal(size=shape[1]) / np.sqrt(min(shape))
    X += spike * np.outer(rng.normal(size=shape[0]), direction)
    _, values, V = np.linalg.svd(centered(X), full_matrices=False)
    least_gap = (1 - (values[1 : K + 1] / values[:K]) ** 2).min()
    for method, float32, residual in [("mixed", False, 1e-9), ("direct", True, 1e-5)]:
        axes = axes_of(X if float32 else X.astype(float), method, float32=float32)
        assert_allclose(axes.singular_values, values[:K], rtol=residual / 10)
        errors = with_signs_of(V[:K], axes.components) - V[:K]
        assert np.linalg.norm(errors, axis=1).max() <= residual / least_gap


def graded_singular_values(A):
    """One-sided Jacobi is accurate whatever the units of a tall table's columns."""
    values, _, _, scale, _, _ = dgejsv(A, joba=2, jobu=3, jobv=3, jobr=0)
    return np.sort(values * scale[0] / scale[1])[::-1]


UNITS = {
    "one huge": lambda p: np.where(np.arange(p) == 7, 1e9, 1),
    "two tiers": lambda p: np.r_[np.ones(p - 5), 1e7, 1e7, 1e15, 1e15, 1e15],
    "all sizes": lambda p: np.logspace(0, 9, p),
}


@each_method
@each_container
@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("k", [1, 8, 130])
@pytest.mark.parametrize("float32", [False, True])
def test_columns_in_any_units(method, container, units, k, float32):
    X = counts_table((4000, 130)) * UNITS[units](130)
    X = X.astype(np.float32 if float32 else np.float64)
    expected = graded_singular_values(centered(X))
    axes = axes_of(container(X), method, k=k, float32=float32)
    tolerance = 1e-5 if float32 else 5e-10
    assert_allclose(axes.singular_values, expected[:k], rtol=tolerance)
    assert_allclose(axes.rest_norm, np.linalg.norm(expected[k:]), rtol=tolerance)
    assert_close(
        axes.components @ axes.components.T, np.eye(k), 1e-7 if float32 else 1e-12
    )


@each_container
@pytest.mark.parametrize("shape", [(1300, 1100), (1100, 1300)], ids=str)
def test_rest_of_a_large_table_beside_a_huge_column(container, shape):
    X = counts_table(shape)
    X[:, 7] = np.random.default_rng(1).normal(size=len(X))
    A = centered(X)
    along = A[:, [7]] / np.linalg.norm(A[:, 7])
    X[:, 7] *= 1e9
    axes = axes_of(container(X), "auto", k=1)
    assert_allclose(
        axes.rest_norm, np.linalg.norm(A - along @ (along.T @ A)), rtol=5e-10
    )


@each_method
@each_shape
def test_a_share_of_the_variance(method, shape):
    X = with_spectrum(np.random.default_rng(0), *shape, SPECTRA["decaying"])
    axes = axes_of(X, method, k=0, fraction=0.99)
    assert len(axes.components) == 7  # 0.49**7 < 0.01 < 0.49**6
    assert_are_leading_axes(axes, centered(X))


@pytest.mark.parametrize("center", [True, False])
def test_wide_sparse_table_with_mostly_empty_columns(center):
    X = counts_table((130, 500))
    X[:, np.arange(500) % 3 != 1] = 0
    expected = axes_of(X, "direct", center=center)
    assert_same_axes(axes_of(sparse.csr_array(X), "krylov", center=center), expected)
