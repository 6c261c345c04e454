"""Reference values from extended precision, and ways to compare with them."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse


def centered(X):
    """X minus its column means, worked out in extended precision."""
    X = np.asarray(X, dtype=np.longdouble)
    X = X - X[0]
    return (X - X.mean(axis=0)).astype(np.float64)


def z_scores(X):
    X = centered(X)
    return X / X.std(axis=0)


def principal_axes(X):
    """Variances and axes of X, from a float64 SVD of the centered data."""
    _, singular_values, axes = np.linalg.svd(centered(X), full_matrices=False)
    return singular_values**2 / (len(X) - 1), axes


def with_signs_of(reference, rows):
    return rows * np.sign(np.sum(reference * rows, axis=1, keepdims=True))


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def with_spectrum(rng, n_samples, n_features, singular_values):
    """A centred table with these singular values and random axes."""
    k = len(singular_values)
    left = np.linalg.qr(centered(rng.normal(size=(n_samples, k))))[0]
    right = np.linalg.qr(rng.normal(size=(n_features, k)))[0]
    return left * singular_values @ right.T


def assert_close(actual, expected, tolerance=1e-12):
    """Same shape and NaNs, and equal to within `tolerance` of the largest magnitude."""
    actual, expected = dense(actual), dense(expected).astype(np.float64)
    assert actual.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def fitted_attributes(estimator):
    return sorted(name for name in vars(estimator) if name[-1] == "_" != name[0])


def assert_same_fit(ours, theirs, tolerance=1e-12):
    """Every fitted attribute of `theirs` has the same value and precision in `ours`."""
    for name in fitted_attributes(theirs):
        actual, expected = getattr(ours, name), getattr(theirs, name)
        if expected is None or name == "feature_names_in_":
            assert np.array_equal(actual, expected), name
            continue
        try:
            assert_close(actual, expected, tolerance)
            if np.ndim(expected) and expected.dtype.kind == "f":
                assert actual.dtype == expected.dtype
        except AssertionError as error:
            error.add_note(f"in attribute {name}")
            raise
