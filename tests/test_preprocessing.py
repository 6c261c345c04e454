"""Scalers and normalisers against scikit-learn and extended precision."""

import itertools

import numpy as np
import pytest
from exact import assert_close, assert_same_fit, centered, dense, z_scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as theirs

from pyprep import preprocessing as ours

FLAGS = [
    {"with_mean": a, "with_std": b}
    for a, b in itertools.product([True, False], repeat=2)
]
SPARSE_SCALERS = [
    ("StandardScaler", {"with_mean": False}),
    ("MaxAbsScaler", {}),
    ("MaxAbsScaler", {"clip": True}),
]
SCALERS = [
    *(("StandardScaler", flags) for flags in FLAGS),
    ("MinMaxScaler", {}),
    ("MinMaxScaler", {"feature_range": (-2, 5.5), "clip": True}),
    *SPARSE_SCALERS[1:],
]
COLUMN_SCALERS = [ours.StandardScaler, ours.MinMaxScaler, ours.MaxAbsScaler]
NORMS = ["l1", "l2", "max"]


def table(shape=(90, 7), seed=0, missing=0.0, zeros=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, size=shape) * rng.uniform(0.1, 10, size=shape[1])
    X[rng.random(shape) < zeros] = 0
    X[rng.random(shape) < missing] = np.nan
    return X


def both(name, params):
    return getattr(ours, name)(**params), getattr(theirs, name)(**params)


@pytest.mark.parametrize(("name", "params"), SCALERS)
@pytest.mark.parametrize(
    ("shape", "missing"),
    [((1, 4), 0), ((50, 1), 0), ((90, 7), 0.1), ((9000, 3), 0.1), ((6, 700), 0)],
)
def test_dense_scalers(name, params, shape, missing):
    X, new = table(shape, 0, missing), 3 * table(shape, 1, missing)
    a, b = (scaler.fit(X) for scaler in both(name, params))
    assert_same_fit(a, b)
    assert_close(a.transform(new), b.transform(new))
    assert_close(a.inverse_transform(new), b.inverse_transform(new))
    assert_array_equal(a.transform(X), a.fit_transform(X))


@pytest.mark.parametrize(("name", "params"), SPARSE_SCALERS)
@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
def test_sparse_scalers(name, params, container):
    X, new = (container(table(seed=s, missing=0.05, zeros=0.6)) for s in (0, 1))
    a, b = (scaler.fit(X) for scaler in both(name, params))
    assert_same_fit(a, b)
    for method in "transform", "inverse_transform":
        actual, expected = getattr(a, method)(new), getattr(b, method)(new)
        assert type(actual) is type(expected)
        assert_close(actual, expected)


@pytest.mark.parametrize(("name", "params"), SCALERS)
def test_partial_fit(name, params):
    a, b = both(name, params)
    for batch in np.split(table(missing=0.1), [20, 30, 70]):
        assert_same_fit(a.partial_fit(batch), b.partial_fit(batch))
    assert_same_fit(a.fit(batch), b.fit(batch))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_weights(container, missing):
    X = container(table(missing=missing, zeros=0.4))
    weights = np.random.default_rng(0).uniform(size=90) * (np.arange(90) % 5 > 0)
    a, b = both("StandardScaler", {"with_mean": False})
    for _ in range(2):
        a.partial_fit(X, sample_weight=weights)
        assert_same_fit(a, b.partial_fit(X, sample_weight=weights))


def test_rows_without_weight_have_no_say():
    X = table()
    X[0], X[50] = 1e300, -1e18
    weights = np.isin(np.arange(90), [0, 50], invert=True)
    scaler = ours.StandardScaler().fit(X, sample_weight=weights)
    assert_same_fit(scaler, theirs.StandardScaler().fit(X[weights]))


def test_a_batch_without_weight_changes_nothing():
    scaler = ours.StandardScaler().fit(table())
    with pytest.raises(ValueError, match="zero"):
        scaler.partial_fit(table(seed=1), sample_weight=np.zeros(90))
    assert_same_fit(scaler, theirs.StandardScaler().fit(table()))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *(("scale", flags) for flags in FLAGS),
        ("minmax_scale", {"feature_range": (-1, 3)}),
    ],
)
def test_scaling_functions(name, params):
    a, b = getattr(ours, name), getattr(theirs, name)
    X = table(missing=0.05)
    for data, axis in (X, 0), (X, 1), (X[:, 0], 0), (X[:, 0].tolist(), 0):
        assert_close(a(data, axis=axis, **params), b(data, axis=axis, **params))


def test_scale_of_sparse_input():
    X = sparse.csr_array(table(zeros=0.5))
    actual, expected = (m.scale(X, with_mean=False) for m in (ours, theirs))
    assert type(actual) is type(expected)
    assert_close(actual, expected)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_normalize(norm, axis, container):
    X = table(zeros=0.5)
    X[3] = X[:, 2] = 0
    expected, norms = theirs.normalize(X, norm, axis=axis, return_norm=True)
    actual = ours.normalize(container(X), norm, axis=axis, return_norm=True)
    assert type(actual[0]) is type(theirs.normalize(container(X), norm, axis=axis))
    assert_close(actual[0], expected)
    assert_close(actual[1], norms)


@pytest.mark.parametrize("kind", [*COLUMN_SCALERS, ours.Normalizer])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_copy_false_works_in_place(kind, dtype, layout):
    X = table().astype(dtype, order="F" if layout == "F" else "C")
    X = X[::2, ::2] if layout == "strided" else X
    expected = kind().fit_transform(X)
    result = kind(copy=False).fit_transform(X)
    assert np.shares_memory(result, X)
    assert_array_equal(X, expected)


@pytest.mark.parametrize("function", [ours.scale, ours.minmax_scale, ours.normalize])
@pytest.mark.parametrize("axis", [0, 1])
def test_functions_work_in_place(function, axis):
    X = table()
    expected = function(X, axis=axis)
    function(X, axis=axis, copy=False)
    assert_close(X, expected)


@pytest.mark.parametrize("kind", [*COLUMN_SCALERS, ours.Normalizer])
def test_copy_false_spares_what_it_cannot_overwrite(kind):
    read_only, integers = table(), table().astype(int)
    read_only.flags.writeable = False
    for X in read_only, integers:
        before = X.copy()
        assert_close(kind(copy=False).fit_transform(X), kind().fit_transform(before))
        assert_array_equal(X, before)


@pytest.mark.parametrize("kind", [*COLUMN_SCALERS, ours.Normalizer])
def test_copy_false_with_rows_that_share_memory(kind):
    X = np.lib.stride_tricks.sliding_window_view(
        table()[:, 0].copy(), 5, writeable=True
    )
    expected = kind().fit_transform(X)
    assert_close(kind(copy=False).fit_transform(X), expected)


@pytest.mark.parametrize("kind", COLUMN_SCALERS)
def test_edited_attributes_are_used(kind):
    X = table()
    a, b = (scaler.fit(X) for scaler in both(kind.__name__, {}))
    a.scale_[2] = b.scale_[2] = 7
    assert_close(a.transform(X), b.transform(X))
    assert_close(a.inverse_transform(X), b.inverse_transform(X))


@pytest.mark.parametrize("kind", COLUMN_SCALERS)
def test_bad_input_is_refused(kind):
    scaler = kind().fit(table())
    infinite = table()
    infinite[-1, -1] = np.inf
    for method in kind().fit, scaler.transform, scaler.inverse_transform:
        with pytest.raises(ValueError, match="infinity"):
            method(infinite)
        with pytest.raises(ValueError, match="0 sample"):
            method(np.empty((0, 7)))
    for method in scaler.partial_fit, scaler.transform, scaler.inverse_transform:
        with pytest.raises(ValueError, match="X has 6 features"):
            method(table((5, 6)))


@pytest.mark.parametrize("option", ["with_mean", "with_std"])
@pytest.mark.parametrize("method", ["transform", "inverse_transform", "partial_fit"])
def test_an_option_turned_on_after_fitting_is_refused(option, method):
    scaler = ours.StandardScaler(with_mean=False, with_std=False).fit(table())
    with pytest.raises(ValueError, match="turned on after"):
        getattr(scaler.set_params(**{option: True}), method)(table())


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (0, np.inf), (np.nan, 1), (0, 1, 2)])
def test_bad_feature_ranges(ends):
    with pytest.raises(ValueError, match="feature_range"):
        ours.MinMaxScaler(ends).fit(table())


# Hard inputs, across scalers, dtypes and layouts

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float64, 1.7e9), (np.float64, 1e13), (np.float32, 1e5)]
)
def test_offset_columns_in_batches(layout, dtype, offset):
    X = (table((3000, 4)) + offset).astype(dtype)
    scaler = ours.StandardScaler(with_mean=False)
    for batch in np.split(X, [1, 7, 2000]):
        scaler.partial_fit(layout(batch))
    assert_allclose(scaler.var_, centered(X).var(axis=0), rtol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "offset", "tolerance"),
    [(np.float64, 1.7e9, 1e-12), (np.float32, 1e5, 2e-7), (np.float16, 300, 1e-3)],
)
def test_offset_columns_scale_exactly(order, dtype, offset, tolerance):
    X = (table((3000, 4)) + offset).astype(dtype, order=order)
    shifted = centered(X) - centered(X).min(axis=0)
    # `mean_` is what gets subtracted, and it is the float64 nearest the true mean.
    rounding = (X - ours.StandardScaler().fit(X).mean_).mean(axis=0)
    assert np.abs(rounding).max() <= np.spacing(float(offset))
    for scaler, expected in [
        (ours.StandardScaler(), z_scores(X) + rounding / centered(X).std(axis=0)),
        (ours.MinMaxScaler(), shifted / shifted.max(axis=0)),
    ]:
        Z = scaler.fit_transform(X)
        assert Z.dtype == dtype
        assert_close(Z, expected, tolerance)
        assert_close(scaler.inverse_transform(Z), X, np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "power"),
    [(np.float64, 1000), (np.float64, -1000), (np.float32, 120), (np.float32, -110)],
)
def test_extreme_units(layout, dtype, power):
    X = table(zeros=0.3).astype(dtype)
    scalers = [ours.StandardScaler(with_mean=False), ours.MaxAbsScaler()]
    scalers += [ours.Normalizer(norm) for norm in NORMS]
    if not sparse.issparse(layout(X)):
        scalers += [ours.StandardScaler(), ours.MinMaxScaler()]
    for scaler in scalers:
        expected = scaler.fit_transform(layout(X))
        actual = scaler.fit_transform(layout(np.ldexp(X, power)))
        assert_close(actual, expected, 1e-12 if dtype == np.float64 else 2e-7)


@pytest.mark.parametrize("kind", COLUMN_SCALERS)
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units_in_batches(kind, unit):
    X, scaler = table(), kind()
    for batch in np.split(X * unit, [1, 30]):
        scaler.partial_fit(batch)
    assert_close(scaler.transform(X * unit), kind().fit_transform(X))


@pytest.mark.parametrize("kind", [*COLUMN_SCALERS, ours.Normalizer])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_values_that_span_the_whole_float_range(kind, dtype):
    X = np.array([[-1, 1], [1, 1], [0.5, -1], [1, 0.25]])
    actual = kind().fit_transform((X * np.finfo(dtype).max).astype(dtype))
    assert_close(actual, kind().fit_transform(X), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", COLUMN_SCALERS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 3, 10, 40, 70])
def test_a_lone_gap_far_down_a_table(kind, order, width):
    X = table((9000, width)).copy(order)
    X[-5, -1] = np.nan
    assert_same_fit(kind().fit(X), getattr(theirs, kind.__name__)().fit(X))


@pytest.mark.parametrize("kind", COLUMN_SCALERS)
@pytest.mark.parametrize("gap", [0, 1, 2])
def test_a_column_missing_from_a_whole_batch(kind, gap):
    X, scaler = table(), kind()
    batches = np.split(X, 3)
    batches[gap][:, 1] = np.nan
    for batch in batches:
        scaler.partial_fit(batch)
    assert_same_fit(scaler, getattr(theirs, kind.__name__)().fit(X))


@pytest.mark.parametrize("kind", [ours.StandardScaler, ours.MinMaxScaler])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("value", [0.1, 1.712345678912345e18, -1e-30])
def test_constant_columns_become_exact_zeros(kind, dtype, value):
    X, scaler = np.full((1001, 3), value, dtype), kind()
    for batch in np.split(X, [3, 500]):
        scaler.partial_fit(batch)
    assert not scaler.transform(X).any()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
@pytest.mark.parametrize("ends", [(0, 1), (-1, 1), (0.1, 0.7), (-255, 3)])
def test_training_data_stays_within_the_range(dtype, ends):
    X = (table((40, 300)) + 50).astype(dtype)
    Z = dense(ours.MinMaxScaler(ends).fit_transform(X))
    assert_array_equal(Z.min(axis=0), dtype(ends[0]))
    assert Z.max() <= dtype(ends[1])
    assert_allclose(Z.max(axis=0), ends[1], rtol=4 * np.finfo(dtype).eps)
