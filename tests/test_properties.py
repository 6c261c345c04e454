"""Invariances of the transformers, on tables that Hypothesis draws."""

import numpy as np
from exact import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from pyprep import linalg
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)

# Small integers stay exact when shifted, and give ties, constant columns and low ranks.
shapes = st.tuples(st.integers(2, 40), st.integers(1, 20))
tables = arrays(float, shapes, elements=st.integers(-50, 50))
sparse_tables = arrays(float, shapes, elements=st.integers(-50, 50), fill=st.just(0))
containers = st.sampled_from([sparse.csr_array, sparse.csc_array])


def integers(data, size, low, high):
    return data.draw(arrays(int, size, elements=st.integers(low, high)))


def assert_same_model(a, b):
    """Axes are not unique where variances tie, but the covariance they describe is."""
    assert_close(a.explained_variance_, b.explained_variance_, 1e-9)
    assert_close(a.get_covariance(), b.get_covariance(), 1e-9)
    assert_close(a.components_ @ a.components_.T, np.eye(a.n_components_))


@quick
@given(tables, st.data())
def test_shifts_change_only_the_mean(X, data):
    shifted = X + integers(data, X.shape[1], -(10**12), 10**12)
    assert_close(StandardScaler().fit(shifted).var_, X.var(axis=0))
    assert_close(MinMaxScaler().fit_transform(shifted), MinMaxScaler().fit_transform(X))
    assert_close(linalg.covariance(shifted), linalg.covariance(X))
    assert_same_model(PCA().fit(shifted), PCA().fit(X))


@quick
@given(tables, st.data())
def test_units_change_nothing(X, data):
    powers = integers(data, X.shape[1], -900, 900)
    for scaler in StandardScaler(), MinMaxScaler(), MaxAbsScaler():
        assert_close(scaler.fit_transform(np.ldexp(X, powers)), scaler.fit_transform(X))
    scaled = np.ldexp(X, powers[0])
    assert_close(Normalizer().transform(scaled), Normalizer().transform(X))
    assert_close(
        PCA().fit(scaled).explained_variance_ratio_,
        PCA().fit(X).explained_variance_ratio_,
    )


@quick
@given(tables, st.data())
def test_weights_equal_repeated_rows(X, data):
    counts = integers(data, len(X), 0, 4)
    counts[data.draw(st.integers(0, len(X) - 1))] += 2
    repeated = X.repeat(counts, axis=0)
    scaler = StandardScaler().fit(X, sample_weight=counts)
    assert_close(scaler.transform(X), StandardScaler().fit(repeated).transform(X))
    assert_same_model(PCA().fit(X, sample_weight=counts), PCA().fit(repeated))


@quick
@given(tables, st.data())
def test_batches_equal_one_fit(X, data):
    cuts = sorted(data.draw(st.sets(st.integers(1, len(X) - 1))))
    models = StandardScaler(), MinMaxScaler(), MaxAbsScaler(), IncrementalPCA()
    for model in models:
        for batch in np.split(X, cuts):
            model.partial_fit(batch)
    for scaler in models[:-1]:
        assert_close(scaler.transform(X), type(scaler)().fit_transform(X))
    assert_same_model(models[-1], PCA().fit(X))


@quick
@given(sparse_tables | tables, containers)
def test_sparse_equals_dense(X, container):
    S, k = container(X), min(X.shape)
    for scaler in StandardScaler(with_mean=False), MaxAbsScaler(), Normalizer("l1"):
        assert_close(scaler.fit_transform(S), scaler.fit_transform(X))
    assert_close(linalg.covariance(S), linalg.covariance(X))
    assert_same_model(PCA(k).fit(S), PCA(k).fit(X))
    expected = np.linalg.svd(X, compute_uv=False)
    assert_close(TruncatedSVD(k).fit(S).singular_values_, expected, 1e-9)
