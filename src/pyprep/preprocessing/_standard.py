"""Scaling to zero mean and unit variance."""

from typing import Any, Self

import numpy as np
from sklearn import preprocessing

from pyprep import _sklearn
from pyprep._callbacks import Task
from pyprep._estimator import fitting
from pyprep._summaries import Moments
from pyprep._table import Table
from pyprep._types import AffineMap, Data
from pyprep.preprocessing._scaler import Scaler, along_axis

_EPSILON = float(np.finfo(np.float64).eps)
_TINY = float(np.finfo(np.float64).tiny)

# scikit-learn calls a column constant if its deviation is within n * eps of its mean,
# the error bound of its own sum. Our error does not grow with n, so we follow that rule
# only up to this many rows: beyond, it would flatten real columns such as timestamps.
_CONSTANT_RULE_ROWS = 2.0**14


class StandardScaler(Scaler, preprocessing.StandardScaler):
    """Scale each column to zero mean and unit variance, ignoring NaN.

    Parameters
    ----------
    copy : bool, default=True
        If False, `transform` overwrites a writable float array or sparse matrix.
    with_mean : bool, default=True
        Subtract the mean. Must be False for sparse input.
    with_std : bool, default=True
        Divide by the standard deviation (ddof 0).

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,), or None if not needed
        Always float64. `scale_` is 1 for a constant column.
    n_samples_seen_ : float or ndarray of shape (n_features,)
        The total weight; by column if NaN makes it differ.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1.0], [3.0]]).tolist()
    [[-1.0], [1.0]]
    """

    _weighs = True

    @fitting
    def fit(
        self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any
    ) -> Self:
        """Learn the mean and deviation of each column. `params` go to callbacks."""
        self._learn(X, y, sample_weight, first=True, params=params)
        return self

    @fitting
    def partial_fit(
        self, X: Data, y: Data = None, sample_weight: Data = None, **params: Any
    ) -> Self:
        """Add rows to those already seen."""
        first = not hasattr(self, "n_samples_seen_")
        self._learn(X, y, sample_weight, first=first, params=params)
        return self

    def transform(self, X: Data, copy: bool | None = None) -> Any:
        """Standardise X. `copy` overrides the parameter."""
        return self._scale(self._read(X), self.copy if copy is None else copy)

    def inverse_transform(self, X: Data, copy: bool | None = None) -> Any:
        """Return standardised values to their own units."""
        result = self._unscale(X, self.copy if copy is None else copy)
        return result.tocsr() if getattr(result, "format", None) == "csc" else result

    def _check_table(self, table: Table) -> None:
        if self.with_mean and table.sparse is not None:
            raise ValueError(
                "Cannot center sparse matrices, which would make them dense: pass "
                "`with_mean=False`."
            )

    def _scale(self, table: Table, copy: bool) -> Any:
        return table.rescale_as("csr", self._forward_map(), copy)

    def _forward_map(self) -> AffineMap:
        mean = self.mean_ if self.with_mean else None
        scale = self.scale_ if self.with_std else None
        if (mean is None and self.with_mean) or (scale is None and self.with_std):
            raise ValueError(
                "with_mean or with_std was turned on after this StandardScaler was "
                "fitted. Call 'fit' again."
            )
        return mean, None, scale, None, None

    def _inverse_map(self) -> AffineMap:
        mean, _, scale, _, _ = self._forward_map()
        return None, None, None, scale, mean

    def _learn(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        *,
        first: bool,
        params: dict[str, Any] | None = None,
    ) -> tuple[Table, Moments]:
        task = Task.of_fit(self, X, y, sample_weight, params or {})
        learnt = super()._learn(X, y, sample_weight, first=first)
        if task:
            task.end({})
        return learnt

    def _seen(self, n_features: int) -> Moments:
        """The moments so far, from the public attributes, which may be edited."""
        self._forward_map()  # Refuses a change of what is to be learnt.
        seen = Moments(np.zeros((n_features, 7)))
        seen.weight[:] = self.n_samples_seen_
        if self.mean_ is not None:
            seen.mean[:] = self.mean_
            seen.mean_low[:] = getattr(self, "_mean_low", 0)
        if self.var_ is not None:
            var, scale = np.asarray(self.var_), np.asarray(self.scale_)
            out_of_range = (np.isinf(var) | (var < _TINY)) & (scale != 1)
            seen.deviation[:] = np.where(out_of_range, scale, np.sqrt(var))
        return seen

    def _absorb(self, table: Table, moments: Moments, first: bool) -> None:
        if not first:
            moments = self._seen(table.cols) + moments
        weight, mean, deviation = moments.weight, moments.mean.copy(), moments.deviation
        if not weight.all():
            mean[weight == 0] = np.nan
            deviation = np.where(weight == 0, np.nan, deviation)
        uniform = (weight == weight[0]).all()
        self.n_samples_seen_ = weight[0] if uniform else weight.copy()
        self.mean_ = mean if self.with_mean or self.with_std else None
        self._mean_low = moments.mean_low.copy()
        self.var_ = self.scale_ = None
        if self.with_std:
            rounding = np.minimum(weight, _CONSTANT_RULE_ROWS) * _EPSILON
            self.scale_ = np.where(deviation <= rounding * np.abs(mean), 1.0, deviation)
            with np.errstate(over="ignore", under="ignore"):
                self.var_ = deviation * deviation


def scale(
    X: Data,
    *,
    axis: int = 0,
    with_mean: bool = True,
    with_std: bool = True,
    copy: bool = True,
) -> Any:
    """Standardise each column (`axis=0`) or row (`axis=1`) of X, or a 1-D X.

    See `StandardScaler` for the other parameters. Sparse input comes back as CSC.

    Examples
    --------
    >>> scale([1.0, 3.0]).tolist()
    [-1.0, 1.0]
    """
    flags = {"with_mean": with_mean, "with_std": with_std, "copy": copy}
    _sklearn.check_arguments(preprocessing.scale, axis=axis, **flags)

    def standardize(table: Table) -> Any:
        if table.sparse is not None and axis != 0:
            raise ValueError(
                f"A sparse matrix can only be scaled on axis=0, not {axis}."
            )
        scaling = StandardScaler(**flags).fit(table)._forward_map()
        return table.rescale_as("csc", scaling, copy)

    return along_axis(X, axis, standardize)
