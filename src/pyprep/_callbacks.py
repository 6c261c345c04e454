"""Reports the tasks of a fit to scikit-learn's callbacks."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pyprep import _sklearn
from pyprep._types import Array, Data


@dataclass(frozen=True)
class Task:
    context: Any
    estimator: Any
    X: Data
    y: Data
    metadata: Any  # By the name of the hook that it is for.

    @classmethod
    def of_fit(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        sample_weight: Data,
        params: dict[str, Any],
        max_subtasks: int = 0,
    ) -> Self | None:
        """Begin a fit's task, if it has callbacks. Refuses `params` that none take."""
        listening = _sklearn.has_callbacks(estimator)
        if not (listening or params):
            return None
        metadata = _sklearn.callback_metadata(estimator, sample_weight, params)
        if not listening:
            return None
        context = _sklearn.callback_context(estimator, max_subtasks)
        return cls(context, estimator, X, y, metadata)._begin(None)

    def begin_subtask(self, name: str, attributes: dict[str, Array] | None) -> Self:
        """`attributes` make the estimator the model so far, here and in `end`."""
        return replace(self, context=self.context.subcontext(name))._begin(attributes)

    def end(self, attributes: dict[str, Array]) -> bool:
        """Returns whether a callback asks for the fit to stop."""
        return bool(self._call("on_fit_task_end", attributes))

    def end_empty(self) -> None:
        self.context.call_on_fit_task_end(estimator=self.estimator)

    def _begin(self, attributes: dict[str, Array] | None) -> Self:
        self._call("on_fit_task_begin", attributes)
        return self

    def _call(self, hook: str, attributes: dict[str, Array] | None) -> Any:
        return getattr(self.context, f"call_{hook}")(
            estimator=self.estimator,
            X=self.X,
            y=self.y,
            metadata=self.metadata[hook],
            reconstruction_attributes=attributes,
        )
