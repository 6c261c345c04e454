"""A pipeline that fuses its affine steps. Other names resolve to `sklearn.pipeline`."""

import functools
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from sklearn import get_config, pipeline
from sklearn.utils.metaestimators import available_if

from pyprep import _sklearn
from pyprep._estimator import Estimator
from pyprep._fusion import deferred_scalers
from pyprep._types import Data
from pyprep.decomposition import PCA, IncrementalPCA, TruncatedSVD
from pyprep.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
)
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

__all__ = ["Pipeline", "make_pipeline"]

# Exact types, since a subclass may have changed what a step does.
_SCALERS = frozenset({StandardScaler, MinMaxScaler, MaxAbsScaler})
_PROJECTIONS = frozenset({PCA, IncrementalPCA, TruncatedSVD})
_AFFINE = _SCALERS | _PROJECTIONS
_WITH_MATRIX = _PROJECTIONS | {
    LogisticRegression,
    LogisticRegressionCV,
    ElasticNet,
    Lasso,
    Ridge,
}


def _can_defer(step: Any, container: str) -> bool:
    """Whether nobody would notice if this step's output were never built."""
    return (
        type(step) in _AFFINE
        and step._foldable()
        and _sklearn.output_container(step, container) == "default"
    )


def _active(steps: Any) -> list[Any]:
    return [step for _, step in steps if step is not None and not isinstance(step, str)]


def _fitted_in_place(estimator: Any) -> Iterator[Any]:
    """The estimator, and those within it that its `fit` changes, uncloned."""
    if hasattr(estimator, "__dict__"):
        yield estimator
    parts = []
    if isinstance(estimator, pipeline.Pipeline):
        parts = estimator.steps
    elif isinstance(estimator, pipeline.FeatureUnion):
        parts = estimator.transformer_list
    for part in _active(parts):
        yield from _fitted_in_place(part)


def _inherited(name: str) -> Callable[[Any], bool]:
    """Whether scikit-learn's pipeline would offer this method."""

    def check(self: Any) -> bool:
        try:
            return bool(getattr(super(Pipeline, self), name))
        except AttributeError as error:
            raise error.__cause__ or error from None  # The cause names the step.

    return check


def _fused_fit(name: str) -> Any:
    @functools.wraps(getattr(pipeline.Pipeline, name))
    def method(self: Pipeline, X: Data, y: Data = None, **params: Any) -> Any:
        fit = getattr(super(Pipeline, self), name)
        _sklearn.check_parameters(self)
        self._validate_steps()
        steps = _active(self.steps)
        before = [(part, dict(vars(part))) for part in _fitted_in_place(self)]
        token = deferred_scalers.set(self._scalers_before_pca(steps))
        try:
            return fit(X, y, **params)
        except BaseException:
            for part, state in before:
                part.__dict__ = state
            raise
        finally:
            deferred_scalers.reset(token)

    return method if name == "fit" else available_if(_inherited(name))(method)


def _fused_call(name: str) -> Any:
    @functools.wraps(getattr(pipeline.Pipeline, name))
    def method(self: Pipeline, X: Data, **params: Any) -> Any:
        fed = None if params else self._feed(X)
        if fed is None:
            return getattr(super(Pipeline, self), name)(X, **params)
        return getattr(self.steps[-1][1], name)(fed)

    def offered(self: Pipeline) -> bool:
        last = self.steps[-1][1] if self.steps else None
        quick = name != "transform" and hasattr(last, name)
        return quick or _inherited(name)(self)

    return available_if(offered)(method)


class Pipeline(Estimator, pipeline.Pipeline):
    """scikit-learn's `Pipeline`, which does not build tables between affine steps.

    In `fit`, a scaler followed by `PCA` hands on only its scale. In prediction,
    consecutive scalers, projections and a linear model become one map, so X is read
    once. Every step has the attributes that it would have otherwise, and nothing is
    cached, so steps may be edited or refitted.

    Parameters
    ----------
    steps : list of (name, estimator)
    transform_input, memory, verbose
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression())
    >>> round(model.fit(X, y).score(X, y), 2)
    0.97
    """

    fit = _fused_fit("fit")
    fit_transform = _fused_fit("fit_transform")
    fit_predict = _fused_fit("fit_predict")
    transform = _fused_call("transform")
    predict = _fused_call("predict")
    predict_proba = _fused_call("predict_proba")
    predict_log_proba = _fused_call("predict_log_proba")
    decision_function = _fused_call("decision_function")

    @available_if(_inherited("score"))
    def score(
        self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any
    ) -> Any:
        """Transform X, and return the last step's score."""
        last = self.steps[-1][1]
        routed = params or get_config()["enable_metadata_routing"]
        # These score through other methods than `predict`, or through a user's code.
        own_way = type(last) in _PROJECTIONS or type(last) is LogisticRegressionCV
        fed = None if routed or own_way else self._feed(X)
        if fed is None:
            return super().score(X, y, sample_weight, **params)
        return last.score(fed, y, sample_weight=sample_weight)

    def _scalers_before_pca(self, steps: list[Any]) -> frozenset[int]:
        if self.memory is not None or _sklearn.has_callbacks(self):
            return frozenset()
        container = get_config()["transform_output"]
        return frozenset(
            id(step)
            for step, after in pairwise(steps)
            if type(step) in _SCALERS
            and type(after) is PCA
            and _can_defer(step, container)
            and _sklearn.output_container(after, container) == "default"
            and sum(other is step for other in steps) == 1
        )

    def _feed(self, X: Data) -> Any:
        """What the last step should be called on, or None if nothing can be fused."""
        steps = [
            step for _, step in self.steps if step is not None and type(step) is not str
        ]
        if len(steps) < 2 or steps[-1] is not self.steps[-1][1]:
            return None
        container = get_config()["transform_output"]
        # A step is deferred if the next has a matrix to fold it into, or is deferred.
        plan, after, deferred = [], steps[-1], False
        for step in steps[-2::-1]:
            absorbs = deferred or (
                type(after) in _WITH_MATRIX
                and (type(after) not in _PROJECTIONS or _can_defer(after, container))
            )
            deferred = absorbs and _can_defer(step, container)
            plan.append(step._defer if deferred else None)
            after = step
        if not any(plan):
            return None
        for step, defer in zip(steps, reversed(plan), strict=False):
            X = (defer or step.transform)(X)
        return X


def make_pipeline(
    *steps: Any,
    memory: Any = None,
    transform_input: Any = ("X_val",),
    verbose: bool = False,
) -> Pipeline:
    """A `Pipeline` whose steps are named after their classes, in lower case."""
    named = _sklearn.name_estimators(steps)
    return Pipeline(
        named, transform_input=transform_input, memory=memory, verbose=verbose
    )


_sklearn.publish(globals(), __all__)
