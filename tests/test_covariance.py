"""Empirical covariance against scikit-learn and extended precision."""

import numpy as np
import pytest
from exact import assert_close, assert_same_fit, centered
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import covariance as theirs

from pyprep import covariance as ours

pytestmark = pytest.mark.usefixtures("serial_blas")


def table(shape=(200, 6), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, size=shape)
    return X + 0.5 * np.roll(X, 1, axis=1)


@pytest.mark.parametrize("assume_centered", [False, True])
@pytest.mark.parametrize("store_precision", [False, True])
@pytest.mark.parametrize("shape", [(30, 1), (200, 6), (3000, 70)])
def test_estimator(assume_centered, store_precision, shape):
    params = {"assume_centered": assume_centered, "store_precision": store_precision}
    X, new = table(shape), table(shape, 1)
    a, b = (m.EmpiricalCovariance(**params).fit(X) for m in (ours, theirs))
    assert_same_fit(a, b)
    assert_close(a.get_precision(), b.get_precision())
    assert_close(a.mahalanobis(new), b.mahalanobis(new))
    assert a.score(new) == pytest.approx(b.score(new), rel=1e-12)
    other = np.eye(shape[1])
    for norm in "frobenius", "spectral":
        assert_close(a.error_norm(other, norm), b.error_norm(other, norm))


@pytest.mark.parametrize("shape", [(5, 12), (40, 90)])
def test_singular_covariance_has_the_pseudo_inverse(shape):
    X = table(shape)
    model = ours.EmpiricalCovariance().fit(X)
    expected = np.linalg.pinv(np.cov(X.T, ddof=0), rcond=1e-10, hermitian=True)
    assert_close(model.precision_, expected, 1e-10)
    assert_allclose(model.mahalanobis(X), len(X) - 1, rtol=1e-10)
    assert model.score(X) == -np.inf


@pytest.mark.parametrize("assume_centered", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_function(assume_centered, dtype):
    X = (10 * table()).astype(dtype)
    actual, expected = (
        m.empirical_covariance(X, assume_centered=assume_centered)
        for m in (ours, theirs)
    )
    assert actual.dtype == expected.dtype
    precise = theirs.empirical_covariance(
        X.astype(float), assume_centered=assume_centered
    )
    assert_close(actual, precise, 1e-7 if actual.dtype == np.float32 else 1e-12)


def test_one_sample_warns():
    with pytest.warns(UserWarning, match="Only one sample"):
        assert_close(ours.empirical_covariance([1.0, 2.0]), np.zeros((2, 2)))


def test_nan_spreads_in_the_function_and_is_refused_by_the_estimator():
    X = table()
    X[3, 2] = np.nan
    assert_close(ours.empirical_covariance(X), theirs.empirical_covariance(X))
    with pytest.raises(ValueError, match="NaN"):
        ours.EmpiricalCovariance().fit(X)
    with pytest.raises(ValueError, match="NaN"):
        ours.EmpiricalCovariance().fit(table()).mahalanobis(X)


@pytest.mark.parametrize("unit", [1e200, 1e-158])
def test_a_matrix_beyond_the_float_range_is_refused(unit):
    with pytest.raises(ValueError, match="too large for float64"):
        ours.EmpiricalCovariance().fit(table() * unit)


def test_sparse_input_is_refused():
    with pytest.raises(TypeError, match=r"[Ss]parse"):
        ours.EmpiricalCovariance().fit(sparse.csr_array(table()))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e13), (np.float32, 1e5)])
def test_offset_columns(order, dtype, offset):
    X = (table((5000, 4)) + offset).astype(dtype, order=order)
    assert_close(ours.empirical_covariance(X), np.cov(centered(X).T, ddof=0))


def test_distances_do_not_depend_on_the_units_of_columns():
    X, units = table(), np.logspace(-9, 9, 6)
    expected = theirs.EmpiricalCovariance().fit(X)
    model = ours.EmpiricalCovariance().fit(X * units)
    assert_close(model.mahalanobis(X * units), expected.mahalanobis(X))
    assert model.score(X * units) == pytest.approx(expected.score(X), rel=1e-12)
