"""The options that go into the core's solver, and what comes out."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyprep._summaries import Moments
from pyprep._types import Array

# Moving the logits by this much adds at most about 1e-7 to the relative objective.
LOGIT_SLACK = 5e-4


@dataclass(frozen=True)
class Options:
    """`glm/fit.h` says what each means. A strength is a pair (l1, l2)."""

    strengths: Any
    factors: Array | None = None
    fit_intercept: bool = True
    intercept_scaling: float = 0.0
    positive: bool = False
    coordinate_descent: bool = False
    tol: float = 1e-4
    max_iter: int = 100
    gap_limit: float = -1.0
    start: Array | None = None
    # Takes the iteration, the objective, its estimated excess and the model.
    monitor: Callable[[int, float, float, Array], bool] | None = None


class Outcome(NamedTuple):
    stop: str
    iterations: int
    excess: float
    gap: float


class Solution:
    """Models of shape (strengths, outputs, features + 1), with the intercept last."""

    def __init__(
        self, result: tuple[Array, list[Any], float], moments: Moments
    ) -> None:
        models, outcomes, self.largest_pull = result
        self.models = models.reshape(len(outcomes), -1, models.shape[1])
        self.outcomes = [Outcome(*outcome) for outcome in outcomes]
        self.moments = moments

    @property
    def iterations(self) -> Array:
        return np.array([outcome.iterations for outcome in self.outcomes], np.int32)


def output_count(classes: int) -> int:
    """How many scores a row has: two classes share one."""
    return classes if classes > 2 else 1


def split_model(model: Array) -> tuple[Array, Array]:
    """Coefficients and intercepts."""
    return model[..., :-1].copy(), model[..., -1].copy()


def round_model(
    model: Array,
    dtype: np.dtype[Any],
    moments: Moments,
    has_intercept: bool,
    slack: Array | float = LOGIT_SLACK,
) -> tuple[Array, Array]:
    """`split_model` in `dtype`, unless that would move the scores by over `slack`.

    The intercepts make up for what rounding the coefficients does to the mean score.
    """
    if dtype == model.dtype:
        return split_model(model)
    with np.errstate(all="ignore"):
        coef = model[..., :-1].astype(dtype)
        lost = model[..., :-1] - coef
        wanted = model[..., -1] + np.einsum("...j,j", lost, moments.mean)
        intercept = (wanted if has_intercept else model[..., -1]).astype(dtype)
        lost *= moments.deviation
        spread = np.sqrt(np.einsum("...j,...j", lost, lost))
        harmless = (np.hypot(spread, wanted - intercept) <= slack).all()
    return (coef, intercept) if harmless else split_model(model)


def read_penalty_factor(factors: Any, n_features: int) -> Array | None:
    if factors is None:
        return None
    array = np.asarray(factors, dtype=np.float64)
    if array.shape != (n_features,):
        raise ValueError(
            f"penalty_factor needs one value for each of {n_features} features; it has "
            f"shape {array.shape}."
        )
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError("penalty_factor must be finite and not negative.")
    return array


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pyprep."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unless_converged(outcomes: list[Outcome]) -> None:
    if any(outcome.stop == "separable" for outcome in outcomes):
        warn_caller(
            "The classes are separable, wholly or in part, so without a penalty there "
            "is no optimum and the size of the coefficients is arbitrary. Use a finite "
            "C, and no zero in penalty_factor.",
            ConvergenceWarning,
        )
    failed = [o for o in outcomes if o.stop in ("max_iter", "stalled")]
    if not failed:
        return
    worst = max(failed, key=lambda outcome: outcome.excess)
    cause, remedy = (
        (f"after {worst.iterations} iterations", "Increase max_iter.")
        if worst.stop == "max_iter"
        else ("before rounding stopped it", "Use a stronger penalty or a larger tol.")
    )
    warn_caller(
        f"The Newton solver did not converge {cause}: the objective is an estimated "
        f"{worst.excess:.1e} (relative) above its optimum. {remedy}",
        ConvergenceWarning,
    )
