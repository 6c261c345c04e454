"""Small dense products on the core, so that no call wakes the BLAS threads."""

import numpy as np

from pyprep._runtime import core
from pyprep._types import SCORES, Array


def times_transposed(a: Array, b: Array) -> Array:
    """`a @ b.T` in float64."""
    if a.size == 0 or b.size == 0:
        return np.zeros((len(a), len(b)))
    return core.apply(a, [(None, b, None, None, None)], SCORES, False)


def row_dots(a: Array, b: Array) -> Array:
    dots: Array = np.einsum("ij,ij->i", a, b)
    return dots
