"""The one route by which X comes in.

Plain arrays and frames pass a few cheap tests. Anything else, and anything that fails
them, goes through scikit-learn's checks, and so meets the same errors. Finiteness is
left to the pass that does the work.
"""

import sys
from typing import Any

import numpy as np
from sklearn.utils import check_array

from pyprep import _frames, _sklearn, _sparse
from pyprep._table import Table
from pyprep._types import FLOAT16, FLOAT32, FLOAT64, RESULT_DTYPE, Data


def is_dask(X: Data) -> bool:
    return "dask" in sys.modules and hasattr(type(X), "__dask_graph__")


def as_table(X: Data, *, sparse: bool = True, estimator: Any = None) -> Table:
    if type(X) in (np.ndarray, np.memmap):
        dtype = RESULT_DTYPE.get(X.dtype)
        if dtype is not None and X.ndim == 2 and X.size:
            return Table(X, X.shape[0], X.shape[1], dtype)
    elif isinstance(X, Table):
        return X
    elif sparse and _sparse.is_sparse(X):
        if X.ndim == 2 and min(X.shape) > 0 and X.dtype.kind in "biuf":
            return Table.of_sparse(_sparse.canonical(X))
    elif groups := _frames.column_groups(X):
        common = np.result_type(*{group.dtype for group in groups})
        return Table(groups, len(groups[0]), X.shape[1], RESULT_DTYPE[common])
    elif is_dask(X):
        from pyprep._dask import DaskTable  # Dask is optional.

        return DaskTable(X, estimator)
    if isinstance(X, np.ndarray) and not X.dtype.isnative:
        return as_table(X.astype(X.dtype.newbyteorder("=")), estimator=estimator)
    checked = check_array(
        X,
        accept_sparse=sparse,
        dtype=[FLOAT64, FLOAT32, FLOAT16],
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )
    if not _sparse.is_sparse(checked):
        checked = np.asarray(checked)
    return as_table(checked, estimator=estimator)


def read_new(estimator: Any, X: Data, *, sparse: bool = True) -> Table:
    """Check the X that an estimator is fitted to, and record its width and names."""
    if type(X) is np.ndarray or isinstance(X, Table):
        estimator.__dict__.pop("feature_names_in_", None)
    else:
        _sklearn.check_feature_names(estimator, _named(X), reset=True)
    table = as_table(X, sparse=sparse, estimator=estimator)
    estimator.n_features_in_ = table.cols
    return table


def read(estimator: Any, X: Data, *, sparse: bool = True) -> Table:
    """Check an X against the one that an estimator was fitted to."""
    names = estimator.__dict__.get("feature_names_in_")
    if names is None:
        agrees = type(X) is np.ndarray or isinstance(X, Table)
    else:
        agrees = _frames.has_columns(X, names)
    if not agrees:
        _sklearn.check_feature_names(estimator, _named(X), reset=False)
    return read_unnamed(estimator, X, sparse=sparse)


def read_unnamed(estimator: Any, X: Data, *, sparse: bool = True) -> Table:
    """Check only the width of an X against the one that an estimator was fitted to."""
    table = as_table(X, sparse=sparse, estimator=estimator)
    if table.cols != estimator.__dict__.get("n_features_in_", table.cols):
        _sklearn.check_width(estimator, np.empty((0, table.cols)), reset=False)
    return table


def _named(X: Data) -> Data:
    """Something with X's column names that scikit-learn can look at."""
    return X._meta if is_dask(X) else X
