"""Class labels that lie in chunks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from pyprep import _targets
from pyprep._dask._chunks import DaskArray, align, map_chunks, sum_chunks
from pyprep._dask._weights import align_weights, weighted_sum
from pyprep._input import is_dask
from pyprep._types import Array, Data


@dataclass
class _Classes:
    """Distinct labels, which add up to their union."""

    values: Array

    def __post_init__(self) -> None:
        if len(self.values) > _targets.MOST_TINY_CLASSES:
            raise ValueError(
                f"Unknown label type: y has over {_targets.MOST_TINY_CLASSES} distinct "
                "values, which is too many classes for a distributed fit."
            )

    def __add__(self, other: _Classes) -> _Classes:
        return _Classes(np.union1d(self.values, other.values))


def _survey(y: Array) -> tuple[_Classes, int]:
    return _Classes(_targets.encode(_targets.label_array(y))[0]), len(y)


def read_labels(X: DaskArray, y: Data) -> tuple[Array, DaskArray]:
    """The classes, and each row's index among them, aligned with X."""
    if not is_dask(y):
        y = _targets.label_array(y)
        classes, codes = _targets.read_labels(y, len(y))
        return classes, align(X, codes, "y")
    y = align(X, y, "y")
    found, rows = sum_chunks(_survey, y)
    classes = found.values
    # Each label twice, or scikit-learn warns that they look like identifiers.
    check_classification_targets(np.repeat(classes, 2))
    _targets.check_classes(classes, rows)

    def index(labels: Array) -> Array:
        present, codes = _targets.encode(labels)
        return np.searchsorted(classes, present).astype(np.int32)[codes]

    return classes, map_chunks(index, np.empty(0, np.int32), y)


def _weight_correct(predicted: Array, y: Array, weights: Any) -> float:
    total = len(y) if weights is None else weights.sum()
    return total * _targets.accuracy(y, predicted, weights) if total else 0.0


def accuracy(y: Data, predicted: DaskArray, weights: Data) -> float:
    y, weights = align(predicted, y, "y"), align_weights(predicted, weights)
    correct, total = weighted_sum(_weight_correct, predicted, y, weights)
    return float(correct / total)
