"""Turns pyprep's estimators into plain scikit-learn ones, wherever they are nested."""

import io
import pickle
from inspect import isclass, isfunction
from numbers import Integral
from typing import Any

import numpy as np

from pyprep._twins import twins

type Grid = dict[str, Any]

# scikit-learn's own private state: `set_output`, callbacks, metadata requests, and
# what `C_` and `Cs_` read.
_KEPT_PRIVATE = (
    "_sklearn_output_config",
    "_skl_callbacks",
    "_metadata_request",
    "_C_",
    "_Cs_",
)
_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV")
_FOR_ANY_PENALTY = ("auto", "newton-cd", "newton-cd-gram", "saga")
_UNSET = "deprecated"  # scikit-learn warns of any other value of some parameters.


def _solver_for(solver: str, l1_ratios: Any, liblinear_fits: bool) -> str:
    """The solver asked for if scikit-learn's fits these penalties, or else "auto"."""
    ratios = set(np.ravel(l1_ratios).tolist())
    if solver == "liblinear":
        able = liblinear_fits and ratios in ({0}, {1})
    else:
        able = solver in _FOR_ANY_PENALTY or (ratios == {0} and solver != "cd")
    return solver if able else "auto"


def _respelt(penalty: str | None, cv: bool) -> dict[str, Any]:
    """The parameters that say what `penalty` says, which scikit-learn lacks."""
    name = str(penalty).lower()
    if name in (_UNSET, "elasticnet"):
        return {}
    ratio = float(name == "l1")
    if cv:
        free = {"alphas": (0.0,), "Cs": _UNSET} if name == "none" else {}
        return {"l1_ratios": (ratio,), **free}
    return {
        "l1_ratio": ratio,
        **({"alpha": 0.0, "C": _UNSET} if name == "none" else {}),
    }


def _adapt_logistic(model: Any, binary: bool) -> None:
    state, cv = vars(model), hasattr(model, "Cs")
    state |= _respelt(state.pop("penalty"), cv)
    if cv:
        if model.l1_ratios is None:
            model.l1_ratios = (0.0,)
        ratios, Cs, alphas = model.l1_ratios, model.Cs, model.alphas
    else:
        state.pop("n_jobs", None)
        model.l1_ratio = model.l1_ratio or 0.0
        if model.C == 1:
            model.C = _UNSET
        ratios, Cs, alphas = model.l1_ratio, model.C, model.alpha
    if hasattr(model, "classes_"):
        binary = len(model.classes_) == 2
    penalized = np.all(alphas) and np.inf not in np.ravel(Cs).tolist()
    model.solver = _solver_for(model.solver, ratios, bool(binary and penalized))
    liblinear = model.solver == "liblinear"
    if not (liblinear and model.dual and not np.any(ratios)):
        model.dual = _UNSET
    if not liblinear or model.intercept_scaling == 1:
        model.intercept_scaling = _UNSET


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


def _logistic_parts(grid: Grid, estimator: Any) -> dict[str, list[Any]]:
    """The logistic models whose parameters a grid sets, by the prefix of their keys."""
    parts = {"": estimator, **estimator.get_params()}
    found = {
        path and f"{path}__": [
            model
            for model in grid.get(path, [parts.get(path)])
            if type(model).__name__ in _LOGISTIC
        ]
        for path in sorted({key.rpartition("__")[0] for key in grid})
    }
    return {prefix: models for prefix, models in found.items() if models}


def _adapt_grid(grid: Grid, prefix: str, models: list[Any], binary: bool) -> list[Grid]:
    """Grids that try the same logistic models, and are valid for scikit-learn's."""
    cv = hasattr(models[0], "Cs")
    lacking = ["penalty", "penalty_factor"] + ([] if cv else ["n_jobs"])
    shared = {
        key: values
        for key, values in grid.items()
        if key not in [prefix + name for name in lacking]
    }
    varied = any(prefix + key in grid for key in ("penalty", "l1_ratio", "l1_ratios"))
    has_l1 = any(np.any(m.l1_ratios if cv else m.l1_ratio) for m in models)

    def valid(solver: str) -> str:
        if binary and solver == "liblinear":
            return solver
        return _solver_for(solver, (0, 1) if varied or has_l1 else 0, False)

    if (key := f"{prefix}solver") in grid:
        shared[key] = [*map(valid, grid[key])]
    for model in models:
        model.solver = valid(model.solver)
    return [
        shared | {prefix + key: [value] for key, value in _respelt(penalty, cv).items()}
        for penalty in grid.get(f"{prefix}penalty", [_UNSET])
    ]


def _adapt_search(search: Any, binary: bool) -> None:
    def adapted(grid: Grid) -> list[Grid]:
        grids = [grid]
        for part in _logistic_parts(grid, search.estimator).items():
            grids = [new for old in grids for new in _adapt_grid(old, *part, binary)]
        return grids

    name = "param_grid" if hasattr(search, "param_grid") else "param_distributions"
    if given := getattr(search, name, None):
        single = isinstance(given, dict)
        grids = [new for old in ([given] if single else given) for new in adapted(old)]
        setattr(search, name, grids[0] if single and len(grids) == 1 else grids)
    if hasattr(search, "best_params_"):
        (best,) = adapted({key: [value] for key, value in search.best_params_.items()})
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
    """A deep copy that has scikit-learn's functions for ours, and all objects in it.

    Unlike `deepcopy`, a pickler is shown each function. Functions and classes go
    around it, so that lambdas and local ones need no name.
    """
    swaps: dict[Any, Any] = {t.ours: t.theirs for t in twins() if isfunction(t.ours)}
    shared: list[Any] = []

    class Writer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not (isfunction(value) or isclass(value)):
                return None
            shared.append(swaps.get(value, value))
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return shared[index]

    Writer(file := io.BytesIO()).dump(estimator)
    file.seek(0)
    reader = Reader(file)
    return reader.load(), list(reader.memo.copy().values())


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
    ('sklearn.linear_model._logistic', 1.0, 'auto')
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
