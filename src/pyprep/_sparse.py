"""Sparse matrices in the form that the core reads."""

from typing import Any

import numpy as np
from scipy import sparse

from pyprep._runtime import core
from pyprep._types import FLOAT32, FLOAT64, Array


def core_parts(X: Any) -> tuple[Any, ...]:
    return X.format, X.shape, X.data, X.indices, X.indptr


def with_parts(X: Any, data: Array, indices: Array, indptr: Array) -> Any:
    """A matrix of X's type and shape, without the constructor's checks and casts."""
    result = object.__new__(type(X))
    result.__dict__.update(X.__dict__, data=data, indices=indices, indptr=indptr)
    return result


def in_other_format(X: Any) -> Any:
    """A canonical CSR matrix as CSC, or the reverse."""
    data, indices, indptr = core.other_format(core_parts(X))
    index_type = np.promote_types(X.indices.dtype, indices.dtype)
    flipped = type(X)(X.shape[::-1], dtype=X.dtype).T
    return with_parts(
        flipped,
        data.astype(X.dtype, copy=False),
        indices.astype(index_type, copy=False),
        indptr.astype(index_type, copy=False),
    )


def take_rows(X: Any, rows: Array) -> Any:
    """`X[rows]`, for a matrix whose structure has been checked."""
    if X.format != "csr":
        return X[rows]
    starts = X.indptr[rows]
    ends = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(X.indptr[rows + 1] - starts, out=ends[1:])
    data, indices = (
        core.take_runs(np.ascontiguousarray(part), starts, ends)
        for part in (X.data, X.indices)
    )
    if ends[-1] <= np.iinfo(indices.dtype).max:
        ends = ends.astype(indices.dtype)
    return type(X)((data, indices, ends), shape=(len(rows), X.shape[1]))


def check_structure(X: Any) -> None:
    """Raise ValueError if X is malformed."""
    if X.format in ("csr", "csc") and X.data.itemsize in (4, 8):
        # The values play no part, and need not be converted.
        X = with_parts(X, X.data.view(f"f{X.data.itemsize}"), X.indices, X.indptr)
    canonical(X)


def _compress(X: Any) -> Any:
    # SciPy's conversions trust their indices, and only its constructors check them.
    if X.format == "coo":
        return type(X)((X.data, X.coords), shape=X.shape).tocsr()
    if X.format == "bsr":
        _require_integers(X)
        X = X.copy()
        X.check_format(full_check=True)
    elif X.format == "dia":
        X = type(X)((X.data, X.offsets), shape=X.shape)
    elif X.format == "lil":
        lengths = [*map(len, X.rows)]
        if len(lengths) != X.shape[0] or lengths != [*map(len, X.data)]:
            raise ValueError("Malformed sparse matrix: its rows and data do not match.")
    return X.tocsr()


def _require_integers(X: Any) -> None:
    if X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
        raise ValueError("Malformed sparse matrix: its indices are not integers.")


def _plain(array: Array, dtype: Any) -> Array:
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    return array.astype(dtype, order="C")


def canonical(X: Any) -> Any:
    """X as checked CSR or CSC with float data and no cell stored twice.

    X itself is never changed, and is returned if it is already in that form.
    """
    if X.format not in ("csr", "csc"):
        X = _compress(X)
    _require_integers(X)
    data, indices, indptr = X.data, X.indices, X.indptr
    if indptr.size and 0 <= indptr[-1] < min(data.size, indices.size):
        data, indices = data[: indptr[-1]], indices[: indptr[-1]]
    index_type = np.int32 if indices.dtype == indptr.dtype == np.int32 else np.int64
    single = data.dtype.kind == "f" and data.dtype.itemsize <= 4
    data = _plain(data, FLOAT32 if single else FLOAT64)
    indices, indptr = _plain(indices, index_type), _plain(indptr, index_type)
    result = X
    if data is not X.data or indices is not X.indices or indptr is not X.indptr:
        result = with_parts(X, data, indices, indptr)
    if core.check_sparse(core_parts(result)):
        # Summed in X's own dtype, as toarray would: True + True is True.
        own = X.data[: data.size].astype(
            X.data.dtype if X.dtype == bool else data.dtype
        )
        result = type(X)((own, indices.copy(), indptr.copy()), shape=X.shape)
        result.sum_duplicates()
        return canonical(result)
    return result


def is_sparse(X: Any) -> bool:
    return bool(sparse.issparse(X))
