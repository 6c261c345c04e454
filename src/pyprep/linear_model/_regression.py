"""What the models with squared loss share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyprep import _targets
from pyprep._input import read_new
from pyprep._runtime import core
from pyprep._solver import Options, Solution, round_model
from pyprep._summaries import Moments, Sample
from pyprep._table import Table
from pyprep._types import FLOAT64, SCORES, Array, Data
from pyprep.linear_model._linear import LinearModel, only_column


def _is_narrow(table: Table, targets: int) -> bool:
    width = table.cols + targets
    cheap = width <= min(table.rows / 8, 180 * targets, 2048)
    return table.sparse is None and cheap and table.rows * width >= 50_000


@dataclass
class Regression:
    """A regression problem, with the targets centred if there is an intercept."""

    table: Table
    weights: Array | None
    moments: Moments
    targets: Array  # One column each.
    target_mean: Array
    target_spread: Array  # The root mean square of `targets`.
    flat: bool  # Whether y had one dimension.
    center: bool
    # For a tall, narrow table: a few rows with the cross-products of [X, y]. They have
    # the same loss for any coefficients, so X is not read again.
    factor: Array | None

    @classmethod
    def of(cls, table: Table, y: Data, sample_weight: Data, center: bool) -> Regression:
        y = _targets.read_targets(y, table.rows)
        weights = table.read_weights(sample_weight)
        columns = y.reshape(len(y), -1)
        own = Moments.of(columns, weights)
        mean = own.mean if center else np.zeros(columns.shape[1])
        spread = np.hypot(own.deviation, own.mean - mean)
        targets = columns - mean
        factor = None
        if _is_narrow(table, targets.shape[1]):
            groups = table.data if isinstance(table.data, list) else [table.data]
            width = table.cols + targets.shape[1]
            both = Table([*groups, targets], table.rows, width, FLOAT64)
            sample = Sample.of(both, weights, width, False)
            moments = Moments(sample.moments.array[: table.cols])
            factor = sample.factor(width, center=center)
        else:
            moments = table.moments(weights)
        flat = y.ndim == 1
        return cls(table, weights, moments, targets, mean, spread, flat, center, factor)

    @property
    def weight(self) -> float:
        return float(self.moments.weight[0])

    def rounded(self, models: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts to store."""
        # A float32 prediction is itself off by up to 6e-8 of its size.
        slack = 1e-5 * self.target_spread + 1e-7 * np.abs(self.target_mean)
        dtype = self.table.model_dtype
        return round_model(models, dtype, self.moments, self.center, slack)

    def solve_ridge(self, alphas: Array) -> Array:
        """The coefficients for each target and its penalty, by a direct solve."""
        factor, cols = self.factor, self.table.cols
        if factor is None:
            problem = (self.table.data, self.moments.array, self.targets, self.weights)
            return core.ridge(*problem, center=self.center, alphas=alphas).T
        X, y = factor[:, :cols], factor[:, cols:]
        problem = (X, Moments.of(X).array, y, None)
        return core.ridge(*problem, center=False, alphas=alphas).T

    def _fit(self, target: int, unit: float, options: Options) -> Solution:
        factor, moments = self.factor, self.moments
        if factor is None:
            y = self.targets[:, target] / unit
            problem = (self.table.data, moments.array, y, self.weights)
            return Solution(core.fit_path(*problem, 0, options), moments)
        X, y = factor[:, : self.table.cols], factor[:, self.table.cols + target] / unit
        options = replace(options, fit_intercept=False)
        result = core.fit_path(X, Moments.of(X).array, y, None, 0, options)
        solution = Solution(result, moments)
        if self.center:
            models = solution.models
            models[..., -1] = -(models[..., :-1] * moments.mean).sum(axis=-1)
        return solution

    def solve(self, target: int, options: Options) -> Solution:
        """Fit one target. `gap_limit` is a share of its weighted sum of squares."""
        # In a unit near the target's spread, no square overflows.
        unit = np.ldexp(1.0, int(np.frexp(self.target_spread[target])[1]))
        squares = self.weight * (self.target_spread[target] / unit) ** 2
        start = options.start
        if start is not None:
            start = start / unit
            start[:, -1] = -(start[:, :-1] * self.moments.mean).sum()
        options = replace(
            options,
            strengths=np.asarray(options.strengths) / [unit, 1],
            gap_limit=options.gap_limit * squares if options.gap_limit >= 0 else -1,
            start=start,
        )
        solution = self._fit(target, unit, options)
        solution.models *= unit
        with np.errstate(over="ignore", under="ignore"):
            solution.outcomes = [
                outcome._replace(gap=outcome.gap / self.weight * unit * unit)
                for outcome in solution.outcomes
            ]
        return solution


class LinearRegressor(LinearModel):
    fit_intercept: bool

    def _read_problem(self, X: Data, y: Data, sample_weight: Data) -> Regression:
        owner = type(self).__name__
        _targets.require_target(y, owner)
        table = read_new(self, X).local(f"{owner}.fit")
        return Regression.of(table, y, sample_weight, self.fit_intercept)

    def _store(self, problem: Regression, models: Array) -> None:
        """`models` has a row per centred target, with the intercept last."""
        models[:, -1] += problem.target_mean
        coef, intercept = problem.rounded(models)
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercept[0] if problem.flat else intercept
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def predict(self, X: Data) -> Any:
        """The predictions, of shape (n_samples,) or (n_samples, n_targets)."""
        table = self._read(X)
        return self._respond(
            table, SCORES, only_column if np.ndim(self.coef_) == 1 else None
        )
