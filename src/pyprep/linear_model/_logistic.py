"""Logistic regression."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import Tags

from pyprep import _sklearn
from pyprep._callbacks import Task
from pyprep._estimator import fitting
from pyprep._input import read_new
from pyprep._solver import (
    Options,
    output_count,
    read_penalty_factor,
    round_model,
    warn_caller,
    warn_unless_converged,
)
from pyprep._table import Table
from pyprep._targets import accuracy
from pyprep._types import (
    CLASS_INDEX,
    FLOAT64,
    LOG_PROBABILITIES,
    PROBABILITIES,
    SCORES,
    Array,
    Data,
)
from pyprep.linear_model._linear import LinearModel, only_column
from pyprep.linear_model._monitor import Monitor
from pyprep.linear_model._path import Labelled, read_labelled
from pyprep.linear_model._penalty import (
    PenaltyParameter,
    is_unpenalized,
    is_unset,
    l1_share,
    read_C,
    strengths,
)

ADDED_CONSTRAINTS: dict[str, list[Any]] = {
    "solver": [
        *_sklearn.constraints_of(linear_model.LogisticRegression)["solver"],
        _sklearn.StrOptions({"cd"}),
    ],
    "penalty": [
        _sklearn.StrOptions({"l1", "l2", "elasticnet"}),
        None,
        _sklearn.Hidden(_sklearn.StrOptions({"deprecated", "none"})),
    ],
    "penalty_factor": ["array-like", None],
    "n_jobs": [Integral, None],
}


class LogisticRegression(LinearModel, linear_model.LogisticRegression):
    """Logistic regression with any elastic-net penalty, converged by default.

    Minimises `sum(s * log_loss) + alpha * (r * |W|_1 + (1 - r) / 2 * |W|^2)`, where
    `s` is sample weight times class weight and `r` is `l1_ratio`. More than two classes
    give the multinomial model.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        In any letter case. If given, it wins over `l1_ratio`.
    alpha : float, default=1.0
        The strength of the penalty; 0 for none.
    C : float, default=1.0
        `1 / alpha`. Set one or the other.
    l1_ratio : float, default=0.0
    tol : float, default=1e-4
        The fit ends after a Newton step that predicts a relative gain of at most
        `25 * tol**2`. The default ends within 1e-6 of the optimal objective.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    solver : str, default="auto"
        All names run the same solver. "cd" makes it use coordinate descent for an L2
        penalty too; "liblinear" penalises `intercept_ / intercept_scaling`.
    max_iter : int, default=100
        The most Newton steps. A run of quasi-Newton steps before them counts as one.
    verbose : int, default=0
        Print a line per step.
    warm_start : bool, default=False
        Start from the last fit.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each feature's penalty; 0 leaves it unpenalised.
    dual, random_state, n_jobs
        Accepted and without effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    solver_ : str
        The name that scikit-learn would record.

    Examples
    --------
    >>> X, y = [[0, 5], [1, 5], [4, 5], [5, 5]], ["no", "no", "yes", "yes"]
    >>> model = LogisticRegression(penalty="L1").fit(X, y)
    >>> model.predict([[6, 5]]).tolist(), (model.coef_ == 0).tolist()
    (['yes'], [[False, True]])
    """

    _parameter_constraints = _sklearn.constraints_of(
        linear_model.LogisticRegression,
        l1_ratio=[_sklearn.Interval(Real, 0, 1, closed="both"), None],
        **ADDED_CONSTRAINTS,
    )
    penalty = PenaltyParameter()
    # For a model that scikit-learn fitted.
    n_jobs: int | None = None
    penalty_factor: Any = None
    classes_: Array

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_factor: Any = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.penalty_factor = penalty_factor

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Fit to X, of shape (n_samples, n_features), and the labels y.

        `params` are routed to callbacks.
        """
        ratio, C = l1_share(self.penalty, self.l1_ratio), read_C(self.alpha, self.C)
        if is_unpenalized(self.penalty):
            if C not in (1, np.inf):
                warn_caller(
                    "Setting penalty=None will ignore the C and l1_ratio parameters",
                )
            C = np.inf
        data = self._read_labelled(X, y, sample_weight)
        start = self._start(data) if self.warm_start else None
        self.classes_ = data.classes
        self.solver_ = self._solver_name(data.table, ratio > 0 and np.inf > C)
        weights = sample_weight if self.class_weight is None else data.weights
        task = Task.of_fit(self, X, y, weights, params, max(self.max_iter, 1) + 1)
        monitor = Monitor(self.verbose, task) if self.verbose or task else None
        solution = data.solve(self._options(data.table, [C], ratio, start, monitor))
        dtype = FLOAT64 if self.solver == "liblinear" else data.table.model_dtype
        self.coef_, self.intercept_ = round_model(
            solution.models[0], dtype, solution.moments, self.fit_intercept
        )
        self.n_iter_ = solution.iterations
        warn_unless_converged(solution.outcomes)
        if monitor:
            monitor.close()
        return self

    def _read_labelled(self, X: Data, y: Data, sample_weight: Data) -> Labelled:
        table, owner = read_new(self, X), type(self).__name__
        return read_labelled(table, y, sample_weight, self.class_weight, owner)

    def _solver_name(self, table: Table, has_l1: bool) -> str:
        if self.solver != "auto":
            return self.solver
        if not has_l1:
            return "lbfgs"
        wide = table.cols > getattr(table, "rows", np.inf)  # Dask may not know them.
        return "newton-cd" if wide else "newton-cd-gram"

    def _options(
        self, table: Table, Cs: Any, l1_ratio: float, start: Array | None, monitor: Any
    ) -> Options:
        liblinear = (
            self.solver == "liblinear" and self.fit_intercept and min(Cs) < np.inf
        )
        scaling = 1 if is_unset(self.intercept_scaling) else self.intercept_scaling
        return Options(
            strengths(Cs, l1_ratio),
            factors=read_penalty_factor(self.penalty_factor, table.cols),
            fit_intercept=self.fit_intercept,
            intercept_scaling=scaling if liblinear else 0,
            coordinate_descent=self.solver == "cd",
            tol=self.tol,
            max_iter=self.max_iter,
            start=start,
            monitor=monitor,
        )

    def _start(self, data: Labelled) -> Array | None:
        """The last model, if it has the same classes and width."""
        if not hasattr(self, "coef_"):
            return None
        coef, classes = np.atleast_2d(self._dense_coef()), data.classes
        same = np.array_equal(getattr(self, "classes_", classes), classes)
        if not same or coef.shape != (
            output_count(len(classes)),
            data.table.cols,
        ):
            return None
        intercept = np.broadcast_to(getattr(self, "intercept_", 0.0), len(coef))
        start = np.column_stack([coef, intercept])
        return start if np.isfinite(start).all() else None

    def decision_function(self, X: Data) -> Any:
        """The logits: of shape (n_samples,) for two classes, else one per class."""
        return self._respond(self._read(X), SCORES, only_column)

    def predict(self, X: Data) -> Any:
        """The most likely class of each row."""
        return self._respond(self._read(X), CLASS_INDEX, np.asarray(self.classes_).take)

    def predict_proba(self, X: Data) -> Any:
        """The probabilities, of shape (n_samples, n_classes)."""
        return self._respond(self._read(X), PROBABILITIES)

    def predict_log_proba(self, X: Data) -> Any:
        """Their logarithms, which stay finite even far from the boundary."""
        return self._respond(self._read(X), LOG_PROBABILITIES)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of rows that `predict` gets right."""
        return accuracy(y, self.predict(X), sample_weight)

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Set scikit-learn callbacks, which are called at each Newton step."""
        _sklearn.set_callbacks(self, callbacks)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.penalty = state.get("penalty", "deprecated")

    @staticmethod
    def _upgrade(state: dict[str, Any]) -> None:
        state["alpha"] = 1.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags
