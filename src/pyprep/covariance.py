"""Empirical covariance. Other names resolve to `sklearn.covariance`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import covariance

from pyprep import _sklearn
from pyprep._dense import row_dots, times_transposed
from pyprep._estimator import Estimator, fitting
from pyprep._input import as_table, is_dask, read, read_new
from pyprep._runtime import core
from pyprep._sparse import is_sparse
from pyprep._table import Table
from pyprep._types import FLOAT64, Array, Data

__all__ = ["EmpiricalCovariance", "empirical_covariance"]


def _within_range(matrix: Array, dtype: Any = None) -> Array:
    with np.errstate(over="ignore"):
        matrix = np.asarray(matrix, dtype)
    if not np.isfinite(matrix).all():
        raise ValueError(
            f"The covariance of X, or its inverse, is too large for {matrix.dtype}. "
            "Scale X first."
        )
    return matrix


def _estimate(table: Table, assume_centered: bool) -> tuple[Array, Array]:
    """The mean and the covariance."""
    sample = table.sample(None, table.cols)
    if sample.rows == 1:
        warnings.warn(
            "Only one sample available. You may want to reshape your data array",
            stacklevel=3,
        )
    matrix = sample.covariance(sample.rows, center=not assume_centered)
    dtype = table.model_dtype if assume_centered else FLOAT64
    return sample.moments.mean, matrix.astype(dtype, copy=False)


def empirical_covariance(X: Data, *, assume_centered: bool = False) -> Array:
    """The maximum-likelihood covariance (ddof 0) of the columns of X.

    A 1-D X is one sample. A column that is not finite gets a row and a column of NaN.

    Examples
    --------
    >>> empirical_covariance([[0, 0], [2, 4]]).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    _sklearn.check_arguments(
        covariance.empirical_covariance, assume_centered=assume_centered
    )
    if not (is_dask(X) or is_sparse(X)) and np.ndim(X) == 1:
        X = np.reshape(X, (1, -1))
    table = as_table(X, sparse=False)
    try:
        return _estimate(table, assume_centered)[1]
    except ValueError:
        if is_dask(X) or (finite := np.isfinite(table.to_array()).all(axis=0)).all():
            raise
    matrix = _estimate(
        as_table(np.where(finite, table.to_array(), 0)), assume_centered
    )[1]
    matrix[~finite] = matrix[:, ~finite] = np.nan
    return matrix


class EmpiricalCovariance(Estimator, covariance.EmpiricalCovariance):
    """The maximum-likelihood estimate of a covariance matrix.

    Parameters
    ----------
    store_precision : bool, default=True
        Compute `precision_` in `fit`.
    assume_centered : bool, default=False
        Take the mean to be zero.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
    covariance_ : ndarray of shape (n_features, n_features)
    precision_ : ndarray of shape (n_features, n_features), or None
        The inverse, or the pseudo-inverse if columns are collinear.

    Examples
    --------
    >>> EmpiricalCovariance().fit([[0.0], [4.0]]).mahalanobis([[6.0]]).tolist()
    [4.0]
    """

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Estimate the mean and covariance of X."""
        table = read_new(self, X, sparse=False)
        mean, self.covariance_ = _estimate(table, self.assume_centered)
        self.location_ = np.zeros(table.cols) if self.assume_centered else mean.copy()
        self.precision_ = self._invert() if self.store_precision else None
        return self

    def _invert(self) -> Array:
        matrix = _within_range(self.covariance_)
        return _within_range(core.pseudo_inverse(matrix), np.result_type(matrix, "f4"))

    def get_precision(self) -> Array:
        """The pseudo-inverse of the covariance."""
        self._require("covariance_")
        stored = self.precision_ if self.store_precision else None
        precision = self._invert() if stored is None else np.asarray(stored)
        if precision.shape != np.shape(self.location_) * 2:
            raise ValueError(
                f"The precision has shape {precision.shape}, but location_ has "
                f"{np.shape(self.location_)}."
            )
        return precision

    def mahalanobis(self, X: Data) -> Any:
        """The squared Mahalanobis distance of each row from `location_`."""
        precision = self.get_precision()
        return read(self, X, sparse=False).by_row(
            lambda block: row_dots(times_transposed(block, precision), block),
            self.location_,
        )

    def score(self, X_test: Data, y: Data = None) -> float:
        """The mean log-likelihood of the rows under the fitted Gaussian.

        It is -inf if the covariance is singular.
        """
        precision, table = self.get_precision(), read(self, X_test, sparse=False)
        sample = table.sample(None, table.cols)
        gap = (sample.moments.mean - self.location_) + sample.moments.mean_low
        spread = sample.covariance(sample.rows) + np.outer(gap, gap)
        distance = row_dots(precision, spread).sum()
        # Rounding decides the sign of a singular determinant, but not the rank.
        rank = row_dots(precision, np.asarray(self.covariance_, FLOAT64)).sum()
        if rank < len(precision) - 0.5:
            return -np.inf
        constant = len(precision) * np.log(2 * np.pi)
        return float((core.log_determinant(precision) - distance - constant) / 2)


_sklearn.publish(globals(), __all__)
