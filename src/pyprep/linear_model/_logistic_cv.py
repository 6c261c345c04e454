"""Logistic regression with C and l1_ratio chosen by cross-validation."""

from numbers import Integral
from operator import attrgetter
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
from pyprep.linear_model._penalty import (
    inverse,
    is_unpenalized,
    is_unset,
    warn_ratio_ignored,
)


class LogisticRegressionCV(LogisticRegression, linear_model.LogisticRegressionCV):
    """`LogisticRegression` with the `alpha` and `l1_ratio` that score best over folds.

    Parameters
    ----------
    alphas : int or array, default=10
        The values, or how many to space evenly in log alpha from 1e4 down to 1e-4.
    Cs : int or array, optional
        The same as `1 / alpha`. Set one or the other.
    l1_ratios : array, default=(0.0,)
        The shares of L1 to try.
    cv : int, splitter or iterable of index pairs, optional
        Five stratified folds if not given.
    scoring : str or callable, optional
        Accuracy if not given. `score` uses it too. In the folds, rows count by sample
        weight times class weight.
    refit : bool, default=True
        Fit to all rows at the best values. If False, average each fold's best model.
    n_jobs : int, optional
        The most folds to run at once; as many as there are threads if not given.
    use_legacy_attributes : bool, default False
        Whether attributes have the older shapes, given second below.
    penalty, fit_intercept, class_weight, solver, tol, max_iter, penalty_factor
        And the rest: as in `LogisticRegression`.

    Attributes
    ----------
    alphas_, Cs_ : ndarray of shape (M,)
    l1_ratios_ : ndarray of shape (L,)
    alpha_, C_, l1_ratio_ : float; or ndarray with one entry per row of `coef_`
    scores_ : ndarray of shape (folds, L, M); or a dict by class of (folds, M, L)
    coefs_paths_ : ndarray of shape (folds, L, M, outputs, D); or a dict by class
        The dict's arrays have shape (folds, M, L, D). D counts the features and the
        intercept. The older shapes have no L axis if `l1_ratios` is None.
    n_iter_ : ndarray of shape (folds, L, M); or (1, folds, M, L)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(alphas=[100, 0.1])
    >>> model.fit(*load_iris(return_X_y=True)).alpha_
    0.1
    """

    _parameter_constraints = _sklearn.constraints_of(
        linear_model.LogisticRegressionCV,
        l1_ratios=["array-like", None],
        **ADDED_CONSTRAINTS,
    )
    # scikit-learn's properties, over the same state, but without its warnings.
    C_ = property(attrgetter("_C_"))
    Cs_ = property(attrgetter("_Cs_"))

    def __init__(
        self,
        *,
        alphas: Any = 10,
        Cs: Any = "deprecated",
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "deprecated",
        scoring: Any = "warn",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = "deprecated",
        penalty_factor: Any = None,
    ) -> None:
        self.alphas = alphas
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
        self.alphas_, self._Cs_ = self._strengths()
        data = self._read_labelled(X, y, sample_weight)
        self.classes_ = data.classes
        self.solver_ = self._solver_name(data.table, bool(ratios.any()))
        models, scores, n_iter = self._cross_validate(
            data, ratios, sample_weight, params
        )

        # Ties go to the first C, and then to the first ratio.
        by_C = np.nan_to_num(scores.transpose(0, 2, 1), nan=-np.inf, neginf=-np.inf)
        if self.refit:
            c, r = np.unravel_index(by_C.sum(axis=0).argmax(), by_C.shape[1:])
            alpha, C, ratio = self.alphas_[c], self.Cs_[c], float(ratios[r])
            start = models[:, r, c].mean(axis=0)
            solution = data.solve(self._options(data.table, [C], ratio, start, None))
            warn_unless_converged(solution.outcomes)
            model = solution.models[0]
        else:
            best = by_C.reshape(len(by_C), -1).argmax(axis=1)
            cs, rs = np.unravel_index(best, by_C.shape[1:])
            ratio = ratios[rs].mean()
            if is_unset(self.Cs):
                C = inverse(alpha := self.alphas_[cs].mean())
            else:
                alpha = inverse(C := self.Cs_[cs].mean())
            model = models[np.arange(len(models)), rs, cs].mean(axis=0)
        self.coef_, self.intercept_ = split_model(model)
        paths = models if self.fit_intercept else models[..., :-1]
        self.l1_ratios_ = ratios
        self.alpha_: Any = float(alpha)
        self._C_: Any = float(C)
        self.l1_ratio_: Any = float(ratio)
        self.coefs_paths_: Any = paths
        self.scores_: Any = scores
        self.n_iter_ = n_iter
        if self.use_legacy_attributes and not is_unset(self.use_legacy_attributes):
            self._take_older_shapes()
        return self

    def _strengths(self) -> tuple[Array, Array]:
        """The values to try, as alpha and as C."""
        if is_unset(self.Cs):
            alphas = self.alphas
            if isinstance(alphas, Integral):
                alphas = np.logspace(4, -4, int(alphas))
            Cs = inverse(alphas := read_grid(alphas, "alphas"))
        elif isinstance(self.alphas, Integral) and int(self.alphas) == 10:
            count = isinstance(self.Cs, Integral)
            Cs = np.logspace(-4, 4, self.Cs) if count else read_grid(self.Cs, "Cs")
            alphas = inverse(Cs)
        else:
            raise ValueError("Set either 'alphas' or its inverse 'Cs', but not both.")
        if is_unpenalized(self.penalty):
            return np.zeros(1), np.array([np.inf])
        return alphas, Cs

    def _ratios(self) -> Array:
        named = self.penalty not in ("deprecated", "elasticnet")
        if named or (self.penalty == "deprecated" and self.l1_ratios is None):
            if np.any(self.l1_ratios):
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
        scoring = self.scoring
        if scoring is None or is_unset(scoring):
            scoring = "accuracy"
        weights = data.weights
        if sample_weight is None and weights is not None:  # They are class weights.
            weights = weights if _sklearn.takes_weights(scoring) else None
        split_params: dict[str, Any] = {}
        score_params = {} if weights is None else {"sample_weight": weights}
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

    def _take_older_shapes(self) -> None:
        flat = self.l1_ratios is None

        def older(values: Array) -> Array:
            return values[:, 0] if flat else values.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :]
        ratio = None if flat and self.refit else self.l1_ratio_
        self.alpha_, self._C_, self.l1_ratio_ = (
            np.full(len(labels), value) for value in (self.alpha_, self.C_, ratio)
        )
        if flat:
            self.l1_ratios_ = np.array([None])
        self.coefs_paths_ = {
            label: older(self.coefs_paths_[:, :, :, k])
            for k, label in enumerate(labels)
        }
        self.scores_ = {label: older(self.scores_).copy() for label in labels}
        self.n_iter_ = older(self.n_iter_)[None]

    @staticmethod
    def _upgrade(state: dict[str, Any]) -> None:
        """Format 1 had no alphas, and other defaults, which a refit should keep."""
        state["alphas"] = 10
        if is_unset(state["l1_ratios"]):
            state["l1_ratios"] = None
        if is_unset(state["use_legacy_attributes"]):
            state["use_legacy_attributes"] = True
        if "C_" in state:
            state["_C_"], state["_Cs_"] = state.pop("C_"), state.pop("Cs_")
            state["alpha_"] = inverse(state["_C_"])
            state["alphas_"] = inverse(state["_Cs_"])
