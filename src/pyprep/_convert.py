"""Turns pyprep's estimators into plain scikit-learn ones, wherever they are nested."""

import copy
from inspect import isfunction
from numbers import Integral
from typing import Any

import numpy as np

from pyprep._twins import twins

# scikit-learn's own private state: `set_output`, callbacks and metadata requests.
_KEPT_PRIVATE = ("_sklearn_output_config", "_skl_callbacks", "_metadata_request")
_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV")


def _solver_for(solver: str, l1_ratios: Any, liblinear_fits: bool = True) -> str:
    """The solver asked for if scikit-learn's fits these penalties, or one that does."""
    ratios = set(np.ravel(l1_ratios).tolist())
    if solver == "liblinear":
        able = liblinear_fits and ratios in ({0}, {1})
    else:
        able = solver == "saga" or (ratios == {0} and solver not in ("auto", "cd"))
    return solver if able else "lbfgs" if ratios == {0} else "saga"


def _set_solver(model: Any, solver: str) -> None:
    if solver == "saga" != model.solver:  # Its passes do far less than Newton steps.
        model.max_iter *= 100
    model.solver = solver
    model.dual = model.dual and solver == "liblinear"


def _adapt_logistic(model: Any, binary: bool) -> None:
    """Say with C and l1_ratio what `penalty`, which scikit-learn is dropping, said."""
    from pyprep.linear_model._penalty import is_unpenalized

    penalty, model.penalty = model.penalty, "deprecated"
    by_ratio = penalty in ("deprecated", "elasticnet")
    if hasattr(model, "Cs"):
        if not by_ratio or model.l1_ratios is None:
            model.l1_ratios = (float(penalty == "l1"),)
        if is_unpenalized(penalty):
            model.Cs = (np.inf,)
        ratios = 0 if isinstance(model.l1_ratios, str) else model.l1_ratios
        Cs = model.Cs
    else:
        if not by_ratio or model.l1_ratio is None:
            model.l1_ratio = float(penalty == "l1")
        if is_unpenalized(penalty):
            model.C = np.inf
        model.n_jobs = None
        ratios, Cs = model.l1_ratio, model.C
    if hasattr(model, "classes_"):
        binary = len(model.classes_) == 2
    finite = bool(np.isfinite(Cs).all())
    _set_solver(model, _solver_for(model.solver, ratios, binary and finite))
    model.dual = model.dual and not np.any(ratios)


def _adapt_whitening(pca: Any) -> None:
    """Move into `components_` each divisor that scikit-learn would get wrong.

    It divides by the root of the variance, but by no less than epsilon. pyprep scores 0
    where there is no variance, and has divisors whose squares would overflow.
    """
    divisor, variance = pca._whitening_divisor(), pca.explained_variance_
    floor = np.finfo(variance.dtype).eps
    wrong = (variance < floor**2) | np.isinf(variance)
    pca.components_[wrong] *= (floor / divisor[wrong])[:, None]
    variance[wrong] = floor**2


def _adapt(model: Any, name: str, binary: bool) -> None:
    """Make the parameters and the fitted state mean the same to scikit-learn."""
    if name in _LOGISTIC:
        _adapt_logistic(model, binary)
    elif name == "Ridge" and model.positive != (model.solver == "lbfgs"):
        model.solver = "auto"
    elif name in ("PCA", "IncrementalPCA"):
        # Asking for the components also makes IncrementalPCA derive its attributes.
        if hasattr(model, "components_") and model.whiten:
            _adapt_whitening(model)
        counted = isinstance(model.n_components, Integral | None)
        if not counted and model.svd_solver in ("arpack", "randomized"):
            model.svd_solver = "full"


def _adapt_grid(grid: dict[str, Any], estimator: Any, binary: bool) -> None:
    """Make the values that a search tries valid for scikit-learn's logistic models."""
    parts = {"": estimator, **estimator.get_params()}
    for path in {key.rpartition("__")[0] for key in grid}:
        prefix = path and f"{path}__"
        grid.pop(f"{prefix}penalty_factor", None)
        models = [
            model
            for model in grid.get(path, [parts.get(path)])
            if type(model).__name__ in _LOGISTIC
        ]
        if not models:
            continue
        if (key := f"{prefix}penalty") in grid:
            spelt = [str(penalty).lower() for penalty in grid[key]]
            grid[key] = [None if penalty == "none" else penalty for penalty in spelt]
        varied = any(
            prefix + key in grid for key in ("penalty", "l1_ratio", "l1_ratios")
        )
        needs_saga = varied or any(model.solver == "saga" for model in models)
        ratios = (0, 1) if needs_saga else 0
        if (key := f"{prefix}solver") in grid:
            grid[key] = [
                solver
                if binary and solver == "liblinear"
                else _solver_for(solver, ratios, False)
                for solver in grid[key]
            ]
        for model in models:
            if varied and model.solver != "liblinear":
                _set_solver(model, "saga")


def _adapt_search(search: Any, binary: bool) -> None:
    grids = getattr(search, "param_grid", None) or getattr(
        search, "param_distributions", []
    )
    for grid in [grids] if isinstance(grids, dict) else grids:
        _adapt_grid(grid, search.estimator, binary)
    if hasattr(search, "best_params_"):
        best = {key: [value] for key, value in search.best_params_.items()}
        _adapt_grid(best, search.estimator, binary)
        search.best_params_ = {key: value for key, (value,) in best.items()}


def _become(model: Any, theirs: type, binary: bool) -> None:
    _adapt(model, theirs.__name__, binary)
    model.__dict__ = {
        name: value
        for name, value in vars(model).items()
        if name in _KEPT_PRIVATE or not (name[0] == "_" or name == "penalty_factor")
    }
    model.__class__ = theirs


def _copy_with_parts(estimator: Any) -> tuple[Any, list[Any]]:
    """A deep copy that has scikit-learn's functions for ours, and all objects in it."""
    memo = {id(twin.ours): twin.theirs for twin in twins() if isfunction(twin.ours)}
    result, done = copy.deepcopy(estimator, memo), 0
    while fresh := list(memo.values())[done:]:
        done += len(fresh)
        for part in fresh:
            # A masked array, as in `cv_results_`, copies its objects past the memo.
            if isinstance(part, np.ma.MaskedArray) and part.dtype == object:
                part.data[...] = copy.deepcopy(part.data.copy(), memo)
    return result, list(memo.values())


def to_sklearn(estimator: Any) -> Any:
    """A copy in which every pyprep estimator is scikit-learn's, with the same fit.

    The copy unpickles without pyprep, and converts with skl2onnx. Parameters that
    scikit-learn would refuse are respelt, so it can be cloned and refitted too;
    `penalty_factor` has no equivalent, and a refit goes without it.

    Parameters
    ----------
    estimator : estimator
        Fitted or not. A pipeline, search or other composite is converted throughout.

    Raises
    ------
    TypeError
        If it holds a subclass of one of pyprep's estimators.

    Examples
    --------
    >>> from pyprep.linear_model import LogisticRegression
    >>> plain = to_sklearn(LogisticRegression(penalty="L1").fit([[0], [9]], [0, 1]))
    >>> type(plain).__module__, plain.l1_ratio, plain.solver
    ('sklearn.linear_model._logistic', 1.0, 'saga')
    """
    from sklearn.model_selection import GridSearchCV

    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise TypeError(f"to_sklearn takes an estimator; got {estimator!r}.")
    counterparts = {twin.ours: twin.theirs for twin in twins()}
    result, parts = _copy_with_parts(estimator)
    # The fitted models tell what the unfitted ones beside them will be refitted to.
    logistic = [part for part in parts if type(part).__name__ in _LOGISTIC]
    binary = all(len(getattr(part, "classes_", ())) <= 2 for part in logistic)
    for part in parts:
        kind = type(part)
        if kind in counterparts:
            _become(part, counterparts[kind], binary)
        elif any(base.__module__.startswith("pyprep.") for base in kind.__mro__):
            raise TypeError(
                f"{kind.__name__} needs pyprep and has no counterpart in scikit-learn, "
                "so it cannot be converted."
            )
    for part in parts:
        if isinstance(part, GridSearchCV.__base__):
            _adapt_search(part, binary)
    return result
