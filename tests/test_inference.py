"""`coefficient_table`, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linear_reference import as_sparse, classification
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from pyprep.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    coefficient_table,
)

COLUMNS = ("estimate", "std_error", "z", "p_value", "lower", "upper")


def table_of(X, y, sample_weight=None, confidence=0.95, **params):
    model = LogisticRegression(**{"penalty": None, "tol": 1e-10} | params)
    model.fit(X, y, sample_weight)
    return coefficient_table(
        model, X, y, sample_weight=sample_weight, confidence=confidence
    )


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 4])
def test_matches_statsmodels(classes, intercept, form):
    X, y = classification(400, 5, classes)
    X = (X + 2) * [1, 10, 0.1, 1, 100]
    table = table_of(form(X), y, confidence=0.9, fit_intercept=intercept)
    fit = sm.MNLogit(y, sm.add_constant(X) if intercept else X).fit(disp=False)
    expected = [fit.params.T, fit.bse.T, fit.tvalues.T, fit.pvalues.T]
    expected += list(np.moveaxis(fit.conf_int(alpha=0.1), -1, 0))
    for name, values in zip(COLUMNS, expected, strict=True):
        assert_allclose(getattr(table, name), values.ravel(), rtol=1e-6)


def test_weights_count_rows():
    X, y = classification(classes=3)
    counts = np.arange(len(y)) % 4
    weighted = table_of(X, y, counts)
    repeated = table_of(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.std_error, repeated.std_error, rtol=1e-7)


def test_units_and_offsets_leave_z_alone():
    X, y = classification()
    raw = table_of((X + 1e6) * np.logspace(-40, 40, 8), y)
    assert_allclose(raw.z[1:], table_of(X, y).z[1:], atol=1e-6)


def test_names_and_printing():
    X, y = classification(cols=2, classes=3)
    table = table_of(pd.DataFrame(X, columns=["age", "pay"]), np.array([*"abc"])[y])
    names = [f"{k}: {name}" for k in "bc" for name in ("intercept", "age", "pay")]
    assert table.names.tolist() == names
    header, *lines = str(table).splitlines()
    assert header.split()[:4] == list(COLUMNS[:4])
    printed = [line.split()[2:] for line in lines]
    expected = np.transpose([getattr(table, name) for name in COLUMNS])
    assert_allclose(np.array(printed, dtype=float), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=np.inf),
        LogisticRegression(penalty_factor=np.zeros(8)),
        LogisticRegression(alpha=0),
        LogisticRegressionCV(alphas=[0]),
        linear_model.LogisticRegression(alpha=0, solver="newton-cholesky"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_unpenalised_model_at_default_settings(model, dtype):
    X, y = classification(classes=3)
    table = coefficient_table(model.fit(X.astype(dtype), y), X.astype(dtype), y)
    assert_allclose(table.z, table_of(X, y).z, atol=0.01)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"penalty": "l2"}, "penalised"),
        ({"penalty": "L1"}, "penalised"),
        ({"class_weight": "balanced"}, "class weights"),
        ({"confidence": 95}, "between 0 and 1"),
    ],
)
def test_refuses_settings(params, message):
    with pytest.raises(ValueError, match=message):
        table_of(*classification(), **params)


@pytest.mark.parametrize("classes", [2, 3])
class TestRefusesData:
    def test_collinear(self, classes):
        X, y = classification(classes=classes)
        X[:, 5] = X[:, 1] - 2 * X[:, 2] + 7
        with pytest.raises(ValueError, match=r"collinear.*\['x1', 'x2', 'x5'\]"):
            table_of(X, y)

    def test_constant(self, classes):
        X, y = classification(classes=classes)
        X[:, 5] = 3
        with pytest.raises(ValueError, match=r"constant.*\['x5'\]"):
            table_of(X, y)

    @pytest.mark.parametrize("wholly", [True, False])
    def test_separable(self, wholly, classes):
        X, y = classification(classes=classes)
        X[:, 0] = y if wholly else (y == 1) & (np.arange(len(y)) % 5 == 0)
        with pytest.warns(ConvergenceWarning, match="separable"):
            model = LogisticRegression(penalty=None).fit(X, y)
        with pytest.raises(ValueError, match="separable"):
            coefficient_table(model, X, y)

    def test_class_without_weight(self, classes):
        X, y = classification(classes=classes)
        model = LogisticRegression(penalty=None).fit(X, y)
        with pytest.raises(ValueError, match=r"classes \[0\] have no weight"):
            coefficient_table(model, X, y, sample_weight=y)

    def test_other_rows(self, classes):
        X, y = classification(classes=classes)
        model = LogisticRegression(penalty=None).fit(X[:150], y[:150])
        with pytest.raises(ValueError, match="not the maximum-likelihood fit"):
            coefficient_table(model, X, y)
        with pytest.raises(ValueError, match="y has classes"):
            coefficient_table(model, X, y + 1)


def test_refuses_other_models():
    X, y = classification()
    with pytest.raises(TypeError, match="not Ridge"):
        coefficient_table(Ridge().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        coefficient_table(LogisticRegression(penalty=None), X, y)
