"""Every form of the same numbers gives the answer of a plain float64 array."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import assert_close, dense
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import preprocessing as sklearn_preprocessing
from sklearn.base import clone

from pyprep import covariance, decomposition, linalg, preprocessing

SPARSE_TRANSFORMERS = [
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.MaxAbsScaler(),
    preprocessing.Normalizer(),
    decomposition.PCA(3, whiten=True),
    decomposition.IncrementalPCA(3),
    decomposition.TruncatedSVD(3),
]
TRANSFORMERS = [
    *SPARSE_TRANSFORMERS,
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
]
NAMES = [*"abcdef"]
DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", "O"]


def counts(rows):
    """Small integers, which every dtype holds exactly; the last column is 0 or 1."""
    X = np.random.default_rng(0).poisson([0.5, 1, 2, 4, 8, 0.5], size=(rows, 6))
    X[:, -1] = X[:, -1] > 0
    return X.astype(float)


def unaligned(X):
    result = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    result[...] = X
    return result


def record_field(X):
    records = np.zeros(X.shape, [("flag", "u1"), ("value", X.dtype)])
    records["value"] = X
    return records["value"]


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


def frame(X, *dtypes):
    columns = zip(NAMES, X.T, dtypes * (6 // len(dtypes)), strict=True)
    return pd.DataFrame({name: pd.Series(x).astype(t) for name, x, t in columns})


def polars_frame(X, *dtypes):
    types = dict(zip(NAMES, dtypes * (6 // len(dtypes)), strict=True))
    return pl.DataFrame(X, schema=NAMES, orient="row").cast(types)


def in_chunks(data):
    return pl.concat([data[:7], data[7:]], rechunk=False)


def with_indices(S, indices, indptr):
    S.indices, S.indptr = S.indices.astype(indices), S.indptr.astype(indptr)
    return S


def unsorted(S):
    line = np.repeat(np.arange(len(S.indptr) - 1), np.diff(S.indptr))
    order = np.lexsort((-S.indices, line))
    return type(S)((S.data[order], S.indices[order], S.indptr), shape=S.shape)


def with_duplicates(S):
    data = np.column_stack([S.data + 1, -np.ones_like(S.data)]).ravel()
    return type(S)((data, S.indices.repeat(2), 2 * S.indptr), shape=S.shape)


def with_stored_zeros(S):
    S = type(S)(S.toarray() + 1)
    S.data -= 1
    return S


DENSE_FORMS = {
    **{
        dtype: lambda X, t=dtype: X.astype(t)
        for dtype in [*DTYPES, ">f8", ">f4", ">i2"]
    },
    **{f"{dtype} F": lambda X, t=dtype: X.astype(t, order="F") for dtype in DTYPES},
    "unaligned": unaligned,
    "unaligned f4 F": lambda X: unaligned(X.T.astype("f4")).T,
    "record field": record_field,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed F": lambda X: X[::-1, ::-1].astype("f4", order="F")[::-1, ::-1],
    "read-only": read_only,
    "masked": np.ma.masked_array,
    "lists": lambda X: X.tolist(),
    "tuple of rows": tuple,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas unnamed f4": lambda X: pd.DataFrame(X.astype("f4")),
    "pandas mixed": lambda X: frame(X, "i1", "f8", "i1", "f4", "f8", bool),
    "pandas narrow": lambda X: frame(X, "i1", "f4"),
    "pandas interleaved": lambda X: frame(X, "i8", "f8").copy(),
    "pandas reordered": lambda X: frame(X[:, ::-1], "f8").copy().iloc[:, ::-1],
    "pandas sliced": lambda X: frame(X.repeat(2, axis=0), "i4", "f8")[::2],
    "pandas nullable": lambda X: frame(
        X, *["Int64", "Float64"] * 2, "UInt8", "boolean"
    ),
    "pandas Arrow": lambda X: frame(X, "int32[pyarrow]", "double[pyarrow]"),
    "pandas object": lambda X: frame(X, object, "f8"),
    "pandas categories": lambda X: frame(X, "category", "f8"),
    "polars": lambda X: polars_frame(X, pl.Float64),
    "polars f4": lambda X: polars_frame(X, pl.Float32),
    "polars mixed": lambda X: polars_frame(
        X, pl.Int8, pl.Float32, pl.UInt64, pl.Int64, pl.Float64, pl.Boolean
    ),
    "polars chunks": lambda X: in_chunks(polars_frame(X, pl.Int32, pl.Float64)),
    "Arrow table": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}
WIDENED = {">f4", "polars f4"}  # scikit-learn turns these into float64.
SPARSE_CHANGES = {
    "plain": lambda S: S,
    "f4": lambda S: S.astype("f4"),
    "i2": lambda S: S.astype("i2"),
    "64-bit": lambda S: with_indices(S, "i8", "i8"),
    "mixed widths": lambda S: with_indices(S, "i4", "i8"),
    "unsorted": unsorted,
    "duplicates": with_duplicates,
    "stored zeros": with_stored_zeros,
}
SPARSE_FORMS = {
    **{
        f"{kind.__name__} {name}": lambda X, kind=kind, change=change: change(kind(X))
        for kind in (sparse.csr_array, sparse.csc_matrix)
        for name, change in SPARSE_CHANGES.items()
    },
    **{
        name: lambda X, name=name: sparse.csr_array(X).asformat(name)
        for name in ("coo", "lil", "dok", "bsr")
    },
    "pandas sparse": lambda X: frame(X, pd.SparseDtype(float, 0)),
}


def assert_close_at_its_precision(actual, expected):
    precision = np.finfo(actual.dtype).eps
    assert_close(actual, expected, max(4 * precision, 1e-12))


def assert_transforms_alike(transformers, data, X):
    for transformer in transformers:
        expected, model = clone(transformer).fit_transform(X), clone(transformer)
        assert_close_at_its_precision(model.fit_transform(data), expected)
        assert_close_at_its_precision(model.fit(data).transform(data), expected)
        if hasattr(model, "partial_fit"):
            model = clone(transformer).partial_fit(data)
            assert_close_at_its_precision(model.transform(data), expected)
    assert_close_at_its_precision(linalg.covariance(data), np.cov(X.T))
    assert_close_at_its_precision(
        preprocessing.normalize(data, axis=0), X / np.linalg.norm(X, axis=0)
    )


@pytest.mark.parametrize("rows", [21, 1203])
@pytest.mark.parametrize("form", DENSE_FORMS)
def test_dense_forms(form, rows):
    X = counts(rows)
    data = DENSE_FORMS[form](X.copy())
    assert_transforms_alike(TRANSFORMERS, data, X)
    for function in preprocessing.scale, preprocessing.minmax_scale:
        assert_close_at_its_precision(function(data, axis=1), function(X, axis=1))
    distances = covariance.EmpiricalCovariance().fit(data).mahalanobis(data)
    assert_close(distances, covariance.EmpiricalCovariance().fit(X).mahalanobis(X))
    assert_array_equal(np.asarray(data, dtype=float), X)


@pytest.mark.parametrize("form", sorted(DENSE_FORMS.keys() - WIDENED))
def test_results_have_the_dtype_that_scikit_learn_gives(form):
    for rows in 21, 1203:
        data = DENSE_FORMS[form](counts(rows))
        actual = preprocessing.MaxAbsScaler().fit_transform(data)
        expected = sklearn_preprocessing.MaxAbsScaler().fit_transform(data)
        assert (type(actual), actual.dtype) == (type(expected), expected.dtype)


@pytest.mark.parametrize("form", sorted(WIDENED))
def test_float32_is_kept_in_every_form(form):
    data = DENSE_FORMS[form](counts(21))
    assert preprocessing.MaxAbsScaler().fit_transform(data).dtype == np.float32


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_forms(form):
    X = counts(203)
    data = SPARSE_FORMS[form](X)
    stored = [getattr(data, name, None) for name in ("data", "indices", "indptr")]
    before = [np.copy(array) for array in stored]
    assert_transforms_alike(SPARSE_TRANSFORMERS, data, X)
    assert sparse.issparse(preprocessing.MaxAbsScaler().fit_transform(data))
    for array, copy in zip(stored, before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_booleans(container):
    X = counts(203) % 2
    assert_transforms_alike(SPARSE_TRANSFORMERS, container(X > 0), X)


def test_a_dask_series_is_one_column():
    series = frame(counts(21), "f8")["c"]
    lazy = pytest.importorskip("dask.dataframe").from_pandas(series, npartitions=2)
    assert_close(preprocessing.scale(lazy).compute(), preprocessing.scale(series))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
def test_zero_strides(transformer, axis):
    X = counts(50)
    model = clone(transformer).fit(X)
    repeated = np.broadcast_to(X[:, 3:4] if axis else X[:1], X.shape)
    assert_close(model.transform(repeated), model.transform(repeated.copy()))
    assert_close(model.fit_transform(repeated), model.fit_transform(repeated.copy()))


@pytest.mark.parametrize("rows", [21, 1203])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: frame(X, "Int64", "Float32", "boolean"),
        lambda X: frame(X, "int64[pyarrow]", "double[pyarrow]"),
        lambda X: polars_frame(X, pl.Float64).fill_nan(None).cast(pl.Int16),
        lambda X: polars_frame(X, pl.Float64).fill_nan(None).cast({"a": pl.Boolean}),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
    ],
)
def test_nulls_are_missing_values(convert, rows):
    X = counts(rows) % 2
    X[[2, 5, 9], [0, 1, 2]] = np.nan
    data = convert(X)
    assert_close_at_its_precision(
        preprocessing.StandardScaler().fit_transform(data),
        sklearn_preprocessing.StandardScaler().fit_transform(X),
    )
    with pytest.raises(ValueError, match="NaN"):
        decomposition.PCA().fit(data)


@pytest.mark.parametrize(
    "data",
    [
        np.ones(4),
        np.ones((4, 4, 4)),
        np.ones((4, 0)),
        np.ones((4, 4), complex),
        np.full((4, 4), "a"),
        [[1, 2], [3]],
        None,
        pd.DataFrame({"a": [1.0, 2], "b": ["x", "y"]}),
        pd.DataFrame({"a": [1.0, 2], 0: [3.0, 4]}),
        pd.DataFrame({"a": []}),
        pd.Series([1.0, 2]),
        pl.DataFrame({"a": [1.0, 2], "b": ["x", "y"]}),
        pl.DataFrame(),
        sparse.csr_array((0, 4)),
        sparse.csr_array(np.ones((4, 4), complex)),
        sparse.coo_array(np.ones(4)),
    ],
    ids=lambda data: type(data).__name__,
)
def test_what_scikit_learn_refuses_is_refused(data):
    with pytest.raises((ValueError, TypeError)) as expected:
        sklearn_preprocessing.MaxAbsScaler().fit(data)
    for transformer in TRANSFORMERS:
        with pytest.raises(expected.type):
            clone(transformer).fit(data)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize("form", ["pandas mixed", "polars"])
def test_column_names_are_checked(transformer, form):
    X = counts(21)
    data = DENSE_FORMS[form](X)
    model = clone(transformer).fit(data)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="same order"):
        model.transform(data[NAMES[::-1]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_close(model.transform(X), dense(model.transform(data)))
    assert not hasattr(model.fit(X), "feature_names_in_")
