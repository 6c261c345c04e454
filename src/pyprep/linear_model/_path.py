"""Logistic models along a grid of penalty strengths."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from pyprep import _sklearn, _targets
from pyprep._input import as_table
from pyprep._solver import (
    Options,
    Solution,
    read_penalty_factor,
    round_model,
    warn_unless_converged,
)
from pyprep._table import Table
from pyprep._types import Array, Data
from pyprep.linear_model._penalty import strengths


@dataclass(frozen=True)
class Labelled:
    """A classification problem. The weights include the class weights."""

    table: Table
    classes: Array
    codes: Any
    weights: Any
    totals: Array | None  # The weight of each class, unless all are known to have some.

    def solve(self, options: Options) -> Solution:
        free_intercept = options.fit_intercept and not options.intercept_scaling
        totals = self.totals
        if free_intercept and totals is not None and np.count_nonzero(totals) == 1:
            return self._certain(np.sign(totals), len(options.strengths))
        return self.table.solve(self.codes, self.weights, len(self.classes), options)

    def _certain(self, present: Array, count: int) -> Solution:
        """With one class, intercepts alone bring the loss to zero, up to rounding."""
        logits = present * -np.log(np.finfo(np.float64).eps)
        intercepts = np.diff(logits) if len(logits) == 2 else logits - logits.mean()
        models = np.zeros((count * len(intercepts), self.table.cols + 1))
        models[:, -1] = np.tile(intercepts, count)
        outcomes = [("converged", 0, 0.0, 0.0)] * count
        return Solution((models, outcomes, 0.0), self.table.moments(self.weights).mean)

    def take(self, rows: Array) -> Labelled:
        weights = _targets.take(self.weights, rows)
        if len(rows) == 0 or (weights is not None and not weights.any()):
            raise ValueError("A fold has no training rows with a positive weight.")
        table, codes = self.table.take(rows), self.codes[rows]
        totals = table.class_totals(codes, weights, len(self.classes))
        return Labelled(table, self.classes, codes, weights, totals)


def read_labelled(
    table: Table, y: Data, sample_weight: Data, class_weight: Any, owner: str
) -> Labelled:
    _targets.require_target(y, owner)
    classes, codes = table.read_labels(y)
    weights = table.read_weights(sample_weight)
    if weights is None and class_weight is None:
        return Labelled(table, classes, codes, None, None)
    totals = table.class_totals(codes, weights, len(classes))
    if class_weight is not None:
        factors = _targets.class_factors(class_weight, classes, totals)
        weights = table.weigh_classes(codes, weights, factors)
        totals = totals * factors
    return Labelled(table, classes, codes, weights, totals)


def read_grid(values: Any, name: str) -> Array:
    """A list of `Cs` or of `alphas`. An infinite C and a zero alpha are no penalty."""
    grid = np.asarray(values, dtype=np.float64)
    valid = grid > 0 if name == "Cs" else (grid >= 0) & (grid < np.inf)
    if grid.ndim != 1 or grid.size == 0 or not valid.all():
        kind = "positive" if name == "Cs" else "finite, non-negative"
        raise ValueError(
            f"{name} must be a count, or a list of {kind} numbers; got {values!r}."
        )
    return grid


@dataclass(frozen=True)
class LogisticPath:
    """The models of `logistic_path`. n_outputs is 1 for two classes, else n_classes.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
        Ascending.
    coefs : ndarray of shape (n_Cs, n_outputs, n_features)
    intercepts : ndarray of shape (n_Cs, n_outputs)
    n_iter : ndarray of shape (n_Cs,)
    classes : ndarray of shape (n_classes,)
    feature_names : ndarray of shape (n_features,), or None
    l1_ratio : float
    """

    Cs: Array
    coefs: Array
    intercepts: Array
    n_iter: Array
    classes: Array
    feature_names: Array | None
    l1_ratio: float


def _default_grid(
    data: Labelled, options: Options, l1_ratio: float, count: int
) -> Array:
    if l1_ratio > 0:
        # An infinite penalty leaves only the unpenalised weights. The gradient there
        # tells which finite penalty still does.
        null = replace(options, strengths=[(np.inf, 0)], tol=1e-8, max_iter=100)
        pull = data.solve(null).largest_pull * (1 + 1e-7)
        if pull > 0:
            span = 1e4 if data.table.rows > data.table.cols else 1e2
            return np.geomspace(l1_ratio / pull, span * l1_ratio / pull, count)
    return np.logspace(-4, 4, count)


def logistic_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float,
    Cs: Any = 100,
    fit_intercept: bool = True,
    sample_weight: Data = None,
    class_weight: Any = None,
    penalty_factor: Any = None,
    tol: float = 1e-4,
    max_iter: int = 100,
) -> LogisticPath:
    """Fit `LogisticRegression` at many values of C, each from the one before.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    l1_ratio : float
        From 0 (L2) to 1 (L1).
    Cs : int or array, default=100
        The values, or how many to space evenly in log C. With an L1 part they start at
        the largest C where every penalised weight is zero, and span a factor of 10,000
        (100 unless X has more rows than columns). Otherwise they run from 1e-4 to 1e4.
    fit_intercept, sample_weight, class_weight, penalty_factor, tol, max_iter
        As in `LogisticRegression`.

    Examples
    --------
    >>> path = logistic_path([[0], [1], [2], [3]], [0, 1, 0, 1], l1_ratio=1, Cs=3)
    >>> (path.coefs[:, 0, 0] > 0).tolist()
    [False, True, True]
    """
    if not (isinstance(l1_ratio, Real) and 0 <= float(l1_ratio) <= 1):
        raise ValueError(f"l1_ratio must be from 0 to 1; it is {l1_ratio!r}.")
    _sklearn.check_logistic_arguments(
        "logistic_path",
        Cs=Cs,
        fit_intercept=fit_intercept,
        class_weight=class_weight,
        tol=tol,
        max_iter=max_iter,
    )
    table = as_table(X).local("logistic_path")
    data = read_labelled(table, y, sample_weight, class_weight, "logistic_path")
    options = Options(
        None,
        factors=read_penalty_factor(penalty_factor, table.cols),
        fit_intercept=fit_intercept,
        tol=tol,
        max_iter=max_iter,
    )
    if isinstance(Cs, Integral):
        grid = _default_grid(data, options, l1_ratio, int(Cs))
    else:
        grid = np.sort(read_grid(Cs, "Cs"))
    solution = data.solve(replace(options, strengths=strengths(grid, l1_ratio)))
    warn_unless_converged(solution.outcomes)
    coefs, intercepts = round_model(
        solution.models, table.model_dtype, solution.moments, fit_intercept
    )
    names = _sklearn.feature_names(X)
    return LogisticPath(
        grid, coefs, intercepts, solution.iterations, data.classes, names, l1_ratio
    )
