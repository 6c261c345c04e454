"""Odd arrays, broken sparse matrices, edited models: the right answer or an error."""

import contextlib
import copy

import numpy as np
import pytest
from catalogue import (
    NAMES,
    SPARSE_NAMES,
    assert_close,
    attributes,
    call,
    estimators,
    methods,
    outputs,
    problem,
)
from scipy import sparse

from pyprep import linalg
from pyprep.covariance import empirical_covariance
from pyprep.linear_model import logistic_path
from pyprep.model_selection import train_test_split
from pyprep.preprocessing import minmax_scale, normalize, scale

X, Y = problem()
SPARSE = problem(density=0.6)[0]
REFUSALS = (ValueError, TypeError, IndexError, AttributeError)


def unaligned(a):
    buffer = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    buffer[...] = a
    return buffer


def in_records(a):
    records = np.zeros(a.shape, [("pad", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


def read_only(a):
    return np.broadcast_to(a, a.shape)


LAYOUTS = {
    "unaligned": unaligned,
    "unaligned columns": lambda a: unaligned(a.T).T,
    "odd stride": in_records,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "negative strides": lambda a: np.flip(np.flip(a).copy()),
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "gaps": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "read-only": read_only,
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def fitted_outputs(name, X, y):
    return outputs(estimators()[name].fit(X, y), X)


@layouts
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-5)])
def test_odd_layouts(layout, dtype, tolerance):
    data = X.astype(dtype)
    for name in NAMES:
        actual = fitted_outputs(name, layout(data), layout(Y))
        assert_close(actual, fitted_outputs(name, data, Y), tolerance)


@layouts
def test_odd_layouts_in_functions(layout):
    square = np.cov(X.T)

    def results(layout):
        data = layout(X)
        return {
            "scale": scale(layout(X.copy()), copy=False),
            "minmax_scale": minmax_scale(layout(X.copy()), axis=1, copy=False),
            "normalize": normalize(layout(X.copy()), copy=False),
            "empirical_covariance": empirical_covariance(data),
            "eigh": linalg.eigh(layout(square))[1],
            "project": linalg.project(data, layout(square), layout(X[0])),
            "path": logistic_path(data, layout(Y), Cs=3, l1_ratio=0).coefs,
            "split": train_test_split(data, stratify=layout(Y), random_state=0)[0],
        }

    assert_close(results(layout), results(np.array), 1e-9)


@layouts
@pytest.mark.parametrize(
    "name", ["StandardScaler", "PCA", "L1Logistic", "Ridge", "Lasso"]
)
def test_odd_weights_and_targets(name, layout):
    weights, y = 1.0 + np.arange(len(Y)) % 3, Y.astype(float)
    model = estimators()[name].fit(X, layout(y), sample_weight=layout(weights))
    expected = estimators()[name].fit(X, y, sample_weight=weights)
    assert_close(outputs(model, X), outputs(expected, X), 1e-9)


@layouts
def test_odd_layouts_inside_a_sparse_matrix(layout):
    data = SPARSE.copy()
    for part in "data", "indices", "indptr":
        setattr(data, part, layout(getattr(data, part)))
    for name in SPARSE_NAMES:
        assert_close(
            fitted_outputs(name, data, Y), fitted_outputs(name, SPARSE, Y), 1e-9
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("source", [X[:1], X[:, :1]], ids=["rows", "columns"])
def test_zero_strides(name, source):
    data = np.broadcast_to(source, X.shape)
    model = estimators()[name].fit(X, Y)
    assert_close(outputs(model, data), outputs(model, data.copy()), 1e-9)
    model, expected = (estimators()[name].fit(each, Y) for each in (data, data.copy()))
    assert_close(outputs(model, data), outputs(expected, data), 1e-9)


def put(part, index, value):
    def damage(matrix):
        getattr(matrix, part)[index] = value

    return damage


def swap(part, change):
    return lambda matrix: setattr(matrix, part, change(getattr(matrix, part)))


SHORT_DATA = swap("data", lambda a: a[:3])
COMPRESSED_DAMAGE = {
    "index just out of range": lambda m: put("indices", 2, m.shape[m.format != "csc"])(
        m
    ),
    "huge index": put("indices", 2, 2**30),
    "negative index": put("indices", 2, -1),
    "index beyond int32": swap("indices", lambda a: a.astype(np.int64) + 2**32),
    "fractional indices": swap("indices", lambda a: a + 0.5),
    "2-D indices": swap("indices", lambda a: np.column_stack([a, a])),
    "short indices": swap("indices", lambda a: a[:3]),
    "short data": SHORT_DATA,
    "falling indptr": put("indptr", 3, 0),
    "peak in indptr": put("indptr", 2, 2**30),
    "negative indptr": put("indptr", 0, -5),
    "indptr past the end": put("indptr", -1, 2**30),
    "negative end": put("indptr", -1, -1),
    "short indptr": swap("indptr", lambda a: a[:-2]),
    "empty indptr": swap("indptr", lambda a: a[:0]),
}
DAMAGE = {
    "csr": COMPRESSED_DAMAGE,
    "csc": COMPRESSED_DAMAGE,
    "bsr": COMPRESSED_DAMAGE,
    "coo": {
        "huge row": put("row", 2, 2**30),
        "negative column": put("col", 2, -1),
        "short data": SHORT_DATA,
    },
    "lil": {
        "huge column": lambda m: m.rows[0].__setitem__(0, 2**30),
        "negative column": lambda m: m.rows[0].__setitem__(0, -1),
        "extra values": lambda m: m.data[0].extend([1.0] * 100_000),
        "missing values": lambda m: m.data[0].clear(),
        "missing rows": swap("rows", lambda a: a[:3]),
    },
    "dia": {
        "short data": SHORT_DATA,
        "short offsets": swap("offsets", lambda a: a[:3]),
    },
    "dok": {"huge row": lambda m: m._dict.update({(2**30, 0): 1.0})},
}


@pytest.fixture(scope="module")
def sparse_calls():
    calls = [
        lambda data: scale(data, with_mean=False),
        normalize,
        lambda data: normalize(data, axis=0),
        linalg.covariance,
        lambda data: linalg.project(data, np.eye(5)),
        lambda data: logistic_path(data, Y, l1_ratio=0),
        train_test_split,
    ]
    for name in SPARSE_NAMES:
        model = estimators()[name].fit(SPARSE, Y)
        calls += [getattr(model, method) for method in methods(model)]
        calls.append(lambda data, name=name: estimators()[name].fit(data, Y))
    return calls


@pytest.mark.parametrize(
    ("form", "damage"), [(form, name) for form in DAMAGE for name in DAMAGE[form]]
)
def test_malformed_sparse_is_refused(sparse_calls, form, damage):
    data = SPARSE.copy().asformat(form)
    DAMAGE[form][damage](data)
    for function in sparse_calls:
        with pytest.raises(ValueError):
            function(data)


@pytest.mark.parametrize("form", DAMAGE)
def test_every_sparse_format_gives_the_dense_answer(form):
    for name in SPARSE_NAMES:
        expected = fitted_outputs(name, SPARSE.toarray(), Y)
        assert_close(fitted_outputs(name, SPARSE.asformat(form), Y), expected, 1e-6)


def test_unsorted_duplicate_and_spare_entries():
    rows = [
        np.arange(a, b)[::-1]
        for a, b in zip(SPARSE.indptr, SPARSE.indptr[1:], strict=False)
    ]
    order = np.concatenate([np.tile(row, 2) for row in rows])
    parts = SPARSE.data[order] / 2, SPARSE.indices[order], 2 * SPARSE.indptr
    data = sparse.csr_array(parts, shape=SPARSE.shape)
    data.data = np.append(data.data, np.nan)
    data.indices = np.append(data.indices, np.int32(-9))
    data.has_canonical_format = True
    for name in SPARSE_NAMES:
        assert_close(
            fitted_outputs(name, data, Y), fitted_outputs(name, SPARSE, Y), 1e-9
        )


def array_attributes(model):
    return [name for name, value in attributes(model).items() if value.ndim]


def edited(model, attribute, change):
    result = copy.deepcopy(model)
    step, _, name = attribute.rpartition(".")
    owner = result[step] if step else result
    setattr(owner, name, change(getattr(owner, name)))
    return result


@pytest.mark.parametrize("name", NAMES)
def test_attributes_in_another_layout_give_the_same_answer(name):
    model = estimators()[name].fit(X, Y)
    expected = outputs(model, X)
    for attribute in array_attributes(model):
        for change in *LAYOUTS.values(), np.ndarray.tolist:
            assert_close(outputs(edited(model, attribute, change), X), expected, 1e-12)


WRONG_WIDTH = {
    "narrower": lambda a: a[..., :-1],
    "wider": lambda a: np.concatenate([a, a], axis=-1),
    "empty": lambda a: a[..., :0],
    "3-D": lambda a: np.stack([np.atleast_2d(a)] * 2),
    "text": lambda a: np.full(a.shape, "text"),
    "object": lambda a: object(),
}


@pytest.mark.parametrize("change", WRONG_WIDTH.values(), ids=WRONG_WIDTH)
@pytest.mark.parametrize("name", NAMES)
def test_misshapen_attributes_are_refused_or_unused(name, change):
    model = estimators()[name].fit(X, Y)
    for data in [X, SPARSE][: 1 + (name in SPARSE_NAMES)]:
        for method, expected in outputs(model, data).items():
            # `classes_` only names the results, so any labels will do.
            for attribute in array_attributes(model):
                if attribute.endswith("classes_"):
                    continue
                try:
                    actual = call(edited(model, attribute, change), method, data)
                except REFUSALS:
                    continue
                key = f"{method} with {attribute}"
                assert_close({key: actual}, {key: expected}, 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_any_edit_leaves_a_model_that_can_be_refitted(name):
    """Private state too, and edits whose meaning is open, such as dropping a row."""
    model = estimators()[name].fit(X, Y)
    expected = outputs(model, X)
    changes = [
        *WRONG_WIDTH.values(),
        lambda a: a[:0],
        lambda a: a[:-1],
        lambda a: a.T,
        lambda a: a.ravel()[0],
        lambda a: None,
    ]
    state = [key for key, value in vars(model).items() if isinstance(value, np.ndarray)]
    for attribute in {*state, *array_attributes(model)}:
        for change in changes:
            broken = edited(model, attribute, change)
            for method in methods(broken):
                with contextlib.suppress(*REFUSALS):
                    call(broken, method, X)
            with contextlib.suppress(*REFUSALS):
                broken.partial_fit(X)
        assert_close(outputs(broken.fit(X, Y), X), expected, 1e-12)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "Normalizer"])
def test_wrong_width_is_refused_without_n_features_in(name):
    model = estimators()[name].fit(X, Y)
    del (model[0] if name == "Pipeline" else model).n_features_in_
    for method in methods(model):
        for data in X[:, :4], np.hstack([X, X]):
            with pytest.raises(ValueError):
                getattr(model, method)(data)
