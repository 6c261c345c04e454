"""Labels, regression targets and sample weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from pyprep import _sklearn
from pyprep._runtime import core
from pyprep._types import RESULT_DTYPE, Array, Data

# With more classes than this, and fewer than two rows for each, y is refused.
MOST_TINY_CLASSES = 2000


def encode(values: Array) -> tuple[Array, Array]:
    """The sorted distinct values of a 1-D array, and each entry's index among them."""
    if values.dtype.kind == "O":
        items = values.tolist()
        if set(map(type, items)) == {str}:  # Hashing beats sorting Python objects.
            position = {name: i for i, name in enumerate(sorted(set(items)))}
            codes = np.fromiter(map(position.__getitem__, items), np.int32, len(items))
            return np.array([*position], dtype=object), codes
    elif values.dtype in RESULT_DTYPE and len(values):
        low, high = values.min().item(), values.max().item()
        if -(2**30) < low <= high < min(low + 65_536, 2**30):  # Counting does too.
            codes = values.astype(np.int32)
            if values.dtype.kind != "f" or (codes == values).all():
                codes -= int(low)
                present = np.zeros(int(high) - int(low) + 1, dtype=bool)
                present[codes] = True
                if not present.all():
                    codes = (np.cumsum(present, dtype=np.int32) - 1)[codes]
                return (present.nonzero()[0] + int(low)).astype(values.dtype), codes
    classes, inverse = np.unique(values, return_inverse=True)
    return classes, inverse.astype(np.int32)


def require_target(y: Data, owner: str) -> None:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")


def check_length(rows: int, other: int) -> None:
    if rows != other:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[rows, other]}"
        )


def label_array(y: Data) -> Array:
    """y as a 1-D array without NaN."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuU":
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
    labels: Array = y
    return labels


def check_classes(classes: Array, rows: int) -> None:
    if len(classes) > max(MOST_TINY_CLASSES, rows / 2):
        kind = "continuous" if classes.dtype.kind == "f" else "identifiers"
        raise ValueError(
            f"Unknown label type: {kind}. y has {len(classes)} distinct values in "
            f"{rows} rows, which is too many to be classes."
        )
    if len(classes) < 2:
        raise ValueError(
            "Fitting needs samples of at least 2 classes, but y holds only one class: "
            f"{classes.tolist()}."
        )


def read_labels(y: Data, rows: int) -> tuple[Array, Array]:
    """The classes, and each row's index among them."""
    y = label_array(y)
    check_length(rows, len(y))
    if y.dtype.kind not in "biufU" and set(map(type, y.tolist())) != {str}:
        check_classification_targets(y)
    classes, codes = encode(y)
    check_classes(classes, rows)
    fractional = y.dtype.kind == "f" and (classes != np.trunc(classes)).any()
    if fractional or 2 * len(classes) > rows:
        check_classification_targets(y)
    return classes, codes


def read_targets(y: Data, rows: int) -> Array:
    """Finite float64 targets with one or two dimensions."""
    if type(y) is not np.ndarray or y.dtype != np.float64 or y.ndim != 1:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    elif not np.isfinite(y).all():
        assert_all_finite(y, input_name="y")
    if y.ndim == 0:
        raise ValueError("y should be a 1d array, got a scalar.")
    check_length(rows, len(y))
    targets: Array = y
    return targets


def read_weights(weights: Data, rows: int, *, allow_all_zero: bool = False) -> Array:
    if isinstance(weights, Real):
        weights = np.full(rows, float(weights))
    plain = type(weights) is np.ndarray and weights.dtype in RESULT_DTYPE
    if plain and weights.shape == (rows,):
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        if weights.min() >= 0 and 0 < weights.sum() < np.inf:
            return np.asarray(weights)
    checked: Array = _sklearn.check_weights(
        weights,
        np.empty((rows, 0)),
        dtype=np.float64,
        ensure_non_negative=True,
        allow_all_zero_weights=allow_all_zero,
    )
    if not np.isfinite(checked.sum()):
        raise ValueError("The sum of sample_weight is too large for float64.")
    return checked


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """The multiplier of each class, given the total sample weight of each."""
    if isinstance(class_weight, str):
        present = totals > 0
        share: float = totals.sum() / len(classes)
        return np.divide(share, totals, out=np.zeros(len(totals)), where=present)
    names = classes.tolist()
    unknown = [key for key in class_weight if key not in names]
    if unknown and not all(name in class_weight for name in names):
        raise ValueError(
            "The class_weight dict must have the class labels as keys; it has "
            f"{unknown}, and the classes are {names}."
        )
    factors = np.array([class_weight.get(name, 1) for name in names], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or not factors @ totals > 0:
        raise ValueError("class_weight must be finite, not negative and not all zero.")
    return factors


def take(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else core.take_rows(values, rows)


def accuracy(y: Data, predicted: Any, weights: Data) -> float:
    if type(predicted) is not np.ndarray:
        from pyprep import _dask  # Dask is optional.

        return _dask.accuracy(y, predicted, weights)
    y = np.asarray(y) if hasattr(y, "to_numpy") and np.ndim(y) == 1 else y
    plain = type(y) is np.ndarray and y.shape == predicted.shape
    kinds = {y.dtype.kind, predicted.dtype.kind} if plain else {"?"}
    if weights is None and (kinds <= set("biu") or kinds == {"U"}):
        return float(np.count_nonzero(y == predicted) / len(y))
    return float(accuracy_score(y, predicted, sample_weight=weights))
