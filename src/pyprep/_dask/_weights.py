"""Sample weights, which are checked chunk by chunk where they are used."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pyprep import _targets
from pyprep._dask._chunks import DaskArray, align, sum_chunks
from pyprep._input import is_dask
from pyprep._types import Array, Data


def align_weights(reference: DaskArray, weights: Data) -> Any:
    """An aligned vector, or else a scalar or None as given."""
    if is_dask(weights) or np.ndim(weights):
        return align(reference, weights, "sample_weight")
    return weights


def checked(weights: Any, rows: int) -> Array | None:
    if weights is None:
        return None
    return _targets.read_weights(weights, rows, allow_all_zero=True)


def _with_total(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    first, *others, weights = arguments
    rows = len(first) if isinstance(first, np.ndarray) else first.rows
    weights = checked(weights, rows)
    return function(first, *others, weights), rows if weights is None else weights.sum()


def weighted_sum(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """`sum_chunks` with weights as the last argument, and the total of those."""
    result, total = sum_chunks(functools.partial(_with_total, function), *arguments)
    checked_total = _targets.read_weights(np.array([total]), 1)  # Positive and finite.
    return result, float(checked_total[0])
