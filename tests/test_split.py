"""`train_test_split` picks scikit-learn's rows, in its order and its containers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import train_test_split as theirs

from pyprep.model_selection import train_test_split as ours

SIZES = [
    {},
    {"test_size": 0.3},
    {"train_size": 0.5},
    {"test_size": 13},
    {"train_size": 17, "test_size": 0.31},
]
NAMES = np.array(["b", "a", "B", "10", "9", "é", "", "a b"])
LABELS = {
    "none": lambda y: None,
    "int": lambda y: y,
    "negative": lambda y: (3 - 40 * y // 2).astype(np.int8),
    "far apart": lambda y: y * 10**12,
    "uint64": lambda y: np.uint64(2**63) + y.astype(np.uint64),
    "bool": lambda y: y > 0,
    "float": lambda y: y / 4,
    "float16": lambda y: y.astype(np.float16),
    "text": lambda y: NAMES[y],
    "objects": lambda y: NAMES[y].astype(object),
    "list": lambda y: NAMES[y].tolist(),
    "dates": lambda y: y.astype("datetime64[D]"),
    "series": lambda y: pd.Series(NAMES[y], index=np.arange(len(y))[::-1]),
    "categories": lambda y: pd.Series(pd.Categorical.from_codes(y, NAMES)),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "polars": lambda y: pl.Series(NAMES[y]),
    "column": lambda y: 5 * y[:, None],
    "two columns": lambda y: np.column_stack([y % 2, 5 * (y // 2)]),
    "frame": lambda y: pd.DataFrame({"a": NAMES[y % 2], "b": y // 2}),
}


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
        assert actual.attrs == expected.attrs
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected)
    elif sparse.issparse(expected):
        assert_array_equal(actual.toarray(), expected.toarray(), strict=True)
    elif hasattr(expected, "equals"):
        assert actual.equals(expected)
    else:
        assert_array_equal(actual, expected, strict=True)


def assert_same_split(*arrays, **options):
    pairs = zip(ours(*arrays, **options), theirs(*arrays, **options), strict=True)
    for actual, expected in pairs:
        assert_same(actual, expected)


@pytest.mark.parametrize("labels", LABELS)
def test_seeded_rows(labels):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        counts = rng.integers(18, 20 if seed % 2 else 90, size=rng.integers(2, 9))
        y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        assert_same_split(
            np.arange(len(y)),
            stratify=LABELS[labels](y),
            random_state=seed,
            **SIZES[seed % len(SIZES)],
        )


@pytest.mark.parametrize("classes", [1, 255, 256, 257, 3000])
def test_many_small_classes(classes):
    y = np.random.default_rng(0).permutation(3 * classes + 1) % classes
    assert_same_split(np.arange(len(y)), stratify=y, test_size=0.4, random_state=1)


@pytest.mark.parametrize("sizes", SIZES)
def test_without_shuffling(sizes):
    X = np.arange(200).reshape(100, 2)
    assert_same_split(X, shuffle=False, **sizes)
    assert not np.shares_memory(ours(X, shuffle=False, **sizes)[0], X)


@pytest.mark.parametrize("stratify", [None, np.arange(50) % 3])
def test_a_generator_is_advanced_alike(stratify):
    a, b = np.random.RandomState(3), np.random.RandomState(3)
    ours(np.arange(50), random_state=a, stratify=stratify)
    theirs(np.arange(50), random_state=b, stratify=stratify)
    assert a.random_sample() == b.random_sample()


def test_no_seed_draws_from_the_global_generator():
    np.random.seed(4)  # noqa: NPY002
    assert_same(ours(np.arange(50))[0], theirs(np.arange(50), random_state=4)[0])


def test_containers():
    X = np.random.default_rng(0).normal(size=(40, 6))
    frame = pd.DataFrame(X, index=np.arange(40) * 3).assign(name="x")
    assert_same_split(
        *(X.astype(dtype) for dtype in ("f2", ">f8", "?", "c16", "U7", "S3", "O", "g")),
        *(np.asfortranarray(X), X[::-1, ::2], np.broadcast_to(X[0], X.shape)),
        *(X.reshape(40, 2, 3), X[:, :0], X[:, 0], np.ma.masked_less(X, 0)),
        np.arange(40).astype("datetime64[s]"),
        np.zeros(40, dtype=[("a", "i4"), ("b", "O")]),
        *(X.tolist(), tuple(range(40)), range(40)),
        *(frame, frame[0], frame.index, pl.DataFrame(X), pl.Series(X[:, 0])),
        pa.table({"a": X[:, 0]}),
        *(sparse.csr_array(X), sparse.csc_matrix(X), sparse.coo_array(X)),
        random_state=0,
    )


@pytest.mark.parametrize("layout", ["one block", "mixed", "repeated names", "levels"])
def test_large_frames(layout):
    X = np.random.default_rng(0).normal(size=(18_000, 6))
    frame = pd.DataFrame(X, columns=[*"abcdef"], index=np.arange(len(X))[::-1] // 2)
    frame.attrs["unit"] = "m"
    if layout == "mixed":
        frame = frame.astype({"b": "int8", "c": bool, "e": "float32"})
    elif layout == "repeated names":
        frame.columns = [*"aabbcc"]
    elif layout == "levels":
        frame.columns = pd.MultiIndex.from_product([[*"ab"], [1, 2, 3]], names=[*"xy"])
    assert_same_split(frame, random_state=0)


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ((), {}),
        ((np.ones(8), np.ones(9)), {}),
        ((np.ones(1),), {}),
        ((np.ones(0),), {}),
        ((3,), {}),
        ((np.array(3),), {}),
        ((None,), {}),
        ((np.ones(8),), {"test_size": 1.5}),
        ((np.ones(8),), {"test_size": 5, "train_size": 5}),
        ((np.ones(8),), {"random_state": np.random.default_rng(0)}),
        ((np.ones(8),), {"stratify": np.arange(8) % 2, "shuffle": False}),
        ((np.ones(8),), {"stratify": np.arange(8) % 7}),
        ((np.ones(8),), {"stratify": np.arange(8) % 4}),
        ((np.ones(8),), {"stratify": np.arange(6) % 2}),
        ((np.ones(8),), {"stratify": np.full(8, np.nan)}),
    ],
)
def test_refusals(arrays, options):
    with pytest.raises((ValueError, TypeError)) as expected:
        theirs(*arrays, **options)
    with pytest.raises(expected.type):
        ours(*arrays, **options)


@pytest.mark.parametrize("dtype", [bool, np.int16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csr_array, sparse.csc_array]
)
def test_sparse_rows_keep_their_type(kind, dtype):
    counts = (
        np.random.default_rng(0).poisson(0.3, (3000, 90))
        * (np.arange(3000) % 5 > 0)[:, None]
    )
    X = kind(counts.astype(dtype))
    parts = ours(X, random_state=0), theirs(X, random_state=0)
    for actual, expected in zip(*parts, strict=True):
        assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
        assert actual.indices.dtype == actual.indptr.dtype == expected.indices.dtype
        assert_array_equal(actual.toarray(), expected.toarray())
