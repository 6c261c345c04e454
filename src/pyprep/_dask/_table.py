"""A Dask array as a table: summaries are summed over its chunks, and maps stay lazy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import dask
import numpy as np
from scipy import sparse
from sklearn import get_config

from pyprep import _sklearn
from pyprep._dask import _labels
from pyprep._dask._chunks import DaskArray, as_array, map_chunks, sum_chunks
from pyprep._dask._weights import align_weights, checked, weighted_sum
from pyprep._input import as_table
from pyprep._runtime import core
from pyprep._solver import Options, Solution, output_count
from pyprep._summaries import Moments, Scatter
from pyprep._table import Table
from pyprep._types import FLOAT64, RESULT_DTYPE, SCORES, AffineMap, Array, Data

# Each chunk returns a Hessian or a factor of its scatter. These keep one under 540 MB.
MOST_COEFFICIENTS = 4096
MOST_SCATTER_VALUES = 8192**2


def _evaluate(table: Table, codes: Array, weights: Any, **problem: Any) -> Array:
    """Pickles by name, so that each worker uses the core built for its processor."""
    weights = checked(weights, table.rows)
    return core.evaluate_rows(table.data, y=codes, weights=weights, **problem)


def _class_totals(codes: Array, weights: Array | None, count: int) -> Array:
    return np.bincount(codes, weights, count).astype(np.float64)


@dataclass(frozen=True)
class _FewRows:
    """A few dozen rows from all over a table, by which the solver knows outliers."""

    values: Array

    @staticmethod
    def of(table: Table) -> _FewRows:
        spread = np.linspace(0, table.rows - 1, min(table.rows, 32), dtype=np.int64)
        values = table.take(spread).to_array()
        dense = values.toarray() if sparse.issparse(values) else values
        return _FewRows(dense.astype(np.float64))

    def __add__(self, other: _FewRows) -> _FewRows:
        return _FewRows.of(as_table(np.vstack([self.values, other.values])))


class DaskTable(Table):
    """`rows` may be unknown and is not set. `owner` is the estimator that reads X."""

    __slots__ = ("array", "owner")

    def __init__(self, X: Data, owner: Any = None) -> None:
        array = as_array(X)
        if array.ndim != 2:
            raise ValueError(f"Expected 2D array, got {array.ndim}D array instead.")
        if np.isnan(array.shape[1]):
            array.compute_chunk_sizes()
        if 0 in array.shape:
            raise ValueError(f"Found an empty array of shape {array.shape}.")
        self.array, self.owner = array, owner
        self.cols = int(array.shape[1])
        self.dtype = RESULT_DTYPE.get(array.dtype.newbyteorder("="), FLOAT64)
        self.sparse = array._meta if sparse.issparse(array._meta) else None

    def local(self, owner: str) -> NoReturn:
        raise TypeError(
            f"{owner} cannot be distributed, and would have to gather X. If X fits in "
            "memory, pass X.compute()."
        )

    def in_format(self, name: str) -> Table:
        return self

    def transposed(self) -> Table:
        self.local("Scaling along this axis")

    # Summaries

    def read_weights(self, weights: Data) -> Any:
        return align_weights(self.array, weights)

    def check_finite(self) -> None:
        self.moments()

    def moments(self, weights: Any = None, allow_nan: bool = False) -> Moments:
        summarize = partial(Table.moments, allow_nan=allow_nan)
        moments: Moments = weighted_sum(summarize, self.array, weights)[0]
        return moments

    def sample(self, weights: Any, axes: int, float32: bool = False) -> Scatter:
        return self.scatter(self.cols, weights)

    def scatter(self, rank: int, weights: Any = None) -> Scatter:
        if rank * self.cols > MOST_SCATTER_VALUES:
            raise ValueError(
                f"X is too wide to distribute: a summary of {self.cols} columns takes "
                f"{8e-9 * rank * self.cols:.1f} GB. IncrementalPCA with a small "
                "n_components keeps a sketch instead."
            )
        scatter: Scatter = weighted_sum(
            lambda table, w: Scatter.of(table, rank, w).compact(), self.array, weights
        )[0]
        return scatter

    # Maps of rows

    def _map(self, function: Callable[[Table], Any]) -> DaskArray:
        """A row of zeros shows what `function` returns, or why it cannot work."""
        row = np.zeros((1, self.cols), self.dtype)
        example = as_table(row if self.sparse is None else type(self.sparse)(row))
        return map_chunks(function, function(example)[:0], self.array)

    def _transform(self, function: Callable[[Table], Any]) -> DaskArray:
        if hasattr(self.owner, "transform"):
            default = get_config()["transform_output"]
            if _sklearn.output_container(self.owner, default) != "default":
                self.local("A data frame from set_output")
        return self._map(function)

    def apply(
        self,
        maps: list[AffineMap],
        dtype: np.dtype[Any],
        response: int = SCORES,
        finish: Callable[[Array], Array] | None = None,
    ) -> DaskArray:
        return self._transform(lambda table: table.apply(maps, dtype, response, finish))

    def rescale(
        self, scaling: AffineMap, clip: Sequence[float] | None, copy: bool
    ) -> DaskArray:
        """Always copies, because other tasks may share a chunk."""
        return self._transform(lambda table: table.rescale(scaling, clip, True))

    def normalize(self, norm: str, copy: bool) -> tuple[DaskArray, None]:
        return self._transform(lambda table: table.normalize(norm, True)[0]), None

    def by_row(self, function: Callable[[Array], Array], center: Any) -> DaskArray:
        return self._map(lambda table: table.by_row(function, center))

    # Classification

    def read_labels(self, y: Data) -> tuple[Array, DaskArray]:
        return _labels.read_labels(self.array, y)

    def class_totals(self, codes: Any, weights: Any, count: int) -> Array:
        add_up = partial(_class_totals, count=count)
        totals: Array = weighted_sum(add_up, codes, weights)[0]
        return totals

    def weigh_classes(self, codes: Any, weights: Any, factors: Array) -> DaskArray:
        def weigh(codes: Array, weights: Any) -> Any:
            return factors[codes] * checked(weights, len(codes))

        return map_chunks(weigh, np.empty(0), codes, 1 if weights is None else weights)

    def solve(self, y: Any, weights: Any, classes: int, options: Options) -> Solution:
        """One pass for the moments, and one for each point that the solver visits."""
        size = (self.cols + 1) * output_count(classes)
        if size > MOST_COEFFICIENTS:
            raise ValueError(
                "A distributed fit sends each chunk's Hessian, so it is limited to "
                f"{MOST_COEFFICIENTS} coefficients; this model has {size}. Reduce the "
                "features first, for instance with PCA."
            )
        y, weights = dask.persist(y, weights)  # Small, and needed in every pass.

        def summarize(table: Table, codes: Array, w: Array | None) -> tuple[Any, ...]:
            totals = _class_totals(codes, w, classes)
            return table.rows, _FewRows.of(table), table.moments(w), totals

        (rows, few, moments, totals), _ = weighted_sum(
            summarize, self.array, y, weights
        )
        on_chunk = partial(
            _evaluate,
            classes=classes,
            options=replace(options, monitor=None, start=None),
        )

        def evaluate(bulk: Array, scale: Array, point: Array) -> Any:
            at_point = partial(on_chunk, moments=bulk, scale=scale, point=point)
            return sum_chunks(at_point, self.array, y, weights)

        result = core.fit_remote_path(
            rows, few.values, moments.array, totals, options, evaluate
        )
        return Solution(result, moments)
