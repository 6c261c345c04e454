"""Splitting data. Other names resolve to `sklearn.model_selection`."""

import sys
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_array, check_random_state, indexable

from pyprep import _frames, _sklearn, _sparse
from pyprep._input import is_dask
from pyprep._runtime import core
from pyprep._targets import encode
from pyprep._types import Array, Data

__all__ = ["train_test_split"]


def _strata(labels: Data) -> tuple[Array, Array]:
    if type(labels) is not np.ndarray or labels.dtype.kind not in "biuU":
        labels = check_array(labels, input_name="y", ensure_2d=False, dtype=None)
    if labels.ndim == 1:
        return encode(labels)
    if labels.ndim != 2:
        raise ValueError(f"stratify must have 1 or 2 dimensions, not {labels.ndim}.")
    # The seeded order follows the rows sorted as text.
    return encode(np.array([" ".join(row) for row in labels.astype(str).tolist()]))


def _apportion(counts: Array, draws: int, rng: np.random.RandomState) -> Array:
    """Share `draws` among classes by largest remainder, with ties drawn at random."""
    exact = counts / counts.sum() * draws
    shares: Array = np.floor(exact)
    remainders = exact - shares
    spare = int(draws - shares.sum())
    for remainder in sorted(set(remainders.tolist()), reverse=True):
        if spare <= 0:
            break
        tied = (remainders == remainder).nonzero()[0]
        # This draws from the stream even without a tie, as scikit-learn's split does.
        winners = rng.permutation(tied)[:spare]
        shares[winners] += 1
        spare -= len(winners)
    return shares.astype(np.intp)


def _stratified_rows(
    labels: Data, rows: int, sizes: tuple[int, int], rng: np.random.RandomState
) -> tuple[Array, Array]:
    classes, codes = _strata(labels)
    indexable(np.empty((rows, 0)), codes)
    counts = np.bincount(codes)
    if counts.min() < 2:
        raise ValueError(
            "The least populated classes in y have only 1 member, and stratifying "
            "needs 2. Classes with too few members are: "
            f"{classes[counts < 2].tolist()}"
        )
    for name, size in zip(("train_size", "test_size"), sizes, strict=True):
        if size < len(classes):
            raise ValueError(
                f"The {name} = {size} should be greater or equal to the number of "
                f"classes = {len(classes)}"
            )
    train_counts = _apportion(counts, sizes[0], rng)
    test_counts = _apportion(counts - train_counts, sizes[1], rng)
    # NumPy sorts 16 bits or fewer by radix.
    order = codes.astype(np.min_scalar_type(len(classes))).argsort(kind="stable")
    train_parts, test_parts, start = [], [], 0
    for count, a, b in np.column_stack([counts, train_counts, test_counts]).tolist():
        members = order[start : start + count]
        rng.shuffle(members)
        train_parts.append(members[:a])
        test_parts.append(members[a : a + b])
        start += count
    train, test = np.concatenate(train_parts), np.concatenate(test_parts)
    rng.shuffle(train)
    rng.shuffle(test)
    return train, test


def _is_plain(data: Data) -> bool:
    return (
        type(data) in (np.ndarray, np.memmap)
        and data.ndim in (1, 2)
        and data.dtype.kind in "biufcmMSU"
        and data.size > 0
    )


def _is_sparse_table(data: Data) -> bool:
    return _sparse.is_sparse(data) and data.ndim == 2 and data.dtype.kind in "biuf"


def _take(data: Data, rows: Array) -> Data:
    if _is_plain(data):
        return core.take_rows(data, rows)
    if _is_sparse_table(data):
        return _sparse.take_rows(data, rows)
    pandas = sys.modules.get("pandas")
    if pandas and type(data) is pandas.DataFrame and data.size > 100_000:
        groups = _frames.column_groups(data)
        if groups and len(groups) <= 64:
            parts = [
                pandas.DataFrame(core.take_rows(group, rows), copy=False)
                for group in groups
            ]
            frame = pandas.concat(parts, axis=1) if len(parts) > 1 else parts[0]
            frame.index, frame.columns = data.index.take(rows), data.columns
            return frame.__finalize__(data)
    return _sklearn.take_any(data, rows)


def train_test_split(
    *arrays: Data,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: int | np.random.RandomState | None = None,
    shuffle: bool = True,
    stratify: Data = None,
) -> list[Any]:
    """Split rows into a training and a test set: the rows that scikit-learn would pick.

    Parameters
    ----------
    *arrays : arrays, lists, frames or sparse matrices of one length
    test_size, train_size : float or int, optional
        A share or a count. One that is missing is the rest; with neither, a quarter of
        the rows are for testing.
    random_state : int or RandomState, optional
    shuffle : bool, default=True
        If False, the first rows are for training.
    stratify : array of shape (n_samples,) or (n_samples, n_labels), optional
        Labels whose proportions both sets keep.

    Returns
    -------
    list
        The training and the test part of each input, in turn.

    Examples
    --------
    >>> train_test_split([0, 1, 2, 3], shuffle=False)
    [[0, 1, 2], [3]]
    """
    _sklearn.check_arguments(
        model_selection.train_test_split,
        test_size=test_size,
        train_size=train_size,
        random_state=random_state,
        shuffle=shuffle,
        stratify=None if type(stratify) is np.ndarray else stratify,
    )
    if not arrays:
        raise ValueError("At least one array required as input")
    if any(map(is_dask, (*arrays, stratify))):
        raise TypeError(
            "train_test_split shuffles all rows together, so it cannot take Dask "
            "input. Split by chunk, with X.blocks or DataFrame.random_split."
        )
    if not all(map(_is_plain, arrays)) or len(set(map(len, arrays))) > 1:
        for data in filter(_is_sparse_table, arrays):
            _sparse.check_structure(data)  # SciPy would trust a malformed matrix.
        arrays = tuple(indexable(*arrays))
    rows = arrays[0].shape[0] if hasattr(arrays[0], "shape") else len(arrays[0])
    sizes = _sklearn.split_sizes(rows, test_size, train_size, default_test_size=0.25)
    n_train, n_test = sizes
    if not shuffle:
        if stratify is not None:
            raise ValueError("A stratified split needs shuffle=True.")
        train, test = np.arange(n_train), np.arange(n_train, n_train + n_test)
    elif stratify is None:
        order = check_random_state(random_state).permutation(rows)
        train, test = order[n_test : n_test + n_train], order[:n_test]
    else:
        rng = check_random_state(random_state)
        train, test = _stratified_rows(stratify, rows, sizes, rng)
    return [_take(data, chosen) for data in arrays for chosen in (train, test)]


_sklearn.publish(globals(), __all__)
