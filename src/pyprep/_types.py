"""The names for what passes between Python and the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

# An array, a list, a data frame, a sparse matrix or a Dask collection.
type Data = Any

# One array, several side by side, or (format, shape, data, indices, indptr).
type CoreTable = Array | list[Array] | tuple[Any, ...]

# (center, matrix, divisor, factor, offset), any of which may be None. It stands for
# x -> ((x - center) @ matrix.T) / divisor * factor + offset.
type AffineMap = tuple[Any, Any, Any, Any, Any]

# Moments, perhaps with cross-products and whether those are float32 ones.
type Summary = Array | tuple[Array, Array, bool]

# What becomes of the scores that a chain of maps ends in.
SCORES, PROBABILITIES, LOG_PROBABILITIES, CLASS_INDEX = range(4)

FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

# The dtypes that the core reads in place, each with the float type of its results.
RESULT_DTYPE: dict[np.dtype[Any], np.dtype[Any]] = {
    **{np.dtype(code): FLOAT64 for code in "?bBhHiIlLqQd"},
    FLOAT32: FLOAT32,
    FLOAT16: FLOAT16,
}
