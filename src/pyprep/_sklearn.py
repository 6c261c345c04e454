"""The one module that touches scikit-learn's private names."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from sklearn import get_config
from sklearn.callback._callback_support import (
    CallbackSupportMixin,
    callback_management_context,
)
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection._split import _validate_shuffle_split as split_sizes
from sklearn.pipeline import _name_estimators as name_estimators
from sklearn.utils import _safe_indexing as take_any
from sklearn.utils._param_validation import (
    Hidden,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.metadata_routing import _raise_for_params as refuse_unrouted
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import _check_feature_names as check_feature_names
from sklearn.utils.validation import _check_method_params as take_params
from sklearn.utils.validation import _check_n_features as check_width
from sklearn.utils.validation import _check_sample_weight as check_weights
from sklearn.utils.validation import _get_feature_names as feature_names

from pyprep._types import Array, Data

__all__ = [
    "Hidden",
    "Interval",
    "StrOptions",
    "callback_management_context",
    "check_feature_names",
    "check_weights",
    "check_width",
    "feature_names",
    "name_estimators",
    "refuse_unrouted",
    "split_sizes",
    "take_any",
    "take_params",
]

_SIMPLE = frozenset({bool, int, float, str, type(None)})
_accepted: set[tuple[Any, ...]] = set()
_parameter_names: dict[type, list[str]] = {}


def _check_once(owner: Any, values: list[Any], check: Callable[[], None]) -> None:
    """Run a check of parameters, unless the same plain values have passed it before."""
    types = [*map(type, values)]
    key = (owner, *values, *types) if _SIMPLE.issuperset(types) else None
    if key in _accepted or get_config()["skip_parameter_validation"]:
        return
    check()
    if key is not None:
        if len(_accepted) > 1000:
            _accepted.clear()
        _accepted.add(key)


def check_parameters(estimator: Any) -> None:
    kind = type(estimator)
    if kind not in _parameter_names:
        _parameter_names[kind] = kind._get_param_names()
    values = [getattr(estimator, name) for name in _parameter_names[kind]]
    # A tuple's constraint is on its type alone.
    plain = [str(tuple) if type(value) is tuple else value for value in values]
    _check_once(kind, plain, estimator._validate_params)


def check_arguments(twin: Any, **arguments: Any) -> None:
    """Hold a function's arguments to the constraints of scikit-learn's function."""
    constraints = twin._skl_parameter_constraints
    _check_once(
        twin,
        [*arguments.values()],
        lambda: validate_parameter_constraints(constraints, arguments, twin.__name__),
    )


def check_logistic_arguments(caller: str, **arguments: Any) -> None:
    constraints = LogisticRegressionCV._parameter_constraints
    validate_parameter_constraints(constraints, arguments, caller)


def constraints_of(parent: Any, **changes: list[Any]) -> dict[str, Any]:
    return {**parent._parameter_constraints, **changes}


def has_callbacks(estimator: Any) -> bool:
    return "_skl_callbacks" in estimator.__dict__


def set_callbacks(estimator: Any, callbacks: Iterable[Any]) -> None:
    """Set callbacks, without scikit-learn's warning about solvers that ignore them."""
    CallbackSupportMixin.set_callbacks(estimator, *callbacks)


def callback_context(estimator: Any, max_subtasks: int) -> Any:
    return estimator._init_callback_context(max_subtasks=max_subtasks)


def callback_metadata(
    estimator: Any, sample_weight: Data, params: dict[str, Any]
) -> Any:
    """What each hook of the callbacks has asked for, by the hook's name."""
    refuse_unrouted(params, estimator, "fit")
    if not get_config()["enable_metadata_routing"]:
        return estimator._get_manual_callback_params(sample_weight)
    routed = process_routing(estimator, "fit", sample_weight=sample_weight, **params)
    return routed.callback


def output_container(estimator: Any, default: str) -> str:
    """What `set_output` makes of this estimator's results, given the global setting."""
    own = estimator.__dict__.get("_sklearn_output_config")
    return default if own is None else str(own.get("transform", default))


def takes_weights(scoring: Any) -> bool:
    scorer = get_scorer(scoring)
    if get_config()["enable_metadata_routing"]:
        return bool(get_routing_for_object(scorer).consumes("score", ["sample_weight"]))
    metric = getattr(scorer, "_score_func", scorer)
    return "sample_weight" in inspect.signature(metric).parameters


def scorer_for_classes(scorer: Any, classes: Array) -> Any:
    """A scorer that is told of all classes, even those that a fold lacks."""
    metric = getattr(scorer, "_score_func", None)
    accepted = inspect.signature(metric).parameters if metric else {}
    if "labels" not in accepted:
        return scorer
    extra = {"labels": classes}
    if len(classes) == 2 and "pos_label" in accepted:
        extra["pos_label"] = classes[1]
    return make_scorer(
        metric,
        greater_is_better=scorer._sign > 0,
        response_method=scorer._response_method,
        **(extra | scorer._kwargs),
    )


def publish(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Finish a public module that stands in for scikit-learn's of the same name.

    Its classes pickle under it, and the names it lacks resolve to scikit-learn's.
    """
    module = namespace["__name__"]
    twin = importlib.import_module(module.replace("pyprep", "sklearn", 1))
    for name in names:
        namespace[name].__module__ = module

    def lookup(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(twin, name)

    namespace["__getattr__"] = lookup
    namespace["__dir__"] = lambda: sorted({*namespace, *twin.__all__})
