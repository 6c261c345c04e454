"""The leading singular vectors of a table that is not centred."""

from typing import Any, Self

import numpy as np
from sklearn import decomposition

from pyprep._dense import times_transposed
from pyprep._estimator import fitting
from pyprep._input import as_table, read_new
from pyprep._table import Table
from pyprep._types import FLOAT32, FLOAT64, Data
from pyprep.decomposition._projection import Projection


class TruncatedSVD(Projection, decomposition.TruncatedSVD):
    """Exact truncated SVD: the solvers of `PCA`, without centring.

    Parameters
    ----------
    n_components : int, default=2
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state, tol
        Accepted and without effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance (ddof 0) of each column of scores, and its share of X's.

    Examples
    --------
    >>> TruncatedSVD(1).fit([[3, 4], [0, 0]]).singular_values_.round(6).tolist()
    [5.0]
    """

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the leading right singular vectors."""
        self._fit_table(read_new(self, X))
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Find the leading right singular vectors, and project X onto them."""
        table = read_new(self, X)
        self._fit_table(table)
        return self._project(table)

    def _fit_table(self, table: Table) -> None:
        if self.n_components > table.cols:
            raise ValueError(
                f"n_components({self.n_components}) must be <= "
                f"n_features({table.cols}): X has {table.cols} feature(s)."
            )
        dtype = table.model_dtype
        sample = table.sample(None, self.n_components, dtype == FLOAT32)
        moments, k = sample.moments, min(self.n_components, sample.rows)
        axes = sample.axes(k, center=False, float32=dtype == FLOAT32)
        size = axes.singular_values / np.sqrt(sample.rows)
        mean = times_transposed(moments.mean[None], axes.components)[0]
        share = np.abs(mean) / np.where(size > 0, size, np.inf)
        deviation = size * np.sqrt(np.maximum(1 - share**2, 0))
        if (cancels := share > 0.99).any():  # Measure those about the mean instead.
            about_mean = (moments.mean, axes.components[cancels], None, None, None)
            deviation[cancels] = (
                as_table(table.apply([about_mean], FLOAT64)).moments().deviation
            )
        total = moments.norm() / np.sqrt(sample.rows)
        self.components_ = axes.components.astype(dtype, copy=False)
        with np.errstate(over="ignore", under="ignore"):
            self.singular_values_ = axes.singular_values.astype(dtype)
            self.explained_variance_ = (deviation**2).astype(dtype)
            self.explained_variance_ratio_ = ((deviation / (total or 1)) ** 2).astype(
                dtype
            )
