"""Least squares with an L2 penalty."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import Tags

from pyprep._dense import times_transposed
from pyprep._estimator import fitting
from pyprep._solver import Options, warn_unless_converged
from pyprep._types import Array, Data
from pyprep.linear_model._regression import LinearRegressor, Regression


class Ridge(LinearRegressor, linear_model.Ridge):
    """Least squares with an L2 penalty, for dense or sparse data.

    Minimises `sum(s * residual**2) + alpha * |w|^2`, where `s` is the sample weight.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    positive : bool, default=False
        Hold the coefficients at or above zero.
    tol : float, default=1e-4
    max_iter : int, optional
        For sparse data and `positive`, as in `LogisticRegression` with a tenth of
        `tol`. Otherwise the result is as good as a direct solve.
    solver, copy_X, random_state
        Accepted and without effect; the method follows from the shape.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    solver_ : str
        The name that scikit-learn would record.
    n_iter_ : ndarray of shape (n_targets,), or None
        Newton steps (1 for a direct solve), if `solver` is "lsqr", "sag" or "saga".

    Examples
    --------
    >>> Ridge(alpha=2).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.0]
    """

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to X, of shape (n_samples, n_features), and one or more targets."""
        problem = self._read_problem(X, y, sample_weight)
        alphas = self._alphas(problem.targets.shape[1])
        solve = (
            self._solve_directly if self._is_direct(problem, alphas) else self._iterate
        )
        models, steps = solve(problem, alphas)
        self._store(problem, models)
        sparse = problem.table.sparse is not None
        default = "lbfgs" if self.positive else "sparse_cg" if sparse else "cholesky"
        self.solver_ = default if self.solver == "auto" else self.solver
        self.n_iter_ = steps if self.solver in ("lsqr", "sag", "saga") else None
        return self

    def _alphas(self, targets: int) -> Array:
        alphas = np.asarray(self.alpha, dtype=np.float64).ravel()
        if alphas.size not in (1, targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{alphas.size} != {targets}"
            )
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(
                f"alpha must be finite and not negative; it is {self.alpha!r}."
            )
        return np.broadcast_to(alphas, targets)

    def _is_direct(self, problem: Regression, alphas: Array) -> bool:
        """Whether one Gram matrix is cheaper than iterating for each target."""
        table, targets = problem.table, len(alphas)
        size = min(table.rows, table.cols)
        if self.positive or size > 8192:
            return False
        # Only a direct solve finds the shortest of many solutions.
        if table.sparse is None or not alphas.all():
            return True
        if size == table.cols:
            return size <= 500 * targets
        # In rough nanoseconds. Rows that are long beside alpha take many passes.
        stored, moments = table.sparse.nnz, problem.moments
        with np.errstate(over="ignore"):
            row_square = (moments.deviation**2).sum() * moments.weight[0] / size
            passes = np.minimum(20 * np.sqrt(1 + row_square / alphas), 2000).sum()
        direct = 3e5 + size * (0.02 * size**2 + 0.2 * stored)
        return size <= 4096 and bool(
            direct < passes * (2 * stored + min(table.cols, stored))
        )

    def _solve_directly(
        self, problem: Regression, alphas: Array
    ) -> tuple[Array, Array]:
        coef = problem.solve_ridge(alphas)
        intercept = -times_transposed(problem.moments.mean[None], coef).T
        return np.hstack([coef, intercept]), np.ones(len(alphas), dtype=np.int32)

    def _iterate(self, problem: Regression, alphas: Array) -> tuple[Array, Array]:
        exact = problem.table.sparse is None and not self.positive
        settings: dict[str, Any] = {
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "tol": min(self.tol / 10, 1e-9 if exact else 1e-5),
            "max_iter": 1000 if exact else self.max_iter or 1000,
        }
        solutions = [
            problem.solve(target, Options([(0, alpha)], **settings))
            for target, alpha in enumerate(alphas)
        ]
        warn_unless_converged([solution.outcomes[0] for solution in solutions])
        models = np.vstack([solution.models[0] for solution in solutions])
        return models, np.concatenate([solution.iterations for solution in solutions])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
