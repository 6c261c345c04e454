"""What the column scalers share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import check_array

from pyprep._estimator import Estimator, fitting
from pyprep._fusion import MappedTable, deferred_scalers
from pyprep._input import as_table, is_dask, read, read_new, read_unnamed
from pyprep._sparse import is_sparse
from pyprep._summaries import Moments
from pyprep._table import Table
from pyprep._types import FLOAT16, AffineMap, Data


class Scaler(Estimator, TransformerMixin):
    """A scaler turns moments into attributes, and attributes into an affine map."""

    copy: bool

    def _absorb(self, table: Table, moments: Moments, first: bool) -> None:
        raise NotImplementedError

    def _forward_map(self) -> AffineMap:
        raise NotImplementedError

    def _inverse_map(self) -> AffineMap:
        raise NotImplementedError

    def _check_table(self, table: Table) -> None:
        """Refuse input that this scaler cannot take."""

    def _clip_range(self) -> Sequence[float] | None:
        return None

    def _learn(
        self, X: Data, y: Data, sample_weight: Data, *, first: bool
    ) -> tuple[Table, Moments]:
        table = (read_new if first else read)(self, X)
        self._check_table(table)
        moments = table.moments(table.read_weights(sample_weight), allow_nan=True)
        self._absorb(table, moments, first)
        return table, moments

    def _read(self, X: Data) -> Table:
        self._require("scale_")
        table = read(self, X)
        self._check_table(table)
        return table

    def _scale(self, table: Table, copy: bool) -> Any:
        return table.rescale(self._forward_map(), self._clip_range(), copy)

    def _unscale(self, X: Data, copy: bool) -> Any:
        self._require("scale_")
        table = read_unnamed(self, X)
        self._check_table(table)
        return table.rescale(self._inverse_map(), None, copy)

    def _foldable(self) -> bool:
        """Whether `transform` is its affine map and nothing else."""
        return self.copy and self._clip_range() is None

    def _defer(self, X: Data) -> Any:
        """`transform`, left for the next step to apply together with its own map."""
        table = self._read(X)
        if table.dtype == FLOAT16:  # Its rounding is too coarse to skip unnoticed.
            return self._scale(table, True)
        return MappedTable(table, self._forward_map(), table.dtype)

    @fitting
    def fit_transform(self, X: Data, y: Data = None, **fit_params: Any) -> Any:
        """Fit to X and scale it."""
        plain = fit_params.keys() <= ({"sample_weight"} if self._weighs else set())
        # A subclass may override either method.
        if not (plain and type(self).__module__.startswith("pyprep.")):
            return self.fit(X, y, **fit_params).transform(X)
        weights = fit_params.get("sample_weight")
        table, moments = self._learn(X, y, weights, first=True)
        if id(self) in deferred_scalers.get() and table.dtype != FLOAT16:
            known = moments if weights is None else None
            return MappedTable(table, self._forward_map(), table.dtype, known)
        return self._scale(table, self.copy)

    _weighs = False


def along_axis(X: Data, axis: int, function: Callable[[Table], Any]) -> Any:
    """Apply a function of a table's columns to either axis of X, or to a 1-D X."""
    if not (hasattr(X, "shape") or is_sparse(X)):
        X = check_array(X, ensure_2d=False, dtype=float, ensure_all_finite=False)
    if len(X.shape) == 1 and not is_sparse(X):
        if not is_dask(X):
            column = np.asarray(X)[:, None]
        else:
            column = X.to_frame() if hasattr(X, "to_frame") else X[:, None]
        return function(as_table(column))[:, 0]
    table = as_table(X)
    return function(table) if axis == 0 else function(table.transposed()).T
