"""Wald statistics for an unpenalised logistic model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from pyprep._dense import row_dots, times_transposed
from pyprep._input import read
from pyprep._runtime import core
from pyprep._solver import Options
from pyprep._types import Array, Data
from pyprep.linear_model._path import Labelled, read_labelled
from pyprep.linear_model._penalty import is_unpenalized, read_C


@dataclass(frozen=True, repr=False)
class CoefficientTable:
    """The result of `coefficient_table`: arrays with one entry per coefficient.

    Attributes
    ----------
    names : ndarray of str
        "intercept" first, then the features. With more than two classes they repeat for
        each class but the first, as "class: name", and are contrasts with the first.
    estimate, std_error, z, p_value : ndarray
        The p-value is two-sided.
    lower, upper : ndarray
        The bounds of the confidence interval.
    confidence : float
    """

    names: Array
    estimate: Array
    std_error: Array
    z: Array
    p_value: Array
    lower: Array
    upper: Array
    confidence: float

    def __repr__(self) -> str:
        level = f"{100 * self.confidence:g}%"
        header = [
            "estimate",
            "std_error",
            "z",
            "p_value",
            f"lower {level}",
            f"upper {level}",
        ]
        columns = [
            self.estimate,
            self.std_error,
            self.z,
            self.p_value,
            self.lower,
            self.upper,
        ]
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{title:>13}" for title in header)]
        for name, *values in zip(self.names, *columns, strict=True):
            lines.append(
                f"{name:<{width}}" + "".join(f"{value:>13.5g}" for value in values)
            )
        return "\n".join(lines)


def _check_model(model: Any) -> None:
    if not isinstance(model, LogisticRegression):
        raise TypeError(f"Expected a LogisticRegression, not {type(model).__name__}.")
    check_is_fitted(model)
    factors = getattr(model, "penalty_factor", None)
    waived = factors is not None and not np.any(factors) and model.solver != "liblinear"
    if hasattr(model, "alpha_"):
        free = not np.any(model.alpha_)
    else:
        free = read_C(model.alpha, model.C) == np.inf
    if not (free or waived or is_unpenalized(getattr(model, "penalty", "l2"))):
        raise ValueError(
            "The model is penalised, which biases its coefficients, so standard errors "
            "and p-values would mislead. Fit it with alpha=0."
        )
    if model.class_weight is not None:
        raise ValueError(
            "The model has class weights, which are not counts of rows, so standard "
            "errors would mislead. Fit it with class_weight=None."
        )


def _contrasts(model: Array) -> Array:
    return model if len(model) == 1 else model[1:] - model[0]


def _std_errors(data: Labelled, options: Options, model: Array, names: Array) -> Array:
    """From the inverse Hessian, taken on standardised columns for its condition."""
    moments = data.table.moments(data.weights)
    mean = moments.mean * options.fit_intercept
    spread = np.hypot(moments.deviation, moments.mean - mean)
    scale = 1 / np.where(spread > 0, spread, 1)
    point = np.vstack([(model[:, :-1] / scale).T, model[:, -1] + model[:, :-1] @ mean])
    sums = core.evaluate_rows(
        data.table.data,
        moments.array,
        data.codes,
        data.weights,
        len(data.classes),
        options,
        scale,
        point,
    )
    hessian = sums[0, 2 + point.size :].reshape(point.size, point.size)
    # The first of several classes is the reference, and is held fixed.
    free = np.arange(point.size).reshape(point.shape)[: len(names), len(model) > 1 :].T
    values, vectors = core.eigh(hessian[np.ix_(free.ravel(), free.ravel())], free.size)
    if values[-1] <= 1e-12 * values[0]:
        loads = np.abs(vectors[-1]).reshape(free.shape).max(axis=0)
        raise ValueError(
            "Some columns are collinear or constant, so their coefficients are not "
            f"determined: {names[loads > 0.05 * loads.max()].tolist()}. Drop one."
        )
    roots = (vectors / np.sqrt(values)[:, None]).T.reshape(*free.shape, -1)
    errors = np.empty(free.shape)
    for k, root in enumerate(roots):
        errors[k] = np.sqrt(row_dots(root, root))
        errors[k, : len(scale)] *= scale
        if options.fit_intercept:
            intercept = times_transposed(np.append(-mean * scale, 1)[None], root.T)
            errors[k, -1] = np.linalg.norm(intercept)
    return errors


def coefficient_table(
    model: Any,
    X: Data,
    y: Data,
    *,
    sample_weight: Data = None,
    confidence: float = 0.95,
) -> CoefficientTable:
    """Standard errors, z-scores, p-values and confidence bounds of a logistic model.

    Parameters
    ----------
    model : LogisticRegression
        Fitted without a penalty.
    X, y, sample_weight
        What it was fitted to. Weights count rows.
    confidence : float, default=0.95

    Raises
    ------
    ValueError
        If the fit is penalised, separable or collinear, or is not the optimum for X, y.

    Examples
    --------
    >>> from pyprep.linear_model import LogisticRegression
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
    >>> table = coefficient_table(LogisticRegression(penalty=None).fit(X, y), X, y)
    >>> table.names.tolist(), table.std_error.round(3).tolist()
    (['intercept', 'x0'], [1.225, 1.732])
    """
    _check_model(model)
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1; it is {confidence!r}.")
    table = read(model, X).local("coefficient_table")
    data = read_labelled(table, y, sample_weight, None, "coefficient_table")
    if not np.array_equal(data.classes, model.classes_):
        raise ValueError(
            f"y has classes {data.classes}, and the model {model.classes_}."
        )
    if data.totals is not None and not data.totals.all():
        raise ValueError(
            f"The classes {data.classes[data.totals == 0].tolist()} have no weight, so "
            "the intercepts have no finite estimate. Drop their rows."
        )
    options = Options([(0, 0)], fit_intercept=model.fit_intercept, tol=1e-8)
    optimum = data.solve(options)
    if optimum.outcomes[0].stop == "separable":
        raise ValueError(
            "The classes are separable, wholly or in part, so some coefficients have "
            "no finite estimate and their standard errors would mislead."
        )
    features = getattr(model, "feature_names_in_", [f"x{j}" for j in range(table.cols)])
    names = np.array(
        [*features, *["intercept"][: int(model.fit_intercept)]], dtype=object
    )
    error = _std_errors(data, options, optimum.models[0], names)
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    given = np.column_stack([coef, np.broadcast_to(model.intercept_, len(coef))])
    estimate = _contrasts(given.astype(np.float64))[:, : len(names)]
    if (
        np.abs(estimate - _contrasts(optimum.models[0])[:, : len(names)]) > 0.1 * error
    ).any():
        raise ValueError(
            "The model is not the maximum-likelihood fit to this X, y and "
            "sample_weight. Pass the data that it was fitted to, or refit it with a "
            "smaller tol."
        )

    order = np.roll(np.arange(len(names)), int(model.fit_intercept))
    names, estimate, error = (
        names[order],
        estimate[:, order].ravel(),
        error[:, order].ravel(),
    )
    if len(coef) > 1:
        names = np.array(
            [f"{k}: {name}" for k in data.classes[1:] for name in names], object
        )
    z, margin = estimate / error, ndtri((1 + confidence) / 2) * error
    return CoefficientTable(
        names,
        estimate,
        error,
        z,
        2 * ndtr(-np.abs(z)),
        estimate - margin,
        estimate + margin,
        confidence,
    )
