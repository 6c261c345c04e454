"""Scaling rows to unit norm."""

from typing import Any, Self

from sklearn import preprocessing

from pyprep import _sklearn
from pyprep._estimator import Estimator, fitting
from pyprep._input import as_table, read, read_new
from pyprep._types import Data


class Normalizer(Estimator, preprocessing.Normalizer):
    """Scale each row to unit norm. Rows of zeros stay as they are.

    Parameters
    ----------
    norm : {"l1", "l2", "max"}, default="l2"
    copy : bool, default=True
        If False, `transform` overwrites a writable float array or CSR matrix.

    Examples
    --------
    >>> Normalizer().transform([[3.0, 4.0]]).tolist()
    [[0.6, 0.8]]
    """

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Check X and record its width; there is nothing to learn."""
        read_new(self, X).check_finite()
        return self

    @fitting
    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Record the width of X, and normalise its rows."""
        return read_new(self, X).normalize(self.norm, self.copy)[0]

    def transform(self, X: Data, copy: bool | None = None) -> Any:
        """Normalise the rows of X. `copy` overrides the parameter."""
        if self.norm not in ("l1", "l2", "max"):
            _sklearn.check_arguments(preprocessing.normalize, norm=self.norm)
        copy = self.copy if copy is None else copy
        return read(self, X).normalize(self.norm, copy)[0]


def normalize(
    X: Data,
    norm: str = "l2",
    *,
    axis: int = 1,
    copy: bool = True,
    return_norm: bool = False,
) -> Any:
    """Scale each row (`axis=1`) or column (`axis=0`) of X to unit norm.

    With `return_norm`, also return the norms, with 1 in place of 0. See `Normalizer`
    for the other parameters.

    Examples
    --------
    >>> normalize([[1.0, 3.0]], norm="l1").tolist()
    [[0.25, 0.75]]
    """
    _sklearn.check_arguments(
        preprocessing.normalize,
        norm=norm,
        axis=axis,
        copy=copy,
        return_norm=return_norm,
    )
    table = as_table(X)
    if return_norm:
        table = table.local("normalize with return_norm=True")
    result, norms = (table if axis == 1 else table.transposed()).normalize(norm, copy)
    if axis == 0:
        result = result.T
    if return_norm and norms is not None:
        return result, norms.astype(table.dtype)
    return result
