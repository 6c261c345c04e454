"""Logistic regression with C and l1_ratio chosen by cross-validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from pyprep import _sklearn
from pyprep._estimator import fitting
from pyprep._input import is_dask
from pyprep._runtime import core
from pyprep._solver import Solution, output_count, split_model, warn_unless_converged
from pyprep._types import Array, Data
from pyprep.linear_model._folds import run_folds, score_models
from pyprep.linear_model._logistic import ADDED_CONSTRAINTS, LogisticRegression
from pyprep.linear_model._path import Labelled, read_grid
from pyprep.linear_model._penalty import is_unpenalized, warn_ratio_ignored

_UNSET = "warn"  # How scikit-learn spells a default that is about to change.


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == _UNSET)


class LogisticRegressionCV(LogisticRegression, linear_model.LogisticRegressionCV):
    """`LogisticRegression` with the C and `l1_ratio` that score best over folds.

    Parameters
    ----------
    Cs : int or array, default=10
        The values, or how many to space evenly in log C from 1e-4 to 1e4.
    l1_ratios : array, optional
        The shares of L1 to try; L2 alone if not given.
    cv : int, splitter or iterable of index pairs, optional
        Five stratified folds if not given.
    scoring : str or callable, optional
        Accuracy if not given. `score` uses it too.
    refit : bool, default=True
        Fit to all rows at the best values. If False, average each fold's best model.
    n_jobs : int, optional
        The most folds to run at once; as many as there are threads if not given.
    use_legacy_attributes : bool, default True
        Whether attributes have the older shapes, given second below.
    penalty, fit_intercept, class_weight, solver, tol, max_iter, penalty_factor
        And the rest: as in `LogisticRegression`.

    Attributes
    ----------
    Cs_, l1_ratios_ : ndarray of shapes (M,) and (L,)
    C_, l1_ratio_ : float; or ndarray with one entry per row of `coef_`
    scores_ : ndarray of shape (folds, L, M); or a dict by class of (folds, M, L)
    coefs_paths_ : ndarray of shape (folds, L, M, outputs, D); or a dict by class
        The dict's arrays have shape (folds, M, L, D). D counts the features and the
        intercept. The older shapes have no L axis unless `l1_ratios` is given.
    n_iter_ : ndarray of shape (folds, L, M); or (1, folds, M, L)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[0.01, 10]).fit(*load_iris(return_X_y=True))
    >>> model.C_.tolist()
    [10.0, 10.0, 10.0]
    """

    _parameter_constraints = _sklearn.constraints_of(
        linear_model.LogisticRegressionCV, **ADDED_CONSTRAINTS
    )

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = _UNSET,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "deprecated",
        scoring: Any = _UNSET,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = _UNSET,
        penalty_factor: Any = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.penalty_factor = penalty_factor

    score = linear_model.LogisticRegressionCV.score

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Cross-validate, then fit. `params` are routed to `cv` and `scoring`."""
        _sklearn.refuse_unrouted(params, self, "fit")
        if is_dask(X):
            raise TypeError(
                "LogisticRegressionCV cannot take Dask input, since folds mix the "
                "rows of all chunks. Fit LogisticRegression for each C instead."
            )
        ratios = self._ratios()
        count = isinstance(self.Cs, Integral)
        Cs = np.logspace(-4, 4, self.Cs) if count else read_grid(self.Cs)
        self.Cs_ = np.array([np.inf]) if is_unpenalized(self.penalty) else Cs
        data = self._read_labelled(X, y, sample_weight)
        self.classes_ = data.classes
        models, scores, n_iter = self._cross_validate(
            data, ratios, sample_weight, params
        )

        # Ties go to the first C, and then to the first ratio.
        by_C = np.nan_to_num(scores.transpose(0, 2, 1), nan=-np.inf, neginf=-np.inf)
        if self.refit:
            c, r = np.unravel_index(by_C.sum(axis=0).argmax(), by_C.shape[1:])
            C, ratio = float(self.Cs_[c]), float(ratios[r])
            start = models[:, r, c].mean(axis=0)
            solution = data.solve(self._options(data.table, [C], ratio, start, None))
            warn_unless_converged(solution.outcomes)
            model = solution.models[0]
        else:
            best = by_C.reshape(len(by_C), -1).argmax(axis=1)
            cs, rs = np.unravel_index(best, by_C.shape[1:])
            C, ratio = self.Cs_[cs].mean(), ratios[rs].mean()
            model = models[np.arange(len(models)), rs, cs].mean(axis=0)
        self.coef_, self.intercept_ = split_model(model)
        paths = models if self.fit_intercept else models[..., :-1]
        self._record(float(C), float(ratio), ratios, paths, scores, n_iter)
        return self

    def _ratios(self) -> Array:
        named = self.penalty not in ("deprecated", "elasticnet")
        if named or (self.penalty == "deprecated" and _is_unset(self.l1_ratios)):
            if not _is_unset(self.l1_ratios):
                warn_ratio_ignored("l1_ratios", self.l1_ratios, self.penalty)
            return np.array([float(self.penalty == "l1")])
        ratios = np.asarray(self.l1_ratios)
        valid = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "iuf"
        if not valid or not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(
                "l1_ratios must be an array-like of numbers between 0 and 1; got "
                f"(l1_ratios={self.l1_ratios!r})"
            )
        return ratios

    def _cross_validate(
        self, data: Labelled, ratios: Array, sample_weight: Data, params: dict[str, Any]
    ) -> tuple[Array, Array, Array]:
        """Models, scores and step counts, each by fold, ratio and C."""
        table = data.table
        weights = table.read_weights(sample_weight)
        split_params: dict[str, Any] = {}
        score_params = {} if weights is None else {"sample_weight": weights}
        scoring = "accuracy" if _is_unset(self.scoring) else self.scoring
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
            split_params = routed.splitter.split
            if scoring is self.scoring:
                score_params = routed.scorer.score
        X, y = table.to_array(), data.classes[data.codes]
        every = np.arange(table.rows)
        folds = [
            (every[train], every[test])
            for train, test in check_cv(self.cv, y, classifier=True).split(
                X, y, **split_params
            )
        ]
        if not folds:
            raise ValueError("cv gave no folds.")
        shape = (len(folds), len(ratios), len(self.Cs_))
        outputs = output_count(len(data.classes))
        core.require_memory(
            int(np.prod(shape)) * outputs, table.cols + 1, 1.3, "coefs_paths_"
        )
        models = np.empty((*shape, outputs, table.cols + 1))
        scores, n_iter = np.empty(shape), np.empty(shape, dtype=np.int32)
        order = np.argsort(self.Cs_, kind="stable")

        def run(task: int) -> list[Any]:
            f, r = divmod(task, len(ratios))
            train, test = folds[f]
            options = self._options(table, self.Cs_[order], ratios[r], None, None)
            solution: Solution = data.take(train).solve(options)
            models[f, r, order], n_iter[f, r, order] = (
                solution.models,
                solution.iterations,
            )
            own = _sklearn.take_params(X, score_params, test)
            scores[f, r] = score_models(
                models[f, r], self.Cs_, ratios[r], data, test, scoring, own
            )
            if self.verbose:
                best = scores[f, r].max()
                print(f"fold {f + 1}, l1_ratio {ratios[r]:g}: best score {best:.6g}")
            return solution.outcomes

        outcomes = run_folds(run, len(folds) * len(ratios), data, self.n_jobs)
        warn_unless_converged([outcome for path in outcomes for outcome in path])
        return models, scores, n_iter

    def _record(
        self,
        C: float,
        ratio: float,
        ratios: Array,
        paths: Array,
        scores: Array,
        n_iter: Array,
    ) -> None:
        unset = _is_unset(self.l1_ratios)
        self.l1_ratios_ = np.array([None]) if unset else ratios
        if not self.use_legacy_attributes:
            self.C_: Any = C
            self.l1_ratio_: Any = ratio
            self.coefs_paths_: Any = paths
            self.scores_: Any = scores
            self.n_iter_ = n_iter
            return

        def older(values: Array) -> Array:
            return values[:, 0] if unset else values.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :]
        self.C_ = np.full(len(labels), C)
        self.l1_ratio_ = np.full(len(labels), None if unset and self.refit else ratio)
        self.coefs_paths_ = {
            label: older(paths[:, :, :, k]) for k, label in enumerate(labels)
        }
        self.scores_ = {label: older(scores).copy() for label in labels}
        self.n_iter_ = older(n_iter)[None]
