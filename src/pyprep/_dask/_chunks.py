"""Running a function on each chunk of rows, where the chunk lies.

Tasks keep no state, so the scheduler can rerun any of them when a worker is lost.
"""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from scipy import sparse

from pyprep._input import as_table, is_dask
from pyprep._targets import check_length
from pyprep._types import FLOAT64, RESULT_DTYPE, Array, Data

type DaskArray = Any

_FAN_IN = 8


def _frame_values(frame: Any, dtype: np.dtype[Any]) -> Array:
    return np.asarray(frame.to_numpy(dtype=dtype, na_value=np.nan))


def as_array(data: Data) -> DaskArray:
    """A Dask array or data frame as a new array, whose chunk sizes may be filled in."""
    if isinstance(data, da.Array):
        return data.copy()
    if not hasattr(data, "to_dask_array"):
        raise TypeError(
            f"Expected a Dask array or data frame, not {type(data).__name__}."
        )
    if data.ndim == 1:
        return data.map_partitions(np.asarray, meta=np.asarray(data._meta))
    plain = all(dtype in RESULT_DTYPE for dtype in data.dtypes)
    dtype = RESULT_DTYPE[np.result_type(*data.dtypes)] if plain else FLOAT64
    meta = np.empty((0, len(data.columns)), dtype)
    return data.map_partitions(_frame_values, dtype, meta=meta)


def align(reference: DaskArray, values: Data, name: str) -> DaskArray:
    """A vector, local or not, cut into the same chunks of rows as `reference`.

    Two Dask collections with as many chunks, some of unknown length, are taken to
    match, which each task checks. Otherwise unknown lengths cost a pass.
    """
    remote = is_dask(values)
    vector: Any = as_array(values) if remote else np.asarray(values)
    if vector.shape[1:] == (1,):
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} should be a 1d array; it has shape {vector.shape}.")
    unknown = [side for side in (reference, vector) if np.isnan(side.shape[0])]
    if unknown and remote and vector.numblocks[0] == reference.numblocks[0]:
        return vector
    for side in unknown:
        side.compute_chunk_sizes()
    check_length(reference.shape[0], len(vector))
    if remote:
        return vector.rechunk(reference.chunks[:1], method="tasks")
    return da.from_array(vector, chunks=reference.chunks[:1], name=False)


def _call(function: Callable[..., Any], empty: Any, first: Any, *others: Any) -> Any:
    side_by_side = isinstance(first, list)
    rows = (first[0] if side_by_side else first).shape[0]
    for other in others:
        if np.ndim(other) and len(other) != rows:
            raise ValueError(
                f"The chunks of X, y and sample_weight do not line up: one has {rows} "
                f"rows and another {len(other)}. Pass arrays with known chunk sizes, "
                "from compute_chunk_sizes() or to_dask_array(lengths=True)."
            )
    if rows == 0:
        return empty
    if side_by_side:
        join = sparse.hstack if sparse.issparse(first[0]) else np.hstack
        first = as_table(first[0] if len(first) == 1 else join(first))
    return function(first, *others)


def _each(
    function: Callable[..., Any], empty: Any, meta: Any, arguments: tuple[Any, ...]
) -> DaskArray:
    indices = ["ik"[: each.ndim] if is_dask(each) else None for each in arguments]
    return da.blockwise(
        functools.partial(_call, function, empty),
        "ij"[: meta.ndim],
        *[item for pair in zip(arguments, indices, strict=True) for item in pair],
        new_axes=dict(zip("j", meta.shape[1:], strict=False)),
        align_arrays=False,
        meta=meta,
        name=f"pyprep-{uuid.uuid4().hex}",
    )


def map_chunks(function: Callable[..., Any], empty: Any, *arguments: Any) -> DaskArray:
    """`function` of each chunk of rows, lazily; `empty` is its result for no rows.

    The first argument is a Dask array, whose chunks arrive as tables if it is 2-D. The
    others are aligned vectors, scalars or None.
    """
    return _each(function, empty, empty, arguments)


def _add(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    if type(present[0]) is tuple:
        return tuple(map(_add, *present, strict=True))
    return sum(present[1:], present[0])


def sum_chunks(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sum of `function` over the chunks: one pass, and one trip to the scheduler.

    The arguments are as in `map_chunks`. Tuples add by element, and the order of the
    additions is fixed.
    """
    parts = list(_each(function, None, np.empty(0, object), arguments).to_delayed())
    while len(parts) > _FAN_IN:
        starts = range(0, len(parts), _FAN_IN)
        parts = [delayed(_add)(*parts[i : i + _FAN_IN]) for i in starts]
    total = _add(*dask.compute(*parts, optimize_graph=False))
    if total is None:
        raise ValueError(
            "Found array with 0 sample(s) while a minimum of 1 is required."
        )
    return total
