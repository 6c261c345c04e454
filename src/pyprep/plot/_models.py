"""What the plots read from models, pipelines and tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pyprep._types import Array, Data


def steps_of(model: Any) -> list[Any]:
    """The estimators that X passes through, with searches and pipelines opened up."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [model]
    active = [step for _, step in model.steps if not isinstance(step, str | None)]
    return [inner for step in active for inner in steps_of(step)]


def steps_until(model: Any, attribute: str, expected: str) -> list[Any]:
    """The steps up to and with the last that has a fitted attribute."""
    steps = steps_of(model)
    for end in range(len(steps), 0, -1):
        if hasattr(steps[end - 1], attribute):
            return steps[:end]
    if hasattr(model, "fit"):
        check_is_fitted(model)
    raise TypeError(f"Expected {expected}; got {type(model).__name__}.")


def transform(steps: list[Any], X: Data) -> Data:
    for step in steps:
        X = step.transform(X)
    return X


def dense(X: Data) -> Array:
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=np.float64)


def column_names(X: Data) -> Any:
    return getattr(X, "column_names", getattr(X, "columns", None))


def names_after(steps: list[Any], names: Any) -> Any:
    """What the steps make of these column names, or None if one of them cannot say."""
    for step in steps:
        try:
            names = step.get_feature_names_out(
                getattr(step, "feature_names_in_", names)
            )
        except AttributeError, ValueError:
            names = None
    return names


def name_features(given: Any, found: Any, count: int) -> list[str]:
    names = found if given is None else given
    if names is None:
        return [f"x{j}" for j in range(count)]
    if len(names) != count:
        raise ValueError(f"feature_names has {len(names)} names for {count} features.")
    return [str(name) for name in names]


def name_classes(given: Any, classes: Array) -> list[str]:
    """`given` maps labels to names, or lists the names in the order of the labels."""
    labels = classes.tolist()
    if given is None:
        return [str(label) for label in classes]
    if isinstance(given, Mapping):
        return [str(given.get(label, label)) for label in labels]
    if len(given) == len(labels):
        return [str(name) for name in given]
    if classes.dtype.kind in "iu" and min(labels) >= 0 and max(labels) < len(given):
        return [str(given[label]) for label in labels]
    raise ValueError(f"class_names has {len(given)} names for {len(labels)} classes.")


def name_component(pca: Any, index: int) -> str:
    return f"PC {index + 1} ({pca.explained_variance_ratio_[index]:.1%} of variance)"
