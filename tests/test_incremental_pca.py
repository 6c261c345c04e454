"""IncrementalPCA equals PCA whatever the batches, short of the limit of its sketch."""

import pickle

import numpy as np
import pytest
from exact import assert_close, assert_same_fit, centered, principal_axes, with_spectrum
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition as theirs

from pyprep.decomposition import PCA, IncrementalPCA

pytestmark = pytest.mark.usefixtures("serial_blas")


def table(shape=(1500, 10)):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=shape), 0) * np.geomspace(1, 0.05, shape[1])
    return X[X[:, 0].argsort()]  # Sorted rows give each batch a different mean.


def in_batches(model, X, size, container=np.asarray):
    for start in range(0, len(X), size):
        model.partial_fit(container(X[start : start + size]))
    return model


def assert_equals_pca(model, X, tolerance=1e-9):
    expected = PCA(model.n_components).fit(X)
    assert model.n_samples_seen_ == vars(expected).pop("n_samples_")
    assert_same_fit(model, expected, tolerance)
    assert_close(model.var_, centered(X).var(axis=0))


@pytest.mark.parametrize("size", [1, 3, 64, 700, 1500])
@pytest.mark.parametrize("shape", [(1500, 10), (50, 120)])
@pytest.mark.parametrize("n_components", [4, None])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_any_batches_equal_pca(size, shape, n_components, offset):
    X = table(shape) + offset
    assert_equals_pca(in_batches(IncrementalPCA(n_components), X, size), X)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("size", [40, 700])
def test_sparse_batches(container, size):
    X = table()
    assert_equals_pca(in_batches(IncrementalPCA(4), X, size, container), X)


def test_float32_batches_stay_float32():
    X = (table() + 100).astype(np.float32)
    assert_equals_pca(in_batches(IncrementalPCA(4), X, 70), X, 1e-6)


@pytest.mark.parametrize("whiten", [False, True])
def test_one_batch_matches_scikit_learn(whiten):
    X = table()
    a, b = (
        kind(4, whiten=whiten, batch_size=len(X)).fit(X)
        for kind in (IncrementalPCA, theirs.IncrementalPCA)
    )
    assert_same_fit(a, b, 1e-9)
    scores = b.transform(X)
    assert_close(a.transform(X), scores, 1e-9)
    assert_close(a.inverse_transform(scores), b.inverse_transform(scores), 1e-9)


def test_reading_or_saving_between_batches_changes_nothing():
    X = table()
    model = IncrementalPCA(4).fit(X[:100])
    for end in range(200, 1501, 100):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[end - 100 : end])))
        assert_equals_pca(model, X[:end])


def test_attributes_are_listed_before_they_are_computed():
    assert "components_" in dir(IncrementalPCA(4).partial_fit(table()))
    assert "components_" not in dir(IncrementalPCA(4))


def test_a_batch_buffer_may_be_reused():
    X, buffer, model = table(), np.empty((50, 10)), IncrementalPCA(4)
    for batch in np.split(X, 30):
        buffer[:] = batch
        model.partial_fit(buffer)
    assert_equals_pca(model, X)


@pytest.mark.parametrize("size", [7, 700])
def test_small_variances_survive(size):
    X = with_spectrum(np.random.default_rng(0), 2100, 8, np.logspace(0, -7, 8))
    model = in_batches(IncrementalPCA(), X, size)
    assert_allclose(model.explained_variance_, principal_axes(X)[0], rtol=1e-7)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units(unit):
    X = table()
    model = in_batches(IncrementalPCA(4, whiten=True), X * unit, 100)
    assert_close(model.transform(X * unit), PCA(4, whiten=True).fit_transform(X), 1e-9)


def test_changing_n_components_between_batches_is_refused():
    model = IncrementalPCA(4).partial_fit(table())
    with pytest.raises(ValueError, match="from 4 to 5"):
        model.set_params(n_components=5).partial_fit(table())


# Above 2,048 columns


def wide_table(singular_values):
    return with_spectrum(np.random.default_rng(0), 1500, 2100, singular_values)


def test_wide_fit_is_exact():
    spectrum = np.linspace(1, 0.5, 200)
    model = IncrementalPCA(5).fit(wide_table(spectrum))
    assert_allclose(model.singular_values_, spectrum[:5], rtol=1e-9)
    assert_allclose(model.noise_variance_, (spectrum[5:] ** 2).sum() / 1499 / 1495)


@pytest.mark.parametrize(
    ("spectrum", "error"),
    [
        pytest.param(np.linspace(1, 0.5, 70), 1e-9, id="within the sketch"),
        pytest.param(1 / np.arange(1, 301), 1e-5, id="decaying"),
        pytest.param(np.linspace(1, 0.5, 300), 0.2, id="flat"),
    ],
)
def test_sketch(spectrum, error):
    X = wide_table(spectrum)
    model = in_batches(IncrementalPCA(5), X, 100)
    shortfall = 1 - (model.singular_values_ / spectrum[:5]) ** 2
    assert shortfall.min() > -1e-9
    assert shortfall.max() < error
    total = model.explained_variance_.sum() + 1495 * model.noise_variance_
    assert total == pytest.approx(X.var(axis=0, ddof=1).sum(), rel=1e-9)
    assert len(pickle.dumps(model)) < 100 * X[0].nbytes
