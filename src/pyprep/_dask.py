"""Dask collections as tables.

Each chunk of rows is handed to the core where it lies. Summaries come back through a
tree of merges, and maps of rows stay lazy. Tasks keep no state, so the scheduler can
rerun any of them when a worker is lost.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn import get_config

from pyprep import _sklearn, _targets
from pyprep._input import as_table, is_dask
from pyprep._runtime import core
from pyprep._solver import Options, Solution
from pyprep._summaries import Moments, Scatter
from pyprep._table import Table
from pyprep._types import FLOAT64, RESULT_DTYPE, SCORES, AffineMap, Array, Data

# Each chunk returns a matrix with this many rows and columns, at most.
MOST_COEFFICIENTS = 4096

_FAN_IN = 8


def _frame_values(frame: Any, dtype: np.dtype[Any]) -> Array:
    return np.asarray(frame.to_numpy(dtype=dtype, na_value=np.nan))


def _as_array(data: Data) -> Any:
    if isinstance(data, da.Array):
        return data
    if not hasattr(data, "to_dask_array"):
        raise TypeError(
            f"Expected a Dask array or data frame, not {type(data).__name__}."
        )
    if data.ndim == 1:
        return data.to_dask_array()
    plain = all(
        isinstance(dtype, np.dtype) and dtype in RESULT_DTYPE for dtype in data.dtypes
    )
    dtype = RESULT_DTYPE[np.result_type(*data.dtypes)] if plain else FLOAT64
    return data.map_partitions(
        _frame_values, dtype, meta=np.empty((0, data.shape[1]), dtype)
    )


def _merge(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(operator.add, present) if present else None


def _on_chunk(function: Callable[..., Any], chunk: Any, *others: Any) -> Any:
    """Call function(table, ...) on a chunk and the matching pieces of y or the weights."""
    for other in others:
        if other is not None and len(other) != chunk.shape[0]:
            raise ValueError(
                f"A chunk of X has {chunk.shape[0]} rows where y or sample_weight has "
                f"{len(other)}. Give them the same chunks, or call compute_chunk_sizes."
            )
    return function(as_table(chunk), *others) if chunk.shape[0] else None


def _reduce(parts: list[Delayed]) -> Any:
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [delayed(_merge)(*parts[i : i + _FAN_IN]) for i in starts]
    total = parts[0].compute()
    if total is None:
        raise ValueError(
            "Found array with 0 sample(s) while a minimum of 1 is required."
        )
    return total


def _chunks(array: Any) -> list[Delayed]:
    return list(array.to_delayed(optimize_graph=False).ravel())


def _like(reference: Any, values: Data, name: str) -> Any:
    """A vector, cut into the same chunks of rows as `reference`."""
    array = (
        _as_array(values)
        if is_dask(values)
        else da.from_array(np.asarray(values), chunks=-1)
    )
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array; it has shape {array.shape}.")
    unknown = np.isnan(reference.shape[0]) or np.isnan(array.shape[0])
    if unknown and is_dask(values) and array.numblocks[0] == reference.numblocks[0]:
        return array
    rows, array = (
        side.copy().compute_chunk_sizes() if np.isnan(side.shape[0]) else side
        for side in (reference, array)
    )
    _targets.check_length(rows.shape[0], array.shape[0])
    sizes = rows.chunks[0]
    if array.chunks[0] == sizes:
        return array
    # rechunk does not keep empty chunks where they are.
    ends = np.cumsum(sizes)
    pieces = [
        array[end - size : end].rechunk(-1)
        for size, end in zip(sizes, ends, strict=True)
    ]
    blocks = [_chunks(piece)[0] for piece in pieces]
    return _stack(blocks, sizes, (), array.dtype)


def _stack(
    blocks: list[Delayed], sizes: Sequence[float], tail: tuple[int, ...], dtype: Any
) -> Any:
    name = "pyprep-" + dask.base.tokenize([block.key for block in blocks])
    layer = {(name, i, *[0] * len(tail)): block.key for i, block in enumerate(blocks)}
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(name, layer, blocks)
    return da.Array(
        graph, name, (tuple(sizes), *[(size,) for size in tail]), dtype=dtype
    )


def _checked_weights(weights: Array) -> Array:
    if len(weights) == 0:
        return weights.astype(np.float64)
    return _targets.read_weights(weights, len(weights), allow_all_zero=True)


class _Labels:
    """The distinct labels and the number of rows, as a summary that merges."""

    def __init__(self, classes: Array, rows: int) -> None:
        self.classes, self.rows = classes, rows

    @staticmethod
    def of(y: Array) -> "_Labels | None":
        if len(y) == 0:
            return None
        return _Labels(_targets.encode(_targets.label_array(y))[0], len(y))

    def __add__(self, other: "_Labels") -> "_Labels":
        classes = np.union1d(self.classes, other.classes)
        if len(classes) > MOST_COEFFICIENTS:
            raise ValueError(
                f"Unknown label type: y has over {MOST_COEFFICIENTS} values."
            )
        return _Labels(classes, self.rows + other.rows)


def _codes(y: Array, classes: Array) -> Array:
    return np.searchsorted(classes, np.asarray(y, dtype=classes.dtype)).astype(np.int32)


def _class_totals(codes: Array, weights: Array | None, count: int) -> Array:
    return np.bincount(codes, weights, count).astype(np.float64)


def _map_chunk(chunk: Any, function: Callable[[Table], Any], empty: Array) -> Any:
    return function(as_table(chunk)) if chunk.shape[0] else empty


class DaskTable(Table):
    """A Dask array, or a data frame seen as one. `rows` may be unknown and is not set."""

    __slots__ = ("array", "owner")

    def __init__(self, X: Data, owner: Any = None) -> None:
        array = _as_array(X)
        if array.ndim != 2:
            raise ValueError(f"Expected 2D array, got {array.ndim}D array instead.")
        if np.isnan(array.shape[1]):
            array = array.copy().compute_chunk_sizes()
        if 0 in array.shape:
            raise ValueError(f"Found an empty array of shape {array.shape}.")
        if array.numblocks[1] > 1:
            array = da.blockwise(
                _identity,
                "ij",
                array,
                "ik",
                new_axes={"j": array.shape[1]},
                concatenate=True,
                meta=array._meta,
            )
        self.array, self.owner = array, owner
        self.cols = int(array.shape[1])
        self.dtype = RESULT_DTYPE.get(array.dtype.newbyteorder("="), FLOAT64)
        self.sparse = array._meta if hasattr(array._meta, "tocsr") else None

    def local(self, owner: str) -> Table:
        raise TypeError(
            f"{owner} cannot be distributed, and would have to gather X. If X fits in "
            "memory, pass X.compute()."
        )

    def in_format(self, name: str) -> Table:
        return self

    def transposed(self) -> Table:
        return self.local("Scaling along this axis")

    def _sum(self, function: Callable[..., Any], *vectors: Any) -> Any:
        """The sum of function(table, ...) over the chunks: one pass."""
        count = self.array.numblocks[0]
        columns = [
            [None] * count if v is None else _chunks(v) for v in (self.array, *vectors)
        ]
        task = delayed(
            functools.partial(_on_chunk, function),
            name="pyprep-chunk-" + dask.base.tokenize(object()),
        )
        return _reduce([task(*pieces) for pieces in zip(*columns, strict=True)])

    def read_weights(self, weights: Data) -> Any:
        if weights is None:
            return None
        if np.ndim(weights) == 0 and not is_dask(weights):
            weights = da.full_like(self.array[:, 0], weights, dtype=np.float64)
        aligned = _like(self.array, weights, "sample_weight")
        return aligned.map_blocks(_checked_weights, meta=np.empty(0))

    def check_finite(self) -> None:
        self.moments()

    def moments(self, weights: Any = None, allow_nan: bool = False) -> Moments:
        moments: Moments = self._sum(
            lambda table, w: table.moments(w, allow_nan), weights
        )
        if weights is not None and not (moments.weight.any() or moments.missing.all()):
            raise ValueError(
                "Sample weights must contain at least one non-zero number."
            )
        return moments

    def sample(self, weights: Any = None) -> Scatter:
        return self._scatter(self.cols, weights)

    def scatter(self, rank: int) -> Scatter:
        return self._scatter(rank, None)

    def _scatter(self, rank: int, weights: Any) -> Scatter:
        scatter: Scatter = self._sum(
            lambda table, w: Scatter.of(table, rank, w).compact(), weights
        )
        return scatter

    def _map(self, function: Callable[[Table], Any]) -> Any:
        """function on each chunk, lazily. A row of zeros shows what it returns."""
        container = get_config()["transform_output"]
        if (
            hasattr(self.owner, "transform")
            and _sklearn.output_container(self.owner, container) != "default"
        ):
            self.local("set_output")
        row = np.zeros((1, self.cols), self.dtype)
        example = function(
            as_table(row if self.sparse is None else type(self.sparse)(row))
        )
        empty = example[:0]
        index = "ij"[: example.ndim]
        return da.blockwise(
            functools.partial(_map_chunk, function=function, empty=empty),
            index,
            self.array,
            "ik",
            new_axes=dict(zip("j", example.shape[1:], strict=False)),
            concatenate=True,
            meta=empty,
            token="pyprep",
        )

    def apply(
        self,
        maps: list[AffineMap],
        dtype: np.dtype[Any],
        response: int = SCORES,
        finish: Callable[[Array], Array] | None = None,
    ) -> Any:
        return self._map(lambda table: table.apply(maps, dtype, response, finish))

    def rescale(
        self, scaling: AffineMap, clip: Sequence[float] | None, copy: bool
    ) -> Any:
        return self._map(lambda table: table.rescale(scaling, clip, True))

    def normalize(self, norm: str, copy: bool) -> tuple[Any, None]:
        return self._map(lambda table: table.normalize(norm, True)[0]), None

    def by_row(self, function: Callable[[Array], Array], center: Any) -> Any:
        return self._map(lambda table: table.by_row(function, center))

    def read_labels(self, y: Data) -> tuple[Array, Any]:
        y = _like(self.array, y, "y")
        labels = _reduce([delayed(_Labels.of)(chunk) for chunk in _chunks(y)])
        _targets.check_classes(labels.classes, labels.rows)
        return labels.classes, y.map_blocks(
            _codes, classes=labels.classes, meta=np.empty(0, np.int32)
        )

    def class_totals(self, codes: Any, weights: Any, count: int) -> Array:
        pieces = _chunks(codes)
        shares = [None] * len(pieces) if weights is None else _chunks(weights)
        totals: Array = _reduce(
            [
                delayed(_class_totals)(c, w, count)
                for c, w in zip(pieces, shares, strict=True)
            ]
        )
        return totals

    def weigh_classes(self, codes: Any, weights: Any, factors: Array) -> Any:
        weigh = delayed(lambda c, w: factors[c] * w)
        pieces = _chunks(codes)
        shares = [1.0] * len(pieces) if weights is None else _chunks(weights)
        blocks = [weigh(c, w) for c, w in zip(pieces, shares, strict=True)]
        return _stack(blocks, codes.chunks[0], (), FLOAT64)

    def solve(self, y: Any, weights: Any, classes: int, options: Options) -> Solution:
        size = (self.cols + 1) * (classes if classes > 2 else 1)
        if size > MOST_COEFFICIENTS:
            raise ValueError(
                f"A distributed fit sends each chunk's Hessian, so it is limited to "
                f"{MOST_COEFFICIENTS} coefficients; this model has {size}. Reduce the "
                "features first, for instance with PCA."
            )
        moments = self.moments(weights)
        totals = self.class_totals(y, weights, classes)
        summary, plain = moments.array, replace(options, monitor=None, start=None)

        def evaluate(scale: Array, point: Array) -> Array:
            sums: Array = self._sum(
                lambda table, codes, w: core_evaluate(
                    table.data, summary, codes, w, classes, plain, scale, point
                ),
                y,
                weights,
            )
            return sums

        rows = max(int(moments.weight[0]), size)
        return Solution(
            core.fit_remote_path(rows, summary, totals, options, evaluate), moments.mean
        )


def core_evaluate(*arguments: Any) -> Array:
    """Pickles by name, so that each worker uses the module for its own processor."""
    return core.evaluate_rows(*arguments)


def _identity(chunk: Any) -> Any:
    return chunk


def _agreement(y: Array, predicted: Array, weights: Array | None) -> Array:
    _targets.check_length(len(y), len(predicted))
    weights = np.ones(len(y)) if weights is None else _checked_weights(weights)
    return np.array([weights[np.asarray(y) == predicted].sum(), weights.sum()])


def accuracy(y: Data, predicted: Any, weights: Data) -> float:
    guesses = _chunks(predicted)
    shares = (
        [None] * len(guesses)
        if weights is None
        else _chunks(_like(predicted, weights, "sample_weight"))
    )
    pieces = zip(_chunks(_like(predicted, y, "y")), guesses, shares, strict=True)
    right, total = _reduce([delayed(_agreement)(*piece) for piece in pieces])
    return float(right / total)
