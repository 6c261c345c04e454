"""The steps of PCA on their own: covariance, eigenpairs and projection."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from pyprep._input import as_table
from pyprep._runtime import core
from pyprep._types import FLOAT32, FLOAT64, Array, Data

__all__ = ["covariance", "eigh", "project"]


def covariance(X: Data, *, ddof: float = 1) -> Array:
    """The covariance of the columns of X, like `numpy.cov(X, rowvar=False)`.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
    ddof : float, default=1
        The divisor is `n_samples - ddof`.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        Float32 for float32 input, and float64 otherwise.

    Examples
    --------
    >>> covariance([[0, 0], [2, 4]]).tolist()
    [[2.0, 4.0], [4.0, 8.0]]
    """
    table = as_table(X)
    sample = table.sample(None, table.cols)
    if not sample.rows > ddof:
        raise ValueError(
            f"With ddof={ddof}, X needs more than {sample.rows} sample(s)."
        )
    return sample.covariance(sample.rows - ddof).astype(table.model_dtype, copy=False)


def eigh(matrix: ArrayLike, k: int | None = None) -> tuple[Array, Array]:
    """The eigenpairs of a symmetric matrix, largest first.

    Parameters
    ----------
    matrix : array of shape (n, n)
    k : int, optional
        Compute only the k largest.

    Returns
    -------
    values : ndarray of shape (k,)
    vectors : ndarray of shape (n, k)
        One column each, as in NumPy, with its entry of largest magnitude positive.

    Examples
    --------
    >>> values, vectors = eigh([[1, 0], [0, 3]], k=1)
    >>> values.tolist(), vectors.tolist()
    ([3.0], [[0.0], [1.0]])
    """
    a = check_array(matrix, dtype=[FLOAT64, FLOAT32], input_name="matrix")
    size = len(a)
    if a.shape != (size, size):
        raise ValueError(f"matrix must be square; it has shape {a.shape}.")
    if k is not None and not (isinstance(k, Integral) and 1 <= int(k) <= size):
        raise ValueError(f"k must be an integer from 1 to {size}; it is {k!r}.")
    half = a / 2  # Differences of the entries themselves could overflow.
    if (
        np.abs(half - half.T).max()
        > np.sqrt(np.finfo(a.dtype).eps) * np.abs(half).max()
    ):
        raise ValueError("matrix must be symmetric.")
    values, rows = core.eigh(a, size if k is None else k)
    return values.astype(a.dtype, copy=False), rows.T.astype(a.dtype, copy=False)


def project(X: Data, vectors: ArrayLike, mean: ArrayLike | None = None) -> Any:
    """`(X - mean) @ vectors`, without forming `X - mean`.

    Parameters
    ----------
    X : array, frame, sparse matrix or Dask array of shape (n_samples, n_features)
    vectors : array of shape (n_features, k)
        One direction per column, as `eigh` returns them.
    mean : array of shape (n_features,), optional

    Returns
    -------
    array of shape (n_samples, k)
        Float32 for float32 X, and float64 otherwise.

    Examples
    --------
    >>> project([[1, 2], [3, 4]], [[0], [1]], mean=[2, 3]).tolist()
    [[-1.0], [1.0]]
    """
    table = as_table(X)
    matrix = check_array(vectors, dtype=FLOAT64, input_name="vectors")
    if len(matrix) != table.cols:
        raise ValueError(
            f"X has {table.cols} features, but vectors has {len(matrix)} rows."
        )
    center = None
    if mean is not None:
        center = check_array(mean, ensure_2d=False, dtype=FLOAT64, input_name="mean")
        if center.shape != (table.cols,):
            raise ValueError(
                f"X has {table.cols} features, but mean has shape {center.shape}."
            )
    return table.apply([(center, matrix.T, None, None, None)], table.model_dtype)
