"""Principal component analysis."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import decomposition
from sklearn.utils import Tags

from pyprep._dense import row_dots, times_transposed
from pyprep._estimator import fitting
from pyprep._input import read, read_new
from pyprep._summaries import Axes, Sample, Scatter
from pyprep._table import Table
from pyprep._types import FLOAT32, Array, Data
from pyprep.decomposition._projection import PrincipalProjection
from pyprep.decomposition._rank import most_likely_rank


class PCA(PrincipalProjection, decomposition.PCA):
    """Exact principal component analysis, of dense or sparse data.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count; or the share of variance to exceed; or Minka's estimate; or all.
    whiten : bool, default=False
        Scale the scores to unit variance. A component without variance scores 0.
    svd_solver : str, default="auto"
        Every value gives the exact result, by a method chosen from the shape. With
        "arpack", or "auto" on sparse input, `n_components=None` leaves one out.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted and without effect. X is never overwritten.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, each with its entry of largest magnitude positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Of shape (n_components,). Variances have ddof 1.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> pca = PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_.round(6).tolist(), pca.explained_variance_.round(6).tolist()
    ([[0.6, 0.8]], [25.0])
    """

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the principal axes. An integer weight counts as that many equal rows."""
        self._fit_table(read_new(self, X), sample_weight)
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Any:
        """Find the principal axes, and project X onto them."""
        table = read_new(self, X)
        self._fit_table(table, sample_weight)
        return self._project(table)

    def _fit_table(self, table: Table, sample_weight: Data) -> None:
        wanted = self.n_components
        sample = table.sample(
            table.read_weights(sample_weight),
            int(wanted) if isinstance(wanted, Integral) else table.cols,
            table.dtype == FLOAT32 and wanted != "mle",
        )
        moments = sample.moments
        weight, rows = float(moments.weight[0]), sample.rows
        if sample_weight is not None:
            if weight <= 1:
                raise ValueError(
                    "sample_weight counts rows, so a variance needs it to sum to more "
                    f"than 1; it sums to {weight:g}."
                )
            rows = round(weight) if weight.is_integer() else max(rows, round(weight))
        rank = min(rows, table.cols)
        axes = self._find_axes(
            sample, table, rows, max(rank, min(sample.rows, table.cols))
        )
        self.__dict__.update(
            self._axes_attributes(axes, weight, rank, table.model_dtype)
        )
        self._set_mean(moments.mean, table.model_dtype)
        self.n_components_ = len(axes.components)
        self.n_samples_ = rows

    def _find_axes(
        self, sample: Sample | Scatter, table: Table, rows: int, most: int
    ) -> Axes:
        wanted, rank = self.n_components, min(rows, table.cols)
        float32 = table.dtype == FLOAT32
        if wanted is None:
            sparse_default = self.svd_solver == "auto" and table.sparse is not None
            wanted = max(rank - (sparse_default or self.svd_solver == "arpack"), 1)
        elif isinstance(wanted, str):
            if rows < table.cols:
                raise ValueError(
                    "n_components='mle' is only supported if n_samples >= n_features"
                )
            components, singular, total, _ = sample.axes(rank)
            k = most_likely_rank(singular, rows)
            rest = float(np.hypot.reduce(singular[k:], initial=0))
            return Axes(components[:k].copy(), singular[:k], total, rest)
        elif not isinstance(wanted, Integral):
            return sample.axes(0, fraction=wanted, float32=float32)
        elif int(wanted) > most:
            raise ValueError(
                f"n_components={wanted} must be between 0 and "
                f"min(n_samples, n_features)={most}"
            )
        return sample.axes(int(wanted), float32=float32)

    def score_samples(self, X: Data) -> Any:
        """The log-likelihood of each row under the probabilistic PCA model.

        If that model is singular, this is the density within its support.
        """
        along, across = self._model_deviations()
        table, axes = read(self, X), np.asarray(self.components_)
        others = table.cols - len(along) if across > 0 else 0
        axes, along = axes[along > 0], along[along > 0]
        log_volume = (np.log(along).sum() + others * np.log(across or 1)) * 2
        log_volume += (len(along) + others) * np.log(2 * np.pi)

        def log_likelihood(block: Array) -> Array:
            scores = times_transposed(block, axes)
            whitened = scores / along
            distance = row_dots(whitened, whitened)
            if others:
                block -= times_transposed(scores, axes.T)
                block /= across
                distance += row_dots(block, block)
            result: Array = -(distance + log_volume) / 2
            return result

        values = table.by_row(log_likelihood, self._center())
        return values.astype(self._dtype_for(table))

    def score(self, X: Data, y: Data = None) -> float:
        """The mean log-likelihood of the rows."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
