"""Least squares with an L1 or elastic-net penalty."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from pyprep import _sklearn
from pyprep._estimator import fitting
from pyprep._input import as_table
from pyprep._solver import Options, read_penalty_factor, warn_unless_converged
from pyprep._types import FLOAT64, Array, Data
from pyprep.linear_model._regression import LinearRegressor, Regression

_WITHOUT_EFFECT = frozenset(
    [
        "precompute",
        "Xy",
        "copy_X",
        "verbose",
        "check_input",
        "random_state",
        "selection",
    ]
)


def _options(
    problem: Regression,
    alphas: Any,
    l1_ratio: float,
    tol: float,
    max_iter: int | None,
    **more: Any,
) -> Options:
    shares = np.multiply.outer(alphas, (l1_ratio, 1 - l1_ratio))
    with np.errstate(over="ignore"):
        strengths = np.minimum(problem.weight * shares, np.finfo(np.float64).max)
    return Options(
        strengths,
        tol=min(tol, 1e-4),
        gap_limit=tol,
        max_iter=1000 if max_iter is None else max_iter,
        **more,
    )


def _largest_pull(problem: Regression, positive: bool) -> float:
    """The least L1 penalty at which every coefficient is zero."""
    y = problem.targets.T * (1 if problem.weights is None else problem.weights)
    product = (None, y / problem.weight, None, None, None)
    pulls = problem.table.transposed().apply([product], FLOAT64)
    return float((pulls if positive else np.abs(pulls)).max()) * (1 + 1e-12)


def _path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    coef_init: Any = None,
    return_n_iter: bool = False,
    positive: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    sample_weight: Data = None,
    **ignored: Any,
) -> tuple[Any, ...]:
    """The models of one target, without an intercept, from the largest alpha down.

    Returns alphas, coefficients of shape (n_features, n_alphas) and duality gaps.
    """
    if unknown := ignored.keys() - _WITHOUT_EFFECT:
        raise ValueError(f"path does not take {sorted(unknown)}.")
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be from 0 to 1; it is {l1_ratio!r}.")
    problem = Regression.of(as_table(X).local("path"), y, sample_weight, center=False)
    if not problem.flat:
        raise ValueError("path takes one target; y has two dimensions.")
    if alphas is None or isinstance(alphas, Integral):
        if l1_ratio <= 0:
            raise ValueError(
                "Without an L1 part there is no largest alpha; pass alphas."
            )
        top = max(_largest_pull(problem, positive) / l1_ratio, 1e-300)
        count = n_alphas or (100 if alphas is None else int(alphas))
        alphas = np.geomspace(top, top * eps, count)
    alphas = np.sort(np.asarray(alphas, dtype=np.float64))[::-1]
    if alphas.ndim != 1 or alphas.size == 0 or not (alphas >= 0).all():
        raise ValueError("alphas must be a count, or a list with no negative number.")
    if coef_init is not None and np.shape(coef_init) != (problem.table.cols,):
        raise ValueError(f"coef_init must have shape ({problem.table.cols},).")
    start = None if coef_init is None else np.append(coef_init, 0.0)[None]
    settings = {"fit_intercept": False, "positive": positive, "start": start}
    solution = problem.solve(
        0, _options(problem, alphas, l1_ratio, tol, max_iter, **settings)
    )
    warn_unless_converged(solution.outcomes)
    coefs = problem.rounded(solution.models[:, 0])[0].T
    result = alphas, coefs, np.array([outcome.gap for outcome in solution.outcomes])
    return (*result, solution.iterations.tolist()) if return_n_iter else result


class ElasticNet(LinearRegressor, linear_model.ElasticNet):
    """Least squares with an elastic-net penalty, for dense or sparse data.

    Minimises `mean(residual**2) / 2 + alpha * (r * |w|_1 + (1 - r) / 2 * |w|^2)`, where
    `r` is `l1_ratio` and the mean is weighted. Several targets are fitted one by one.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most Newton steps.
    tol : float, default=1e-4
        Bounds the duality gap by `tol` times the variance of y. The objective also ends
        within 1e-6 relative of its optimum, or closer for a smaller `tol`.
    warm_start : bool, default=False
    positive : bool, default=False
        Hold the coefficients at or above zero.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each feature's penalty; 0 leaves it unpenalised.
    precompute, copy_X, random_state, selection
        Accepted and without effect. X is never copied whole or overwritten.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_, dual_gap_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int

    Examples
    --------
    >>> ElasticNet(alpha=0.5).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.4]
    """

    _parameter_constraints = _sklearn.constraints_of(
        linear_model.ElasticNet, penalty_factor=["array-like", None]
    )
    penalty_factor: Any = None  # For a model that scikit-learn fitted.
    path = staticmethod(_path)
    n_iter_: Any
    dual_gap_: Any

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.penalty_factor = penalty_factor

    @fitting
    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True
    ) -> Self:
        """Fit to X, of shape (n_samples, n_features), and one or more targets."""
        problem = self._read_problem(X, y, sample_weight)
        factors = read_penalty_factor(self.penalty_factor, problem.table.cols)
        solutions = []
        for target, start in enumerate(self._starts(problem)):
            options = _options(
                problem,
                [self.alpha],
                self.l1_ratio,
                self.tol,
                self.max_iter,
                factors=factors,
                fit_intercept=self.fit_intercept,
                positive=self.positive,
                start=start,
            )
            solutions.append(problem.solve(target, options))
        outcomes = [solution.outcomes[0] for solution in solutions]
        self._store(problem, np.vstack([solution.models[0] for solution in solutions]))
        steps = [outcome.iterations for outcome in outcomes]
        with np.errstate(over="ignore"):
            gaps = np.array([outcome.gap for outcome in outcomes], self.coef_.dtype)
        self.n_iter_, self.dual_gap_ = (
            (steps[0], gaps[0]) if len(steps) == 1 else (steps, gaps)
        )
        warn_unless_converged(outcomes)
        return self

    def _starts(self, problem: Regression) -> list[Array | None]:
        shape = (problem.targets.shape[1], problem.table.cols)
        if self.warm_start and hasattr(self, "coef_"):
            coef = np.atleast_2d(self._dense_coef())
            if coef.shape == shape and np.isfinite(coef).all():
                return [np.append(row, 0.0)[None] for row in coef]
        return [None] * shape[0]


class Lasso(ElasticNet, linear_model.Lasso):
    """`ElasticNet` with `l1_ratio=1`: least squares with an L1 penalty.

    Examples
    --------
    >>> Lasso(alpha=0.5).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.5]
    """

    _parameter_constraints = _sklearn.constraints_of(
        linear_model.Lasso, penalty_factor=["array-like", None]
    )

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            penalty_factor=penalty_factor,
        )
