"""X after its checks, and everything that the estimators ask of it.

Estimators are written against these methods alone, so a Dask array or a table with
pending pipeline steps takes the place of a local one without a branch in them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyprep import _sparse, _targets
from pyprep._runtime import core
from pyprep._solver import Options, Solution
from pyprep._summaries import Moments, Sample, Scatter
from pyprep._types import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    SCORES,
    AffineMap,
    Array,
    CoreTable,
    Data,
)

_BLOCK_VALUES = 1 << 20


def _may_overlap(array: Array) -> bool:
    """Whether two cells may share memory, as those of a sliding window do."""
    if array.flags.forc:
        return False
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


class Table:
    """Data in this process.

    `dtype` is the float type of results, and `sparse` the SciPy matrix if X is one.
    """

    __slots__ = ("cols", "data", "dtype", "rows", "sparse")

    def __init__(
        self,
        data: CoreTable,
        rows: int,
        cols: int,
        dtype: np.dtype[Any],
        sparse: Any = None,
    ) -> None:
        self.data = data
        self.rows = rows
        self.cols = cols
        self.dtype = dtype
        self.sparse = sparse

    @staticmethod
    def of_sparse(X: Any) -> Table:
        """X must be canonical."""
        return Table(_sparse.core_parts(X), X.shape[0], X.shape[1], X.dtype, X)

    @property
    def model_dtype(self) -> np.dtype[Any]:
        """The float type of a model that is fitted to this table."""
        return FLOAT32 if self.dtype == FLOAT32 else FLOAT64

    def local(self, owner: str) -> Table:
        """This table, for work that cannot be distributed."""
        return self

    def in_format(self, name: str) -> Table:
        if self.sparse is None or self.sparse.format == name:
            return self
        return Table.of_sparse(_sparse.in_other_format(self.sparse))

    def _with_rows(self, choose: Callable[[Array], Array]) -> Table:
        groups = self.data if isinstance(self.data, list) else [self.data]
        chosen = [choose(np.asarray(group)) for group in groups]
        return Table(chosen, len(chosen[0]), self.cols, self.dtype)

    def take(self, rows: Array) -> Table:
        if self.sparse is not None:
            return Table.of_sparse(_sparse.take_rows(self.sparse, rows))
        return self._with_rows(lambda group: core.take_rows(group, rows))

    def to_array(self) -> Any:
        """One array or sparse matrix; a copy if X is a frame of several."""
        if isinstance(self.data, list):
            return np.hstack(self.data) if len(self.data) > 1 else self.data[0]
        return self.data if self.sparse is None else self.sparse

    def transposed(self) -> Table:
        if self.sparse is not None:
            return Table.of_sparse(self.sparse.T)
        return Table(self.to_array().T, self.cols, self.rows, self.dtype)

    # Summaries

    def read_weights(self, weights: Data) -> Any:
        return None if weights is None else _targets.read_weights(weights, self.rows)

    def check_finite(self) -> None:
        core.check_finite(self.data, False)

    def moments(self, weights: Any = None, allow_nan: bool = False) -> Moments:
        return Moments.of(self.data, weights, allow_nan)

    def sample(
        self, weights: Any, axes: int, float32: bool = False
    ) -> Sample | Scatter:
        """What `axes` principal axes are found from; with all, the covariance too."""
        return Sample.of(self, weights, axes, float32)

    def scatter(self, rank: int) -> Scatter:
        return Scatter.of(self, rank)

    def centered(self, moments: Moments) -> Array:
        """A dense float64 copy with the mean taken out."""
        data = self.data if self.sparse is None else self.sparse.toarray()
        shift = (moments.mean, None, None, None, -moments.mean_low)
        return core.rescale(data, shift, False, None, None)

    # Maps of rows

    def apply(
        self,
        maps: list[AffineMap],
        dtype: np.dtype[Any],
        response: int = SCORES,
        finish: Callable[[Array], Array] | None = None,
    ) -> Any:
        """Apply affine maps, of which the last has a matrix, and then `finish`."""
        result = core.apply(self.data, maps, response, dtype == FLOAT32)
        return result if finish is None else finish(result)

    def rescale_as(self, name: str, scaling: AffineMap, copy: bool) -> Any:
        """`rescale`, with a sparse result in the named format."""
        table = self.in_format(name)
        return table.rescale(scaling, None, copy and table is self)

    def rescale(
        self, scaling: AffineMap, clip: Sequence[float] | None, copy: bool
    ) -> Any:
        """Apply an affine map without a matrix."""
        out = None if copy else self._own_memory()
        float32 = self.dtype != FLOAT64
        return self._result(core.rescale(self.data, scaling, float32, clip, out), copy)

    def normalize(self, norm: str, copy: bool) -> tuple[Any, Array | None]:
        """Rows of unit norm, and the norms that they had."""
        table = self.in_format("csr")
        copy = copy and table is self
        out = None if copy else table._own_memory()
        values, norms = core.normalize(table.data, norm, self.dtype != FLOAT64, out)
        return table._result(values, copy), norms

    def by_row(self, function: Callable[[Array], Array], center: Any) -> Any:
        """One value per row, from dense float64 blocks with `center` taken out."""
        self.check_finite()
        step = max(_BLOCK_VALUES // self.cols, 16)
        source = self.in_format("csr")
        values = np.empty(self.rows)
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            if source.sparse is None:
                block = source._with_rows(lambda group: group[rows]).data  # noqa: B023
            else:
                block = source.sparse[rows].toarray()
            shift = (center, None, None, None, None)
            values[rows] = function(core.rescale(block, shift, False, None, None))
        return values

    def _writable(self) -> Array | None:
        values = self.data if self.sparse is None else self.sparse.data
        if not isinstance(values, np.ndarray) or values.dtype != self.dtype:
            return None
        usable = not _may_overlap(values) and values.flags.writeable
        return np.asarray(values) if usable else None

    def _own_memory(self) -> Array | None:
        """X's values, if the core can write its result over them."""
        values = self._writable()
        if values is None or values.dtype == FLOAT16:
            return None
        return values if values.flags.forc and values.flags.aligned else None

    def _result(self, values: Array, copy: bool) -> Any:
        own = None if copy else self._writable()
        if own is not None:
            if values is not own:
                own[...] = values
            return self.to_array()
        if self.sparse is not None:
            X = self.sparse
            return _sparse.with_parts(X, values, X.indices.copy(), X.indptr.copy())
        return values.astype(FLOAT16) if self.dtype == FLOAT16 else values

    # Classification

    def read_labels(self, y: Data) -> tuple[Array, Any]:
        return _targets.read_labels(y, self.rows)

    def class_totals(self, codes: Any, weights: Any, count: int) -> Array:
        return np.bincount(codes, weights, count).astype(np.float64)

    def weigh_classes(self, codes: Any, weights: Any, factors: Array) -> Any:
        return factors[codes] if weights is None else factors[codes] * weights

    def solve(self, y: Any, weights: Any, classes: int, options: Options) -> Solution:
        """Fit linear models; `classes` is 0 for squared loss."""
        moments = self.moments(weights)
        result = core.fit_path(self.data, moments.array, y, weights, classes, options)
        return Solution(result, moments)
