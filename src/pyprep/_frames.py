"""pandas and polars frames as arrays side by side, without a copy."""

import sys
from typing import Any

import numpy as np

from pyprep._types import RESULT_DTYPE, Array


def _is_frame(X: Any, library: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(X, module.DataFrame)


def _pandas_groups(frame: Any) -> list[Any]:
    # No public call shows a frame's memory: to_numpy copies one with several blocks,
    # and taking each column costs tens of microseconds.
    runs = []
    for block in frame._mgr.blocks:
        values, place = block.values, block.mgr_locs.indexer
        if not isinstance(values, np.ndarray):
            return [None]
        if isinstance(place, slice) and place.step == 1:
            runs.append((place.start, values.T))
            continue
        columns = block.mgr_locs.as_array
        starts = [0, *(np.flatnonzero(np.diff(columns) != 1) + 1)]
        ends = [*starts[1:], len(columns)]
        runs += [(columns[a], values[a:b].T) for a, b in zip(starts, ends, strict=True)]
    return [group for _, group in sorted(runs, key=lambda run: run[0])]


def _polars_groups(frame: Any) -> list[Any]:
    # One small copy is cheaper than a call per column.
    if frame.height < (4000 if frame.width <= 500 else 1000):
        return [frame.to_numpy()]
    return [column.to_numpy()[:, None] for column in frame.get_columns()]


def column_groups(X: Any) -> list[Array] | None:
    """The arrays behind a frame of plain numbers, or None for anything else."""
    if _is_frame(X, "pandas"):
        groups = _pandas_groups(X)
    elif _is_frame(X, "polars"):
        groups = _polars_groups(X)
    else:
        return None
    for group in groups:
        if group is None or group.dtype not in RESULT_DTYPE or group.ndim != 2:
            return None
    return groups if groups and groups[0].size else None


def has_columns(X: Any, names: Array) -> bool:
    """Whether X is a frame with exactly these columns."""
    if _is_frame(X, "pandas"):
        return bool(X.columns.tolist() == names.tolist())
    return _is_frame(X, "polars") and X.columns == names.tolist()
