"""The solver's hook, which serves `verbose` and scikit-learn's callbacks."""

from pyprep._callbacks import Task
from pyprep._solver import split_model
from pyprep._types import Array

_STEP = "newton-iter"


class Monitor:
    def __init__(self, verbose: int, fit: Task | None) -> None:
        self._verbose, self._fit = verbose, fit
        self._stepped = False
        if fit:
            self._step = fit.begin_subtask(_STEP, None)

    def __call__(
        self, iteration: int, objective: float, gain: float, model: Array
    ) -> bool:
        if self._verbose:
            print(f"step {iteration}: objective / C {objective:.10g}, gain {gain:.1e}")
        if not self._fit:
            return False
        coef, intercept = split_model(model)
        return self._end_step(self._fit, {"coef_": coef, "intercept_": intercept})

    def _end_step(self, fit: Task, attributes: dict[str, Array]) -> bool:
        self._stepped = True
        stop = self._step.end(attributes)
        # Whether another step follows is not known yet, so the last one may be empty.
        self._step = fit.begin_subtask(_STEP, attributes)
        return stop

    def close(self) -> None:
        if not self._fit:
            return
        if not self._stepped:  # Callbacks are shown a model at least once.
            self._end_step(self._fit, {})
        self._step.end_empty()
        self._fit.end({})
