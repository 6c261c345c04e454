"""Scaling by the extremes of each column."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import preprocessing

from pyprep import _sklearn
from pyprep._estimator import fitting
from pyprep._summaries import Moments
from pyprep._table import Table
from pyprep._types import FLOAT64, AffineMap, Array, Data
from pyprep.preprocessing._scaler import Scaler, along_axis


class _RangeScaler(Scaler):
    n_samples_seen_: int

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn the extremes of each column."""
        self._learn(X, y, None, first=True)
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Add rows to those already seen."""
        self._learn(X, y, None, first=not hasattr(self, "n_samples_seen_"))
        return self

    def transform(self, X: Data) -> Any:
        """Scale X."""
        return self._scale(self._read(X), self.copy)

    def inverse_transform(self, X: Data) -> Any:
        """Return scaled values to their own units."""
        return self._unscale(X, self.copy)

    def _extremes(self, table: Table, moments: Moments, first: bool) -> Array:
        """Count the new rows, and return their minima and maxima; NaN for no values."""
        rows = int(moments.weight[0] + moments.missing[0])
        self.n_samples_seen_ = rows if first else self.n_samples_seen_ + rows
        extremes = np.array([moments.min, moments.max], dtype=table.dtype)
        extremes[:, moments.weight == 0] = np.nan
        return extremes


class MinMaxScaler(_RangeScaler, preprocessing.MinMaxScaler):
    """Map each column's minimum and maximum to the ends of a range, ignoring NaN.

    Parameters
    ----------
    feature_range : tuple (low, high), default=(0, 1)
    copy : bool, default=True
        If False, `transform` overwrites a writable float array.
    clip : bool, default=False
        Hold the results for new data within `feature_range`.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
    scale_, min_ : ndarray of shape (n_features,)
        `transform` is `X * scale_ + min_`, computed without that formula's rounding.
        All five have X's dtype, or float64 if they would overflow it.
    n_samples_seen_ : int

    Examples
    --------
    >>> MinMaxScaler().fit_transform([[1.0], [2.0], [5.0]]).tolist()
    [[0.0], [0.25], [1.0]]
    """

    data_min_: Array
    data_max_: Array

    def _check_table(self, table: Table) -> None:
        if table.sparse is not None:
            raise TypeError(
                "MinMaxScaler does not support sparse input; MaxAbsScaler does."
            )

    def _clip_range(self) -> Sequence[float] | None:
        return self.feature_range if self.clip else None

    def _absorb(self, table: Table, moments: Moments, first: bool) -> None:
        if len(self.feature_range) != 2:
            raise ValueError(
                f"feature_range must be (low, high); it is {self.feature_range}."
            )
        bottom, top = map(float, self.feature_range)
        if not -np.inf < bottom < top < np.inf:
            raise ValueError(
                "Minimum of desired feature range must be smaller than its maximum, "
                f"and both finite; feature_range is {self.feature_range}."
            )
        low, high = self._extremes(table, moments, first)
        if not first:
            low, high = np.fmin(low, self.data_min_), np.fmax(high, self.data_max_)
        span = top - bottom
        if bottom + span > top:
            span = float(np.nextafter(span, 0))
        center = low.astype(FLOAT64)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            width = high - center
            half = np.where(np.isinf(width), 0.5, 1.0)  # The range itself can overflow.
            divisor = np.where(width == 0, 1.0, half * high - half * center)
            scale = half * span / divisor
            derived = np.array([width, scale, bottom - center * scale])
            narrowed = derived.astype(low.dtype)
        if not np.isinf(narrowed).any():
            derived = narrowed
        self.data_min_, self.data_max_ = low, high
        self.data_range_, self.scale_, self.min_ = derived
        self._exact_parts = (center, divisor, half * span, np.full(len(low), bottom))
        self._exact_for = self._public_bytes()

    def _public_bytes(self) -> bytes:
        return np.asarray(self.scale_).tobytes() + np.asarray(self.min_).tobytes()

    def _unedited(self) -> bool:
        return self.__dict__.get("_exact_for") == self._public_bytes()

    def _forward_map(self) -> AffineMap:
        if not self._unedited():
            return None, None, None, self.scale_, self.min_
        low, width, span, bottom = self._exact_parts
        return low, None, width, span, bottom

    def _inverse_map(self) -> AffineMap:
        if not self._unedited():
            return self.min_, None, self.scale_, None, None
        low, width, span, bottom = self._exact_parts
        return bottom, None, span, width, low


class MaxAbsScaler(_RangeScaler, preprocessing.MaxAbsScaler):
    """Divide each column by its largest magnitude, ignoring NaN. Keeps X sparse.

    Parameters
    ----------
    copy : bool, default=True
        If False, `transform` overwrites a writable float array or sparse matrix.
    clip : bool, default=False
        Hold the results for new data within [-1, 1].

    Attributes
    ----------
    max_abs_, scale_ : ndarray of shape (n_features,)
        `scale_` is 1 for a column of zeros.
    n_samples_seen_ : int

    Examples
    --------
    >>> MaxAbsScaler().fit_transform([[-4.0], [2.0]]).tolist()
    [[-1.0], [0.5]]
    """

    def _clip_range(self) -> Sequence[float] | None:
        return (-1.0, 1.0) if self.clip else None

    def _absorb(self, table: Table, moments: Moments, first: bool) -> None:
        largest = np.abs(self._extremes(table, moments, first)).max(axis=0)
        self.max_abs_: Array = largest if first else np.fmax(largest, self.max_abs_)
        self.scale_ = self.max_abs_ + (self.max_abs_ == 0)

    def _forward_map(self) -> AffineMap:
        return None, None, self.scale_, None, None

    def _inverse_map(self) -> AffineMap:
        return None, None, None, self.scale_, None


def minmax_scale(
    X: Data,
    feature_range: tuple[float, float] = (0, 1),
    *,
    axis: int = 0,
    copy: bool = True,
) -> Any:
    """Map each column (`axis=0`) or row (`axis=1`) of X, or a 1-D X, to a range.

    See `MinMaxScaler` for the other parameters.

    Examples
    --------
    >>> minmax_scale([1.0, 2.0, 5.0]).tolist()
    [0.0, 0.25, 1.0]
    """
    _sklearn.check_arguments(preprocessing.minmax_scale, axis=axis)
    scaler = MinMaxScaler(feature_range, copy=copy)
    return along_axis(X, axis, lambda table: scaler.fit(table)._scale(table, copy))
