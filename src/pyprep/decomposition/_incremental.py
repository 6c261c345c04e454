"""PCA of rows that arrive in batches."""

from typing import Any, Self

import numpy as np
from sklearn import decomposition

from pyprep._estimator import fitting
from pyprep._input import read, read_new
from pyprep._summaries import Moments, Scatter
from pyprep._table import Table
from pyprep._types import Array, Data
from pyprep.decomposition._projection import PrincipalProjection

# Up to this many columns all directions are kept, and the result is exact.
MOST_EXACT_FEATURES = 2048


class _Derived:
    """An attribute that is worked out when it is first read, and then stored."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: IncrementalPCA | None, owner: type) -> Any:
        if model is None:
            return self
        if "_blocks" not in model.__dict__:
            raise AttributeError(
                f"{type(model).__name__!r} object has no attribute {self._name!r}"
            )
        model._derive()
        return model.__dict__[self._name]


class IncrementalPCA(PrincipalProjection, decomposition.IncrementalPCA):
    """PCA that learns from batches, and equals `PCA` whatever the batches are.

    With more than 2,048 features, `partial_fit` keeps a sketch of the leading
    `2 * n_components + 64` directions, and is exact only if those hold all the
    variance. The eigenvectors are computed when they are first asked for.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps `min(n_samples_seen_, n_features)`.
    whiten : bool, default=False
    copy, batch_size
        Accepted and without effect: `fit` streams X without copying it.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_
    mean_, noise_variance_, n_components_
        As in `PCA`.
    var_ : ndarray of shape (n_features,)
        The variance (ddof 0) of each column.
    n_samples_seen_ : int

    Examples
    --------
    >>> pca = IncrementalPCA(n_components=1)
    >>> for row in [0, 0], [3, 4], [6, 8]:
    ...     _ = pca.partial_fit([row])
    >>> pca.components_.round(6).tolist()
    [[0.6, 0.8]]
    """

    n_samples_seen_: int
    _blocks: tuple[Array, ...]
    components_: Any = _Derived()
    explained_variance_ = _Derived()
    explained_variance_ratio_ = _Derived()
    singular_values_ = _Derived()
    noise_variance_ = _Derived()
    _noise = _Derived()
    _whitening = _Derived()
    _whitening_for = _Derived()

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the principal axes of X, exactly, forgetting earlier rows."""
        table = read_new(self, X)
        scatter = table.scatter(self._rank(table)).compact()
        if (self.n_components or 0) > scatter.rows:
            raise ValueError(
                f"n_components={self.n_components} must be less or equal to the "
                f"number of samples, {scatter.rows}."
            )
        self.batch_size_ = self.batch_size or 5 * table.cols
        self._store(scatter, table.model_dtype)
        self._derive()
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data = None, check_input: bool = True) -> Self:
        """Add rows to those already seen. Batches may have any size."""
        if "n_samples_seen_" not in self.__dict__:
            table = read_new(self, X)
            self._store(table.scatter(self._rank(table)), table.model_dtype)
            return self
        table = read(self, X)
        if self.n_components not in (None, self.n_components_):
            raise ValueError(
                f"n_components changed from {self.n_components_} to "
                f"{self.n_components} between calls to partial_fit."
            )
        seen = self._scatter()
        dtype = np.promote_types(self.mean_.dtype, table.model_dtype)
        self._store(seen + table.scatter(seen.rank), dtype)
        return self

    def _rank(self, table: Table) -> int:
        if self.n_components is None:
            return table.cols
        if self.n_components > table.cols:
            raise ValueError(
                f"n_components={self.n_components} invalid for "
                f"n_features={table.cols}: there cannot be more components than that."
            )
        exact = table.cols <= MOST_EXACT_FEATURES
        return table.cols if exact else min(table.cols, 2 * int(self.n_components) + 64)

    def _scatter(self) -> Scatter:
        if "_blocks" not in self.__dict__:
            return self._scatter_from_attributes()
        moments = Moments(self._moments)
        return Scatter(
            self.n_samples_seen_, moments, self._blocks, self._held, self._kept
        )

    def _scatter_from_attributes(self) -> Scatter:
        """All that a model fitted by scikit-learn still knows of its rows."""
        moments = Moments(np.zeros((len(self.mean_), 7)))
        moments.weight[:], moments.mean[:] = self.n_samples_seen_, self.mean_
        moments.deviation[:] = np.sqrt(self.var_)
        block = np.asarray(self.singular_values_, float)[:, None] * self.components_
        rank = min(len(self.mean_), 2 * len(block) + 64)
        return Scatter(int(self.n_samples_seen_), moments, (block,), len(block), rank)

    def _store(self, scatter: Scatter, dtype: np.dtype[Any]) -> None:
        moments = scatter.moments
        for name in _DERIVED:
            self.__dict__.pop(name, None)
        self._moments: Array = moments.array
        self._blocks, self._held, self._kept = (
            scatter.blocks,
            scatter.held,
            scatter.rank,
        )
        self.n_samples_seen_ = scatter.rows
        self.n_components_: int = self.n_components or min(scatter.rows, scatter.rank)
        self._set_mean(moments.mean, dtype)
        with np.errstate(over="ignore", under="ignore"):
            self.var_: Array = moments.deviation * moments.deviation

    def _derive(self) -> None:
        rows, rank = self.n_samples_seen_, min(self.n_samples_seen_, len(self.mean_))
        axes = self._scatter().axes(self.n_components_)
        derived = self._axes_attributes(axes, rows, rank, self.mean_.dtype)
        for name, value in derived.items():
            self.__dict__.setdefault(name, value)

    def __getstate__(self) -> dict[str, Any]:
        if "_blocks" not in self.__dict__:
            return super().__getstate__()
        if not self.__dict__.keys() >= _DERIVED:
            self._derive()
        scatter = self._scatter().compact()
        return super().__getstate__() | {
            "_blocks": scatter.blocks,
            "_held": scatter.held,
        }


_DERIVED = {
    name for name, value in vars(IncrementalPCA).items() if type(value) is _Derived
}
