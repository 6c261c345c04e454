"""Covariance, eigenpairs and projection on their own."""

import numpy as np
import pytest
from exact import assert_close, centered
from numpy.testing import assert_allclose
from scipy import sparse

from pyprep import linalg

pytestmark = pytest.mark.usefixtures("serial_blas")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(2, 2), (500, 9), (7, 130)])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_covariance(container, shape, offset):
    X = np.maximum(np.random.default_rng(0).normal(size=shape), 0)
    X[:, 0] += offset
    assert_close(linalg.covariance(container(X)), np.cov(centered(X).T))
    assert_close(linalg.covariance(container(X), ddof=0), np.cov(centered(X).T, ddof=0))


@pytest.mark.parametrize("size", [1, 2, 13, 90, 260])
@pytest.mark.parametrize("share", [None, 0, 0.1, 0.9])
@pytest.mark.parametrize("unit", [1, 1e300, 1e-300])
def test_eigh(size, share, unit):
    a = np.random.default_rng(size).normal(size=(size, size))
    a += a.T
    k = None if share is None else max(int(share * size), 1)
    values, vectors = linalg.eigh(a * unit, k)
    values /= unit
    assert_close(values, np.linalg.eigvalsh(a)[::-1][:k])
    assert_close(a @ vectors, vectors * values)
    assert_close(vectors.T @ vectors, np.eye(k or size))
    assert_allclose(vectors.max(axis=0), np.abs(vectors).max(axis=0), rtol=1e-9)


@pytest.mark.parametrize("diagonal", [np.zeros(5), np.ones(200), np.arange(200) // 50])
def test_eigh_of_repeated_eigenvalues(diagonal):
    values, vectors = linalg.eigh(np.diag(diagonal), 4)
    assert_close(values, np.full(4, diagonal.max()))
    assert_close(vectors.T @ vectors, np.eye(4))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_project(container, offset):
    rng = np.random.default_rng(0)
    X, vectors = np.maximum(rng.normal(size=(300, 11)), 0), rng.normal(size=(11, 3))
    X[:, 0] += offset
    mean = X.mean(axis=0)
    assert_close(linalg.project(container(X), vectors), X @ vectors)
    assert_close(linalg.project(container(X), vectors, mean), (X - mean) @ vectors)


def test_float32_is_kept():
    X = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    matrix = linalg.covariance(X)
    values, vectors = linalg.eigh(matrix)
    scores = linalg.project(X, vectors)
    assert matrix.dtype == values.dtype == vectors.dtype == scores.dtype == np.float32
    assert_close(scores.var(axis=0, ddof=1), values, 1e-6)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (linalg.covariance, ([[1.0, 2.0]],), "ddof"),
        (linalg.covariance, ([[1.0], [np.nan]],), "NaN"),
        (linalg.eigh, (np.ones((2, 3)),), "square"),
        (linalg.eigh, ([[1, 2], [3, 4]],), "symmetric"),
        (linalg.eigh, ([[1, 1e308], [-1e308, 1]],), "symmetric"),
        (linalg.eigh, ([[np.inf]],), "infinity"),
        (linalg.eigh, (np.eye(2), 3), "from 1 to 2"),
        (linalg.eigh, (np.eye(2), 1.0), "integer"),
        (linalg.project, (np.eye(2), np.eye(3)), "3 rows"),
        (linalg.project, (np.eye(2), np.eye(2), [1.0]), "mean has shape"),
        (linalg.project, ([[1.0, np.nan]], [[1.0], [0.0]]), "NaN"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def hard_symmetric(kind, n):
    rng = np.random.default_rng(n)
    if kind == "wilkinson":  # Pairs of eigenvalues that agree to many digits.
        return (
            np.diag(np.abs(np.arange(n) - n // 2.0)) + np.eye(n, k=1) + np.eye(n, k=-1)
        )
    if kind == "glued":  # Equal blocks, barely coupled.
        coupling = np.where(np.arange(n - 1) % 20 == 19, 1e-11, -1.0)
        return 2 * np.eye(n) + np.diag(coupling, 1) + np.diag(coupling, -1)
    spectrum = {
        "zero": np.zeros(n),
        "repeated": np.arange(n) % 3 - 1.0,
        "graded": np.logspace(0, -40, n),
        "rank one": np.eye(n)[0],
        "uniform": rng.uniform(-1, 1, n),
    }[kind]
    rotation = np.linalg.qr(rng.normal(size=(n, n)))[0]
    matrix = (rotation * spectrum) @ rotation.T
    return (matrix + matrix.T) / 2


@pytest.mark.parametrize(
    "kind", ["wilkinson", "glued", "zero", "repeated", "graded", "rank one", "uniform"]
)
@pytest.mark.parametrize(("n", "k"), [(161, 161), (333, 20), (333, 100), (700, 700)])
def test_eigh_merges_hard_spectra(kind, n, k):
    matrix = hard_symmetric(kind, n)
    expected = np.linalg.eigvalsh(matrix)[::-1]
    size = np.abs(expected).max()
    values, vectors = linalg.eigh(matrix, k)
    assert np.abs(values - expected[:k]).max() <= 1e-13 * size
    assert np.abs(matrix @ vectors - vectors * values).max() <= 1e-13 * size
    assert np.abs(vectors.T @ vectors - np.eye(k)).max() <= 1e-12
