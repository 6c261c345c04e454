"""The solver's hook, which serves `verbose` and scikit-learn's callbacks."""

from typing import Any

from pyprep import _sklearn
from pyprep._solver import split_model
from pyprep._types import Array, Data


class Monitor:
    def __init__(self, estimator: Any, task: dict[str, Any]) -> None:
        self._verbose = estimator.verbose
        self._task = {"estimator": estimator, **task}
        self._fit = _sklearn.callback_context(estimator, max(estimator.max_iter, 1) + 1)
        self._stepped = False
        if self._fit is not None:
            self._fit.call_on_fit_task_begin(**self._task)
            self._begin_step(None)

    @staticmethod
    def of(estimator: Any, X: Data, y: Data, sample_weight: Data) -> "Monitor | None":
        if not (estimator.verbose or _sklearn.has_callbacks(estimator)):
            return None
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        return Monitor(estimator, {"X": X, "y": y, "metadata": metadata})

    def _begin_step(self, attributes: dict[str, Array] | None) -> None:
        self._step = self._fit.subcontext(task_name="newton-iter")
        self._step.call_on_fit_task_begin(
            reconstruction_attributes=attributes, **self._task
        )

    def __call__(
        self, iteration: int, objective: float, gain: float, model: Array
    ) -> bool:
        if self._verbose:
            print(f"step {iteration}: objective / C {objective:.10g}, gain {gain:.1e}")
        if self._fit is None:
            return False
        coef, intercept = split_model(model)
        return self._end_step({"coef_": coef, "intercept_": intercept})

    def _end_step(self, attributes: dict[str, Array]) -> bool:
        self._stepped = True
        stop = self._step.call_on_fit_task_end(
            reconstruction_attributes=attributes, **self._task
        )
        # Whether another step follows is not known yet, so the last one may be empty.
        self._begin_step(attributes)
        return bool(stop)

    def close(self) -> None:
        if self._fit is None:
            return
        if not self._stepped:  # Callbacks are shown a model at least once.
            self._end_step({})
        self._step.call_on_fit_task_end(estimator=self._task["estimator"])
        self._fit.call_on_fit_task_end(reconstruction_attributes={}, **self._task)
