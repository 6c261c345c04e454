"""Dask collections give the in-memory answer, on a cluster of separate processes."""

import os
import pickle
from types import MethodType

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from pyprep import linalg
from pyprep.covariance import EmpiricalCovariance
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import (
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    logistic_path,
)
from pyprep.model_selection import train_test_split
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    StandardScaler,
    scale,
)

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

ROWS, COLS = 600, 5
UNEVEN = (0, 1, 250, 0, 49, 300, 0)
NAMES = list("abcde")

rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, COLS)) @ rng.normal(size=(COLS, COLS)) + np.arange(COLS)
# Sorted by class, so that most chunks hold only one.
X = X[np.argsort(X[:, 0] - X[:, 1] + 3 * rng.normal(size=ROWS))]
TWO, THREE = np.repeat([0, 1], [251, 349]), np.repeat([0, 1, 2], [251, 149, 200])
WEIGHTS = rng.integers(0, 4, ROWS).astype(float)
WEIGHTS[251:300] = 0  # A whole chunk.


@pytest.fixture(scope="module", autouse=True)
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    with (
        dask.config.set({"distributed.scheduler.worker-ttl": None}),
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **settings,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def chunked(values, rows=UNEVEN):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def unknown_lengths(values):
    return chunked(values)[chunked(np.ones(ROWS, bool))]


def frame(values):
    local = (
        pd.DataFrame(values, columns=NAMES) if values.ndim == 2 else pd.Series(values)
    )
    return dd.from_pandas(local, npartitions=4)


LAYOUTS = {
    "uneven": chunked,
    "unknown": unknown_lengths,
    "by column": lambda a: da.from_array(a, chunks=(UNEVEN, (2, 1, 2))[: a.ndim]),
    "many": lambda a: chunked(a, 30),
    "frame": frame,
}
layouts = pytest.mark.parametrize("spread", LAYOUTS.values(), ids=LAYOUTS)


def assert_same_model(actual, expected, tolerance=1e-10):
    names = [n for n in vars(expected) if n.endswith("_") and not n.startswith("_")]
    assert names
    for name in set(names) - {"n_iter_"}:
        a, b = np.asarray(getattr(actual, name)), np.asarray(getattr(expected, name))
        assert a.dtype == b.dtype, name
        if b.dtype.kind == "f":
            bound = tolerance * np.abs(b).max()
            assert_allclose(a, b, rtol=0, atol=bound, err_msg=name)
        else:
            assert_array_equal(a, b, err_msg=name)


def assert_lazy_and_close(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
    assert_allclose(lazy.compute(), expected, rtol=1e-9, atol=1e-9)


def logistic(**parameters):
    return LogisticRegression(tol=1e-8, **parameters)


def in_memory(data):
    return data.compute() if isinstance(data, dd.DataFrame) else X


@layouts
def test_transformers(spread):
    data = spread(X)
    local = in_memory(data)
    for model in (
        StandardScaler(),
        MinMaxScaler(),
        MaxAbsScaler(),
        Normalizer(),
        PCA(3, whiten=True),
        IncrementalPCA(3),
        TruncatedSVD(3),
    ):
        expected = clone(model).fit(local)
        lazy = model.fit_transform(data)
        assert_same_model(model, expected)
        assert_lazy_and_close(lazy, expected.transform(local))


@layouts
def test_covariance_and_likelihood(spread):
    data = spread(X)
    local = in_memory(data)
    model, expected = EmpiricalCovariance().fit(data), EmpiricalCovariance().fit(local)
    assert_same_model(model, expected)
    assert_lazy_and_close(model.mahalanobis(data), expected.mahalanobis(local))
    pca = PCA(2).fit(local)
    assert pca.score(data) == pytest.approx(pca.score(local), rel=1e-12)


@pytest.mark.parametrize("shape", [(600, 6), (40, 60)])
def test_covariance_of_collinear_columns_in_very_different_units(shape):
    data = np.random.default_rng(0).normal(size=shape)
    data[:, 1], data[:, 2] = data[:, 0] + data[:, 3], 7
    units = np.logspace(-8, 8, shape[1])
    chunks = da.from_array(data * units, chunks=(shape[0] // 2, -1))
    actual = EmpiricalCovariance().fit(chunks).covariance_ / np.outer(units, units)
    assert_allclose(actual, np.cov(data.T, ddof=0), rtol=0, atol=1e-12)
    assert not actual[2].any()


@layouts
def test_logistic(spread):
    data, y, weights = spread(X), spread(THREE), spread(WEIGHTS)
    local = in_memory(data)
    model = logistic().fit(data, y, weights)
    assert_same_model(model, logistic().fit(local, THREE, WEIGHTS), 1e-6)
    assert_lazy_and_close(model.predict(data), model.predict(local))
    assert_lazy_and_close(model.predict_proba(data), model.predict_proba(local))
    score = model.score(local, THREE, WEIGHTS)
    assert model.score(data, y, weights) == pytest.approx(score, rel=1e-12)


@pytest.mark.parametrize(
    ("y", "parameters"),
    [
        (TWO, {"penalty": "l1", "C": 0.02}),
        (THREE, {"l1_ratio": 0.5, "C": 0.05}),
        (TWO, {"penalty": None, "fit_intercept": False}),
        (TWO, {"solver": "liblinear", "class_weight": {0: 3}}),
        (THREE, {"class_weight": "balanced"}),
    ],
)
def test_logistic_options(y, parameters):
    model = logistic(**parameters).fit(chunked(X), chunked(y))
    expected = logistic(**parameters).fit(X, y)
    assert_same_model(model, expected, 1e-6)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)


@pytest.mark.parametrize(
    "spread",
    [chunked, frame, lambda y: frame(y).astype("category")],
    ids=["array", "series", "categorical"],
)
def test_string_labels(spread):
    y = np.array(["versicolor", "a", "setosa"])[THREE]
    model = logistic().fit(chunked(X), spread(y))
    expected = logistic().fit(X, y)
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_array_equal(model.predict(chunked(X)).compute(), expected.predict(X))
    assert model.score(chunked(X), spread(y)) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize("spread", [chunked, unknown_lengths])
@pytest.mark.parametrize(
    "other", [list, lambda a: chunked(a, 170), lambda a: chunked(a, (0, 599, 0, 1))]
)
def test_weights_are_aligned_with_x(spread, other):
    for model in StandardScaler(), PCA(3):
        expected = clone(model).fit(X, sample_weight=WEIGHTS)
        assert_same_model(model.fit(spread(X), sample_weight=other(WEIGHTS)), expected)


def test_local_labels_and_a_scalar_weight():
    model = logistic(class_weight="balanced").fit(unknown_lengths(X), list(TWO), 2.0)
    assert_same_model(model, clone(model).fit(X, TWO, 2.0), 1e-6)


def test_offset_columns_in_unequal_units():
    data = X * [1, 1e-6, 1e6, 1, 1] + [1.7e9, 0, 0, -1e8, 0]
    scaler = StandardScaler().fit(chunked(data))
    assert_allclose(scaler.var_, StandardScaler().fit(data).var_, rtol=1e-12)
    expected = linalg.covariance(data)
    assert_allclose(linalg.covariance(chunked(data)), expected, rtol=1e-11)
    model = logistic().fit(chunked(data), chunked(TWO))
    assert_allclose(model.coef_, logistic().fit(data, TWO).coef_, rtol=1e-6)


def test_ill_conditioned_pca():
    left = np.linalg.qr(X - X.mean(axis=0))[0]
    singular = np.logspace(0, -8, COLS)
    data = left * singular @ np.linalg.qr(X[:COLS])[0]
    assert_allclose(PCA().fit(chunked(data)).singular_values_, singular, rtol=1e-7)


def test_missing_values_and_partial_fit():
    data = X.copy()
    data[:300, 1] = data[::7, 2] = np.nan
    for model in StandardScaler(), MinMaxScaler():
        model.partial_fit(data[:100]).partial_fit(chunked(data[100:], 100))
        assert_same_model(model, clone(model).fit(data))


def test_frame_with_mixed_and_nullable_columns():
    local = pd.DataFrame(
        {"a": X[:, 0].astype("f4"), "b": pd.array(THREE, "Int64"), "c": TWO > 0}
    )
    local.loc[3, "b"] = pd.NA
    data = dd.from_pandas(local, npartitions=4)
    scaler = StandardScaler().fit(data[data.c])  # The first partition is left empty.
    assert_same_model(scaler, StandardScaler().fit(local[local.c]))
    with pytest.raises(ValueError, match="feature names"):
        scaler.transform(data[["b", "a", "c"]])


def test_float32_is_kept():
    data = X.astype(np.float32)
    model = PCA(2).fit(chunked(data))
    assert_same_model(model, PCA(2).fit(data), 1e-5)
    assert model.transform(chunked(data)).compute().dtype == np.float32


def test_sparse_chunks():
    dense = np.where(X > 2, X, 0)
    data = chunked(dense).map_blocks(sparse.csr_array)
    scaler = StandardScaler(with_mean=False).fit(data)
    assert_same_model(scaler, clone(scaler).fit(dense))
    assert_allclose(scaler.transform(data).compute().toarray(), scaler.transform(dense))
    assert_same_model(PCA(2).fit(data), PCA(2).fit(dense))
    assert_same_model(logistic().fit(data, TWO), logistic().fit(dense, TWO), 1e-6)


def test_fused_pipeline():
    data = X + 1e6
    model = make_pipeline(StandardScaler(), PCA(3), logistic())
    expected = clone(model).fit(data, THREE)
    model.fit(chunked(data), chunked(THREE))
    # The mean of standardised columns is rounding, so it is judged on their scale.
    assert_allclose(model[1].mean_, expected[1].mean_, rtol=0, atol=1e-15)
    expected[1].mean_ = model[1].mean_
    for step, twin in zip(model, expected, strict=True):
        assert_same_model(step, twin, 1e-6)
    assert_lazy_and_close(model.predict_proba(chunked(data)), model.predict_proba(data))
    score = model.score(chunked(data), chunked(THREE))
    assert score == pytest.approx(expected.score(data, THREE))


def watched(log, on_read=lambda count: None):
    """X, with a line in `log` for each time that a worker reads its first chunk."""
    log.touch()
    client_process = os.getpid()

    def read(chunk, block_id=None):
        assert os.getpid() != client_process
        if block_id[0] == 0:
            with log.open("a") as file:
                file.write("read\n")
            on_read(len(log.read_text().split()))
        return chunk

    return chunked(X, 150).map_blocks(read, meta=X[:0])


def passes(log):
    return len(log.read_text().split())


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (StandardScaler(), 1),
        (MinMaxScaler(), 1),
        (EmpiricalCovariance(), 1),
        (PCA(2), 1),
        (IncrementalPCA(2), 1),
        (make_pipeline(StandardScaler(), PCA(2)), 2),
    ],
    ids=repr,
)
def test_passes_per_fit(tmp_path, model, expected):
    model.fit(watched(tmp_path / "log"))
    assert passes(tmp_path / "log") == expected


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_logistic_takes_about_a_pass_per_step(tmp_path, penalty):
    model = LogisticRegression(penalty).fit(watched(tmp_path / "log"), TWO)
    assert passes(tmp_path / "log") <= model.n_iter_[0] + 4 <= 12


def test_maps_read_nothing_until_computed(tmp_path):
    data = watched(tmp_path / "log")
    model = make_pipeline(StandardScaler(), PCA(2), logistic()).fit(X, TWO)
    results = [
        model.predict(data),
        model.decision_function(data),
        model[:2].inverse_transform(model[:2].transform(data)),
        model[1].score_samples(data),
        Ridge().fit(X, TWO).predict(data),
        linalg.project(data, np.eye(COLS)),
    ]
    assert all(isinstance(result, da.Array) for result in results)
    assert passes(tmp_path / "log") == 0


def test_only_summaries_reach_the_client(client, monkeypatch):
    data = da.random.default_rng(0).normal(size=(40_000, COLS), chunks=(10_000, -1))
    received, get = [], client.get

    def measured_get(self, *arguments, **keywords):
        result = get(*arguments, **keywords)
        received.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(client, "get", MethodType(measured_get, client))
    y = data[:, 0] + data[:, 1] ** 3 > 0
    make_pipeline(StandardScaler(), PCA(3), LogisticRegression()).fit(data, y).score(
        data, y
    )
    assert 0 < max(received) < 8000  # One column of a chunk takes 80,000 bytes.


def test_copy_false_leaves_chunks_alone():
    data = chunked(X).map_blocks(np.copy).persist()
    StandardScaler(copy=False).fit_transform(data).compute()
    assert_array_equal(data.compute(), X)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: Ridge().fit(data, TWO),
        lambda data: Lasso().fit(data, TWO),
        lambda data: LogisticRegressionCV().fit(data, TWO),
        lambda data: logistic_path(data, TWO, l1_ratio=1),
        lambda data: train_test_split(data),
        lambda data: scale(data, axis=1),
        lambda data: PCA().fit(X).set_output(transform="pandas").transform(data),
    ],
)
def test_what_cannot_be_distributed_is_refused(tmp_path, call):
    with pytest.raises(TypeError, match=r"distributed|Dask"):
        call(watched(tmp_path / "log"))
    assert passes(tmp_path / "log") == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PCA().fit(chunked(np.where(X > 9, np.nan, X))), "NaN"),
        (lambda: PCA().fit(chunked(TWO)), "2D"),
        (lambda: PCA().fit(chunked(X)[chunked(TWO) > 1]), "0 sample"),
        (lambda: PCA().fit(da.zeros((10, 300_000))), "too wide"),
        (lambda: PCA().fit(X).transform(chunked(X[:, :2])), "2 features"),
        (lambda: PCA().fit(chunked(X), sample_weight=-WEIGHTS), "Negative"),
        (lambda: PCA().fit(chunked(X), sample_weight=0 * WEIGHTS), "non-zero"),
        (lambda: logistic().fit(chunked(X), chunked(0 * TWO)), "one class"),
        (lambda: logistic().fit(chunked(X), chunked(X[:, 0])), "continuous"),
        (lambda: logistic().fit(chunked(X), TWO[1:]), "inconsistent numbers"),
        (lambda: logistic().fit(frame(X), chunked(TWO, 151)), "do not line up"),
        (lambda: logistic().fit(da.ones((9000, 2)), da.arange(9000)), "too many"),
        (lambda: logistic().fit(da.ones((ROWS, 5000)), TWO), "4096 coefficients"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_without_a_cluster():
    with dask.config.set(scheduler="threads"):
        model = logistic().fit(chunked(X), chunked(THREE))
    assert_same_model(model, logistic().fit(X, THREE), 1e-6)


def test_worker_lost_in_mid_fit(client, tmp_path):
    before = set(client.run(os.getpid).values())
    data = watched(tmp_path / "log", lambda count: count == 3 and os._exit(1))
    model = logistic().fit(data, chunked(THREE), chunked(WEIGHTS))
    assert_same_model(model, logistic().fit(X, THREE, WEIGHTS), 1e-6)
    client.wait_for_workers(2, timeout=120)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("row", [0, -1])
def test_logistic_with_an_outlier(row, l1_ratio):
    coded = X.copy()
    coded[row, 0] = 1e9
    model = LogisticRegression(l1_ratio=l1_ratio).fit(chunked(coded), TWO)
    expected = logistic(l1_ratio=l1_ratio).fit(coded, TWO)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
