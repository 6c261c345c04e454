"""Failed fits, impossible sizes and awkward labels."""

import contextlib
import sys

import numpy as np
import psutil
import pytest
from catalogue import (
    NAMES,
    SPARSE_NAMES,
    assert_close,
    assert_identical,
    attributes,
    dense,
    estimators,
    methods,
    outputs,
    problem,
)
from isolation import cap_heap, isolated
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from pyprep import _runtime, linalg
from pyprep.covariance import EmpiricalCovariance, empirical_covariance
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import Lasso, LogisticRegression, Ridge
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

X, Y = problem()
CLASSIFIERS = ["LogisticRegression", "L1Logistic", "LogisticRegressionCV", "Pipeline"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")


def with_last(data, value):
    spoilt = data.copy()
    spoilt[-1, -1] = value
    return spoilt


@pytest.mark.parametrize("name", NAMES)
def test_failed_fit_leaves_the_model_whole(name):
    model = estimators()[name].fit(X, Y)
    before = attributes(model) | outputs(model, X)
    for fit in "fit", "partial_fit", "fit_transform":
        if not hasattr(model, fit):
            continue
        for bad in with_last(X + 1, np.inf), with_last(X[:, 1:], np.inf), X[:0]:
            with pytest.raises(ValueError):
                getattr(model, fit)(bad, Y[: len(bad)] + 1)
            assert_identical(attributes(model) | outputs(model, X), before)


@pytest.mark.parametrize("name", NAMES)
def test_fit_interrupted_at_any_call_of_the_core_leaves_the_model_whole(name):
    model = estimators()[name].fit(X, Y)
    before = attributes(model) | outputs(model, X)

    def interrupt(frame, event, function):
        nonlocal remaining
        if event == "c_return" and function.__module__ == _runtime.core.__name__:
            remaining -= 1
            if remaining < 0:
                raise KeyboardInterrupt

    for calls in range(1000):
        remaining = calls
        sys.setprofile(interrupt)
        try:
            model.fit(X[:, 1:] + 1, Y + 1)
            break
        except KeyboardInterrupt:
            assert_identical(attributes(model) | outputs(model, X), before)
        finally:
            sys.setprofile(None)
    assert calls > 0
    assert model.n_features_in_ == 4


@pytest.mark.parametrize("kind", [StandardScaler, MinMaxScaler, IncrementalPCA])
def test_stream_goes_on_after_a_bad_batch(kind):
    model = kind().partial_fit(X[:30])
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(with_last(X, np.inf))
    expected = kind().partial_fit(X[:30]).partial_fit(X[30:])
    assert_identical(outputs(model.partial_fit(X[30:]), X), outputs(expected, X))


def unsorted(data):
    matrix = sparse.csr_array(data[:, ::-1])
    matrix.indices = data.shape[1] - 1 - matrix.indices
    return matrix


def contents(data):
    parts = (data.data, data.indices, data.indptr) if sparse.issparse(data) else [data]
    return [part.tobytes() for part in parts]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "form", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_array, unsorted]
)
def test_input_is_not_modified(form, dtype):
    data, y, weights = form(X.astype(dtype)), Y.astype(dtype), 1.0 + Y
    before = [contents(each) for each in (data, y, weights)]
    for name in SPARSE_NAMES if sparse.issparse(data) else NAMES:
        model = estimators()[name].fit(data, y)
        for result in outputs(model, data).values():
            result[...] = 0
        if has_fit_parameter(model, "sample_weight"):
            model.fit(data, y, sample_weight=weights)
        assert [contents(each) for each in (data, y, weights)] == before, name


def impossible_allocations():
    wide = np.random.default_rng(0).normal(size=(4, 300_000))
    long = np.broadcast_to(X[0], (10**11, 5))
    hashed = sparse.eye_array(200_000, 2**20, format="csr")
    ids = np.arange(200_000) // 4
    return [
        lambda: linalg.covariance(wide),
        lambda: linalg.covariance(hashed),
        lambda: empirical_covariance(wide),
        lambda: EmpiricalCovariance().fit(wide),
        lambda: PCA(2).fit(wide).get_covariance(),
        lambda: PCA(2).fit(wide).get_precision(),
        lambda: PCA().fit(hashed),
        lambda: IncrementalPCA().fit(hashed),
        lambda: TruncatedSVD(100_000).fit(hashed),
        lambda: LogisticRegression().fit(hashed, ids),
        lambda: StandardScaler().fit(X).transform(long),
        lambda: PCA(2).fit(X).transform(long),
        lambda: LogisticRegression().fit(X, Y).predict_proba(long),
    ]


def refusals_under_a_cap():
    cap_heap(10**9)
    # The last would fit in the machine, but not under the cap.
    calls = [*impossible_allocations(), lambda: linalg.covariance(np.eye(4, 15_000))]
    messages = []
    for function in calls:
        with pytest.raises(MemoryError) as caught:
            function()
        messages.append(str(caught.value))
    return messages, PCA(2).fit(X).components_


@linux_only
@pytest.mark.no_asan
def test_impossible_allocation_names_its_size():
    messages, components = isolated(refusals_under_a_cap, OMP_NUM_THREADS="2")
    assert [message for message in messages if "iB" not in message] == []
    assert "300000 x 300000" in messages[0]
    assert_array_equal(components, PCA(2).fit(X).components_)


def test_memory_is_checked_before_it_is_allocated(monkeypatch):
    """The system would grant these 200 MB; a full container would then kill us."""
    try:
        with monkeypatch.context() as patch:
            patch.setattr(_runtime, "available_bytes", lambda: 1e8)
            _runtime._connect()
            with pytest.raises(
                MemoryError, match=r"5000 x 5000.*0\.1 GiB is available"
            ):
                linalg.covariance(np.eye(4, 5000))
    finally:
        _runtime._connect()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_thousand_classes(l1_ratio):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 1000
    data = rng.normal(size=(1000, 4))[y] + 0.3 * rng.normal(size=(3000, 4))
    model = LogisticRegression(C=0.15, l1_ratio=l1_ratio, tol=1e-6).fit(data, y)
    assert_optimal(model, data, y)


def assert_optimal(model, data, y):
    """The gradient of the objective vanishes, or lies within L1's reach."""
    residuals = model.predict_proba(data) - (y[:, None] == model.classes_)
    residuals = residuals[:, -len(model.coef_) :]
    gradient = model.C * (data.T @ residuals).T + (1 - model.l1_ratio) * model.coef_
    allowed = np.clip(gradient, -model.l1_ratio, model.l1_ratio)
    expected = np.where(
        model.coef_ == 0, allowed, -model.l1_ratio * np.sign(model.coef_)
    )
    assert model.coef_.any()
    assert_allclose(gradient, expected, rtol=0, atol=1e-4)
    assert_allclose(model.C * residuals.sum(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        MaxAbsScaler(),
        PCA(2),
        TruncatedSVD(2),
        LogisticRegression(tol=1e-8),
        LogisticRegression(l1_ratio=1, tol=1e-8),
        Ridge(tol=1e-10),
        Lasso(0.01, tol=1e-10),
    ],
    ids=repr,
)
def test_hashed_columns(model):
    compact, y = problem(300, 40, 2, density=0.2)
    columns = np.sort(np.random.default_rng(0).choice(2**20, 40, replace=False))
    parts = compact.data, columns[compact.indices], compact.indptr
    hashed = sparse.csr_array(parts, shape=(300, 2**20))
    method = "transform" if hasattr(model, "transform") else methods(model)[-1]
    actual = getattr(model.fit(hashed, y), method)(hashed)
    expected = getattr(clone(model).fit(compact, y), method)(compact)
    actual = actual[:, columns] if sparse.issparse(actual) else actual
    assert_close({method: dense(actual)}, {method: dense(expected)}, 1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_class_with_zero_weight_is_never_predicted(l1_ratio):
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-6)
    for fitted in (
        clone(model).fit(X, Y, sample_weight=Y != 1),
        clone(model).set_params(class_weight={1: 0}).fit(X, Y),
        clone(model).set_params(class_weight="balanced", C=3 / 2).fit(X, Y, Y != 1),
    ):
        assert fitted.predict_proba(X)[:, 1].max() < 1e-6
        # Two rows of a softmax share the L2 penalty that one sigmoid row bears alone.
        pair = clone(model).set_params(C=2 - l1_ratio).fit(X[Y != 1], Y[Y != 1])
        assert_allclose(
            fitted.predict_proba(X)[:, ::2], pair.predict_proba(X), atol=1e-4
        )


def test_class_absent_from_a_fold():
    y = np.where(np.arange(len(Y)) < 2, 3, Y)
    first, second = np.split(np.arange(len(y)), 2)
    model = estimators()["LogisticRegressionCV"]
    model.set_params(cv=[(first, second), (second, first)]).fit(X, y)
    assert np.isfinite(model.coefs_paths_).all()
    expected = LogisticRegression(C=model.C_, tol=1e-7).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("dtype", [int, float, str, object])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_identifiers_as_labels_are_refused(name, dtype):
    ids = np.arange(100_000).astype(str if dtype is object else int).astype(dtype)
    with pytest.raises(ValueError, match="100000 distinct values"):
        estimators()[name].fit(problem(len(ids))[0], ids)


def growth(action, repeats):
    """Bytes that stay allocated after many calls."""
    for _ in range(repeats // 10):
        action()
    before = psutil.Process().memory_info().rss
    for _ in range(repeats):
        action()
    return psutil.Process().memory_info().rss - before


def leaks():
    row, bad = X[:1].copy(), with_last(X[:1], np.nan)
    pipeline, small = estimators()["Pipeline"].fit(X, Y), sparse.csr_array(X)

    def fail():
        with contextlib.suppress(ValueError):
            pipeline.predict(bad)

    def everything():
        for name, model in models.items():
            outputs(model.fit(X, Y), small if name in SPARSE_NAMES else X)

    models = estimators()
    held = [row, bad, pipeline[-1].coef_, X, Y, small.data]
    everything()
    references = [*map(sys.getrefcount, held)]
    grown = [
        growth(lambda: pipeline.predict_proba(row), 100_000),
        growth(fail, 30_000),
        growth(everything, 100),
    ]
    assert [*map(sys.getrefcount, held)] == references
    return grown


@pytest.mark.no_asan
def test_repeated_calls_leak_nothing():
    # Less than the smallest allocation, 16 bytes, for each of 30,000 calls.
    assert max(isolated(leaks)) < 400_000


@pytest.mark.no_asan
@pytest.mark.parametrize("order", ["C", "F"])
def test_more_than_two_billion_elements(order):
    rows, cols = 2**25 + 2**10, 64
    data = np.zeros((rows, cols), np.int8, order)  # Untouched pages take no memory.
    data[-1, -1], data[-2, -1] = 100, -50
    scaler = StandardScaler().fit(data)
    assert_allclose(scaler.mean_, np.eye(cols)[-1] * 50 / rows, rtol=1e-12)
    assert_allclose(scaler.var_[-1], 12_500 / rows - (50 / rows) ** 2, rtol=1e-12)
    scores = linalg.project(data, np.ones((cols, 1)))
    assert scores[-2:, 0].tolist() == [-50, 100]
    assert np.count_nonzero(scores) == 2


@pytest.mark.no_asan
def test_more_than_two_billion_rows():
    rows = 2**31 + 5
    data = np.zeros((rows, 1), np.int8)
    data[-1] = 100
    pca = PCA().fit(data)
    assert pca.n_samples_ == rows
    assert_allclose(pca.mean_, 100 / rows, rtol=1e-12)
    assert_allclose(pca.explained_variance_, 100**2 / rows, rtol=1e-9)
